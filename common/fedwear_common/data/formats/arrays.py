"""Signals among named arrays, as NumPy, MATLAB and HDF5 files hold them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedwear_common.data import limits
from fedwear_common.data.formats.reader import (
    Contents,
    Series,
    UnreadableError,
    as_string,
    contents_of,
    signal_named,
    stated_rate_hz,
)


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
