"""A fitted pipeline as plain arrays: the columns that it selected, a linear part, and trees on what that leaves."""

from dataclasses import dataclass

import numpy as np

from fedwear_common.arrays import Array


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees in one list. A leaf is its own child."""

    roots: Array
    columns: Array
    thresholds: Array
    children: Array  # (nodes, 2): for values up to the threshold, and above
    values: Array

    def total(self, rows: Array) -> Array:
        nodes = np.tile(self.roots, (len(rows), 1))
        while True:
            above = np.take_along_axis(rows, self.columns[nodes], axis=1) > self.thresholds[nodes]
            nodes, before = self.children[nodes, above.astype(int)], nodes
            if (nodes == before).all():
                return self.values[nodes].sum(axis=1)


@dataclass(frozen=True)
class Pipeline:
    selected: Array  # columns of the table
    is_signal: Array  # for each of those
    medians: Array
    slopes: Array
    intercept: Array
    trees: Trees | None = None

    def inputs(self, table: Array) -> Array:
        return np.nan_to_num(table[:, self.selected] - self.medians)

    def linear(self, table: Array) -> Array:
        return self.inputs(table) @ self.slopes + self.intercept

    def has_no_signal(self, table: Array) -> Array:
        """(cuts,): whether it relies on signals, and the cut has none of them."""
        return np.asarray(np.isnan(table[:, self.selected[self.is_signal]]).all(axis=1) & self.is_signal.any())

    def roots(self, table: Array) -> Array:
        """The root of wear for each row; NaN where it has no opinion."""
        roots = self.linear(table) + (self.trees.total(self.inputs(table)) if self.trees else 0)
        return np.where(self.has_no_signal(table), np.nan, roots)
