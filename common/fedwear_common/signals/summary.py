"""A recording as a task wants it, and the few numbers kept of it. None is read twice."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.cache import cache_key, cached
from fedwear_common.data.layout import ConflictError
from fedwear_common.data.recordings import read_recording
from fedwear_common.data.site import Source
from fedwear_common.data.timing import RATE_TOLERANCE
from fedwear_common.data.units import factor
from fedwear_common.errors import Problem, UserError
from fedwear_common.progress import Progress, reporting, silent
from fedwear_common.signals import paper_detector
from fedwear_common.signals.air_cut import active_cut, cutting_in
from fedwear_common.signals.faults import FEWEST_SAMPLES, Fault, bridge_gaps, find_fault, is_sound
from fedwear_common.signals.features import feature_names, features
from fedwear_common.task.task import ChannelInput, Detector, Inputs


@dataclass(frozen=True)
class ActiveCut:
    """The part of a recording in which the tool cuts.

    `samples` is (the task's channels, samples), NaN where a channel is left out; `faults` says why.
    Pauses between passes are among the samples, but do not count in `duration_s`.
    """

    samples: Array
    faults: Array
    duration_s: float


def conform(source: Source, inputs: Inputs, *, air_cut_removal: bool, detector: Detector = "levels") -> ActiveCut:
    """A recording in the task's channels, units and sample rate. Raises UserError if the whole file is of no use."""
    recording = read_recording(source)
    rows = {channel.name: row for row, channel in enumerate(source.channels)}
    samples = np.full((len(inputs.channels), recording.samples.shape[1]), np.nan)
    faults = np.full(len(inputs.channels), Fault.ABSENT)
    for index, wanted in enumerate(inputs.channels):
        if wanted.name not in rows:
            continue
        row = rows[wanted.name]
        signal = recording.samples[row] * unit_factor(source.channels[row].unit, wanted.unit)
        faults[index] = Fault.MISSING if wanted.name in recording.missing else find_fault(signal)
        if is_sound(faults[index]):
            samples[index] = bridge_gaps(signal)

    sound = is_sound(faults)
    stretches = [slice(0, samples.shape[1])]
    if air_cut_removal and detector == "levels":
        stretches = cutting_in(recording.samples, recording.sample_rate_hz)
    elif air_cut_removal and sound.any():
        kinds = [channel.kind for channel, kept in zip(inputs.channels, sound, strict=True) if kept]
        stretches = [paper_detector.active_cut(samples[sound], kinds)]
    samples = samples[:, active_cut(stretches)]
    duration_s = sum(stretch.stop - stretch.start for stretch in stretches) / recording.sample_rate_hz
    samples = _resample(samples, recording.sample_rate_hz, inputs.sample_rate_hz or recording.sample_rate_hz, source)
    if samples.shape[1] < FEWEST_SAMPLES:
        faults[sound] = Fault.SHORT
    return ActiveCut(samples, faults, duration_s)


def unit_factor(own: str | None, wanted: str | None) -> float:
    """What to multiply a channel by, or NaN where its unit does not convert. Without a unit, it is taken as it is.

    >>> unit_factor("kN", "N"), unit_factor(None, "N"), unit_factor("V", "N")
    (1000.0, 1.0, nan)
    """
    return factor(own or wanted, wanted or own) or np.nan


def _resample(samples: Array, own_hz: float, wanted_hz: float, source: Source) -> Array:
    if abs(own_hz / wanted_hz - 1) <= RATE_TOLERANCE or samples.shape[1] < FEWEST_SAMPLES:
        return samples
    if own_hz < wanted_hz:
        cause = f"sampled at {own_hz:g} Hz, but the model needs {wanted_hz:g} Hz"
        raise UserError(Problem(str(source.path), cause, "Record faster, or train a model at the lower rate."))
    from scipy.signal import resample_poly

    ratio = Fraction(own_hz / wanted_hz).limit_denominator(100)
    return resample_poly(samples, ratio.denominator, ratio.numerator, axis=1, padtype="mean")


VERSION = 3
"""Part of every cache key: raise it when the same file would give other numbers."""

SummaryKeeper = Callable[[str, Callable[[], Array]], Array]
"""Given the name of a summary and a way to compute it from the file, returns the summary."""
_keeper: ContextVar[SummaryKeeper | None] = ContextVar("keeper", default=None)


@contextmanager
def summaries_from(keeper: SummaryKeeper) -> Iterator[None]:
    """Within the block, every summary of a recording comes from `keeper`."""
    token = _keeper.set(keeper)
    try:
        yield
    finally:
        _keeper.reset(token)


@dataclass(frozen=True)
class Summaries:
    """The features of several recordings. What is faulty or absent is NaN; `unreadable` is keyed by position."""

    features: Array  # (recordings, channels, features)
    faults: Array  # (recordings, channels)
    duration_s: Array  # (recordings,), of the active cut
    unreadable: dict[int, tuple[Problem, ...]]

    @property
    def levels(self) -> Array:
        """Each channel's standard deviation, of the shape (recordings, channels)."""
        return self.features[:, :, 0]


@dataclass(frozen=True)
class Reader:
    """How a task reads recordings: everything, besides the file, that derived data depends on."""

    inputs: Inputs
    air_cut_removal: bool
    detector: Detector

    @classmethod
    def of(cls, inputs: Inputs, *, air_cut_removal: bool, detector: Detector = "levels") -> "Reader":
        """The reader for these inputs. It keeps only what concerns signals, so that tasks share the cache."""
        signals = Inputs(
            channels=inputs.channels, sample_rate_hz=inputs.sample_rate_hz, band_edges_hz=inputs.band_edges_hz
        )
        return cls(signals, air_cut_removal, detector)

    def without_channels(self) -> "Reader":
        """What one channel's features depend on. The paper's detector looks at the other channels too."""
        if self.detector != "levels":
            return self
        return replace(self, inputs=self.inputs.model_copy(update={"channels": ()}))

    def summarise(self, sources: Sequence[Source | None], progress: Progress = silent) -> Summaries:
        """The summaries of these recordings, from the cache where it has them. A missing source is all NaN."""
        shape = (len(sources), len(self.inputs.channels), len(feature_names(self.inputs.band_edges_hz)))
        values, durations = np.full(shape, np.nan), np.full(len(sources), np.nan)
        faults = np.full(shape[:2], Fault.ABSENT)
        unreadable = {}
        recorded = [(index, source) for index, source in enumerate(sources) if source and self.inputs.channels]
        for index, source in reporting(recorded, "Reading recordings", progress):
            try:
                table = self._summary_of(source)
                faults[index], durations[index], values[index] = table[:, 0], table[0, 1], table[:, 2:]
            except ConflictError:  # a mistake in site.toml, not a faulty file
                raise
            except UserError as error:
                unreadable[index] = error.problems
        return Summaries(values, faults, durations, unreadable)

    def signals(self, source: Source) -> Array:
        """The active cut as float32 (channels, samples), mapped from the cache, where a window lies in one piece."""
        key = cache_key(source.path, "samples", VERSION, source, self)
        return cached(key, lambda: self._conform(source).samples.astype(np.float32, order="F"), mapped=True)

    def _summary_of(self, source: Source) -> Array:
        def as_the_file_is() -> Array:
            return _summary(cache_key(source.path), source, self)

        keeper = _keeper.get()
        return keeper(repr((VERSION, source, self)), as_the_file_is) if keeper else as_the_file_is()

    def _conform(self, source: Source) -> ActiveCut:
        return conform(source, self.inputs, air_cut_removal=self.air_cut_removal, detector=self.detector)

    def _tabulate(self, source: Source) -> Array:
        """A row per channel: its fault, the duration, and its features."""
        cut, inputs = self._conform(source), self.inputs
        values = np.full((len(cut.faults), len(feature_names(inputs.band_edges_hz))), np.nan)
        for channel in np.flatnonzero(is_sound(cut.faults)):
            values[channel] = features(cut.samples[channel], inputs.sample_rate_hz or 1, inputs.band_edges_hz)
        return np.column_stack([cut.faults, np.full(len(cut.faults), cut.duration_s), values])


@lru_cache(maxsize=4096)
def _summary(file_key: str, source: Source, reader: Reader) -> Array:
    """`file_key` makes a changed file miss this memory of the cache, which spares a benchmark's folds the disk."""
    known = _rows_by_channel(file_key, source, reader.without_channels())

    def tabulate() -> Array:
        if all(channel in known for channel in reader.inputs.channels):
            return np.array([known[channel] for channel in reader.inputs.channels])
        return reader._tabulate(source)

    table = cached(cache_key(source.path, "summary", VERSION, source, reader), tabulate)
    known.update(zip(reader.inputs.channels, table, strict=True))
    return table


@lru_cache(maxsize=4096)
def _rows_by_channel(file_key: str, source: Source, terms: Reader) -> dict[ChannelInput, Array]:
    """The rows of a recording's summaries so far. A run reads all channels first, and then the few that it shares."""
    return {}
