"""What Taylor's equation misses about a job shows again in the next tool that runs it, or one like it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedwear_client.life.forecasting.course import Course
from fedwear_client.life.forecasting.curve import WearLaw
from fedwear_client.life.lives import flank_wear_um, life_of
from fedwear_client.life.record import Record
from fedwear_common.arrays import Array

JOB_EFFECT = 0.7
"""The variance of what equal jobs share, over that between their tools."""
LEAST_WORN_SHARE = 0.6
FEWEST_TOOLS = 3
MOST_TOOLS = 200


@dataclass(frozen=True)
class JobEffect:
    """A Gaussian process over tools' mean conditions, for the logarithm of their pace over the curve's."""

    jobs: Array  # (tools, conditions)
    weights: Array  # (tools,)

    @classmethod
    def learn(cls, curve: WearLaw, tools: Sequence[tuple[Course, Record]]) -> "JobEffect":
        known = [(course, pace) for course, record in tools[-MOST_TOOLS:] if (pace := _pace(curve, course, record))]
        if len(known) < FEWEST_TOOLS:
            return cls(np.empty((0, len(curve.exponents))), np.empty(0))
        jobs, paces = np.array([course.conditions.mean(axis=0) for course, _ in known]), [pace for _, pace in known]
        return cls(jobs, np.linalg.solve(_likeness(jobs, jobs) + np.eye(len(jobs)), np.log(paces)))

    def pace(self, course: Course) -> Array:
        """(cuts,), from the conditions so far. A plan has no say, so that a faster one never lengthens a life."""
        so_far = np.cumsum(course.conditions, axis=0) / np.arange(1, len(course.age) + 1)[:, None]
        return np.exp(_likeness(so_far, self.jobs) @ self.weights) if len(self.jobs) else np.ones(len(so_far))


def _pace(curve: WearLaw, course: Course, record: Record) -> float | None:
    """How much sooner than the curve a tool reached its limit, or its highest reading if that came near."""
    reached_um = min(record.limit_um, float(np.nanmax(flank_wear_um(record), initial=0)))
    if reached_um < LEAST_WORN_SHARE * record.limit_um or not course.age_is_known:
        return None
    exposure = np.interp(life_of(record, reached_um) or 0, [0, *course.age], [0, *curve.exposure(course)])
    return float(curve.exposure_at(reached_um) / exposure) if exposure > 0 else None


def _likeness(conditions: Array, jobs: Array) -> Array:
    """All tools share a constant; jobs within about one standard deviation of each other share more."""
    scales = jobs.std(axis=0) + 1e-3
    own, others = conditions / scales, jobs / scales
    distances = (own**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * own @ others.T
    return 1 + JOB_EFFECT * np.exp(-np.maximum(distances, 0) / 2)
