"""A cut's recording: its layout and sample rate as it states them, where the site's channels are, and its samples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from statistics import mode

import numpy as np
from numpy.typing import NDArray

from fedwear_common.data import limits
from fedwear_common.data.formats.catalogue import open_recording
from fedwear_common.data.formats.reader import Contents, Samples, Signal, UnreadableError
from fedwear_common.data.names import listing, name_key, split_suffix, split_unit
from fedwear_common.data.site import Channel, Source
from fedwear_common.data.units import factor
from fedwear_common.errors import Problem, UserError

RATE_TOLERANCE = 0.02
"""Clocks differ, and software stamps samples when they arrive."""

_NAMES = frozenset({"t", "time", "times", "timestamp", "datetime", "elapsed", "elapsedtime", "zeit", "zeitstempel"})
_MOST_PAUSES = 3
_HALF_DAY_S = 12 * 3600


@dataclass(frozen=True)
class Timing:
    """The pace of a time column.

    `rate` is samples per unit of the time column, which is `unit_s` seconds where the file says so.
    """

    rate: float
    unit_s: float | None
    tolerance: float
    is_whole: bool

    @property
    def sample_rate_hz(self) -> float | None:
        """The roundest rate that fits. Times without a unit are seconds, unless they could be a mere count."""
        rate_hz = self.rate / (self.unit_s or 1)
        if (self.unit_s is None and self.is_whole) or rate_hz < 1 or self.tolerance > RATE_TOLERANCE:
            return None
        rounded = (float(f"{rate_hz:.{digits}g}") for digits in range(1, 18))
        return next(each for each in rounded if abs(each / rate_hz - 1) <= self.tolerance)

    def fits(self, sample_rate_hz: float) -> bool:
        """Whether the column agrees with this rate. Without a unit it may be in s, ms, µs or ns, or a count."""
        if self.unit_s is None and self.rate == 1:
            return True
        units_s = (self.unit_s,) if self.unit_s else (1, 1e-3, 1e-6, 1e-9)
        return any(abs(self.rate / unit / sample_rate_hz - 1) <= RATE_TOLERANCE + self.tolerance for unit in units_s)


def is_time(signal: Signal) -> bool:
    """Whether a signal is the time column. T in °C is no time, and nor is T by itself."""
    stem, suffix = split_suffix(signal.name or "")
    unit = signal.unit or suffix
    if unit is not None and not signal.is_clock:
        return name_key(stem) in _NAMES and factor(unit, "s") is not None
    return signal.is_clock or (name_key(stem) in _NAMES and stem != "T")


def is_even_ramp(values: NDArray[np.float64]) -> bool:
    """Whether a column without a name can only be a time or a count."""
    if len(values) < 4 or not values[-1] > values[0]:
        return False
    straight = np.linspace(values[0], values[-1], len(values))
    return bool(np.diff(values).min() >= 0 and np.abs(values - straight).max() <= 0.02 * (values[-1] - values[0]))


def timing_of(signal: Signal, times: NDArray[np.float64]) -> Timing | None:
    """The timing of one block of the time column, or None where it says nothing. Raises if rows are out of order."""
    steps = np.diff(times)
    steps = steps[np.isfinite(steps)]
    if signal.is_clock:  # a time of day starts again at midnight, or at noon
        steps = np.where(steps < 1 - _HALF_DAY_S, steps % _HALF_DAY_S, steps)
    if not steps.any():
        return None
    tick = float(np.median(np.abs(steps[steps != 0])))
    if steps.sum() <= 0 or steps.min() < -10 * tick:
        remedy = "Sort the rows by time, and export one recording a file."
        raise UnreadableError("its time column runs backwards", remedy)
    if np.count_nonzero(steps > 10 * tick) <= _MOST_PAUSES:
        steps = steps[steps <= 10 * tick]
    span = float(steps.sum())
    if span <= 0:
        return None
    unit_s = 1.0 if signal.is_clock else factor(signal.unit or split_suffix(signal.name or "")[1], "s")
    tolerance = float(np.ptp(steps)) / span + 1e-9
    return Timing(len(steps) / span, unit_s, tolerance, is_whole=bool((steps == np.round(steps)).all()))


class ConflictError(UserError):
    """A sound file contradicts site.toml. Unlike a faulty recording, this is a mistake to mend, not to work around."""


@dataclass(frozen=True)
class Layout:
    """The signals in a recording. `time` is the index of the signal that is the time column, if there is one."""

    path: Path
    signals: tuple[Signal, ...]
    time: int | None

    @property
    def measured(self) -> list[int]:
        """The indices of the signals that are no time or clock."""
        return [i for i, each in enumerate(self.signals) if i != self.time and not each.is_clock]

    def column(self, index: int) -> str:
        """What `column` in site.toml calls a signal: its name, with its group where needed, or its number."""
        signal = self.signals[index]
        if signal.name is None:
            return str(index + 1)
        is_plain = not signal.name.isdigit() and sum(each.name == signal.name for each in self.signals) == 1
        return f"{signal.group}/{signal.name}" if signal.group and not is_plain else signal.name

    def locate(self, channels: tuple[Channel, ...]) -> list[int | None]:
        """For each channel, the index of its signal, or None where the file lacks it."""
        if self.signals[0].name is None and not any((each.column or "").isdigit() for each in channels):
            if len(self.measured) != len(channels):
                cause = f"has {len(self.measured)} columns without names, but site.toml has {len(channels)} channels"
                raise UnreadableError(cause, "Give each channel its column's number in site.toml, like column = 2.")
            return list(self.measured)
        indices = [self._find(each.column or each.name) for each in channels]
        if all(index is None for index in indices):
            cause = f"has none of the channels in site.toml, only {listing(map(self.column, self.measured))}"
            raise UnreadableError(cause, 'Give each channel its name in the file, like column = "Fx".')
        return indices

    def _find(self, column: str) -> int | None:
        name = split_unit(column)[0]
        for fits in (
            lambda each: each.name == name,
            lambda each: name_key(f"{each.group}/{each.name}") == name_key(name),
            lambda each: name_key(each.name or "") == name_key(name),
            lambda each: name_key(f"{each.name}{each.unit}") == name_key(column),
        ):
            found = [index for index, each in enumerate(self.signals) if each.name and fits(each)]
            if len(found) > 1:
                cause = f"{column!r} could be any of its columns {listing(str(index + 1) for index in found)}"
                raise UnreadableError(cause, 'Say which in site.toml, like column = 2 or column = "group/name".')
            if found:
                return found[0]
        return int(column) - 1 if column.isdecimal() and 0 < int(column) <= len(self.signals) else None

    def with_units(self, channels: tuple[Channel, ...]) -> tuple[Channel, ...]:
        """The channels, with this file's unit for those that have none."""
        signals = zip(channels, map(self._signal, self.locate(channels)), strict=True)
        return tuple(replace(channel, unit=channel.unit or signal.unit) for channel, signal in signals)

    def _signal(self, index: int | None) -> Signal:
        return Signal(None) if index is None else self.signals[index]

    def check(self, source: Source, indices: list[int | None]) -> None:
        """Raise where the file states another unit or sample rate than site.toml does."""
        problems = []
        for channel, signal in zip(source.channels, map(self._signal, indices), strict=True):
            if signal.unit and channel.unit and factor(signal.unit, channel.unit) != 1:
                cause = f"channel {channel.name} is in {signal.unit}, but site.toml says {channel.unit}"
                remedy = "Correct site.toml, or describe this set-up under [machines]."
                problems.append(Problem(str(self.path), cause, remedy))
            if signal.sample_rate_hz and abs(signal.sample_rate_hz / source.sample_rate_hz - 1) > RATE_TOLERANCE:
                problems.append(rate_conflict(source, f"it is sampled at {signal.sample_rate_hz:g} Hz"))
        if problems:
            raise ConflictError(*dict.fromkeys(problems))


