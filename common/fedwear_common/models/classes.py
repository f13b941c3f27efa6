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
    """Precision, recall and F1 are means over the classes that occur or are predicted."""

    accuracy: float
    precision: float
    recall: float
    f1: float


def classes_of(wear_um: Array, thresholds_um: Sequence[float]) -> Array:
    """Numbered from 0. Wear at a threshold belongs to the higher class."""
    return np.searchsorted(thresholds_um, wear_um, side="right")


def metrics(true: Array, predicted: Array) -> Metrics:
    classes = np.union1d(true, predicted)[:, None]
    is_true, is_predicted = true == classes, predicted == classes
    hits, occurring, guessed = (each.sum(axis=1) for each in (is_true & is_predicted, is_true, is_predicted))
    return Metrics(
        accuracy=hits.sum() / len(true),
        precision=np.mean(hits / np.maximum(guessed, 1)),
        recall=np.mean(hits / np.maximum(occurring, 1)),
        f1=np.mean(2 * hits / (occurring + guessed)),
    )
