"""What a network brings to the one training loop: its layers, and a cut's inputs to them."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from torch import nn

from fedwear_common.models.history import History
from fedwear_common.models.root import root_of
from fedwear_common.models.survey import Survey
from fedwear_common.protocol.contribution import Array


class Bag(Protocol):
    """One cut, as the parts that a network reads one by one: the windows of its recording, say."""

    def __len__(self) -> int: ...

    def take(self, parts: Array) -> Sequence[Array]:
        """The network's float32 inputs, each with a row per part."""


class Architecture(Protocol):
    @property
    def spans_cuts(self) -> bool:
        """Whether a cut's inputs draw on the tool's other cuts. Differential privacy then protects whole tools."""

    def build(self) -> nn.Module:
        """A network from a bag's inputs to (rows, 2): scaled wear from all inputs, and from those besides signals.

        Rows must not interact, as they do in BatchNorm, and nothing may work in place: DP-SGD needs both.
        """

    def bags(self, survey: Survey, history: History) -> Sequence[Bag]:
        """A bag for each cut of a screened history."""


def to_target(wear_um: Array, survey: Survey) -> Array:
    """Wear as networks learn it: its root, about zero for typical wear, and about one in spread."""
    return 3 * (root_of(wear_um) / survey.typical_root - 1)


def to_root(target: Array, survey: Survey) -> Array:
    return np.maximum(target / 3 + 1, 0) * survey.typical_root
