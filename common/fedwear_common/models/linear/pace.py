"""The pace of wear under a cut's conditions, by which all tools come to run along one curve.

It is an accelerated life model. From log(wear) = a + b * log(age) + c @ conditions, a tool ages faster than the typical
one by the factor exp(c @ conditions / b). That regression needs no scaling, so its sums travel with the survey.
"""

from dataclasses import dataclass

import numpy as np

from fedwear_common.arrays import Array, Arrays
from fedwear_common.history.history import History
from fedwear_common.history.running import Running
from fedwear_common.models.columns import CONDITION_SPREAD
from fedwear_common.models.linear.regression import OFFSET_VARIANCE, reading_weight, tool_gram
from fedwear_common.models.survey import Survey
from fedwear_common.task.task import Inputs

SHIFT_UM = 10.0
PENALTY = 0.3
LEAST_AGE_EXPONENT = 0.25
"""Where wear hardly grows with age, dividing by that would make an endless pace of a small difference in wear."""
LARGEST_LOG_PACE = 4.0


def pace_shape(inputs: Inputs) -> tuple[int, int]:
    """That of `pace_gram`."""
    size = 3 + 2 * len(inputs.numbers) + sum(len(each.values) + 1 for each in inputs.categories)
    return size, size


def pace_gram(inputs: Inputs, history: History) -> Array:
    """One tool's share of the regression, in columns that `Pace.of` can centre and scale afterwards.

    They are: 1, the logarithm of age, each condition, whether each is known, and the logarithm of wear. A condition
    counts by its mean over the tool's life so far.
    """
    is_positive = history.numbers > 0
    firsts = np.cumsum([0, *(len(each.values) for each in inputs.categories)])[:-1]
    values = [np.log(np.where(is_positive, history.numbers, 1)), np.nan_to_num(history.categories)]
    conditions = np.hstack([*values, is_positive, ~np.isnan(history.categories[:, firsts])])
    age = np.where(history.age_is_known & (history.age > 0), history.age, np.nan)
    mean_so_far = np.cumsum(conditions * np.diff(history.age, prepend=0)[:, None], axis=0) / age[:, None]
    rows = np.column_stack([np.ones(len(age)), np.log(age), mean_so_far, np.log(history.wear_um + SHIFT_UM)])
    offset = np.full((len(age), 1), OFFSET_VARIANCE**0.5)
    return tool_gram(rows, offset, reading_weight(history.measured.sum()))


@dataclass(frozen=True)
class Pace:
    """The logarithm of the pace is `exponents @ conditions + shift`, in the scaled conditions that models read."""

    exponents: Array
    shift: float  # keeps the typical paced age at the typical age
    regression: Array  # its coefficients, in the columns of `pace_gram`; none in a model of format 2

    @classmethod
    def of(cls, inputs: Inputs, survey: Survey, gram: Array) -> "Pace":
        """From the sum of `pace_gram`. A number that is not always positive has no say."""
        transform = _scaling(inputs, survey)
        scaled = transform.T @ gram @ transform
        penalties = np.append([1e-3, 1e-2], np.full(len(scaled) - 3, PENALTY))
        coefficients = np.linalg.solve(scaled[:-1, :-1] + np.diag(penalties), scaled[:-1, -1])
        exponents = coefficients[2:] / max(coefficients[1], LEAST_AGE_EXPONENT)
        mean_conditions = scaled[0, 2:-1] / max(scaled[0, 0], 1e-9)
        return cls(exponents, -float(exponents @ mean_conditions), transform[:-1] @ np.append(coefficients, -1))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Pace":
        """As a request or a model holds it."""
        return cls(arrays["pace/exponents"], float(arrays["pace/shift"][0]), arrays.get("pace/regression", np.empty(0)))

    def to_arrays(self) -> dict[str, Array]:
        """The inverse of `from_arrays`."""
        stored = {"pace/exponents": self.exponents, "pace/shift": np.array([self.shift])}
        return stored | ({"pace/regression": self.regression} if self.regression.size else {})

    def with_offset(self, regression: Array) -> "Pace":
        """The pace of tools for which the regression has another constant: those that wear more, age faster."""
        faster = (regression[0] - self.regression[0]) / max(self.regression[1], LEAST_AGE_EXPONENT)
        return Pace(self.exponents, self.shift + float(faster), regression)

    def age(self, conditions: Array, age: Array, running: Running) -> Array:
        """The age that a typical tool would need to be as worn, after each cut."""
        log_pace = np.clip(conditions @ self.exponents + self.shift, -LARGEST_LOG_PACE, LARGEST_LOG_PACE)
        return running.total(np.exp(log_pace) * running.steps(age))


def _scaling(inputs: Inputs, survey: Survey) -> Array:
    """The matrix that takes the columns of `pace_gram` to: 1, relative age, the scaled conditions, relative wear."""
    numbers, values = len(inputs.numbers), len(survey.categories)
    is_positive = survey.numbers.low > 0
    log_medians = np.log(np.where(is_positive, survey.numbers.median, 1))
    factors = np.append(np.where(is_positive, 1 / survey.numbers.spread(CONDITION_SPREAD), 0), np.ones(values))
    categories = np.repeat(np.arange(len(inputs.categories)), [len(each.values) for each in inputs.categories])

    conditions = 2 + np.arange(numbers + values)
    whether_known = 2 + numbers + values + np.append(np.arange(numbers), numbers + categories).astype(int)
    transform = np.zeros((pace_shape(inputs)[0], len(conditions) + 3))
    transform[0, 0] = transform[1, 1] = transform[-1, -1] = 1
    transform[0, 1], transform[0, -1] = -np.log([survey.typical_age, float(survey.wear_um.median) + SHIFT_UM])
    transform[conditions, conditions] = factors
    transform[whether_known, conditions] = -factors * np.append(log_medians, survey.categories)
    return transform
