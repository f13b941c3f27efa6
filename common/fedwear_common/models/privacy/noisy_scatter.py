"""The last exchange under differential privacy: the model's scatter, its own noise included, for the intervals."""

from collections.abc import Iterable

import numpy as np

from fedwear_common.arrays import Array, Arrays, Shapes
from fedwear_common.history.history import root_of
from fedwear_common.models.privacy.noise import noisy_sum
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.calibration import Calibration
from fedwear_common.models.trainer import Release

SHAPES: Shapes = {"sites": (1,), "tools": (1,), "error": (1,)}
TOOL = 0.25
LARGEST_ERROR = 0.7
"""A tool's count and its capped error, as a share of the typical root, make up its contribution."""
BOUND = float(np.hypot(TOOL, LARGEST_ERROR))


def scatter_contribution(survey: Survey, tools: Iterable[tuple[Array, Array]], release: Release) -> Arrays:
    """A site's noisy count of tools and sum of errors, from each tool's estimated roots and its readings in µm."""
    errors = (np.sqrt(np.mean((roots - root_of(wear_um)) ** 2)) / survey.typical_root for roots, wear_um in tools)
    units = ({"tools": np.array([TOOL]), "error": np.array([min(error, LARGEST_ERROR)])} for error in errors)
    return noisy_sum({"tools": (1,), "error": (1,)}, units, bound=BOUND, release=release) | {"sites": np.ones(1)}


def calibration_from(survey: Survey, total: Arrays, release: Release) -> Calibration:
    """The tracker's settings for the sites' mean error. It errs on the wide side by one deviation of the noise."""
    deviation = BOUND * release.noise_multiplier * np.sqrt(total["sites"][0])
    tools = max((total["tools"][0] - deviation) / TOOL, 1e-9)
    error = min((max(total["error"][0], 0) + deviation) / tools, LARGEST_ERROR)
    return Calibration.assumed(float(error * survey.typical_root))
