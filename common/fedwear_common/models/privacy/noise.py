"""The Gaussian mechanism, and the last exchange of every private run, which measures the model's scatter with it.

Each site adds the full noise, drawn from the operating system and never from a seed.
"""

import os
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import ndtri

from fedwear_common.arrays import Array, Arrays, Shapes, add_up
from fedwear_common.history.history import root_of
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.calibration import Calibration
from fedwear_common.models.trainer import Release, State


def standard_normal(shape: Sequence[int]) -> Array:
    """Standard normal noise from the operating system.

    Each value is the scaled sum of four draws, which hides the gaps between floats (Holohan and Braghin, 2021).
    """
    bits = np.frombuffer(os.urandom(4 * 8 * int(np.prod(shape))), np.uint64) >> np.uint64(12)
    return ndtri((bits + 0.5) / 2**52).reshape(4, *shape).sum(axis=0) / 2


def clipped(unit: Arrays, bound: float) -> dict[str, Array]:
    """One unit's arrays, shrunk together until their Euclidean norm is at most `bound`.

    >>> clipped({"a": np.array([3.0]), "b": np.array([4.0])}, bound=1)
    {'a': array([0.6]), 'b': array([0.8])}
    """
    finite = {name: np.nan_to_num(values, posinf=0, neginf=0) for name, values in unit.items()}
    norm = np.sqrt(sum(np.sum(values**2) for values in finite.values()))
    return {name: values * (bound / max(norm, bound)) for name, values in finite.items()}


def noisy_sum(shapes: Shapes, units: Iterable[Arrays], *, bound: float, release: Release) -> dict[str, Array]:
    """The sum of the clipped units, plus noise from N(0, (bound * noise_multiplier)²) in each entry."""
    total = add_up(shapes, (clipped(unit, bound) for unit in units))
    deviation = bound * release.noise_multiplier
    return {name: values + deviation * standard_normal(values.shape) for name, values in total.items()}


SCATTER_SHAPES: Shapes = {"sites": (1,), "tools": (1,), "error": (1,)}
TOOL = 0.25
LARGEST_ERROR = 0.7
"""A tool's count and its capped error, as a share of the typical root, make up its contribution."""
SCATTER_BOUND = float(np.hypot(TOOL, LARGEST_ERROR))


def scatter_contribution(survey: Survey, tools: Iterable[tuple[Array, Array]], release: Release) -> Arrays:
    """A site's noisy count of tools and sum of errors, from each tool's estimated roots and its readings in µm."""
    errors = (np.sqrt(np.mean((roots - root_of(wear_um)) ** 2)) / survey.typical_root for roots, wear_um in tools)
    units = ({"tools": np.array([TOOL]), "error": np.array([min(error, LARGEST_ERROR)])} for error in errors)
    total = noisy_sum({"tools": (1,), "error": (1,)}, units, bound=SCATTER_BOUND, release=release)
    return total | {"sites": np.ones(1)}


def final_state(survey: Survey, known: Arrays, total: Arrays, release: Release) -> State:
    """The end of training: the `known` arrays, the survey, and the tracker's settings for the sites' mean error.

    That error is taken on the wide side, by one deviation of the noise.
    """
    deviation = SCATTER_BOUND * release.noise_multiplier * np.sqrt(total["sites"][0])
    tools = max((total["tools"][0] - deviation) / TOOL, 1e-9)
    error = min((max(total["error"][0], 0) + deviation) / tools, LARGEST_ERROR)
    tracker = Calibration.assumed(float(error * survey.typical_root))
    return State(None, {**known, **tracker.to_arrays(), **survey.to_arrays()})
