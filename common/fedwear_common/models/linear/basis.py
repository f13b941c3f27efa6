"""The columns that the default model reads: those of every model, and flexible curves over age."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedwear_common.arrays import Array, Arrays
from fedwear_common.history.history import History
from fedwear_common.history.running import WHOLE_LIFE, Running
from fedwear_common.models.columns import Columns, Group, columns, widths
from fedwear_common.models.linear.committee import MEMBERS, MEMBERS_OF_FORMAT_1, blend
from fedwear_common.models.linear.pace import Pace
from fedwear_common.models.linear.regression import (
    OFFSET_VARIANCE,
    SLOPE_VARIANCE,
    UNKNOWN_AGE_VARIANCE,
    Regression,
    reading_weight,
    tool_gram,
)
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.task.task import Inputs

RAMPS = 8
"""Under a common ridge penalty, their sum is a random walk over the root of age."""
GUARDED = "guarded"
"""Marks a model of sites that must not read each other, in which every cut adds to every column. So its random walk is
a sum of sine waves, since the last ramp rises for the oldest tools alone. And it does not read the `changes` of
conditions within a tool's life, which may all be one site's."""
MOST_CURVES = 32
"""So many values of categories get a curve of their own, machines first."""
DAMPING = 0.25
LARGEST_SIGNAL = 5.0
"""In standard deviations. A tool that fails runs far beyond the usual signals, and that is what tells it."""
RUN_IN_SHARES = np.array([1 / 64, 1 / 16, 1 / 4, 9 / 16])
"""Of the age at a tool's first reading: where its earlier wear is filled in."""


def basis_widths(inputs: Inputs) -> dict[Group, int]:
    """How many columns each group has under these inputs."""
    curves: dict[Group, int] = {"ramps": RAMPS, "paced ramps": RAMPS, "root of paced age": 1, "paced age": 1}
    return widths(inputs) | curves | {"ramps by category": RAMPS * len(_with_own_curve(inputs))}


def members_for(inputs: Inputs, members: tuple[Regression, ...] = MEMBERS) -> tuple[Regression, ...]:
    """The members that have something to read under these inputs."""
    return tuple(member for member in members if member.needs is None or widths(inputs)[member.needs])


def damped(age: Array, oldest: float) -> Array:
    """Beyond the oldest tool that was seen, age counts ever less, so that no curve runs away.

    >>> damped(np.array([5.0, 10.0, 80.0]), oldest=10).round(1).tolist()
    [5.0, 10.0, 15.2]
    """
    if not 0 < oldest < np.inf:
        return age
    return np.minimum(age, oldest) + DAMPING * oldest * np.log(np.maximum(age, oldest) / oldest)


@dataclass(frozen=True)
class Basis:
    """How one model turns a tool into columns. A model of format 1 has no `pace`, and no curves.

    Ages are relative. The ramps reach to `span`, and `oldest_paced` is where the paced age begins to be damped.
    """

    inputs: Inputs
    survey: Survey
    members: tuple[Regression, ...]
    pace: Pace | None = None
    span: float = 1.0
    oldest_paced: float = np.inf
    is_guarded: bool = False

    @classmethod
    def of(cls, inputs: Inputs, arrays: Arrays) -> "Basis":
        """That of a request during training, or of a model, which has the members that it was trained with."""
        survey = Survey.from_arrays(arrays)
        if "pace/exponents" not in arrays:
            return cls(inputs, survey, members_for(inputs, MEMBERS_OF_FORMAT_1))
        (span,), (oldest_paced,) = arrays["span"], arrays.get("oldest paced", [np.inf])
        members = members_for(inputs)
        trained = tuple(member for member in members if member.coefficients_key in arrays or member.key in arrays)
        return cls(inputs, survey, trained or members, Pace.from_arrays(arrays), span, oldest_paced, GUARDED in arrays)

    @cached_property
    def widths(self) -> dict[Group, int]:
        """How many columns each group has."""
        return basis_widths(self.inputs)

    def columns(self, history: History) -> Columns:
        """Those of a screened history."""
        survey = self.survey
        if self.pace is None:
            return columns(self.inputs, survey, history)
        held_back = replace(history, age=damped(history.age, float(survey.age.high)))
        found = columns(self.inputs, survey, held_back, largest=LARGEST_SIGNAL)
        if self.is_guarded:
            found["changes"] = np.zeros_like(found["changes"])
        ramps = self._ramps(survey.relative_age(held_back)[:, None])
        categories = np.nan_to_num(history.categories - survey.categories)[:, _with_own_curve(self.inputs)]
        by_category = (categories[:, :, None] * ramps[:, None]).reshape(len(history), -1)
        return self.with_paced(found | {"ramps": ramps, "ramps by category": by_category}, history)

    def with_paced(self, found: Columns, history: History) -> Columns:
        """The columns, with those of the age under its pace."""
        if self.pace is None:
            return found
        age = self.survey.relative_age(history)
        paced = damped(self.pace.age(found["conditions"], age, history.running), self.oldest_paced)[:, None]
        return found | {
            "root of paced age": np.sqrt(paced) - 1,
            "paced age": paced - 1,
            "paced ramps": self._ramps(paced),
        }

    def curve(self, fitted: list[Array], weights: Array, running: Running = WHOLE_LIFE) -> Curve:
        """The committee's curve, from each member's fitted values. Wear does not heal, so a dip is taken for noise."""
        roots = [
            member.roots(each, self.survey.typical_root) for member, each in zip(self.members, fitted, strict=True)
        ]
        curve = blend(self.members, np.array(roots), weights)
        return Curve(running.rising(curve.full), running.rising(curve.without_signals)) if self.pace else curve

    def _ramps(self, age: Array) -> Array:
        """Each rises by 1 over its own stretch of the root of age, and is 0 at the typical age."""
        width = np.sqrt(self.span) / RAMPS

        def risen(root: Array | float) -> Array:
            if self.is_guarded:  # the Karhunen-Loève expansion of the same walk
                frequencies = (np.arange(RAMPS) + 0.5) * np.pi
                return np.sqrt(2 * RAMPS) / frequencies * np.sin(frequencies * np.minimum(root / width / RAMPS, 1))
            return np.clip(root / width - np.arange(RAMPS), 0, 1)

        return risen(np.sqrt(age)) - risen(1.0)


