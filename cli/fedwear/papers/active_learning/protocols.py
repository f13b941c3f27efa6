"""One seed of the experiment at one company: the classifiers, under the paper's protocol and one that cannot leak."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from fedwear.papers.active_learning.companies import FORCES, LEVELS_UM, LabelledForces
from fedwear_client.learning.uncertainty import STEPS, with_all_uncertain, with_most_uncertain
from fedwear_common.arrays import Array, Arrays
from fedwear_common.models.classes import Metrics, metrics
from fedwear_common.models.networks.force_mlp import ForceNetwork, min_max
from fedwear_common.models.networks.loop import adam, device, load_weights, seeded, weights_of
from fedwear_common.task.task import Training

COMPARED: dict[str, Callable[[int], ClassifierMixin]] = {
    "decision tree": lambda seed: DecisionTreeClassifier(random_state=seed),
    "support vectors": lambda seed: SVC(),
    "perceptron": lambda seed: MLPClassifier(random_state=seed),
    "nearest neighbour": lambda seed: KNeighborsClassifier(1),
}
"""With scikit-learn's defaults, as the paper gives no settings. The last is ours: it shows what memory alone scores."""


@dataclass(frozen=True)
class Bench:
    """Trains and scores for one company and seed. Forces are scaled by the range of `known`, whose labels go unused.

    As in the paper, `force-mlp` is stopped by its loss on rows, and not by its error on tools.
    """

    known: LabelledForces
    training: Training
    seed: int

    def train(self, rows: LabelledForces, validation: LabelledForces, start: Arrays | None = None) -> Arrays:
        """Train the network, from `start` if given, and return the weights with the lowest validation loss."""
        with seeded(self.seed):
            network = self._network(start)
        optimiser, rng = adam(network, self.training), np.random.default_rng(self.seed)
        rows = rows.written_out()
        forces, classes = (torch.from_numpy(each).to(device()) for each in (self._scaled(rows), rows.classes))
        best, least_loss, waited = weights_of(network), np.inf, 0
        for _ in range(self.training.rounds):
            order = torch.from_numpy(rng.permutation(len(rows)))
            for batch in order.split(self.training.batch):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(network.layers(forces[batch]), classes[batch]).backward()
                optimiser.step()
            chances = network.probabilities(self._scaled(validation))[np.arange(len(validation)), validation.classes]
            loss, waited = -np.log(chances + 1e-12).mean(), waited + 1
            if loss < least_loss:
                best, least_loss, waited = weights_of(network), loss, 0
            if waited >= self.training.patience:
                break
        return best

    def probabilities(self, weights: Arrays, rows: LabelledForces) -> Array:
        """The network's probability of each class, shape (rows, classes)."""
        return self._network(weights).probabilities(self._scaled(rows))

    def score(self, weights: Arrays, rows: LabelledForces) -> Metrics:
        """How well the network's likeliest class matches the rows' own."""
        return metrics(rows.classes, self.probabilities(weights, rows).argmax(axis=1))

    def compare(self, name: str, rows: LabelledForces, test: LabelledForces) -> Metrics:
        """Train one of `COMPARED` on `rows`, and score it on `test`."""
        rows = rows.written_out()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            classifier = COMPARED[name](self.seed).fit(self._scaled(rows), rows.classes)
        return metrics(test.classes, classifier.predict(self._scaled(test)))

    def _network(self, weights: Arrays | None) -> ForceNetwork:
        network = ForceNetwork(len(FORCES), len(LEVELS_UM))
        if weights is not None:
            load_weights(network, weights)
        return network.to(device())

    def _scaled(self, rows: LabelledForces) -> Array:
        return min_max(rows.forces, self.known.forces.min(axis=0), self.known.forces.max(axis=0)).astype(np.float32)


VALIDATION, START, TEST = 0.2, 0.3, 0.3
"""The paper's shares of rows: to stop on, to start from, and to test on in its own final check."""
BUDGET = 0.35

PLAIN, ACTIVE, TRANSFER = "plain", "active", "active-transfer"
BUDGETED = "active, within a budget"


class ProtocolOutcome(NamedTuple):
    """One method's score from `labels` of `of` rows. `metrics` is None if it took them all, and left none to score."""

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
        """Each method's score. Transfer starts from `source`, the other company's weights."""
        trained, rest = self.rows[self.trained], self.rows[~self.trained]
        weights = self.bench.train(trained, rest)
        yield ProtocolOutcome(PLAIN, len(trained), len(self.rows), self.bench.score(weights, rest))
        yield self.active
        if source is not None:
            yield self._active(TRANSFER, source)[0]
        for name in COMPARED:
            yield ProtocolOutcome(name, len(trained), len(self.rows), self.bench.compare(name, trained, rest))

    def _active(self, method: str, source: Arrays | None) -> tuple[ProtocolOutcome, Arrays]:
        rows, bench = self.rows, self.bench
        weights = bench.train(rows[self.start], rows[~self.start], source)
        chosen = with_all_uncertain(self.start, bench.probabilities(weights, rows))
        if chosen.all():
            return ProtocolOutcome(method, len(rows), len(rows), None), bench.train(rows, rows, weights)
        weights = bench.train(rows[chosen], rows[~chosen], weights)
        return ProtocolOutcome(method, int(chosen.sum()), len(rows), bench.score(weights, rows[~chosen])), weights


class _Trained(NamedTuple):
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
        """Each method's score on the test set. Transfer starts from `source`, the other company's weights."""
        size = len(self.pool)
        yield self._outcome(PLAIN, self._train(self._random(1)))
        yield self._outcome(ACTIVE, self.active)
        yield self._outcome("random, as many", self._train(self.order < self.active.chosen.sum(), self.first.weights))
        if source is not None:
            yield self._outcome(TRANSFER, self._by_threshold(self._train(self.first.chosen, source)))

        uncertain = control = self._train(self._random(STEPS[0] * BUDGET))
        for step in STEPS[1:]:
            chances = self.bench.probabilities(uncertain.weights, self.pool)
            chosen = with_most_uncertain(uncertain.chosen, chances, self._count(step * BUDGET))
            uncertain = self._train(chosen, uncertain.weights)
            control = self._train(self._random(step * BUDGET), control.weights)
        yield self._outcome(BUDGETED, uncertain)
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
        score = self.bench.score(trained.weights, self.test)
        return ProtocolOutcome(method, int(trained.chosen.sum()), len(self.pool), score)