def rate_conflict(source: Source, found: str) -> Problem:
    """The problem of a file whose sample rate, which `found` describes, is not the site's."""
    remedy = "Correct sample_rate_hz in site.toml, or describe this set-up under [machines]."
    return Problem(str(source.path), f"{found}, but the site's rate is {source.sample_rate_hz:g} Hz", remedy)


def start_of(contents: Contents, index: int) -> Samples:
    """Enough of one signal to judge its timing by, of the shape (samples,)."""
    return np.concatenate([np.empty(0), *(block[0] for block in islice(contents.blocks([index], 0), 2))])


def layout_of(path: Path, contents: Contents) -> Layout:
    """The layout of an open recording. A first column without a name is the time if it rises evenly."""
    time = next((index for index, each in enumerate(contents.signals) if is_time(each)), None)
    if time is None and contents.signals[0].name is None and len(contents.signals) > 1:
        # A smooth signal may rise evenly for a while, so a first block that does is not proof enough.
        first = next(contents.blocks([0], 0), None)
        if first is not None and is_even_ramp(first[0]) and is_even_ramp(start_of(contents, 0)):
            time = 0
    return Layout(path, contents.signals, time)


def describe(path: Path, channels: tuple[Channel, ...] = ()) -> tuple[Layout, float | None]:
    """A file's layout, and the sample rate of these channels (or of most) if it states one or has a time column."""
    with open_recording(path) as contents:
        layout = layout_of(path, contents)
        indices = layout.locate(channels) if channels else layout.measured
        stated = [layout.signals[index].sample_rate_hz for index in indices if index is not None]
        if any(stated):
            return layout, float(f"{mode(filter(None, stated)):.9g}")
        if layout.time is None:
            return layout, None
        timing = timing_of(layout.signals[layout.time], start_of(contents, layout.time))
        return layout, timing.sample_rate_hz if timing else None


