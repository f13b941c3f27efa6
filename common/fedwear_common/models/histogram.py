"""Histograms on fixed bins. Unlike a minimum or a median, they add up across sites."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedwear_common.protocol.contribution import Array


@dataclass(frozen=True)
class Bins:
    """Bins of equal relative width, from 10**`lowest` to 10**`highest`. What lies beyond counts in the outermost."""

    lowest: int
    highest: int
    per_decade: int
    signed: bool = False

    @cached_property
    def edges(self) -> Array:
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
