"""One wear curve for all tools, along which each runs at a pace that its conditions set, as in Taylor's equation.

A tool's *exposure* is its cutting time weighted by that pace. It is 1 at the typical age under typical conditions.
"""

from dataclasses import dataclass

import numpy as np

from fedwear_client.life.forecasting.course import Course
from fedwear_common.arrays import Array

POWERS = np.array([0.0, 0.5, 1.0, 4.0])
"""Of exposure: the edge as ground, run-in, steady wear, and the accelerating end."""
LARGEST_LOG_PACE = 6.0
_EXPOSURES = np.append(0, np.geomspace(1e-4, 1e3, 500))


@dataclass(frozen=True)
class WearLaw:
    sizes_um: Array  # of each power at an exposure of 1
    exponents: Array  # of each condition
    typical_age: Array

    def wear_um(self, exposure: Array) -> Array:
        return exposure[..., None] ** POWERS @ self.sizes_um

    def exposure_at(self, wear_um: Array | float) -> Array:
        return np.asarray(np.interp(wear_um, self.wear_um(_EXPOSURES), _EXPOSURES))

    def pace(self, conditions: Array) -> Array:
        """Exposure per unit of age."""
        return np.exp(np.clip(conditions @ self.exponents, -LARGEST_LOG_PACE, LARGEST_LOG_PACE)) / self.typical_age

    def exposure(self, course: Course) -> Array:
        """After each cut. A tool of unknown age is taken to have had the typical exposure when monitoring began."""
        return np.cumsum(self.pace(course.conditions) * np.diff(course.age, prepend=0)) + (not course.age_is_known)
