"""The one place where a tool's own readings correct a model's curve: a Kalman filter.

With r the root of wear, m the model's curve and s the root of relative age, a reading is

    r = m(s) + offset + slope * s + walk(s) + noise,

where offset and slope are the tool's random effects and the walk is Brownian motion. The filter's settings are a fixed
grid, run side by side; calibration weighs them. Some follow only a share of the curve's growth: an edge that wears by
chipping stays as it was measured after most cuts.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from fedwear_common.arrays import Array

# Variances are shares of the squared scatter of held-out tools around the model's curve. Stored models weigh the
# settings by their place, so further ones go at the end.
_ALONG_CURVE = product((0.002, 0.03, 0.2, 2.0), (0.1, 0.6, 3.0), (0.05, 1.0), (0.0, 1.0), (0.0, 0.5, 1.0), (1.0,))
_IN_STEPS = product((0.002, 0.03), (0.6, 3.0), (0.05,), (0.0, 1.0), (0.0,), (0.3,))
NOISE, WALK, SLOPE, HOLDS_BACK, SIGNAL_SHARE, GROWTH_SHARE = np.array([*_ALONG_CURVE, *_IN_STEPS]).T
SETTINGS = len(NOISE)
OFFSET = 0.4
UNFAMILIAR = 4.0
"""The variance of a tool that the model cannot know, over that of a familiar one."""
SURPRISE = 3.0
LEAST_SURPRISE = 0.4


@dataclass(frozen=True)
class Curve:
    """What a model expects of a tool before its own readings: the root of wear in µm, for each cut."""

    full: Array
    without_signals: Array

    def at(self, cuts: Array | slice) -> "Curve":
        """Only these cuts."""
        return Curve(self.full[cuts], self.without_signals[cuts])


class Departure(NamedTuple):
    """A Gaussian over how far a tool lies from the model's curve, and how fast that changes."""

    level: Array
    slope: Array
    variance: Array
    covariance: Array
    slope_variance: Array

    def after_cut(self, step: float, widening: float) -> "Departure":
        """The filter's prediction, `step` further on in the root of age."""
        growth = step * (2 * self.covariance + step * self.slope_variance + WALK * widening)
        return self._replace(
            level=self.level + step * self.slope,
            variance=self.variance + growth,
            covariance=self.covariance + step * self.slope_variance,
        )

    def is_surprised_by(self, measured: Array) -> Array:
        """Whether a measured departure lies far outside what was expected."""
        return np.abs(measured - self.level) > np.maximum(SURPRISE * np.sqrt(self.variance + NOISE), LEAST_SURPRISE)

    def after_reading(self, measured: Array) -> "Departure":
        """The filter's update. A surprise is taken for a step, as a chipped edge makes, and not for a new slope."""
        miss = measured - self.level
        variance = self.variance + np.where(self.is_surprised_by(measured), miss**2, 0)
        total = variance + NOISE
        return Departure(
            level=self.level + miss * variance / total,
            slope=self.slope + miss * self.covariance / total,
            variance=variance * NOISE / total,
            covariance=self.covariance * NOISE / total,
            slope_variance=self.slope_variance - self.covariance**2 / total,
        )

    def where(self, condition: Array, otherwise: "Departure") -> "Departure":
        """This where the condition holds, and the other elsewhere."""
        return Departure(*(np.where(condition, own, other) for own, other in zip(self, otherwise, strict=True)))


class Hypotheses(NamedTuple):
    """The departure that is believed, and the one that would hold if a reading which is held back were flank wear.

    Some settings hold back a sudden rise, as a built-up edge gives, until the next reading sides with it or against it.
    """

    believed: Departure
    rival: Departure

    def after_cut(self, step: float, widening: float) -> "Hypotheses":
        """Both, a cut later."""
        return Hypotheses(self.believed.after_cut(step, widening), self.rival.after_cut(step, widening))

    def after_reading(self, measured: Array) -> "Hypotheses":
        """The reading decides between the two, and then updates the winner. Where it is NaN, nothing changes."""
        sides_with_rival = np.abs(measured - self.rival.level) < np.abs(measured - self.believed.level)
        winner = self.rival.where(sides_with_rival, self.believed)
        updated = winner.after_reading(measured)
        is_held_back = winner.is_surprised_by(measured) & (measured > winner.level) & (HOLDS_BACK > 0)
        unread = np.isnan(measured)
        return Hypotheses(
            self.believed.where(unread, winner.where(is_held_back, updated)), self.rival.where(unread, updated)
        )

    @property
    def variance(self) -> Array:
        """That of the next reading, with the distance between the two hypotheses."""
        return self.believed.variance + NOISE + (self.rival.level - self.believed.level) ** 2 / 4


@dataclass(frozen=True)
class Track:
    """The root of wear with its standard deviation, (cuts, plans, settings), and whether a reading has gone into it."""

    mean: Array
    deviation: Array
    corrected: Array  # (cuts, plans)


def track(curve: Curve, age: Array, readings: Array, *, scatter: float, unfamiliar: Array) -> tuple[Track, Track]:
    """Each cut's wear from the readings before it, and then from its own reading too.

    `readings` is (cuts, plans): roots of wear, NaN where a plan of measuring has none. `age` is relative.
    """
    widening = np.where(unfamiliar, UNFAMILIAR, 1.0)
    from_signals = curve.full - curve.without_signals
    expected = (curve.without_signals[:, None] + SIGNAL_SHARE * from_signals[:, None]) / scatter
    expected = expected[0] + GROWTH_SHARE * (expected - expected[0])
    zero, is_read = np.zeros((readings.shape[1], SETTINGS)), ~np.isnan(readings)
    prior = Departure(zero, zero, zero + OFFSET * widening[0], zero, zero + SLOPE * widening[0])

    state, before, after = Hypotheses(prior, prior), [], []
    for cut, step in enumerate(np.diff(np.sqrt(age), prepend=0)):
        state = state.after_cut(step, widening[cut])
        before.append((state.believed.level, state.variance))
        if is_read[cut].any():
            state = state.after_reading(readings[cut, :, None] / scatter - expected[cut])
        after.append((state.believed.level, state.variance))

    def summarised(states: list[tuple[Array, Array]], readings_so_far: Array) -> Track:
        levels, variances = (np.array(each) for each in zip(*states, strict=True))
        corrected = readings_so_far > 0
        means = np.where(corrected[..., None], (expected[:, None] + levels) * scatter, curve.full[:, None, None])
        return Track(np.maximum(means, 0), np.sqrt(variances) * scatter, corrected)

    counts = np.cumsum(is_read, axis=0)
    return summarised(before, counts - is_read), summarised(after, counts)
