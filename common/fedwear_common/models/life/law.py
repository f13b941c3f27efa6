"""The wear law: all tools run along one shape of wear, each at a pace that its job sets.

A tool's exposure x grows with its age t by Taylor's extended equation, and by a random effect of the job:

    dx/dt = exp(intercept + conditions @ exponents + effect of the job).

Positive conditions enter as logarithms, so that the exponents are Taylor's. Single tools scatter around that pace.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.data.site import Cut, Tool
from fedwear_common.history.history import History, conditions, like_cuts
from fedwear_common.models.life.shape import WearShape

LARGEST_LOG_PACE = 25.0
DAMPING = 0.25
"""A job that should last longer than any known one is given this share of the difference, in logarithms."""
UNKNOWN_START = 0.4
"""The share of its life that a tool of unknown age has typically used when monitoring begins."""


@dataclass(frozen=True)
class Role:
    """What a parameter is to Taylor's extended equation. For carbide, wear's pace usually goes with this power.

    If it `never_slows` wear, the opposite is believed only where the data clearly shows it.
    """

    name: str
    exponent: float
    prior_sd: float
    never_slows: bool = False


def job_of(tool: Tool, cut: Cut) -> int:
    """A number that is the same for all cuts of one kind of tool, in one slot and program, under equal conditions."""
    facts = conditions(tool, cut) | {"T": tool.tool_number or "", "program": cut.program.name if cut.program else ""}
    return _number_for(frozenset(facts.items()))


@lru_cache(maxsize=4096)
def _number_for(facts: frozenset[tuple[str, float | str]]) -> int:
    words = (
        f"{name}={value}" if isinstance(value, str) or name == "T" else f"{name}={value:.3g}" for name, value in facts
    )
    digest = hashlib.sha256("\n".join(sorted(words)).casefold().encode()).digest()
    return int.from_bytes(digest[:7])


class Jobs(NamedTuple):
    """What the lives of each job have taught beyond its conditions. The last entry stands for any other job."""

    numbers: Array  # by `job_of`
    effects: Array  # on the logarithm of pace
    unexplained: Array  # the share of that effect's variance which is still open
    scatters: Array  # of the logarithm of life between the job's tools
    limits_um: Array  # at which those were changed
    outlasted: Array  # where all of its lives are censored, the age that two of them reached; else 0


@dataclass(frozen=True)
class WearLaw:
    """Wear as a function of exposure, and exposure as a function of age, conditions and job.

    `coefficients` are the intercept and then the exponents. `is_undecided` marks the conditions whose effect on life
    went against physics without being clear. If `ends_are_noticed`, lives end when someone sees that the tool is worn
    or broken, so a tool in service has not reached that end. If `breaks_below_limit`, many measured tools broke when
    they were well worn but still below the limit, so a low reading does not show that a tool will last.
    """

    shape: WearShape
    coefficients: Array
    covariance: Array
    job_sd: float
    jobs: Jobs
    slowest: float  # the logarithm of the slowest known job's pace
    is_undecided: Array
    ends_are_noticed: bool
    breaks_below_limit: bool = False

    def job_rows(self, history: History) -> Array:
        """Each cut's place in `jobs`."""
        firsts, runs = like_cuts(history.tool)
        return np.array([self._places.get(job_of(history.tool, cut), -1) for cut in firsts])[runs]

    def pace(self, conditions: Array, job_rows: Array | int) -> Array:
        """Exposure per unit of age."""
        log_pace = self.coefficients[0] + conditions @ self.coefficients[1:] + self.jobs.effects[job_rows]
        damped = np.maximum(log_pace, self.slowest + DAMPING * (log_pace - self.slowest))
        return np.exp(np.clip(damped, -LARGEST_LOG_PACE, LARGEST_LOG_PACE))

    def scatter(self, conditions: Array, job_rows: Array) -> Array:
        """The scale of Student's distribution for a further tool's log life, with what is unknown about its job."""
        design, unexplained = np.insert(conditions, 0, 1, axis=-1), self.jobs.unexplained[job_rows]
        of_coefficients = ((design @ self.covariance) * design).sum(axis=-1)
        of_job = unexplained * (self.job_sd**2 + unexplained * of_coefficients)
        return np.sqrt(self.jobs.scatters[job_rows] ** 2 + of_job)

    def exposure(self, history: History) -> Array:
        """After each cut, since the tool was new or else since monitoring began."""
        paces, running = self.pace(history.conditions, self.job_rows(history)), history.running
        return running.total(paces * running.steps(history.age))

    def expected_um(self, history: History, pace_factor: float = 1.0) -> Array:
        """The wear that age and job alone lead one to expect after each cut."""
        start = 0.0 if history.age_is_known else UNKNOWN_START * self.shape.exposure_at(history.limit_um)
        return self.shape.wear_um(start + pace_factor * self.exposure(history))

    @cached_property
    def _places(self) -> dict[int, int]:
        return {number: place for place, number in enumerate(self.jobs.numbers[:-1].tolist())}
