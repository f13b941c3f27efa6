"""Models work on the root of wear, whose scatter changes little over a tool's life."""

import numpy as np

from fedwear_common.arrays import Array

SHIFT_UM = 50.0
"""Without it, the few µm that a microscope cannot resolve on a new edge would count as a large miss."""


def root_of(wear_um: Array) -> Array:
    return np.sqrt(wear_um + SHIFT_UM)


def wear_of(root: Array) -> Array:
    return np.maximum(np.maximum(root, 0) ** 2 - SHIFT_UM, 0)
