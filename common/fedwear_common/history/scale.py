"""Bringing quantities of any unit to about one, from their histograms or from public bounds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedwear_common.arrays import Array


@dataclass(frozen=True)
class Bins:
    """Bins of equal relative width, from 10**`lowest` to 10**`highest`. What lies beyond counts in the outermost."""

    lowest: int
    highest: int
    per_decade: int
    signed: bool = False

    @cached_property
    def edges(self) -> Array:
        """The bounds of all bins, rising."""
        positive = np.logspace(self.lowest, self.highest, (self.highest - self.lowest) * self.per_decade + 1)
        return np.concatenate([-positive[::-1], positive]) if self.signed else positive

    def __len__(self) -> int:
        return len(self.edges) - 1

    def count(self, values: Array) -> Array:
        """(rows, *shape) as counts of (*shape, bins). NaNs are not counted."""
        shape = values.shape[1:]
        columns = int(np.prod(shape))
        bins = np.clip(np.searchsorted(self.edges, values, side="right") - 1, 0, len(self) - 1)
        cells = bins + len(self) * np.arange(columns).reshape(shape)
        counts = np.bincount(cells[~np.isnan(values)], minlength=columns * len(self))
        return counts.reshape(*shape, len(self)).astype(float)

    def quantile(self, counts: Array, share: float) -> Array:
        """Interpolated within its bin; 0 and 1 give the outer edges of the occupied bins. NaN where all are empty."""
        below = np.cumsum(counts, axis=-1)
        total = below[..., -1:]
        wanted = np.clip(share * total, 1e-6, total - 1e-6)
        index = np.argmax(below >= wanted, axis=-1)[..., None]
        inside = np.maximum(np.take_along_axis(counts, index, axis=-1), 1e-9)
        part = 1 - (np.take_along_axis(below, index, axis=-1) - wanted) / inside
        value = self.edges[index] + part * np.diff(self.edges)[index]
        return np.where(total > 1e-3, value, np.nan)[..., 0]


@dataclass(frozen=True)
class Scale:
    """The median, middle two thirds and range of some quantities; NaN for one that nobody had.

    A quantity that is always positive is compared by ratio, any other by difference.
    """

    low: Array
    lower: Array
    median: Array
    upper: Array
    high: Array

    @classmethod
    def of_counts(cls, bins: Bins, counts: Array) -> "Scale":
        """From histograms on these bins."""
        return cls(*(bins.quantile(counts, share) for share in (0, 1 / 6, 1 / 2, 5 / 6, 1)))

    @classmethod
    def of_bounds(cls, low: Array, high: Array) -> "Scale":
        """As if the values were spread evenly between the bounds."""
        by_ratio = low > 0
        ratio = high / np.where(by_ratio, low, np.nan)
        shares = (0, 1 / 6, 1 / 2, 5 / 6, 1)
        return cls(*(np.where(by_ratio, low * ratio**share, low + share * (high - low)) for share in shares))

    def to_array(self) -> Array:
        """The five values as rows, in the order of the fields."""
        return np.stack([self.low, self.lower, self.median, self.upper, self.high])

    def distance(self, values: Array) -> Array:
        """From the median: the logarithm of the ratio, or else the difference over the quantity's usual size."""
        by_ratio = self.low > 0
        size = np.maximum(self.upper - self.lower, np.minimum(self.high - self.low, np.abs(self.median)))
        size = np.where(size > 1e-9 * (self.high - self.low), size, self.high - self.low)
        ratio = np.maximum(values / np.where(by_ratio, self.median, np.nan), 1e-6)
        return np.where(by_ratio, np.log(ratio), (values - self.median) / np.maximum(size, 1e-9))

    def spread(self, least: float) -> Array:
        """About the standard deviation of `distance`, but never under `least`."""
        return np.maximum((self.distance(self.upper) - self.distance(self.lower)) / 2, least)

    def standardise(self, values: Array, *, least_spread: float) -> Array:
        """In standard deviations, but never magnifying a quantity that hardly varied beyond `least_spread`."""
        return self.distance(values) / self.spread(least_spread)

    def beyond(self, values: Array, *, margin: float) -> Array:
        """Whether a value lies outside the range by more than the share `margin`."""
        return (values < self.low - margin * np.abs(self.low)) | (values > self.high + margin * np.abs(self.high))
