"""What a network brings to the one training loop: its layers, and a cut's inputs to them, with its context."""

from collections.abc import Sequence
from typing import Protocol, get_args

import numpy as np
from torch import nn

from fedwear_common.arrays import Array, Arrays
from fedwear_common.data.site import WearType
from fedwear_common.history.history import History, root_of
from fedwear_common.models.columns import Group, columns, widths
from fedwear_common.models.survey import Survey
from fedwear_common.task.task import Task


class Bag(Protocol):
    """One cut, as the parts that a network reads one by one: the windows of its recording, say."""

    def __len__(self) -> int: ...

    def take(self, parts: Array) -> Sequence[Array]:
        """The network's inputs for these parts. The loop joins those of several cuts along their first axis."""


class Architecture(Protocol):
    """A kind of network: its layers, its starting weights, and how a cut becomes its inputs."""

    @property
    def spans_cuts(self) -> bool:
        """Whether a cut's inputs draw on the tool's other cuts. Differential privacy then protects whole tools."""

    def build(self) -> nn.Module:
        """A network from a bag's inputs to a row per part: scaled wear from all inputs, and from the context alone.

        Further columns are trained towards the wear too, unless the network has a `loss(means, targets)` of its own.
        """

    def pretrained(self) -> Arrays:
        """The weights that do not start at random. Only the coordinator asks, so sites need no copy of them."""

    def bags(self, survey: Survey, history: History) -> Sequence[Bag]:
        """A bag for each cut of a screened history."""


def zeroed(layer: nn.Linear) -> nn.Linear:
    """The layer, with all its weights set to zero. As a last layer, it makes training start from typical wear."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def head(width: int) -> nn.Sequential:
    """Two layers from a row of `width` features to the scaled wear that they add, which is zero at first."""
    return nn.Sequential(nn.Linear(width, 32), nn.GELU(), zeroed(nn.Linear(32, 1)))


def to_target(wear_um: Array, survey: Survey) -> Array:
    """Wear as networks learn it: about zero for typical wear, and about one in spread.

    target = 3 (root / typical root - 1)
    """
    return 3 * (root_of(wear_um) / survey.typical_root - 1)


def to_root(target: Array, survey: Survey) -> Array:
    """The root of wear that a network's output stands for: the inverse of `to_target`, and never negative."""
    return np.maximum(target / 3 + 1, 0) * survey.typical_root


_CONDITIONS: tuple[Group, ...] = ("root of age", "age", "conditions", "exposure")
_WEAR_TYPES = get_args(WearType)


def context_width(task: Task) -> int:
    """How many columns `contexts` has for this task."""
    conditions = sum(widths(task.given_inputs)[group] for group in _CONDITIONS)
    return {"conditions": conditions, "paper": 1 + len(_WEAR_TYPES), "none": 1}[task.training.context]


def contexts(task: Task, survey: Survey, history: History) -> Array:
    """The context of each cut, as float32 of (cuts, 1, width)."""
    match task.training.context:
        case "conditions":
            scaled = columns(task.given_inputs, survey, history)
            table = np.hstack([scaled[group] for group in _CONDITIONS])
        case "paper":
            # Cuts count from 1 here, so that 0 can stand for "no reading yet", and for a wear of 0.
            latest = np.maximum.accumulate(np.where(history.measured, np.arange(1, len(history.age) + 1), 0))
            previous_um = np.append(0.0, history.wear_um)[np.append(0, latest[:-1])]
            types = [[cut.wear_type == each for each in _WEAR_TYPES] for cut in history.tool.cuts]
            table = np.column_stack([to_target(previous_um, survey), types])
        case "none":
            table = np.zeros((len(history.age), 1))
    return table[:, None].astype(np.float32)
