"""From power over time to the spans in which the tool cuts, for the recording of one cut or of a whole shift."""

from dataclasses import dataclass

import numpy as np

from fedwear_common.arrays import Array

Span = tuple[int, int]
"""The first frame of a run, and the one after its last."""

HOP_S = 0.02
"""The time from one frame to the next, where the sample rate allows it."""

_RANGE = 1e-12  # digital silence is taken as 120 dB under the loudest frame
_STEADY_S = 0.3
_FLICKER_FRAMES = 3  # between the teeth of a slow cutter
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

    @property
    def rise(self) -> float:
        """`rise_db` as a ratio of powers."""
        return 10 ** (self.rise_db / 10)


def changing_power(bands: Array, hop_s: float, detection: Detection) -> Array:
    """The sum of those of (frames, bands) that cutting changes, which leaves out a steady hum."""
    least = float(bands.max()) * _RANGE
    power = np.zeros(len(bands))
    for column in bands.T:
        band = np.maximum(column.astype(np.float64), least)
        level = steady_level(band, hop_s)
        if level.max() > detection.rise * _air_level(level):
            power += band
    return power


def find_cutting(power: Array, hop_s: float, detection: Detection) -> list[Span]:
    """The spans in which the tool cuts. There are none if the level never changes: it may be all air, or no air."""
    if not power.any():
        return []
    air = _air_level(steady_level(power, hop_s))
    runs = _loud_runs(power, detection.rise * air, hop_s, detection)
    if detection.is_one_cut and not _stand_out(power, runs, air, share=1 / 2):
        return []
    return runs


def without_idling(power: Array, runs: list[Span], hop_s: float, detection: Detection) -> list[Span]:
    """Where the spindle stops at times, a run may be the spindle turning: it idles before and after it cuts."""
    level = steady_level(power, hop_s)
    return [span for run in runs for span in _inside_idling(power, level, run, hop_s, detection) or [run]]


def steady_frames(hop_s: float) -> int:
    """The frames that a level must last to count as steady: an odd number, and at least three."""
    return max(round(_STEADY_S / hop_s), 3) | 1


def steady_level(values: Array, hop_s: float) -> Array:
    """The running median along the last axis, which drops knocks and keeps steps."""
    from scipy.ndimage import median_filter

    rows = [median_filter(row, steady_frames(hop_s), mode="reflect") for row in np.atleast_2d(values)]
    return np.reshape(rows, values.shape)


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


def _inside_idling(power: Array, level: Array, run: Span, hop_s: float, detection: Detection) -> list[Span]:
    first, last = run
    steady = steady_frames(hop_s)
    inner = level[first + steady // 2 : last - steady // 2]
    if len(inner) < 3 * steady:
        return []
    idling = _air_level(inner)
    runs = _loud_runs(power[first:last], detection.rise * idling, hop_s, detection)
    least_share = 1 / 2 if detection.is_one_cut else 1 / 4
    if not _stand_out(power[first:last], runs, idling, least_share):
        return []
    if (first > 0 and runs[0][0] < steady) or (last < len(power) and runs[-1][1] > last - first - steady):
        return []
    return [(first + start, first + end) for start, end in runs]
