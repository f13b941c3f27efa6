"""Named arrays, which is what sites contribute and models store, and a few steps on arrays that recur."""

import math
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


def thinned(length: int, most: int) -> slice:
    """Evenly spaced places in a sequence of this length, `most` of them at most.

    >>> "abcdefg"[thinned(7, 3)]
    'adg'
    """
    return slice(None, None, max(math.ceil(length / most), 1))


def soft_weights(errors: Array, sharpness: float) -> Array:
    """Weights that fall as a power of the error. With few tools, picking the best does worse than blending.

    >>> soft_weights(np.array([1.0, 2.0]), sharpness=2).tolist()
    [0.8, 0.2]
    """
    errors = np.maximum(errors, 1e-9)
    weights = (errors.min() / errors) ** sharpness
    return weights / weights.sum()


def latest_where(marked: Array) -> Array:
    """For each row, the latest marked one up to it; -1 before the first.

    >>> latest_where(np.array([False, True, False, True])).tolist()
    [-1, 1, 1, 3]
    """
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))
