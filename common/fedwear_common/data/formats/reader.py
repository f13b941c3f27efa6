"""What every format's reader gives: the signals in a file, and their samples block by block.

NumPy, MATLAB and HDF5 files all hold named arrays, among which `contents_of_arrays` finds the signals.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedwear_common.data import limits
from fedwear_common.data.names import name_key, split_unit, stated_unit, tidy
from fedwear_common.data.tables.numbers import number_meanings, parse_number
from fedwear_common.data.units import factor

Samples = NDArray[np.float64]
"""Of the shape (signals, samples)."""

BLOCK_VALUES = 2**20

_RATE_NAMES = frozenset(
    name_key(name) + unit
    for name in ("fs", "sr", "rate", "sample rate", "sampling rate", "sampling frequency", "sample frequency",
                 "Abtastrate", "Abtastfrequenz", "Messrate")
    for unit in ("", "hz")
)  # fmt: skip


class UnreadableError(Exception):
    """Why a file cannot be read, what to do about it and, in a text file, on which line."""

    def __init__(self, cause: str, remedy: str = "Export it again.", line: int | None = None) -> None:
        super().__init__(cause)
        self.remedy, self.line = remedy, line


@dataclass(frozen=True)
class Signal:
    """One column of numbers, with what the file itself says about it. Dates and times of day come as seconds."""

    name: str | None
    unit: str | None = None
    sample_rate_hz: float | None = None
    group: str = ""
    is_clock: bool = False


@dataclass(frozen=True)
class Contents:
    """An open recording.

    `blocks(indices, start)` yields those signals from sample `start` on, in blocks of any moderate size.
    """

    signals: tuple[Signal, ...]
    blocks: Callable[[Sequence[int], int], Iterator[Samples]]


Reader = Callable[[Path], AbstractContextManager[Contents]]


@dataclass(frozen=True)
class Series:
    """A signal of which any part can be read: `read(start, stop)`."""

    signal: Signal
    length: int
    read: Callable[[int, int], NDArray[Any]]


def contents_of(series: Sequence[Series]) -> Contents:
    """The contents of a file whose signals are stored apart, and may differ in length."""

    def blocks(indices: Sequence[int], start: int) -> Iterator[Samples]:
        chosen = [series[index] for index in indices]
        # An interrupted recording leaves some signals a little shorter; one that is much shorter is padded instead.
        longest = max(each.length for each in chosen)
        length = min(each.length for each in chosen if 2 * each.length >= longest)
        step = BLOCK_VALUES // len(chosen)
        for first in range(start, length, step):
            block = np.full((len(chosen), min(step, length - first)), np.nan)
            for row, each in zip(block, chosen, strict=True):
                if first < each.length:
                    values = each.read(first, min(first + len(row), each.length))
                    row[: len(values)] = values
            yield block

    return Contents(tuple(each.signal for each in series), blocks)


def signal_named(heading: str, unit: str | None = None, sample_rate_hz: float | None = None, group: str = "") -> Signal:
    """The signal under a heading. The unit may also be in the heading, as in `Fx [N]`."""
    name, in_heading = split_unit(tidy(heading))
    return Signal(name or tidy(heading), stated_unit(unit) or in_heading, sample_rate_hz, group)


def stated_rate_hz(properties: Mapping[str, Any]) -> float | None:
    """The sample rate among a file's properties, under any of its usual names."""
    for key, value in properties.items():
        name, unit = split_unit(tidy(key).strip("#:= "))
        if name_key(name) not in _RATE_NAMES or np.size(value) != 1:
            continue
        text = as_string(np.ravel(value)[0])
        number, own_unit = text.rstrip("kKhHzZ "), text[len(text.rstrip("kKhHzZ ")) :].strip()
        meanings = number_meanings(number) if isinstance(value, str) else {parse_number(number, ".")}
        rates = [each * (factor(own_unit or unit or "Hz", "Hz") or 0) for each in meanings if each]
        # Of the two meanings of 10.000 Hz, only the time stamps could tell the right one.
        if len(rates) == 1 and 0 < rates[0] < math.inf:
            return rates[0]
    return None


def as_string(value: object) -> str:
    """A property of a file as text, also where the library gives bytes."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


@dataclass(frozen=True)
class Variable:
    """A named array in a file.

    `name` may have groups before it, parted by slashes. `array` is NumPy's, or is sliced like it.
    """

    name: str
    array: Any
    properties: Mapping[str, Any] = field(default_factory=dict)


def contents_of_arrays(variables: list[Variable]) -> Contents:
    """The signals among a file's arrays.

    A vector is a signal, a matrix several along its longer side, and a single number may be the sample rate.
    """
    numeric = [each for each in variables if each.array.dtype.kind in "iuf" or each.array.dtype.names]
    scalars = [each for each in numeric if each.array.size == 1 and not each.array.dtype.names]
    rate_hz = stated_rate_hz({each.name.rpartition("/")[2]: each.array[()] for each in scalars})
    series = [one for each in numeric if each.array.size > 1 for one in _series(each, rate_hz)]
    longest = max((each.length for each in series), default=0)
    series = [each for each in series if 1000 * each.length >= longest and each.length >= min(longest, 16)]
    if len({each.signal.group for each in series}) == 1 and all(str(each.signal.name).isdigit() for each in series):
        series = [replace(each, signal=replace(each.signal, name=None, group="")) for each in series]
    return contents_of(series)


def _series(variable: Variable, file_rate_hz: float | None) -> Iterator[Series]:
    array, properties = variable.array, {key.lower(): value for key, value in variable.properties.items()}
    rate_hz = stated_rate_hz(properties) or file_rate_hz
    if array.dtype.names:
        for name in array.dtype.names:
            if array.ndim == 1 and array.dtype[name].kind in "iuf":
                signal = signal_named(name, None, rate_hz, variable.name)
                yield Series(signal, len(array), partial(_field, array, name))
        return
    if array.ndim > 2:
        return
    count = 1 if array.ndim == 1 else min(array.shape)
    if count > limits.RECORDING_COLUMNS:
        raise UnreadableError(f"has more than {limits.RECORDING_COLUMNS:,} columns", "Export fewer.")

    @lru_cache(maxsize=1)
    def rows(start: int, stop: int) -> NDArray[Any]:
        """Of the shape (signals, samples), read once for all of them."""
        if array.ndim == 1 or array.shape[0] >= array.shape[1]:
            return np.atleast_2d(np.asarray(array[start:stop]).T)
        return np.asarray(array[:, start:stop])

    group, _, own_name = variable.name.rpartition("/")
    names = _texts(properties, ("channels", "channel_names", "columns", "names"), count)
    units = _texts(properties, ("unit", "units"), count) or [""] * count
    if not names and count == 1:
        names = [own_name]
    elif not names:
        names, group = [str(n + 1) for n in range(count)], variable.name
    for index, (name, unit) in enumerate(zip(names, units, strict=True)):
        yield Series(signal_named(name, unit, rate_hz, group), max(array.shape), partial(_row, rows, index))


def _field(array: Any, name: str, start: int, stop: int) -> NDArray[Any]:
    return array[start:stop][name]


def _row(rows: Any, index: int, start: int, stop: int) -> NDArray[Any]:
    return rows(start, stop)[index]


def _texts(properties: Mapping[str, Any], keys: tuple[str, ...], count: int) -> list[str]:
    """A text for each signal, from the first of these properties that has one for each, or one unit for all."""
    for key in keys:
        texts = [as_string(each) for each in np.ravel(properties.get(key, ()))]
        if len(texts) == count or (len(texts) == 1 and key.startswith("unit")):
            return texts * (count // len(texts))
    return []
