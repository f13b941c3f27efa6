"""Fitting the wear law to readings, whether a tool reached its limit or its life is censored.

It is a nonlinear mixed model, solved by Gauss-Newton. Each tool's random effects are eliminated tool by tool (a Schur
complement): the cost grows with the number of tools, and the fit without any one of them is a subtraction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.history.history import History, root_of
from fedwear_common.models.life.law import POWERS, WearLaw
from fedwear_common.models.survey import Survey

STEPS = 15
LONGEST_STEP = 0.7
INDEPENDENT_READINGS = 8
"""Neighbouring readings stray from a curve together, so those of one tool count as no more than this."""

# Priors. Sizes are shares of the typical wear, and their standard deviations are those of the logarithm.
_SIZES, _SIZE_SDS = np.array([0.1, 0.4, 0.4, 0.02]), np.array([1.5, 1.5, 1.0, 2.0])
_CATEGORY_SD = 0.7
_OTHER_NUMBERS_EFFECT = 0.2  # on the logarithm of pace, of all numbers without a known role together
_LIFE_SCATTER, _NOISE_SHARE, _OFFSET_SHARE, _START_SD = 0.3, 0.07, 0.02, 0.7

# A tool's random effects: the logarithm of its pace, an offset, and the logarithm of an unknown first exposure.
_PACE, _OFFSET, _START = range(3)
_EFFECTS = 3


@dataclass(frozen=True)
class Role:
    """What a parameter is to Taylor's extended equation. For carbide, wear's pace usually goes with this power."""

    name: str
    exponent: float
    prior_sd: float


@dataclass(frozen=True)
class LawFit:
    """The law of all tools, and the law with each tool in turn left out."""

    law: WearLaw
    without: tuple[WearLaw, ...]


def relevance(history: History) -> Array:
    """Each cut's weight, 0 without a reading. Wear far past the limit says little about when the limit is reached."""
    weights = np.nan_to_num((history.limit_um / np.maximum(history.flank_um, history.limit_um)) ** 4)
    return weights * min(1.0, INDEPENDENT_READINGS / max(weights.sum(), 1e-9))


def fit_law(survey: Survey, histories: Sequence[History], roles: Sequence[Role | None]) -> LawFit:
    """The most probable law. `roles` has one for each of the task's numbers."""
    tools = [_Readings(history, root_of(history.wear_um), relevance(history)) for history in histories]
    prior_mean, prior_sd = _priors(survey, roles, np.vstack([history.conditions for history in histories]))

    def law_of(values: Array) -> WearLaw:
        return WearLaw(np.exp(values[: len(POWERS)]), values[len(POWERS) :], np.array(survey.typical_age))

    shared, effects = prior_mean, np.zeros((len(tools), _EFFECTS))
    noise, scatter = _NOISE_SHARE * survey.typical_root, _LIFE_SCATTER
    for number in range(STEPS):
        law, effect_sds = law_of(shared), np.array([scatter, _OFFSET_SHARE * survey.typical_root, _START_SD])
        parts = [tool.linearise(law, own, effect_sds, noise) for tool, own in zip(tools, effects, strict=True)]
        prior = np.column_stack([np.diag(prior_sd**-2), (prior_mean - shared) / prior_sd**2])
        system = sum(part.system for part in parts) + prior
        start, step = shared, _solve(system)
        effect_steps = np.array([part.effects[:, -1] - part.effects[:, :-1] @ step for part in parts])
        largest = max(np.abs(step[: len(POWERS)]).max(), np.abs(effect_steps[:, _PACE]).max(), LONGEST_STEP)
        shared, effects = shared + step * LONGEST_STEP / largest, effects + effect_steps * LONGEST_STEP / largest
        if number > 2:  # until then the misses are those of the priors
            noise, scatter = _spreads(parts, effects[:, _PACE], np.linalg.inv(system[:, :-1]), survey.typical_root)
    return LawFit(law_of(shared), tuple(law_of(start + _solve(system - part.system)) for part in parts))


