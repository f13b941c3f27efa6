"""One seed of the experiment at one company: under the paper's protocol, and under one that cannot leak."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedwear.papers.active_learning.classifiers import COMPARED, Bench
from fedwear.papers.active_learning.companies import LabelledForces
from fedwear_client.learning.uncertainty import STEPS, with_all_uncertain, with_most_uncertain
from fedwear_common.arrays import Array, Arrays
from fedwear_common.models.classes import Metrics
from fedwear_common.task.task import Training

VALIDATION, START, TEST = 0.2, 0.3, 0.3
"""The paper's shares of rows: to stop on, to start from, and to test on in its own final check."""
BUDGET = 0.35

PLAIN, ACTIVE, TRANSFER = "plain", "active", "active-transfer"
BUDGETED = "active, within a budget"


class ProtocolOutcome(NamedTuple):
    """`metrics` is None where the rule took every row, and so left none to score."""

    method: str
    labels: int
    of: int
    metrics: Metrics | None


class PaperProtocol:
    """Rows are split at random. A model is stopped and scored on the rows that it did not take."""

    def __init__(self, rows: LabelledForces, training: Training, seed: int) -> None:
        self.rows = rows.written_out()
        self.bench, rng = Bench(self.rows, training, seed), np.random.default_rng(seed)
        self.trained = self.rows.draw(round((1 - VALIDATION) * len(self.rows)), rng)
        self.start = self.rows.draw(round(START * len(self.rows)), rng)
        self.active, self.weights = self._active(ACTIVE, None)

    def outcomes(self, source: Arrays | None) -> Iterator[ProtocolOutcome]:
        trained, rest = self.rows[self.trained], self.rows[~self.trained]
        yield ProtocolOutcome(
            PLAIN, len(trained), len(self.rows), self.bench.score(self.bench.train(trained, rest), rest)
        )
        yield self.active
        if source is not None:
            yield self._active(TRANSFER, source)[0]
        for name in COMPARED:
            yield ProtocolOutcome(name, len(trained), len(self.rows), self.bench.compare(name, trained, rest))

    def _active(self, method: str, source: Arrays | None) -> tuple[ProtocolOutcome, Arrays]:
        rows, bench = self.rows, self.bench
        weights = bench.train(rows[self.start], rows[~self.start], source)
        chosen = with_all_uncertain(self.start, bench.probabilities(weights, rows))
        weights = bench.train(rows[chosen], rows if chosen.all() else rows[~chosen], weights)
        score = None if chosen.all() else bench.score(weights, rows[~chosen])
        return ProtocolOutcome(method, int(chosen.sum()), len(rows), score), weights


@dataclass(frozen=True)
class _Trained:
    chosen: Array
    weights: Arrays


class FairProtocol:
    """A test set is fixed first, with no repeat of its rows outside. Labels used to stop training count as taken.

    Each rule has a control that takes as many labels at random, in as many trainings.
    """

    def __init__(self, rows: LabelledForces, training: Training, seed: int) -> None:
        rng = np.random.default_rng(seed)
        tested = rows.draw(round(TEST * len(rows)), rng)
        self.pool, self.test = rows[~tested], rows[tested]
        self.bench = Bench(self.pool, training, seed)
        self.order, self.lots = rng.permutation(len(self.pool)), rng.random(len(self.pool))
        self.first = self._train(self._random(START))
        self.active = self._by_threshold(self.first)
        self.weights = self.active.weights

    def outcomes(self, source: Arrays | None) -> Iterator[ProtocolOutcome]:
        size = len(self.pool)
        yield self._outcome(PLAIN, self._train(self._random(1)))
        yield self._outcome(ACTIVE, self.active)
        yield self._outcome("random, as many", self._train(self.order < self.active.chosen.sum(), self.first.weights))
        if source is not None:
            yield self._outcome(TRANSFER, self._by_threshold(self._train(self.first.chosen, source)))

        doubting = control = self._train(self._random(STEPS[0] * BUDGET))
        for step in STEPS[1:]:
            chances = self.bench.probabilities(doubting.weights, self.pool)
            doubting = self._train(
                with_most_uncertain(doubting.chosen, chances, self._count(step * BUDGET)), doubting.weights
            )
            control = self._train(self._random(step * BUDGET), control.weights)
        yield self._outcome(BUDGETED, doubting)
        yield self._outcome("random, within that budget", control)
        for name in COMPARED:
            yield ProtocolOutcome(name, size, size, self.bench.compare(name, self.pool, self.test))

    def _count(self, share: float) -> int:
        return max(int(share * len(self.pool)), 2)

    def _random(self, share: float) -> Array:
        return self.order < self._count(share)

    def _by_threshold(self, first: _Trained) -> _Trained:
        chosen = with_all_uncertain(first.chosen, self.bench.probabilities(first.weights, self.pool))
        return self._train(chosen, first.weights)

    def _train(self, chosen: Array, start: Arrays | None = None) -> _Trained:
        stops = chosen & (self.lots <= np.quantile(self.lots[chosen], VALIDATION))
        return _Trained(chosen, self.bench.train(self.pool[chosen & ~stops], self.pool[stops], start))

    def _outcome(self, method: str, trained: _Trained) -> ProtocolOutcome:
        return ProtocolOutcome(
            method, int(trained.chosen.sum()), len(self.pool), self.bench.score(trained.weights, self.test)
        )
