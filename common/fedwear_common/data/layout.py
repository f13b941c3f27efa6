"""What a recording says about itself, and where a site's channels are in it."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from fedwear_common.data.formats.catalogue import open_recording
from fedwear_common.data.formats.reader import Contents, Samples, Signal, UnreadableError
from fedwear_common.data.names import listing, name_key, split_unit
from fedwear_common.data.site import Channel, Source
from fedwear_common.data.timing import RATE_TOLERANCE, is_even_ramp, is_time, timing_of
from fedwear_common.data.units import factor
from fedwear_common.errors import Problem, UserError


class ConflictError(UserError):
    """A sound file contradicts site.toml. Unlike a faulty recording, this is a mistake to mend, not to work around."""


@dataclass(frozen=True)
class Layout:
    """`time` is the index of the signal that is the time column, if there is one."""

    path: Path
    signals: tuple[Signal, ...]
    time: int | None

    @property
    def measured(self) -> list[int]:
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
        units = (None if index is None else self.signals[index].unit for index in self.locate(channels))
        return tuple(replace(each, unit=each.unit or unit) for each, unit in zip(channels, units, strict=True))

    def check(self, source: Source, indices: list[int | None]) -> None:
        """Raise where the file states another unit or sample rate than site.toml does."""
        problems = []
        for channel, index in zip(source.channels, indices, strict=True):
            signal = Signal(None) if index is None else self.signals[index]
            if signal.unit and channel.unit and factor(signal.unit, channel.unit) != 1:
                cause = f"channel {channel.name} is in {signal.unit}, but site.toml says {channel.unit}"
                remedy = "Correct site.toml, or describe this set-up under [machines]."
                problems.append(Problem(str(self.path), cause, remedy))
            if signal.sample_rate_hz and abs(signal.sample_rate_hz / source.sample_rate_hz - 1) > RATE_TOLERANCE:
                problems.append(rate_conflict(source, f"it is sampled at {signal.sample_rate_hz:g} Hz"))
        if problems:
            raise ConflictError(*dict.fromkeys(problems))


def rate_conflict(source: Source, found: str) -> Problem:
    remedy = "Correct sample_rate_hz in site.toml, or describe this set-up under [machines]."
    return Problem(str(source.path), f"{found}, but the site's rate is {source.sample_rate_hz:g} Hz", remedy)


def start_of(contents: Contents, index: int) -> Samples:
    """Enough of one signal to judge its timing by, of the shape (samples,)."""
    return np.concatenate([np.empty(0), *(block[0] for block in islice(contents.blocks([index], 0), 2))])


def layout_of(path: Path, contents: Contents) -> Layout:
    time = next((index for index, each in enumerate(contents.signals) if is_time(each)), None)
    if time is None and contents.signals[0].name is None and len(contents.signals) > 1:
        # A smooth signal may rise evenly for a while, so a first block that does is not proof enough.
        first = next(contents.blocks([0], 0), None)
        time = 0 if first is not None and is_even_ramp(first[0]) and is_even_ramp(start_of(contents, 0)) else None
    return Layout(path, contents.signals, time)


def describe(path: Path, channels: tuple[Channel, ...] = ()) -> tuple[Layout, float | None]:
    """A file's layout, and the sample rate of these channels (or of most) if it states one or has a time column."""
    with open_recording(path) as contents:
        layout = layout_of(path, contents)
        indices = layout.locate(channels) if channels else layout.measured
        stated = Counter(layout.signals[index].sample_rate_hz for index in indices if index is not None)
        if rates := [rate for rate, _ in stated.most_common() if rate]:
            return layout, float(f"{rates[0]:.9g}")
        if layout.time is None:
            return layout, None
        timing = timing_of(layout.signals[layout.time], start_of(contents, layout.time))
        return layout, timing.sample_rate_hz if timing else None
