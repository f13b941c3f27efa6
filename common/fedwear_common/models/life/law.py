"""The physical forecaster: one wear curve for all tools, along which each runs at a pace that its conditions set.

A tool's *exposure* x is its cutting time weighted by that pace, and is 1 at the typical age under typical conditions:

    wear = a + b * x**0.5 + c * x + d * x**4,    dx/dt = exp(conditions @ exponents) / typical age.

Positive conditions enter as logarithms, so that the exponents are those of Taylor's extended equation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.history.history import History
from fedwear_common.models.life.future import FutureCuts, convert

POWERS = np.array([0.0, 0.5, 1.0, 4.0])
"""Of exposure: the edge as ground, run-in, steady wear, and the accelerating end."""
LARGEST_LOG_PACE = 6.0
_EXPOSURES = np.append(0, np.geomspace(1e-4, 1e3, 500))

PERSISTENCE, SCALE = np.array(list(product((0.0, 0.5, 1.0), (0.5, 0.7, 0.85, 1.0, 1.15, 1.35)))).T
"""How far a tool that has worn fast goes on doing so, and a factor on the life left. Validation weighs the pairs."""
ASSUMED = ((PERSISTENCE == 0.5) & (SCALE == 1.0)).astype(float)
HEAD_START = 0.5
"""This share of a life at the expected pace is added to a tool's past, so that its first cuts decide little."""

JOB_EFFECT = 0.7
"""The variance of what equal jobs share, over that between their tools."""
LEAST_WORN_SHARE = 0.6
FEWEST_JOBS = 3
MOST_JOBS = 200


@dataclass(frozen=True)
class WearLaw:
    """Wear as a function of exposure, and exposure as a function of time and conditions."""

    sizes_um: Array  # of each power at an exposure of 1
    exponents: Array  # of each condition
    typical_age: Array

    def wear_um(self, exposure: Array) -> Array:
        """The wear that an exposure causes."""
        return exposure[..., None] ** POWERS @ self.sizes_um

    def exposure_at(self, wear_um: Array | float) -> Array:
        """The exposure that causes this wear."""
        return np.asarray(np.interp(wear_um, self.wear_um(_EXPOSURES), _EXPOSURES))

    def pace(self, conditions: Array) -> Array:
        """Exposure per unit of age."""
        return np.exp(np.clip(conditions @ self.exponents, -LARGEST_LOG_PACE, LARGEST_LOG_PACE)) / self.typical_age

    def exposure(self, history: History) -> Array:
        """After each cut. A tool of unknown age is taken to have had the typical exposure when monitoring began."""
        start = 0.0 if history.age_is_known else 1.0
        return start + np.cumsum(self.pace(history.conditions) * np.diff(history.age, prepend=0))

    def remaining(
        self, jobs: "JobEffect", history: History, future: FutureCuts, wear_um: Array, limit_um: float
    ) -> Array:
        """(cuts, settings): place the tool on the curve by its wear after each cut, and run it on to the limit."""
        end, reached = self.exposure_at(limit_um), self.exposure_at(wear_um)[:, None]
        job_pace = jobs.pace(history)[:, None]
        expected = job_pace * self.exposure(history)[:, None] if history.age_is_known else reached
        own_pace = (reached + HEAD_START * end + 1e-9) / (expected + HEAD_START * end + 1e-9)
        needed = SCALE * np.maximum(end - reached, 0) / (job_pace * own_pace**PERSISTENCE)
        return convert(needed, self.pace(future.conditions) * future.durations, future.durations)

    def paths_um(self, future: FutureCuts, starts_um: Array, lefts: Array, limit_um: float, ages: Array) -> Array:
        """(paths, ages): from each start along the curve, at the pace that reaches the limit after its age left.

        `future` is that of one cut. A path with no age left goes on at the expected pace.
        """
        gains = self.pace(future.conditions) * future.durations
        reached = self.exposure_at(starts_um)
        to_go, gained = self.exposure_at(limit_um) - reached, convert(lefts[None], future.durations, gains)[0]
        pace = np.where((to_go > 0) & (gained > 0), to_go / np.maximum(gained, 1e-9), 1.0)
        paths = self.wear_um(reached[:, None] + pace[:, None] * convert(ages[None], future.durations, gains))
        below_curve = np.minimum(starts_um[:, None] - paths[:, :1], 0)  # less worn than the edge as ground
        return paths + below_curve * np.maximum(1 - ages / (lefts[:, None] + 1e-9), 0)


@dataclass(frozen=True)
class JobEffect:
    """A random effect of the job: what Taylor's equation misses about it shows again in the next tool that runs it.

    It is a Gaussian process over tools' mean conditions, for the logarithm of their pace over the law's.
    """

    jobs: Array  # (tools, conditions)
    weights: Array  # (tools,)

    @classmethod
    def learn(cls, law: WearLaw, histories: Sequence[History]) -> "JobEffect":
        """From the latest tools that came near their limit. Too few of them give no effect."""
        paces = ((history, _pace_of(law, history)) for history in histories[-MOST_JOBS:])
        known = [(history.conditions.mean(axis=0), pace) for history, pace in paces if pace]
        if len(known) < FEWEST_JOBS:
            return cls(np.empty((0, len(law.exponents))), np.empty(0))
        jobs, log_paces = np.array([job for job, _ in known]), np.log([pace for _, pace in known])
        return cls(jobs, np.linalg.solve(_kernel(jobs, jobs) + np.eye(len(jobs)), log_paces))

    def pace(self, history: History) -> Array:
        """(cuts,), from the conditions so far. A plan has no say, so that a faster one never lengthens a life."""
        if not len(self.jobs):
            return np.ones(len(history))
        mean_so_far = np.cumsum(history.conditions, axis=0) / np.arange(1, len(history) + 1)[:, None]
        return np.exp(_kernel(mean_so_far, self.jobs) @ self.weights)


def _pace_of(law: WearLaw, history: History) -> float | None:
    """How much sooner than the law a tool reached its limit, or its highest reading if that came near."""
    reached_um = min(history.limit_um, float(np.nanmax(history.flank_um, initial=0)))
    if reached_um < LEAST_WORN_SHARE * history.limit_um or not history.age_is_known:
        return None
    exposure = np.interp(history.life(reached_um) or 0, [0, *history.age], [0, *law.exposure(history)])
    return float(law.exposure_at(reached_um) / exposure) if exposure > 0 else None


def _kernel(conditions: Array, jobs: Array) -> Array:
    """All tools share a constant; jobs within about one standard deviation of each other share more."""
    scales = jobs.std(axis=0) + 1e-3
    own, others = conditions / scales, jobs / scales
    distances = (own**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * own @ others.T
    return 1 + JOB_EFFECT * np.exp(-np.maximum(distances, 0) / 2)
