"""Computations in which each cut rests on the cuts before it, such as a cumulative sum.

Each is a scan: a function from a state and some cuts to their results and the next state. A model that looks back
only through these can go on from a tool's earlier cuts, so that a new cut costs the same at any age.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fedwear_common.arrays import Array

Value = TypeVar("Value")
ScanStep = Callable[..., tuple[Array, Any]]
"""Takes the state, which is None before a tool's first cut, and arrays with the cuts as their first axis."""


class Running:
    """Scans over a tool's whole life."""

    def scan(self, step: ScanStep, *columns: Array) -> Array:
        """The result for each cut."""
        return step(None, *columns)[0]

    def first(self, value: Value) -> Value:
        """The value that was given with the tool's first cut."""
        return value

    def total(self, values: Array) -> Array:
        """The cumulative sum."""
        return self.scan(_total, values)

    def steps(self, values: Array, start: float = 0.0) -> Array:
        """The difference from the cut before, or for the first cut from `start`."""
        return self.scan(partial(_steps, start), values)

    def since_first(self, values: Array) -> Array:
        """Each column's change since its first known value."""
        return self.scan(_since_first, values)

    def decayed(self, factors: Array, terms: Array) -> Array:
        """The linear recurrence s = factor * s + term, from s = 0. Factors are from 0 to 1.

        >>> Running().decayed(np.full(3, 0.5), np.array([4.0, 0.0, 1.0])).tolist()
        [4.0, 2.0, 2.0]
        """
        return self.scan(_decayed, *np.broadcast_arrays(factors, terms))

    def lagged(self, values: Array, lags: Array) -> Array:
        """(cuts, lags, ...): the values of so many cuts earlier. The first cut stands in for those before it.

        >>> Running().lagged(np.array([5, 6, 7]), lags=np.array([1, 0])).tolist()
        [[5, 5], [5, 6], [6, 7]]
        """
        return self.scan(partial(_lagged, lags), values)

    def rising(self, values: Array) -> Array:
        """Each value as the isotonic regression of those up to it gives it.

        >>> Running().rising(np.array([1.0, 4.0, 2.0, 5.0])).tolist()
        [1.0, 4.0, 3.0, 5.0]
        """
        return self.scan(_rising, values)


WHOLE_LIFE = Running()


class Resumed(Running):
    """Scans over a tool's latest cuts, which go on from the `states` that an earlier pass of the same model left.

    The states are matched by the order of the scans, so that order must not depend on the cuts. They are taken before
    the last cut, which may still get its reading or its recording.
    """

    def __init__(self, states: Sequence[object] = ()) -> None:
        self._earlier = iter(states)
        self.states: list[object] = []

    def scan(self, step: ScanStep, *columns: Array) -> Array:
        state, results = next(self._earlier, None), []
        if len(columns[0]) > 1:
            settled, state = step(state, *(each[:-1] for each in columns))
            results.append(settled)
        self.states.append(state)
        latest, _ = step(state, *(each[-1:] for each in columns))
        return np.concatenate([*results, latest])

    def first(self, value: Value) -> Value:
        found: Any = next(self._earlier, value)
        self.states.append(found)
        return found


def _total(before: Array | None, values: Array) -> tuple[Array, Array]:
    summed = values if before is None else np.concatenate([before, values])
    totals = np.cumsum(summed, axis=0)[-len(values) :]
    return totals, totals[-1:].copy()


def _steps(start: float, before: Array | None, values: Array) -> tuple[Array, Array]:
    before = np.full_like(values[:1], start) if before is None else before
    return values - np.concatenate([before, values[:-1]]), values[-1:].copy()


def _since_first(before: Array | None, values: Array) -> tuple[Array, Array]:
    first = np.take_along_axis(values, np.argmax(~np.isnan(values), axis=0)[None], axis=0)
    if before is not None:
        first = np.where(np.isnan(before), first, before)
    return values - first, first


def _decayed(before: Array | None, factors: Array, terms: Array) -> tuple[Array, Array]:
    """Each pass doubles how far back the sums reach, until the rest is below rounding."""
    factors, sums, reach = factors.astype(float), terms.astype(float), 1
    if before is not None:
        sums[:1] += factors[:1] * before
    while factors[reach:].max(initial=0) > 1e-18:
        sums[reach:] += factors[reach:] * sums[:-reach]
        factors[reach:] *= factors[:-reach]
        reach *= 2
    return sums, sums[-1:].copy()


def _lagged(lags: Array, before: Array | None, values: Array) -> tuple[Array, Array]:
    known = values if before is None else np.concatenate([before, values])
    rows = np.arange(len(known) - len(values), len(known))[:, None] - lags
    return known[np.maximum(rows, 0)], known[-lags.max() - 1 :].copy()


_Blocks = list[tuple[float, int]]
"""The total and the count of each run of values that is pooled."""


def _rising(before: _Blocks | None, values: Array) -> tuple[Array, _Blocks]:
    """By pooling adjacent violators."""
    blocks, latest = list(before or ()), []
    for value in values.tolist():
        total, count = value, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            earlier_total, earlier_count = blocks.pop()
            total, count = total + earlier_total, count + earlier_count
        blocks.append((total, count))
        latest.append(total / count)
    return np.array(latest), blocks
