"""From band power to the times at which the tool cuts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from fedwear_client.life.vibration.stft import Array, Stft

Span = tuple[int, int]
"""The first frame of a run, and the one after its last."""

_BANDS = 16
_DRIVES_BELOW_HZ = 75.0  # the accelerations of the axes are no sign of cutting
_RANGE = 1e-12  # digital silence is taken as 120 dB under the loudest frame
_STEADY_S = 0.3
_FLICKER_FRAMES = 3  # between the teeth of a slow cutter
_PLATEAU_FRAMES = 5


@dataclass(frozen=True)
class Detection:
    """Cutting is a rise in power of `rise_db` over air cutting, lasting `shortest_s`, through pauses under `pause_s`."""

    rise_db: float = 10.0
    shortest_s: float = 0.2
    pause_s: float = 0.25


def coarse_bands(stft: Stft, density: Array) -> NDArray[np.float32]:
    """What is kept of (channels, frames, bins) for finding edges: the power in a few bands, shape (frames, bands)."""
    frequencies = stft.frequencies_hz
    lowest = int(np.searchsorted(frequencies, min(_DRIVES_BELOW_HZ, frequencies[-1] / 8)))
    starts = np.unique(np.linspace(lowest, len(frequencies), _BANDS + 1)[:-1].astype(int))
    return np.add.reduceat(np.nansum(density, axis=0), starts, axis=1).astype(np.float32)


def find_cutting(bands: NDArray[np.float32], hop_s: float, detection: Detection) -> list[Span]:
    """Nothing where the level never changes: such a recording may be all air, or all cutting."""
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
    found = []
    for run in _loud_runs(power, rise * _air_level(level), hop_s, detection):
        found += _inside_idling(power, level, run, rise, hop_s, detection) or [run]
    return [_to_half_power(power, span) for span in found]


def _frames(duration_s: float, hop_s: float) -> int:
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
    joined = runs[:1]
    for first, last in runs[1:]:
        if first - joined[-1][1] < gap:
            joined[-1] = (joined[-1][0], last)
        else:
            joined.append((first, last))
    return joined


def _inside_idling(
    power: Array, level: Array, run: Span, rise: float, hop_s: float, detection: Detection
) -> list[Span]:
    """If the spindle stands still at times, a run may be the spindle turning: it then idles before and after cutting."""
    first, last = run
    steady = _frames(_STEADY_S, hop_s)
    inner = level[first + steady // 2 : last - steady // 2]
    if len(inner) < 3 * steady:
        return []
    runs = _loud_runs(power[first:last], rise * _air_level(inner), hop_s, detection)
    if not runs or (first > 0 and runs[0][0] < steady) or (last < len(power) and runs[-1][1] > last - first - steady):
        return []
    return [(first + start, first + end) for start, end in runs]


def _to_half_power(power: Array, span: Span) -> Span:
    """A loud cut passes the threshold while it fills little of a window. At half its power, it fills half."""
    first, last = span
    if last - first < 2 * _PLATEAU_FRAMES:
        return span
    entry, exit_ = power[first : first + _PLATEAU_FRAMES], power[last - _PLATEAU_FRAMES : last][::-1]
    late, early = (int(np.argmax(edge >= np.median(edge[2:]) / 2)) for edge in (entry, exit_))
    return first + (late if first > 0 else 0), last - (early if last < len(power) else 0)
