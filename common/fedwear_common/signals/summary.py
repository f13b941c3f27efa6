"""The few numbers kept of each recording. One recording is in memory at a time, and none is read twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.cache import cache_key, cached
from fedwear_common.data.recordings import ConflictError
from fedwear_common.data.site import Source
from fedwear_common.errors import Problem, UserError
from fedwear_common.progress import Progress, silent
from fedwear_common.signals.conform import ActiveCut, conform
from fedwear_common.signals.faults import Fault, is_sound
from fedwear_common.signals.features import feature_names, features
from fedwear_common.task.inputs import Inputs

VERSION = 1
"""Part of every cache key: raise it when the same file would give other numbers."""


@dataclass(frozen=True)
class Summaries:
    """Of several recordings. What is faulty or absent is NaN; `unreadable` is keyed by position."""

    features: Array  # (recordings, channels, features)
    faults: Array  # (recordings, channels)
    duration_s: Array  # (recordings,), of the active cut
    unreadable: dict[int, tuple[Problem, ...]]

    @property
    def levels(self) -> Array:
        return self.features[:, :, 0]


@dataclass(frozen=True)
class Reader:
    """How a task reads recordings: everything, besides the file, that derived data depends on."""

    inputs: Inputs
    air_cut_removal: bool

    @classmethod
    def of(cls, inputs: Inputs, *, air_cut_removal: bool) -> "Reader":
        signals = Inputs(
            channels=inputs.channels, sample_rate_hz=inputs.sample_rate_hz, band_edges_hz=inputs.band_edges_hz
        )
        return cls(signals, air_cut_removal)

    def summarise(self, sources: Sequence[Source | None], progress: Progress = silent) -> Summaries:
        shape = (len(sources), len(self.inputs.channels), len(feature_names(self.inputs.band_edges_hz)))
        values, durations = np.full(shape, np.nan), np.full(len(sources), np.nan)
        faults = np.full(shape[:2], Fault.ABSENT)
        unreadable = {}
        for index, source in enumerate(sources):
            if source is None or not self.inputs.channels:
                continue
            try:
                table = _summary(cache_key(source.path), source, self)
                faults[index], durations[index], values[index] = table[:, 0], table[0, 1], table[:, 2:]
            except ConflictError:  # a mistake in site.toml, not a faulty file
                raise
            except UserError as error:
                unreadable[index] = error.problems
            progress("Reading recordings", index + 1, len(sources))
        return Summaries(values, faults, durations, unreadable)

    def signals(self, source: Source) -> Array:
        """The active cut as float32 (channels, samples), mapped from the cache, where a window lies in one piece."""
        key = cache_key(source.path, "samples", VERSION, source, self)
        return cached(key, lambda: self._conform(source).samples.astype(np.float32, order="F"), mapped=True)

    def _conform(self, source: Source) -> ActiveCut:
        return conform(source, self.inputs, air_cut_removal=self.air_cut_removal)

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
    return cached(cache_key(source.path, "summary", VERSION, source, reader), lambda: reader._tabulate(source))
