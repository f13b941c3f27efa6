"""The operations behind a tool and those ahead of it, in the terms that forecasters read."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fedwear_client.life.record import cut_durations
from fedwear_common.arrays import Array
from fedwear_common.history.history import History
from fedwear_common.models.survey import Survey

# The first of each is "as in the latest cut", which therefore wins where conditions never changed.
_MEMORIES, _PULLS = np.array(list(product((0.0, 0.7, 0.95), (0.0, 1.0, 10.0)))).T
_SHORTEST_SHARE = 0.1


@dataclass(frozen=True)
class Course:
    """A tool's cuts so far."""

    age: Array  # (cuts,)
    age_is_known: bool
    durations: Array  # (cuts,)
    conditions: Array  # (cuts, conditions), see `conditions_of`

    @classmethod
    def of(cls, survey: Survey, history: History) -> "Course":
        conditions = conditions_of(survey, history.numbers, history.categories)
        return cls(history.age, history.age_is_known, cut_durations(history), np.nan_to_num(conditions))

    @property
    def columns(self) -> Array:
        return np.column_stack([self.durations, self.conditions])


def conditions_of(survey: Survey, numbers: Array, categories: Array) -> Array:
    """0 is typical and NaN unknown. Positive quantities are logarithms, so that a coefficient is Taylor's exponent."""
    return np.hstack([survey.numbers.distance(numbers), categories - survey.categories])


@dataclass(frozen=True)
class FutureCuts:
    """For each cut of a tool, the operations that follow it. After the last of them they start again."""

    durations: Array  # (cuts, operations)
    conditions: Array  # (cuts, operations, conditions)

    @classmethod
    def as_run(cls, course: Course) -> "FutureCuts":
        """What the tool really went on to do. Its first cuts follow its last, so nothing shows where its life ends."""
        columns = np.vstack([course.columns[1:], course.columns])
        windows = sliding_window_view(columns, len(course.age), axis=0).transpose(0, 2, 1)
        return cls(np.maximum(windows[..., 0], 1e-9), windows[..., 1:])

    def age_after(self, operations: Array) -> Array:
        return convert(operations, np.ones_like(self.durations), self.durations)

    def operations_in(self, age: Array) -> Array:
        return convert(age, self.durations, np.ones_like(self.durations))


def convert(amounts: Array, own: Array, other: Array) -> Array:
    """How much of `other` the operations add up to when they have added up to `amounts` of `own`.

    `amounts` is (cuts, any), and the rest (cuts, operations), all above zero.
    """
    rounds, rest = np.divmod(amounts, own.sum(axis=1, keepdims=True))
    if own.shape[1] == 1:
        return (rounds + rest / own) * other
    own_ends, other_ends = (np.pad(np.cumsum(each, axis=1), ((0, 0), (1, 0))) for each in (own, other))
    within = [np.interp(*row) for row in zip(rest, own_ends, other_ends, strict=True)]
    return rounds * other_ends[:, -1:] + np.array(within)


@dataclass(frozen=True)
class UsualWork:
    """What a tool will probably do next when there is no plan, learned for its cuts' duration and each condition.

    In series production that is what it did last. Where every workpiece differs, it is nearer the shop's average.
    """

    average: Array
    memory: Array  # the weight of a cut beside the one after it
    pull: Array  # how many cuts the average counts as

    @classmethod
    def learn(cls, courses: Sequence[Course]) -> "UsualWork":
        average = np.mean([course.columns.mean(axis=0) for course in courses], axis=0)
        candidates = cls(average, _MEMORIES[:, None], _PULLS[:, None])
        errors = np.zeros((len(_MEMORIES), len(average)))
        for columns in (course.columns for course in courses if len(course.age) > 1):
            later = np.cumsum(columns[:0:-1], axis=0)[::-1] / np.arange(len(columns) - 1, 0, -1)[:, None]
            errors += np.abs(candidates._expect(columns)[:-1] - later[:, None]).mean(axis=0)
        best = np.argmin(errors.round(9), axis=0)
        return cls(average, _MEMORIES[best], _PULLS[best])

    def ahead(self, course: Course) -> FutureCuts:
        expected = self._expect(course.columns)[:, None]
        return FutureCuts(np.maximum(expected[..., 0], _SHORTEST_SHARE * self.average[0] + 1e-9), expected[..., 1:])

    def _expect(self, columns: Array) -> Array:
        expected = []
        total, weight = np.zeros(()), np.zeros(())
        for row in columns:
            total, weight = self.memory * total + row, self.memory * weight + 1
            expected.append((total + self.pull * self.average) / (weight + self.pull))
        return np.array(expected)
