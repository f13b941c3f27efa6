"""Air-cut removal: when the tool cuts in the recording of one cut, judged from the levels of all its channels.

Each channel's power is taken as a multiple of its power in air, so that units, gains and offsets do not matter.
The channels then vote, and `edges.find_cutting` turns the result into times.
"""

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.signals.edges import (
    HOP_S,
    Detection,
    Span,
    find_cutting,
    steady_frames,
    steady_level,
    without_idling,
)
from fedwear_common.signals.faults import LARGEST_VALUE, MOST_EMPTY, bridge_gaps

_FEWEST_FRAMES = 2.5  # of a cut or a pause, since a frame of few samples is loud or quiet by chance
_SAMPLES_PER_FRAME = 32
_FEWEST_SAMPLES_PER_FRAME = 16  # for what a control reports a few times a second
_LEAST_AIR = 1e-4  # of a channel's usual power, since a coarse converter shows no noise in air
_ALIKE = 3.0  # powers within this ratio count as one level
_EVEN = 2.0
_MOST_HELD = 0.05  # of the frames, at which a value starts or stops being held
_LEAST_LOAD = 0.25  # of the greatest shift
_LEAST_LOADED_SHARE = 0.8


class Levels:
    """The mean, the variance and the power of the finest detail, for each channel and frame of a recording.

    The samples may arrive in blocks. Faulty channels need not be left out.
    """

    def __init__(self, sample_rate_hz: float) -> None:
        shortest = int(np.clip(sample_rate_hz / 2, _FEWEST_SAMPLES_PER_FRAME, _SAMPLES_PER_FRAME))
        self._hop = max(round(HOP_S * sample_rate_hz), shortest)
        self._hop_s = self._hop / sample_rate_hz
        self._moments: list[Array] = []
        self._waiting = np.empty((0, 0))
        self._length = 0

    def push(self, samples: Array) -> None:
        """Add the next block, of the shape (channels, samples)."""
        self._length += samples.shape[1]
        if self._waiting.size:
            samples = np.concatenate([self._waiting, samples], axis=1)
        count = samples.shape[1] // self._hop
        self._waiting = samples[:, count * self._hop :].copy()
        self._moments.append(_moments(samples[:, : count * self._hop].reshape(len(samples), count, self._hop)))

    def cutting(self) -> list[slice]:
        """The samples of each stretch of cutting. There is none unless the recording starts or ends in air."""
        moments = _of_live_channels(np.concatenate(self._moments, axis=2))
        _, channels, frames = moments.shape
        steady = steady_frames(self._hop_s)
        if channels == 0 or frames < 3 * steady:
            return []
        rises = np.sort(_rises(moments, self._hop_s), axis=0)
        agreed = rises[-(channels // 3 + 1)]  # what more than a third of the channels reach
        spans = [_rounded(agreed, span) for span in _spans(agreed, self._hop_s)]
        if not spans:
            return []
        starts, stops = [first * self._hop for first, _ in spans], [last * self._hop for _, last in spans]
        # A quiet moment is not yet air.
        if spans[0][0] <= steady // 2:
            starts[0] = 0
        if spans[-1][1] >= frames - steady // 2:
            stops[-1] = self._length
        if (starts[0], stops[-1]) == (0, self._length):
            return []
        return list(map(slice, starts, stops))


def cutting_in(samples: Array, sample_rate_hz: float) -> list[slice]:
    """The stretches of (channels, samples) in which the tool cuts. Without an air cut, the whole is the only one.

    >>> power_kw = np.random.default_rng(0).normal(0.3, 0.01, (1, 8000))
    >>> power_kw[:, 2000:7000] += 1.5
    >>> cutting_in(power_kw, sample_rate_hz=2000)
    [slice(2000, 7000, None)]
    """
    levels = Levels(sample_rate_hz)
    levels.push(samples)
    return levels.cutting() or [slice(0, samples.shape[1])]


def active_cut(stretches: list[slice]) -> slice:
    """From the start of the first stretch of cutting to the end of the last."""
    return slice(stretches[0].start, stretches[-1].stop)


def _spans(rise: Array, hop_s: float) -> list[Span]:
    """The frames of cutting. An idling spindle is left out too, and told from a slow entry by its even level."""
    least_s, usual = _FEWEST_FRAMES * hop_s, Detection()
    detection = Detection(usual.rise_db, max(usual.shortest_s, least_s), max(usual.pause_s, least_s), is_one_cut=True)
    runs = find_cutting(rise, hop_s, detection)
    spans = without_idling(rise, runs, hop_s, detection)
    if spans == runs:
        return runs
    idling = np.concatenate([rise[runs[0][0] : spans[0][0]], rise[spans[-1][1] : runs[-1][1]]])
    if len(idling) < 3 * steady_frames(hop_s):
        return runs
    low, high = np.percentile(steady_level(idling, hop_s), [10, 90])
    return spans if high <= _EVEN * low else runs


def _rounded(rise: Array, span: Span) -> Span:
    """The span without an outer frame that is more air than cut."""
    first, last = span
    if last - first < 3:
        return span
    if rise[first] < rise[first + 1] / 2:
        first += 1
    if rise[last - 1] < rise[last - 2] / 2:
        last -= 1
    return first, last


def _moments(frames: Array) -> Array:
    """From (channels, frames, samples) to (3, channels, frames). A long frame is judged by some of its samples."""
    step = frames.shape[2] // _SAMPLES_PER_FRAME
    picked, following = frames[:, :, :-1], frames[:, :, 1:]
    if step > 1:
        # At even steps, a tone of the steps' own frequency would look constant.
        places = step * np.arange(_SAMPLES_PER_FRAME) + np.arange(_SAMPLES_PER_FRAME) ** 2 % (step - 1)
        picked, following = frames[:, :, places], frames[:, :, places + 1]
    with np.errstate(invalid="ignore", over="ignore"):
        mean = np.einsum("cfs->cf", picked, dtype=float) / picked.shape[2]
        moments = np.array([mean, _mean_square(picked - mean[:, :, None]), _mean_square(following - picked) / 2])
    moments[:, ~(np.abs(moments).max(axis=0) < LARGEST_VALUE**2)] = np.nan
    return moments


def _mean_square(frames: Array) -> Array:
    return np.einsum("cfs,cfs->cf", frames, frames) / frames.shape[2]


def _of_live_channels(moments: Array) -> Array:
    """The moments without those of flat or largely empty channels, and with the gaps in the others bridged."""
    empty = np.isnan(moments[0]).sum(axis=1)
    is_live = (empty <= MOST_EMPTY * moments.shape[2]) & (moments[2] > 0).any(axis=1)
    for channel in np.flatnonzero(is_live & (empty > 0)):
        moments[:, channel] = [bridge_gaps(moment) for moment in moments[:, channel]]
    return moments[:, is_live]


def _rises(moments: Array, hop_s: float) -> Array:
    """Each channel's power as a multiple of that in air, shape (channels, frames). Air is sought at the two ends.

    rise = max((variance + shift²) / variance in air, detail / detail in air), where the shift is the mean less the
    mean in air. Raw vibration shows a cut in its variance, or in its detail if the machine hums. Envelopes, currents
    and static forces show it in their shift.
    """
    # A value that is reported in steps shows no noise between them. Its steps stand for its noise throughout.
    is_stepped = np.diff(moments[2] == 0).mean(axis=1) > _MOST_HELD
    moments[1:, is_stepped] = moments[1:, is_stepped].mean(axis=2, keepdims=True)
    mean, variance, detail = moments
    steady = steady_frames(hop_s)
    ends = np.sort([moments[:, :, :steady], moments[:, :, -steady:]], axis=3)[..., steady // 2]
    (first_mean, first_variance, first_detail), (last_mean, last_variance, last_detail) = ends
    # The end in air is the calmer one. Where they are alike, or one may be clipped, it has the lower load.
    first, last = first_variance * first_detail, last_variance * last_detail
    is_alike = (np.maximum(first, last) <= _ALIKE**2 * np.minimum(first, last)) | (np.minimum(first, last) == 0)
    is_first = np.where(is_alike, np.abs(first_mean) <= np.abs(last_mean), first < last)
    air_mean, air_variance, air_detail = np.where(is_first, ends[0], ends[1])[:, :, None]

    shift = steady_level(mean, hop_s) - air_mean
    shift[_creeps(shift) | _wanders(shift)] = 0
    return np.maximum(_relative(variance + shift**2, air_variance), _relative(detail, air_detail))


def _creeps(shift: Array) -> Array:
    """Whether each channel's mean only drifts: in no tenth of the recording does it cover a third of its range."""
    tenth = max(shift.shape[1] // 10, 1)
    return 3 * np.abs(shift[:, tenth:] - shift[:, :-tenth]).max(axis=1) < np.ptp(shift, axis=1)


def _wanders(shift: Array) -> Array:
    """Whether each channel's mean keeps coming back to where it was, as an axis's current does along a contour."""
    peak = np.take_along_axis(shift, np.abs(shift).argmax(axis=1, keepdims=True), axis=1)
    is_loaded = shift * peak > _LEAST_LOAD * peak**2
    first_to_last = shift.shape[1] - is_loaded.argmax(axis=1) - is_loaded[:, ::-1].argmax(axis=1)
    return is_loaded.sum(axis=1) < _LEAST_LOADED_SHARE * first_to_last


def _relative(power: Array, air: Array) -> Array:
    """Power as a multiple of that in air, and at least 1."""
    rank = 3 * power.shape[1] // 4
    usual = np.partition(power, rank, axis=1)[:, rank, None]
    usual = np.where(usual > 0, usual, power.max(axis=1, keepdims=True))
    return np.maximum(power / np.maximum(air, _LEAST_AIR * usual + np.finfo(float).tiny), 1)