@dataclass(frozen=True)
class _NormalEquations:
    """One tool's. The last column of each matrix is its right-hand side."""

    system: Array  # for the shared values, with the tool's effects eliminated
    effects: Array  # how the tool's effects follow from those
    pace_variance: float
    squared_miss: float
    weight: float


@dataclass(frozen=True)
class _Readings:
    history: History
    roots: Array
    weights: Array

    def linearise(self, law: WearLaw, effects: Array, effect_sds: Array, noise: float) -> _NormalEquations:
        history, measured = self.history, self.weights > 0
        gained = law.pace(history.conditions) * np.diff(history.age, prepend=0) * np.exp(effects[_PACE])
        start = 0.0 if history.age_is_known else np.exp(effects[_START])
        exposure = np.cumsum(gained)[measured] + start + 1e-6
        terms_um = law.sizes_um * exposure[:, None] ** POWERS
        root = root_of(terms_um.sum(axis=1))
        slope = terms_um @ POWERS / exposure / (2 * root)
        miss, weights = self.roots[measured] - root - effects[_OFFSET], self.weights[measured]

        by_effects = [slope * (exposure - start), np.ones_like(slope), slope * start]
        by_sizes = terms_um / (2 * root[:, None])
        by_exponents = slope[:, None] * np.cumsum(gained[:, None] * history.conditions, axis=0)[measured]
        rows = np.column_stack([*by_effects, by_sizes, by_exponents, miss])
        gram = (rows.T * weights) @ rows / noise**2
        gram[:_EFFECTS, -1] -= effects / effect_sds**2
        covariance = np.linalg.inv(gram[:_EFFECTS, :_EFFECTS] + np.diag(effect_sds**-2))
        follows = covariance @ gram[:_EFFECTS, _EFFECTS:]
        system = gram[_EFFECTS:-1, _EFFECTS:] - gram[_EFFECTS:-1, :_EFFECTS] @ follows
        return _NormalEquations(system, follows, covariance[_PACE, _PACE], weights @ miss**2, weights.sum())


def _priors(survey: Survey, roles: Sequence[Role | None], conditions: Array) -> tuple[Array, Array]:
    """The means and standard deviations. Numbers of one role, such as a cutting and a spindle speed, share it."""
    roles = [role if low > 0 else None for role, low in zip(roles, survey.numbers.low, strict=True)]
    priors = []
    for role, spread in zip(roles, conditions.std(axis=0), strict=False):
        known = role or Role("other", 0.0, _OTHER_NUMBERS_EFFECT / max(spread, 0.1))
        priors.append((known.exponent / roles.count(role), known.prior_sd / np.sqrt(roles.count(role))))
    priors += [(0.0, _CATEGORY_SD)] * len(survey.categories)
    means, sds = np.reshape(priors, (-1, 2)).T
    return np.append(np.log(_SIZES * max(survey.wear_um.median, 10)), means), np.append(_SIZE_SDS, sds)


def _spreads(parts: Sequence[_NormalEquations], paces: Array, covariance: Array, typical: float) -> tuple[float, float]:
    """The noise of a reading and the scatter of life between tools, each with its prior counted as one more."""
    freedom = max(sum(part.weight for part in parts) - len(parts), 0)
    noise = (sum(part.squared_miss for part in parts) + (_NOISE_SHARE * typical) ** 2) / (freedom + 2)
    inherited = (part.effects[_PACE, :-1] @ covariance @ part.effects[_PACE, :-1] for part in parts)
    unknown = sum(part.pace_variance for part in parts) + sum(inherited)
    return np.sqrt(noise), np.sqrt((paces @ paces + unknown + _LIFE_SCATTER**2) / (len(parts) + 1))


def _solve(system: Array) -> Array:
    return np.linalg.solve(system[:, :-1], system[:, -1])
