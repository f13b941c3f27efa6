"""The cuts that lie ahead of a tool."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fedwear_common.arrays import Array
from fedwear_common.history.history import History
from fedwear_common.history.running import WHOLE_LIFE, Running

# The first of each is "as in the latest cut", which therefore wins where conditions never changed.
_MEMORIES, _PULLS = np.array(list(product((0.0, 0.7, 0.95), (0.0, 1.0, 10.0)))).T
_SHORTEST_SHARE = 0.1
"""Of the average cut; it stands in for a first one that took no time."""
MOST_OPERATIONS = 1000
"""Of a plan."""
RECENT_CUTS = 3
_STEADY_SHARE = 0.02
"""Recent cuts that differ by no more than this share count as the same."""


@dataclass(frozen=True)
class FutureCuts:
    """For each cut of a tool, the operations that follow it. After the last of them they start again."""

    durations: Array  # (cuts, operations)
    conditions: Array  # (cuts, operations, conditions)

    @classmethod
    def as_run(cls, history: History) -> "FutureCuts":
        """What the tool really went on to do. Its first cuts follow its last, so nothing shows where its life ends."""
        work = _work_of(history)
        work[:, 0] = np.maximum(work[:, 0], 1e-9)
        windows = sliding_window_view(np.vstack([work[1:], work]), min(len(history), MOST_OPERATIONS), axis=0)
        windows = windows[: len(history)].transpose(0, 2, 1)
        return cls(windows[..., 0], windows[..., 1:])

    def after(self, row: int) -> "FutureCuts":
        """Those that follow one cut."""
        return FutureCuts(self.durations[[row]], self.conditions[[row]])

    def age_after(self, operations: Array) -> Array:
        """How long so many operations take."""
        return convert(operations, np.ones_like(self.durations), self.durations)

    def operations_in(self, age: Array) -> Array:
        """How many operations fit into this time."""
        return convert(age, self.durations, np.ones_like(self.durations))


def convert(amounts: Array, own: Array, other: Array) -> Array:
    """How much of `other` the operations add up to when they have added up to `amounts` of `own`.

    `amounts` is (cuts, any), and the rest (cuts, operations), all above zero. Operations of 1 and 3 minutes in turn:

    >>> convert(np.array([[1.0, 6.5]]), own=np.array([[1.0, 3.0]]), other=np.ones((1, 2))).tolist()
    [[1.0, 3.5]]
    """
    rounds, rest = np.divmod(amounts, own.sum(axis=1, keepdims=True))
    if own.shape[1] == 1:
        return (rounds + rest / own) * other
    own_ends, other_ends = (np.pad(np.cumsum(each, axis=1), ((0, 0), (1, 0))) for each in (own, other))
    within = [np.interp(*row) for row in zip(rest, own_ends, other_ends, strict=True)]
    return rounds * other_ends[:, -1:] + np.array(within)


@dataclass(frozen=True)
class UsualWork:
    """What a tool will probably do next when there is no plan: exponential smoothing, shrunk to the shop's average.

    In series production that is what it did last. Where every workpiece differs, it is nearer the average. Each array
    has the cuts' duration first, and then each condition.
    """

    average: Array
    memory: Array  # the weight of a cut beside the one after it
    pull: Array  # how many cuts the average counts as

    @classmethod
    def learn(cls, histories: Sequence[History]) -> "UsualWork":
        """The smoothing that best foretells the mean of each tool's later cuts."""
        works = [_work_of(history) for history in histories]
        average = np.mean([work.mean(axis=0) for work in works], axis=0)
        candidates = cls(average, _MEMORIES[:, None], _PULLS[:, None])
        errors = np.zeros((len(_MEMORIES), len(average)))
        for work in (work for work in works if len(work) > 1):
            later_sums = np.cumsum(work[:0:-1], axis=0)[::-1]
            later_means = later_sums / np.arange(len(work) - 1, 0, -1)[:, None]
            errors += np.abs(candidates._expect(work[:, None], WHOLE_LIFE)[:-1] - later_means[:, None]).mean(axis=0)
        best = np.argmin(errors.round(9), axis=0)
        return cls(average, _MEMORIES[best], _PULLS[best])

    def future(self, history: History) -> FutureCuts:
        """After each cut, one operation that repeats.

        Whatever the shop's tools do, one whose latest cuts agree goes on so, and no cut is shorter than all of those.
        An entry that took no time, such as a second look at the edge, counts as long as the cut before it.
        """
        work, running = _work_of(history), history.running
        took_no_time = work[:, 0] <= 0
        work[:, 0] = running.decayed(took_no_time, np.maximum(work[:, 0], 0))
        recent = running.lagged(work, np.arange(RECENT_CUTS))
        lowest, highest = recent.min(axis=1), recent.max(axis=1)
        has_recent_cuts = running.total(np.ones((len(work), 1))) >= RECENT_CUTS
        is_steady = has_recent_cuts & (highest - lowest <= _STEADY_SHARE * np.abs(highest) + 1e-9)
        expected = np.where(is_steady, work, self._expect(work, running))[:, None]
        least = np.maximum(lowest[:, :1], _SHORTEST_SHARE * self.average[0] * (work[:, :1] <= 0) + 1e-9)
        return FutureCuts(np.maximum(expected[..., 0], least), expected[..., 1:])

    def _expect(self, work: Array, running: Running) -> Array:
        total, weight = (running.decayed(self.memory, each) for each in (work, np.ones_like(work)))
        return (total + self.pull * self.average) / (weight + self.pull)


def _work_of(history: History) -> Array:
    return np.column_stack([history.durations, history.conditions])
