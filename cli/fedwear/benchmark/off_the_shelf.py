"""The rival that a data scientist would build from scikit-learn, given all sites' data.

It is a ridge regression or extra trees on the root of wear, whichever does better on held-out training tools.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_selection import r_regression
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from fedwear_common.arrays import Array, latest_where
from fedwear_common.data.folds import as_shown, dealt
from fedwear_common.history.history import History, root_of, row_slices, wear_of

INNER_FOLDS = 5
PENALTIES = (0.1, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0)
SELECTED = 10
TREES = 100
"""In the final forest, and in all inner folds together."""
LARGEST_SD = 4.0
"""Signals are clipped here, or one faulty recording would carry a linear model far away."""
QUANTILES = (0.05, 0.95)

Signals = Literal["none", "best levels", "best changes", "all"]
SIGNAL_CHOICES: tuple[Signals, ...] = ("none", "best levels", "best changes", "all")


class ColumnChoice(NamedTuple):
    """What a learner reads besides age and conditions. `interactions` are the conditions times the root of age."""

    signals: Signals
    interactions: bool = False


class Regressor(NamedTuple):
    """A learner with its columns. `penalty` is a ridge's, and None stands for extra trees."""

    columns: ColumnChoice
    penalty: float | None


RIDGES = tuple(
    Regressor(ColumnChoice(signals, interactions), penalty)
    for signals, interactions, penalty in product(SIGNAL_CHOICES, (False, True), PENALTIES)
)
EXTRA_TREES = Regressor(ColumnChoice("all"), None)
CANDIDATES = (*RIDGES, EXTRA_TREES)
UNTUNED = Regressor(ColumnChoice("none"), 1.0)
"""For a single training tool, which leaves nothing to hold out."""


class Rows(NamedTuple):
    """Cuts as blocks of columns, with NaN for what is missing. No row rests on a later cut."""

    ages: Array  # the age and its logarithm
    root_age: Array
    conditions: Array
    levels: Array
    changes: Array  # since the tool's first cut that has the signal

    @classmethod
    def of(cls, history: History) -> "Rows":
        """A row for each of the tool's cuts."""
        age = history.age[:, None]
        log_age = np.log(np.where(age > 0, age, np.nan))
        is_known = np.full_like(age, history.age_is_known)
        conditions = np.hstack([is_known, history.numbers, history.categories])
        levels = np.hstack([history.features, np.log(history.signals).reshape(len(age), -1)])
        first = np.take_along_axis(levels, np.isfinite(levels).argmax(axis=0)[None], axis=0)
        return cls(np.hstack([age, log_age]), np.sqrt(age), conditions, levels, levels - first)

    @classmethod
    def measured(cls, histories: Sequence[History]) -> "Rows":
        """The rows of all cuts with a reading, tool after tool."""
        tools = [cls.of(history).where(history.measured) for history in histories]
        return cls(*map(np.vstack, zip(*tools, strict=True)))

    def where(self, kept: Array) -> "Rows":
        """The rows that a mask keeps."""
        return Rows(*(block[kept] for block in self))


class WearRange(NamedTuple):
    """The estimate and its 90% interval, for each cut of a tool."""

    wear_um: Array
    low_um: Array
    high_um: Array


@dataclass(frozen=True)
class OffTheShelf:
    """The chosen candidate, with its training data and the quantiles of its out-of-fold errors in the root of wear."""

    candidate: Regressor
    rows: Rows
    roots: Array
    below: float
    above: float

    @classmethod
    def tuned(cls, training: Sequence[History], readings_every: int | None) -> "OffTheShelf":
        """The candidate with the least absolute error on held-out tools, whose readings are revealed as in the test."""
        rows, roots = Rows.measured(training), root_of(np.concatenate([h.wear_um[h.measured] for h in training]))
        readings = [history.tool.readings for history in training]
        if len(training) == 1:
            candidates, held_out = [UNTUNED], _predict([UNTUNED], rows, roots, rows, TREES)
        else:
            folds = np.repeat(dealt(len(training), INNER_FOLDS), readings)
            candidates, held_out = list(CANDIDATES), _out_of_fold(rows, roots, folds)
        for history, own in zip(training, row_slices(readings), strict=True):
            shown_um = np.array([cut.wear_um for cut in as_shown(history.tool, readings_every).cuts], dtype=float)
            held_out[own] = shifted(held_out[own], root_of(shown_um[history.measured]))
        best = np.abs(wear_of(held_out) - wear_of(roots)[:, None]).mean(axis=0).argmin()
        below, above = np.quantile(roots - held_out[:, best], QUANTILES)
        return cls(candidates[best], rows, roots, min(below, 0), max(above, 0))

    def estimate(self, tested: Sequence[History]) -> list[WearRange]:
        """Fit on all training tools, and estimate each of these tools, whose hidden readings are gone."""
        rows = Rows(*map(np.vstack, zip(*map(Rows.of, tested), strict=True)))
        predicted = _predict([self.candidate], self.rows, self.roots, rows, TREES)
        ranges = []
        for history, own in zip(tested, row_slices([len(history) for history in tested]), strict=True):
            roots = shifted(predicted[own], root_of(history.wear_um))[:, 0]
            ranges.append(WearRange(wear_of(roots), wear_of(roots + self.below), wear_of(roots + self.above)))
        return ranges


