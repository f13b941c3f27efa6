"""One seed of the experiment at one of the paper's two companies, which are rows of two forces and a wear class.

The classifiers run under the paper's protocol, and under one that cannot leak.
"""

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

from fedwear_client.learning.uncertainty import STEPS, with_all_uncertain, with_most_uncertain
from fedwear_common.arrays import Array, Arrays
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.classes import Metrics, classes_of, metrics
from fedwear_common.models.networks.force_mlp import ForceNetwork, min_max
from fedwear_common.models.networks.loop import adam, device, load_weights, seeded, weights_of
from fedwear_common.task.task import Classes, Training

FORCES = ("Fx", "Fz")
LEVELS_UM = (0.0, 100.0, 300.0)
TOOLS, CUTS_PER_LEVEL = 20, 10
# The paper gives the form of its generator and no constants. With these, a plain model scores about as it reports.
FIRST_N, STEP_N, SLOPE, INTERCEPT_N, NOISE_N = 100.0, 60.0, 0.6, 20.0, 13.0
REPEATS = 6
"""Company B's file has a row for each of six roughness measurements of a run, all with the same forces."""


def company_a(seed: int = 0) -> Site:
    """600 simulated cuts along a line: three classes of 200, which noise on both forces makes overlap."""
    rng, levels = np.random.default_rng(seed), np.repeat(np.arange(len(LEVELS_UM)), CUTS_PER_LEVEL)
    tools = []
    for number in range(1, TOOLS + 1):
        along_n = FIRST_N + STEP_N * np.sort(levels + rng.random(len(levels)))
        forces_n = np.column_stack([along_n, SLOPE * along_n + INTERCEPT_N]) + rng.normal(0, NOISE_N, (len(levels), 2))
        cuts = (
            Cut(index + 1, wear_um=LEVELS_UM[level], features=dict(zip(FORCES, pair, strict=True)))
            for index, (level, pair) in enumerate(zip(levels, forces_n.round(2).tolist(), strict=True))
        )
        tools.append(Tool(f"A{number:02}", tuple(cuts), labels={"site": "ABC"[number % 3]}))
    return Site("company-a", LEVELS_UM[-1], tuple(tools), features=FORCES, simulated=True)


@dataclass(frozen=True)
class LabelledForces:
    """Rows of two forces and a wear class. Each row is trained on `repeats` times in an epoch."""

    forces: Array  # (rows, 2)
    classes: Array  # (rows,)
    repeats: int = 1

    @classmethod
    def of(cls, site: Site, repeats: int = 1) -> "LabelledForces":
        """A site's cuts that have a reading and both forces."""
        cuts = [cut for _, cut in site.cuts() if cut.wear_um is not None and cut.features.keys() >= set(FORCES)]
        if len(cuts) < 20:
            cause = f"it has {len(cuts)} readings with the features {' and '.join(FORCES)}, and the experiment needs 20"
            raise UserError(Problem(site.name, cause, "Name the folder that `fedwear import turning` wrote."))
        forces = np.array([[cut.features[name] for name in FORCES] for cut in cuts])
        return cls(forces, classes_of(np.array([cut.wear_um for cut in cuts]), Classes().thresholds_um), repeats)

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, chosen: Array) -> "LabelledForces":
        return LabelledForces(self.forces[chosen], self.classes[chosen], self.repeats)

    def written_out(self) -> "LabelledForces":
        """The rows with each repeat as a row of its own, which is how the paper split them."""
        return LabelledForces(np.repeat(self.forces, self.repeats, axis=0), np.repeat(self.classes, self.repeats))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """A mask of so many random rows."""
        return rng.permutation(len(self)) < count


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
