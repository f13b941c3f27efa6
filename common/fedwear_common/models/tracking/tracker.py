"""The one place where a tool's own readings correct a model's curve.

A tool strays from the curve by an offset, a slope and a random walk, all in the root of wear over the root of age,
and a Kalman filter follows them. Its settings are a fixed grid, run side by side; calibration weighs them.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from fedwear_common.arrays import Array

# Variances are shares of the squared scatter of held-out tools around the model's curve.
NOISE, WALK, SLOPE, DOUBT, SIGNAL_SHARE = np.array(
    list(product((0.002, 0.03, 0.2, 2.0), (0.1, 0.6, 3.0), (0.05, 1.0), (0.0, 1.0), (0.0, 0.5, 1.0)))
).T
SETTINGS = len(NOISE)
OFFSET = 0.4
STRANGE = 4.0
"""The variance of a tool that the model cannot know, over that of a familiar one."""
SURPRISE = 3.0
LEAST_SURPRISE = 0.4


@dataclass(frozen=True)
class Curve:
    """A model's root of wear in µm for each cut of a tool: from all its inputs, and from those besides signals."""

    full: Array
    blind: Array

    def at(self, cuts: Array) -> "Curve":
        return Curve(self.full[cuts], self.blind[cuts])


@dataclass(frozen=True)
class Track:
    """Root of wear and its standard deviation, (cuts, plans, settings); and whether a reading came before."""

    mean: Array
    deviation: Array
    corrected: Array  # (cuts, plans)


def track(curve: Curve, age: Array, readings: Array, *, scatter: float, strange: Array) -> Track:
    """Estimate each cut from the readings before it.

    `readings` is (cuts, plans): roots of wear, NaN where a plan of measuring has none. `age` is relative, and
    `strange` marks unfamiliar cuts. A doubting setting holds back a reading far above its expectation, as a built-up
    edge gives, until the next reading sides with it or against it.
    """
    root_age = np.sqrt(age)
    widening = np.where(strange, STRANGE, 1.0)
    expected = (curve.blind[:, None] + SIGNAL_SHARE * (curve.full - curve.blind)[:, None]) / scatter
    # Rows: the tool's departure from the curve, its slope, and their variances and covariance.
    believed = np.zeros((5, readings.shape[1], SETTINGS))
    believed[2], believed[4] = OFFSET * widening[0], SLOPE * widening[0]
    rival = believed.copy()

    means, variances = np.empty((2, len(age), *believed.shape[1:]))
    for cut, step in enumerate(np.diff(root_age, prepend=0)):
        believed, rival = (_age(state, step, widening[cut]) for state in (believed, rival))
        means[cut] = expected[cut] + believed[0]
        variances[cut] = believed[2] + NOISE + (rival[0] - believed[0]) ** 2 / 4
        seen = ~np.isnan(readings[cut, :, None])
        if seen.any():
            departure = readings[cut, :, None] / scatter - expected[cut]
            updated = _take_in(believed, rival, departure)
            believed, rival = np.where(seen, updated[0], believed), np.where(seen, updated[1], rival)

    taken = ~np.isnan(readings)
    corrected = np.cumsum(taken, axis=0) - taken > 0
    means = np.where(corrected[..., None], means * scatter, curve.full[:, None, None])
    return Track(np.maximum(means, 0), np.sqrt(variances) * scatter, corrected)


def _age(state: Array, step: float, widening: float) -> Array:
    level, slope, variance, covariance, slope_variance = state
    variance = variance + step * (2 * covariance + step * slope_variance + WALK * widening)
    return np.array([level + step * slope, slope, variance, covariance + step * slope_variance, slope_variance])


def _take_in(believed: Array, rival: Array, departure: Array) -> tuple[Array, Array]:
    """The believed state after a reading, and its rival: the same, unless the reading is held back."""
    state = np.where(np.abs(departure - rival[0]) < np.abs(departure - believed[0]), rival, believed)
    level, slope, variance, covariance, slope_variance = state
    miss = departure - level
    surprising = np.abs(miss) > np.maximum(SURPRISE * np.sqrt(variance + NOISE), LEAST_SURPRISE)
    variance = variance + surprising * miss**2  # a chipped edge is a step, not a new slope
    total = variance + NOISE
    updated = np.array(
        [
            level + miss * variance / total,
            slope + miss * covariance / total,
            variance * NOISE / total,
            covariance * NOISE / total,
            slope_variance - covariance**2 / total,
        ]
    )
    return np.where(surprising & (miss > 0) & (DOUBT > 0), state, updated), updated