def shifted(predicted: Array, revealed: Array) -> Array:
    """One tool's predictions, (cuts, candidates), each moved by the residual of the latest reading before its cut.

    >>> shifted(np.array([[1.0], [2.0], [3.0], [4.0]]), np.array([np.nan, 2.5, np.nan, 9.0])).ravel()
    array([1. , 2. , 3.5, 4.5])
    """
    latest = np.append(-1, latest_where(~np.isnan(revealed))[:-1])
    residuals = revealed[latest, None] - predicted[latest]
    return predicted + np.where(latest[:, None] >= 0, residuals, 0)


def _out_of_fold(rows: Rows, roots: Array, folds: Array) -> Array:
    """(rows, candidates): the predictions of models that did not train on the row's fold."""
    predicted, count = np.empty((len(roots), len(CANDIDATES))), folds.max() + 1
    for fold in range(count):
        held = folds == fold
        with config_context(assume_finite=True, skip_parameter_validation=True):  # for hundreds of tiny fits
            predicted[held] = _predict(CANDIDATES, rows.where(~held), roots[~held], rows.where(held), TREES // count)
    return predicted


def _predict(candidates: Sequence[Regressor], training: Rows, roots: Array, tested: Rows, trees: int) -> Array:
    """(tested rows, candidates). Scaling, imputation and selection see the training rows only."""
    known = len(roots)
    scaled = Rows(*(_standardised(np.vstack(blocks), known) for blocks in zip(training, tested, strict=True)))
    predicted: dict[Regressor, Array] = {}
    for columns in dict.fromkeys(each.columns for each in candidates):
        table = _table(scaled, columns, roots)
        ridges = [each for each in candidates if each.columns == columns and each != EXTRA_TREES]
        if ridges:
            # With the target repeated for each penalty, one decomposition serves them all.
            ridge = Ridge(np.array([each.penalty for each in ridges]), solver="svd")
            ridge.fit(table[:known], np.column_stack([roots] * len(ridges)))
            predicted |= dict(zip(ridges, ridge.predict(table[known:]).reshape(-1, len(ridges)).T, strict=True))
        if columns == EXTRA_TREES.columns and EXTRA_TREES in candidates:
            forest = ExtraTreesRegressor(trees, max_features=0.5, min_samples_leaf=2, random_state=0)
            predicted[EXTRA_TREES] = forest.fit(table[:known], roots).predict(table[known:])
    return np.column_stack([predicted[each] for each in candidates])


def _standardised(block: Array, known: int) -> Array:
    """The columns that vary over the first `known` rows, scaled by those rows, with their mean for what is missing."""
    varying = block[:, np.fmax.reduce(block[:known]) > np.fmin.reduce(block[:known])]
    if not varying.size:
        return varying
    return np.nan_to_num(StandardScaler().fit(varying[:known]).transform(varying))


def _table(scaled: Rows, columns: ColumnChoice, roots: Array) -> Array:
    """A constant, age, conditions and the chosen columns. The training rows come first."""
    levels, changes = (np.clip(block, -LARGEST_SD, LARGEST_SD) for block in (scaled.levels, scaled.changes))
    chosen = [np.ones((len(levels), 1)), scaled.ages, scaled.root_age, scaled.conditions]
    if columns.interactions and scaled.root_age.size:
        chosen.append(scaled.root_age * scaled.conditions)
    if columns.signals == "best levels":
        chosen.append(_most_correlated(levels, roots))
    elif columns.signals == "best changes":
        chosen.append(_most_correlated(changes, roots))
    elif columns.signals == "all":
        chosen += [levels, changes]
    return np.hstack(chosen)


def _most_correlated(block: Array, roots: Array) -> Array:
    if block.shape[1] <= SELECTED:
        return block
    strength = np.abs(r_regression(block[: len(roots)], roots))
    return block[:, np.argsort(-strength, kind="stable")[:SELECTED]]
