"""From band power to the times at which the tool cuts."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from fedwear_client.machining.vibration.stft import Stft
from fedwear_common.arrays import Array

Span = tuple[int, int]
"""The first frame of a run, and the one after its last."""

Edges = tuple[float, float]
"""A span to fractions of a frame. The edge `k` lies midway between the centres of frames `k - 1` and `k`."""

_BANDS = 16
_DRIVES_BELOW_HZ = 75.0  # the accelerations of the axes are no sign of cutting
_RANGE = 1e-12  # digital silence is taken as 120 dB under the loudest frame
_STEADY_S = 0.3
_FLICKER_FRAMES = 3  # between the teeth of a slow cutter
_PLATEAU_FRAMES = 8
_FIRST_SHARE = 0.04
_CLEAR_RISE = 100.0


@dataclass(frozen=True)
class Detection:
    """The settings by which cutting is told from air.

    Cutting is a rise in power of `rise_db` over air, lasting `shortest_s`, through pauses under `pause_s`.
    A recording that `is_one_cut` may hold no air at all, and then a brief and modest rise is only a rougher stretch.
    """

    rise_db: float = 10.0
    shortest_s: float = 0.2
    pause_s: float = 0.25
    is_one_cut: bool = False


def coarse_bands(stft: Stft, density: Array) -> Array:
    """What is kept of (channels, frames, bins) for finding edges: the power in a few bands, shape (frames, bands)."""
    frequencies = stft.frequencies_hz
    lowest = int(np.searchsorted(frequencies, min(_DRIVES_BELOW_HZ, frequencies[-1] / 8)))
    starts = np.unique(np.linspace(lowest, len(frequencies), _BANDS + 1)[:-1].astype(int))
    return np.add.reduceat(np.nansum(density, axis=0), starts, axis=1).astype(np.float32)


def find_cutting(bands: Array, hop_s: float, detection: Detection) -> list[Edges]:
    """The spans in which the tool cuts. There are none if the level never changes: it may be all air, or no air."""
    if len(bands) == 0 or bands.max() == 0:
        return []
    rise, steady, least = 10 ** (detection.rise_db / 10), _frames(_STEADY_S, hop_s), float(bands.max()) * _RANGE
    power = np.zeros(len(bands))
    for column in bands.T:  # the dominant range: the bands that cutting changes
        band = np.maximum(column.astype(np.float64), least)
        level = median_filter(band, steady, mode="reflect")
        if level.max() > rise * _air_level(level):
            power += band
    if not power.any():
        return []
    level = median_filter(power, steady, mode="reflect")
    air = _air_level(level)
    runs = _loud_runs(power, rise * air, hop_s, detection)
    if detection.is_one_cut and not _stand_out(power, runs, air, share=1 / 2):
        return []
    found = []
    for run in runs:
        found += _inside_idling(power, level, run, rise, hop_s, detection) or [run]
    return [_sharpened(power, span) for span in found]


def _frames(duration_s: float, hop_s: float) -> int:
    """An odd number of frames, at least three, that lasts about this long."""
    return max(round(duration_s / hop_s), 3) | 1


def _air_level(level: Array) -> float:
    """The usual level of the quietest stretches, where their minimum would sink with the length of the recording."""
    return float(np.median(level[level <= 3 * level.min()]))


def _loud_runs(power: Array, threshold: float, hop_s: float, detection: Detection) -> list[Span]:
    edges = np.flatnonzero(np.diff(power > threshold, prepend=False, append=False)).tolist()
    pause = detection.pause_s / hop_s
    runs = _joined(list(zip(edges[::2], edges[1::2], strict=True)), min(_FLICKER_FRAMES, pause))
    return _joined([(first, last) for first, last in runs if (last - first) * hop_s >= detection.shortest_s], pause)


def _joined(runs: list[Span], gap: float) -> list[Span]:
    """The runs, with those that are less than `gap` frames apart made one.

    >>> _joined([(0, 4), (5, 9), (20, 30)], gap=3)
    [(0, 9), (20, 30)]
    """
    joined = runs[:1]
    for first, last in runs[1:]:
        if first - joined[-1][1] < gap:
            joined[-1] = (joined[-1][0], last)
        else:
            joined.append((first, last))
    return joined


def _stand_out(power: Array, runs: list[Span], air: float, share: float) -> bool:
    """Whether runs fill that share of the time, or rise 20 dB, so that what lies between them can be taken for air."""
    loud = np.concatenate([power[:0], *(power[first:last] for first, last in runs)])
    return len(loud) > 0 and bool(len(loud) >= share * len(power) or np.median(loud) >= _CLEAR_RISE * air)


def _inside_idling(
    power: Array, level: Array, run: Span, rise: float, hop_s: float, detection: Detection
) -> list[Span]:
    """Where the spindle stops at times, a run may be the spindle turning: it idles before and after it cuts."""
    first, last = run
    steady = _frames(_STEADY_S, hop_s)
    inner = level[first + steady // 2 : last - steady // 2]
    if len(inner) < 3 * steady:
        return []
    idling = _air_level(inner)
    runs = _loud_runs(power[first:last], rise * idling, hop_s, detection)
    least_share = 1 / 2 if detection.is_one_cut else 1 / 4
    if not _stand_out(power[first:last], runs, idling, least_share):
        return []
    if (first > 0 and runs[0][0] < steady) or (last < len(power) and runs[-1][1] > last - first - steady):
        return []
    return [(first + start, first + end) for start, end in runs]


def _sharpened(power: Array, span: Span) -> Edges:
    """How much of a window a cut fills shows in the power of that frame, which places an edge within the hop."""
    first, last = span
    if last - first < _PLATEAU_FRAMES:
        return span
    late = early = 0.0
    if first >= 2:
        late = _delay(power[first - 2 : first + _PLATEAU_FRAMES])
    if last + 2 <= len(power):
        early = _delay(power[last - _PLATEAU_FRAMES : last + 2][::-1])
    return first + late, last - early


def _delay(rising: Array) -> float:
    """From two quiet frames and some loud ones: by how many hops the edge comes later than between the two kinds."""
    plateau = np.median(rising[4:]) - rising[0]
    if plateau <= 0:
        return 0.0
    shares = (rising - rising[0]) / plateau
    frame = int(np.argmax(shares >= _FIRST_SHARE))
    # The share of a Hann window's energy in its last part. Near 1, chance decides more than the edge does.
    hops = np.linspace(0, 1.4, 29)
    energy = hops / 2 - 2 * np.sin(np.pi * hops) / (3 * np.pi) + np.sin(2 * np.pi * hops) / (12 * np.pi)
    return frame - 0.5 - float(np.interp(shares[frame], energy, hops))
