"""Fitting the wear curve to readings, whether or not a tool reached its limit.

It is a mixed model, solved by Gauss-Newton. Each tool has effects of its own, which are eliminated tool by tool: the
cost grows with the number of tools, and the fit without any one of them is a subtraction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedwear_client.life.forecasting.course import Course
from fedwear_client.life.forecasting.curve import POWERS, WearLaw
from fedwear_client.life.lives import flank_wear_um
from fedwear_client.life.record import Record
from fedwear_client.machining.parameters import role_of
from fedwear_common.arrays import Array
from fedwear_common.history.wear_scale import root_of
from fedwear_common.models.survey import Survey
from fedwear_common.task.inputs import Inputs

STEPS = 15
LONGEST_STEP = 0.7
INDEPENDENT_READINGS = 8
"""Neighbouring readings stray from a curve together, so those of one tool count as no more than this."""

# Priors, as a centre and a standard deviation. Sizes are shares of the typical wear, doubted by their logarithm.
_SIZES, _SIZE_DOUBTS = np.array([0.1, 0.4, 0.4, 0.02]), np.array([1.5, 1.5, 1.0, 2.0])
_CATEGORY_DOUBT = 0.7
_OTHER_NUMBERS_EFFECT = 0.2  # on the logarithm of pace, of all numbers without a known role together
_LIFE_SCATTER, _NOISE_SHARE, _OFFSET_SHARE, _START_DOUBT = 0.3, 0.07, 0.02, 0.7
_OWN = 3  # effects of a tool: the logarithm of its pace, an offset, and the logarithm of an unknown first exposure


def relevance(record: Record) -> Array:
    """Each cut's weight, 0 without a reading. Wear far past the limit says little about when the limit is reached."""
    weights = np.nan_to_num((record.limit_um / np.maximum(flank_wear_um(record), record.limit_um)) ** 4)
    return weights * min(1.0, INDEPENDENT_READINGS / max(weights.sum(), 1e-9))


@dataclass(frozen=True)
class CurveFit:
    curve: WearLaw
    without: tuple[WearLaw, ...]  # each tool in turn left out


def fit_curve(inputs: Inputs, survey: Survey, records: Sequence[Record]) -> CurveFit:
    tools = [_Tool(Course.of(survey, each.history), root_of(each.history.wear_um), relevance(each)) for each in records]
    typical_age = np.array(max(float(np.nan_to_num(survey.age.median, nan=1.0)), 1e-3))
    centre, doubt = _priors(inputs, survey, np.vstack([tool.course.conditions for tool in tools]))

    def curve_of(values: Array) -> WearLaw:
        return WearLaw(np.exp(values[: len(POWERS)]), values[len(POWERS) :], typical_age)

    shared, own = centre, np.zeros((len(tools), _OWN))
    noise, scatter = _NOISE_SHARE * survey.typical_root, _LIFE_SCATTER
    for number in range(STEPS):
        own_doubt = np.array([scatter, _OFFSET_SHARE * survey.typical_root, _START_DOUBT])
        parts = [
            tool.linearise(curve_of(shared), each, own_doubt, noise) for tool, each in zip(tools, own, strict=True)
        ]
        system = sum(part.system for part in parts) + np.column_stack(
            [np.diag(doubt**-2), (centre - shared) / doubt**2]
        )
        start, step = shared, _solve(system)
        own_steps = np.array([part.own[:, -1] - part.own[:, :-1] @ step for part in parts])
        largest = max(np.abs(step[: len(POWERS)]).max(), np.abs(own_steps[:, 0]).max(), LONGEST_STEP)
        shared, own = shared + step * LONGEST_STEP / largest, own + own_steps * LONGEST_STEP / largest
        if number > 2:  # until then the misses are those of the priors
            noise, scatter = _spreads(parts, own, np.linalg.inv(system[:, :-1]), survey.typical_root)
    return CurveFit(curve_of(shared), tuple(curve_of(start + _solve(system - part.system)) for part in parts))


@dataclass(frozen=True)
class _Linear:
    """One tool's normal equations. The last column of each matrix is its right-hand side."""

    system: Array  # for the shared values, with the tool's own eliminated
    own: Array  # how the tool's own follow from those
    pace_variance: float
    squared_miss: float
    weight: float


@dataclass(frozen=True)
class _Tool:
    course: Course
    roots: Array
    weights: Array

    def linearise(self, curve: WearLaw, own: Array, own_doubt: Array, noise: float) -> _Linear:
        course, measured = self.course, self.weights > 0
        gained = curve.pace(course.conditions) * np.diff(course.age, prepend=0) * np.exp(own[0])
        start = 0.0 if course.age_is_known else np.exp(own[2])
        exposure = np.cumsum(gained)[measured] + start + 1e-6
        terms_um = curve.sizes_um * exposure[:, None] ** POWERS
        root = root_of(terms_um.sum(axis=1))
        slope = terms_um @ POWERS / exposure / (2 * root)
        miss, weights = self.roots[measured] - root - own[1], self.weights[measured]
        by_own = [slope * (exposure - start), np.ones_like(slope), slope * start]
        by_exponents = slope[:, None] * np.cumsum(gained[:, None] * course.conditions, axis=0)[measured]
        rows = np.column_stack([*by_own, terms_um / (2 * root[:, None]), by_exponents, miss])

        gram = (rows.T * weights) @ rows / noise**2
        gram[:_OWN, -1] -= own / own_doubt**2
        covariance = np.linalg.inv(gram[:_OWN, :_OWN] + np.diag(own_doubt**-2))
        follows = covariance @ gram[:_OWN, _OWN:]
        system = gram[_OWN:-1, _OWN:] - gram[_OWN:-1, :_OWN] @ follows
        return _Linear(system, follows, covariance[0, 0], weights @ miss**2, weights.sum())


def _priors(inputs: Inputs, survey: Survey, conditions: Array) -> tuple[Array, Array]:
    """Numbers of one role, such as a cutting speed and a spindle speed, share its effect."""
    roles = [role_of(name) if low > 0 else None for name, low in zip(inputs.numbers, survey.numbers.low, strict=True)]
    priors = []
    for role, spread in zip(roles, conditions.std(axis=0), strict=False):
        centre, doubt = (role.exponent, role.prior_sd) if role else (0.0, _OTHER_NUMBERS_EFFECT / max(spread, 0.1))
        priors.append((centre / roles.count(role), doubt / np.sqrt(roles.count(role))))
    priors += [(0.0, _CATEGORY_DOUBT)] * len(survey.categories)
    centres, doubts = np.reshape(priors, (-1, 2)).T
    return np.append(np.log(_SIZES * max(survey.wear_um.median, 10)), centres), np.append(_SIZE_DOUBTS, doubts)


def _spreads(parts: Sequence[_Linear], own: Array, covariance: Array, typical_root: float) -> tuple[float, float]:
    """The noise of a reading and the scatter of life between tools, each with its prior counted as one more."""
    freedom = max(sum(part.weight for part in parts) - len(parts), 0)
    noise = (sum(part.squared_miss for part in parts) + (_NOISE_SHARE * typical_root) ** 2) / (freedom + 2)
    unknown = sum(part.pace_variance + part.own[0, :-1] @ covariance @ part.own[0, :-1] for part in parts)
    return np.sqrt(noise), np.sqrt((own[:, 0] @ own[:, 0] + unknown + _LIFE_SCATTER**2) / (len(parts) + 1))


def _solve(system: Array) -> Array:
    return np.linalg.solve(system[:, :-1], system[:, -1])
