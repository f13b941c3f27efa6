"""Wear in classes, and how well a model tells them apart."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.settings import Settings


@runtime_checkable
class Classifier(Protocol):
    """An architecture whose network learns a cut's class, not its wear."""

    def classes(self, wear_um: Array) -> Array: ...


class Metrics(Settings):
    """A classifier's scores. Precision, recall and F1 are means over the classes that occur or are predicted."""

    accuracy: float
    precision: float
    recall: float
    f1: float


def classes_of(wear_um: Array, thresholds_um: Sequence[float]) -> Array:
    """The class of each reading, numbered from 0. Wear at a threshold belongs to the higher class.

    >>> classes_of(np.array([20.0, 50.0, 250.0]), thresholds_um=(50, 200))
    array([0, 1, 2])
    """
    return np.searchsorted(thresholds_um, wear_um, side="right")


def metrics(true: Array, predicted: Array) -> Metrics:
    """The scores of predicted classes against the true ones.

    >>> scores = metrics(np.array([0, 0, 1, 1]), np.array([0, 1, 1, 1]))
    >>> scores.accuracy, scores.recall
    (0.75, 0.75)
    """
    classes = np.union1d(true, predicted)[:, None]
    is_true, is_predicted = true == classes, predicted == classes
    hits, occurring, guessed = (each.sum(axis=1) for each in (is_true & is_predicted, is_true, is_predicted))
    return Metrics(
        accuracy=hits.sum() / len(true),
        precision=np.mean(hits / np.maximum(guessed, 1)),
        recall=np.mean(hits / np.maximum(occurring, 1)),
        f1=np.mean(2 * hits / (occurring + guessed)),
    )
