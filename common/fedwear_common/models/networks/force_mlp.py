"""`force-mlp`: the classifier of "Learning More with Less Data in Manufacturing".

It tells a cut's wear class from its mean forces alone. Its estimate is the classes' typical wear, weighted by their
probabilities, so that it is tracked and scored like any other model's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from fedwear_common.arrays import Array, Arrays
from fedwear_common.history.history import History
from fedwear_common.models.architecture import to_target
from fedwear_common.models.classes import classes_of
from fedwear_common.models.networks.loop import device
from fedwear_common.models.survey import Survey
from fedwear_common.signals.features import AMPLITUDES
from fedwear_common.task.task import Task

HIDDEN = (64, 32, 16)
LOADS = ("force", "moment", "current", "power")
"""Without a dynamometer, a drive's load stands in for the force."""
_RMS = AMPLITUDES.index("rms")


def layers(inputs: int, classes: int) -> nn.Sequential:
    """The perceptron from scaled forces to logits. Its weights start as Keras's do, in which the paper built it."""
    stack = nn.Sequential()
    for before, after in pairwise((inputs, *HIDDEN, classes)):
        dense = nn.Linear(before, after)
        nn.init.xavier_uniform_(dense.weight)
        nn.init.zeros_(dense.bias)
        stack.extend([dense, nn.ELU()])
    return stack[:-1]


def min_max(values: Array, low: Array, high: Array) -> Array:
    """Values scaled to 0 at `low` and 1 at `high`. What is missing lies in the middle.

    >>> min_max(np.array([10.0, 30.0, np.nan]), np.array(10.0), np.array(30.0))
    array([0. , 1. , 0.5])
    """
    return np.nan_to_num((values - low) / np.where(high > low, high - low, np.nan), nan=0.5)


class ForceNetwork(nn.Module):
    """The classifier, with the outputs and the loss that the training loop asks of a network."""

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.layers = layers(inputs, classes)

    def forward(self, forces: Tensor, typical: Tensor) -> Tensor:
        """The wear, twice since there is no context to do without the forces, and then the logits."""
        logits = self.layers(forces)
        wear = (logits.softmax(dim=1) * typical).sum(dim=1, keepdim=True)
        return torch.cat([wear, wear, logits], dim=1)

    def probabilities(self, forces: Array) -> Array:
        """(cuts, classes), from scaled forces."""
        with torch.no_grad():
            return self.layers(torch.from_numpy(forces).to(device())).softmax(dim=1).cpu().numpy()

    def loss(self, means: Tensor, targets: Tensor) -> Tensor:
        """Each example's cross-entropy. The targets are classes."""
        return nn.functional.cross_entropy(means[:, 2:], targets.long(), reduction="none")


@dataclass(frozen=True)
class Forces:
    """A cut's mean forces, as a bag of one part."""

    scaled: Array  # (1, inputs)
    typical: Array  # (1, classes): each one's scaled wear

    def __len__(self) -> int:
        return 1

    def take(self, parts: Array) -> Sequence[Array]:
        return self.scaled[parts], self.typical[parts]


class ForceMlp:
    """The architecture. It reads the site's own per-cut features, and the rms of each channel that measures a load."""

    spans_cuts = False

    def __init__(self, task: Task) -> None:
        inputs = task.given_inputs
        self.thresholds_um = task.classes.thresholds_um
        self.loads = [index for index, channel in enumerate(inputs.channels) if channel.kind in LOADS]
        self.width = len(inputs.features) + len(self.loads)
        if not self.width:
            remedy = f"List mean forces as `features` in site.toml, or record a channel of kind {', '.join(LOADS)}."
            raise task.refusal("force-mlp needs forces", remedy)

    def build(self) -> ForceNetwork:
        return ForceNetwork(self.width, len(self.thresholds_um) + 1)

    def pretrained(self) -> Arrays:
        return {}

    def classes(self, wear_um: Array) -> Array:
        return classes_of(wear_um, self.thresholds_um)

    def bags(self, survey: Survey, history: History) -> Sequence[Forces]:
        typical = to_target(self._typical_um(survey), survey)[None].astype(np.float32)
        return [Forces(row[None], typical) for row in self.forces(survey, history)]

    def forces(self, survey: Survey, history: History) -> Array:
        """(cuts, inputs), scaled by the training range."""
        features, signals = survey.features, survey.signals
        scaled = [
            min_max(history.features, features.low, features.high),
            min_max(history.signals, signals.low, signals.high)[:, self.loads, _RMS],
        ]
        return np.clip(np.hstack(scaled), -10, 10).astype(np.float32)

    def _typical_um(self, survey: Survey) -> Array:
        """Each class's median, as far as the survey's quantiles tell it."""
        shares, quantiles = (0, 1 / 6, 1 / 2, 5 / 6, 1), survey.wear_um.to_array()
        bounds = np.array([0, *self.thresholds_um, np.inf])
        below = np.interp(bounds, quantiles, shares)
        return np.clip(np.interp((below[:-1] + below[1:]) / 2, shares, quantiles), bounds[:-1], bounds[1:])