@dataclass(frozen=True)
class Designs:
    """A screened history, and its design matrix for each member."""

    basis: Basis
    history: History
    columns: Columns

    @classmethod
    def of(cls, basis: Basis, history: History) -> "Designs":
        """Screen a history, and build its columns."""
        history = basis.survey.screen(history)
        return cls(basis, history, basis.columns(history))

    def under(self, basis: Basis) -> "Designs":
        """The same tool under a basis that differs only in its pace."""
        return Designs(basis, self.history, basis.with_paced(self.columns, self.history))

    @cached_property
    def matrices(self) -> list[Array]:
        """Each member's, of the shape (cuts, columns)."""
        return [member.design(self.columns) for member in self.basis.members]

    def grams(self) -> dict[str, Array]:
        """What the tool adds to the fit: nothing, if it is only there to validate."""
        if self.history.tool.split == "validation":
            return {}
        grams, run_in = self._grams(), self._run_in()
        if run_in:
            unseen_share = np.sqrt(run_in.history.age[-1] / self.history.age[self.history.measured][-1])
            for key, gram in run_in._grams(unseen_share / len(RUN_IN_SHARES)).items():
                grams[key] += gram
        return grams

    def fitted(self, coefficients: Sequence[Array]) -> list[Array]:
        """For each member, (..., cuts) from coefficients of (..., columns)."""
        return [each @ design.T for design, each in zip(self.matrices, coefficients, strict=True)]

    def curve(self, coefficients: Sequence[Array], weights: Array) -> Curve:
        """The committee's curve for the tool."""
        return self.basis.curve(self.fitted(coefficients), weights, self.history.running)

    def _grams(self, weight: float | None = None) -> dict[str, Array]:
        history, survey, measured = self.history, self.basis.survey, self.history.measured
        offset = OFFSET_VARIANCE if history.age_is_known else UNKNOWN_AGE_VARIANCE
        slope = SLOPE_VARIANCE if self.basis.pace else 0.0
        age = survey.relative_age(history)[measured]
        effects = np.sqrt(np.column_stack([np.full(len(age), offset), slope * age]))
        grams = {}
        for member, design in zip(self.basis.members, self.matrices, strict=True):
            rows = np.column_stack([design[measured], member.targets(history.wear_um[measured], survey.typical_root)])
            grams[member.key] = tool_gram(rows, effects, weight or reading_weight((~np.isnan(rows[:, 0])).sum()))
        return grams

    def _run_in(self) -> "Designs | None":
        """The wear before a new tool's first reading, if that came late: it is taken to have grown as the root of age.

        Without it, a shop that measures only at removal would teach that tools are always worn out.
        """
        history, first = self.history, int(self.history.measured.argmax())
        if not (self.basis.pace and history.is_new and history.age[first] > 1.5 * history.durations[first] > 0):
            return None
        ages = RUN_IN_SHARES * history.age[first]
        rows = np.maximum(np.searchsorted(history.age, ages, side="right") - 1, 0)
        filled = replace(history.rows(rows), age=ages, wear_um=np.sqrt(RUN_IN_SHARES) * history.wear_um[first])
        return Designs(self.basis, filled, self.basis.columns(filled))


def _with_own_curve(inputs: Inputs) -> list[int]:
    """Places among the values of all categories."""
    values = [category for category in inputs.categories for _ in category.values]
    varied = [place for place, category in enumerate(values) if len(category.values) > 1]
    return sorted(varied, key=lambda place: values[place].name != "machine")[:MOST_CURVES]
