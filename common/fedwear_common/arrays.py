"""Contributions: named arrays from a site, which the coordinator only adds up."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = Mapping[str, Array]
Shapes = Mapping[str, tuple[int, ...]]

UPDATE = "update/"
"""A network's round contributes `update/<weight>`: its change, times the `cuts` that it was trained on."""


def zeros(shapes: Shapes) -> dict[str, Array]:
    """The contribution of a site with nothing to add."""
    return {name: np.zeros(shape) for name, shape in shapes.items()}


def add_up(shapes: Shapes, contributions: Iterable[Arrays]) -> dict[str, Array]:
    """The sum, holding one contribution in memory at a time. An array that one leaves out counts as zeros."""
    total = zeros(shapes)
    for contribution in contributions:
        for name, values in contribution.items():
            total[name] += values
    return total


def prefixed(prefix: str, arrays: Arrays) -> dict[str, Array]:
    return {prefix + name: values for name, values in arrays.items()}


def under(prefix: str, arrays: Arrays) -> dict[str, Array]:
    """The inverse of `prefixed`: the arrays whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}
