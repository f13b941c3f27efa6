"""The paper's classifiers on rows. Here `force-mlp` is stopped by the loss on rows, and not by the error on tools."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from fedwear.papers.active_learning.companies import FORCES, LEVELS_UM, LabelledForces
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
    """Trains and scores for one company and seed. Forces are scaled by the range of `known`, whose labels go unused."""

    known: LabelledForces
    training: Training
    seed: int

    def train(self, rows: LabelledForces, validation: LabelledForces, start: Arrays | None = None) -> Arrays:
        """The weights with the lowest validation loss."""
        with seeded(self.seed):
            network = self._network(start)
        optimiser, rng = adam(network, self.training), np.random.default_rng(self.seed)
        rows = rows.written_out()
        forces, classes = (torch.from_numpy(each).to(device()) for each in (self._scaled(rows), rows.classes))
        best, least_loss, waited = weights_of(network), np.inf, 0
        for _ in range(self.training.rounds):
            order = torch.from_numpy(rng.permutation(len(rows)))
            for batch, truth in zip(
                *(each[order].split(self.training.batch) for each in (forces, classes)), strict=True
            ):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(network.layers(batch), truth).backward()
                optimiser.step()
            chances = network.probabilities(self._scaled(validation))[np.arange(len(validation)), validation.classes]
            loss, waited = -np.log(chances + 1e-12).mean(), waited + 1
            if loss < least_loss:
                best, least_loss, waited = weights_of(network), loss, 0
            if waited >= self.training.patience:
                break
        return best

    def probabilities(self, weights: Arrays, rows: LabelledForces) -> Array:
        return self._network(weights).probabilities(self._scaled(rows))

    def score(self, weights: Arrays, rows: LabelledForces) -> Metrics:
        return metrics(rows.classes, self.probabilities(weights, rows).argmax(axis=1))

    def compare(self, name: str, rows: LabelledForces, test: LabelledForces) -> Metrics:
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