@dataclass(frozen=True)
class Recording:
    """The samples of a cut, or of a block of it.

    `samples` is (channels, samples), in the order and units of the source's channels.

    A channel that the file lacks is all NaN, and named in `missing`.
    """

    samples: Samples
    sample_rate_hz: float
    missing: tuple[str, ...] = ()


def read_recording(source: Source) -> Recording:
    """A cut's whole recording.

    Raises UserError for a file that cannot be read, and ConflictError for one that contradicts site.toml.
    """
    pieces, size = [], 0
    for piece in _pieces(source):
        pieces.append(piece)
        size += piece.samples.nbytes
        limits.refuse_above(limits.IN_MEMORY_BYTES, size, "bytes of samples in one cut", source.path)
    return _joined(pieces)


def read_blocks(source: Source, samples_per_block: int) -> Iterator[Recording]:
    """The same samples as `read_recording` gives, in blocks of which only the last may be shorter."""
    if samples_per_block < 1:
        raise ValueError("a block needs at least one sample")
    held: list[Recording] = []
    count = 0
    for piece in _pieces(source):
        held.append(piece)
        count += piece.samples.shape[1]
        if count >= samples_per_block:
            samples, count = _joined(held).samples, count % samples_per_block
            end = samples.shape[1] - count
            for start in range(0, end, samples_per_block):
                yield replace(piece, samples=samples[:, start : start + samples_per_block])
            held = [replace(piece, samples=samples[:, end:])]
    if count:
        yield _joined(held)


def verified_layout(source: Source) -> Layout:
    """A file's layout, checked against site.toml as `read_recording` would, with as little reading as that takes."""
    with open_recording(source.path) as contents:
        layout = layout_of(source.path, contents)
        layout.check(source, layout.locate(source.channels))
        if layout.time is not None:
            _check_times(source, layout.signals[layout.time], start_of(contents, layout.time))
        return layout


def _joined(pieces: list[Recording]) -> Recording:
    if len(pieces) == 1:
        return pieces[0]
    return replace(pieces[0], samples=np.concatenate([each.samples for each in pieces], axis=1))


def _pieces(source: Source) -> Iterator[Recording]:
    """At least one piece, each as large as the format's reader likes."""
    rate_hz = source.sample_rate_hz
    position = start = round((source.start_s or 0) * rate_hz)
    end = None if source.end_s is None else round(source.end_s * rate_hz)
    with open_recording(source.path) as contents:
        layout = layout_of(source.path, contents)
        indices = layout.locate(source.channels)
        layout.check(source, indices)
        missing = tuple(each.name for each, index in zip(source.channels, indices, strict=True) if index is None)
        wanted = sorted({index for index in (*indices, layout.time) if index is not None})
        for block in contents.blocks(wanted, start):
            if layout.time is not None:
                _check_times(source, layout.signals[layout.time], block[wanted.index(layout.time)])
            if end is not None:
                block = block[:, : max(0, end - position)]
            yield Recording(_arranged(block, wanted, indices), rate_hz, missing)
            position += block.shape[1]
            if end is not None and position >= end:
                return
        if position == start and start:
            raise UnreadableError(f"ends before start_s, {source.start_s:g} s", "Count start_s from its first sample.")
        if position == start:
            raise UnreadableError("has no samples")


def _arranged(block: Samples, signals: list[int], indices: list[int | None]) -> Samples:
    """The block, whose rows are `signals`, with a row for each of `indices` instead."""
    if indices == signals:
        return block
    samples = np.empty((len(indices), block.shape[1]))
    for row, index in zip(samples, indices, strict=True):
        row[:] = np.nan if index is None else block[signals.index(index)]
    return samples


def _check_times(source: Source, signal: Signal, times: Samples) -> None:
    timing = timing_of(signal, times)
    if timing and not timing.fits(source.sample_rate_hz):
        found_hz = timing.sample_rate_hz or timing.rate / (timing.unit_s or 1)
        raise ConflictError(rate_conflict(source, f"its time column gives {found_hz:.6g} Hz"))
