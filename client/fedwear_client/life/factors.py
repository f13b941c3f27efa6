"""The features that an engineer would name, and how much a model's error grows when each is taken away.

That is lines 3 and 4 of the paper's Algorithm 1: each member's importance of each feature, and their weighted mean.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args

import numpy as np

from fedwear_client.life.automl.ensemble import FeatureGroup
from fedwear_client.life.budget import Budget
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.model import Importance
from fedwear_common.arrays import Array, thinned
from fedwear_common.history.history import History, wear_of
from fedwear_common.models.estimate import FEWEST_TOOLS, Estimator

Kind = Literal["age", "volume", "rate", "number", "category", "feature", "channel", "spectrum"]
_ONE_BIN = 0.06  # a survey's range of a constant is no wider than this share of it


@dataclass(frozen=True)
class Factor:
    """One thing that a model reads, such as the age, a parameter or a channel."""

    kind: Kind
    name: str

    @property
    def group(self) -> FeatureGroup:
        """The paper's group that it belongs to."""
        if self.kind in ("age", "volume", "rate"):
            return "cumulative"
        return "parameter" if self.kind in ("number", "category") else "instantaneous"

    @property
    def label(self) -> str:
        """Its name in a ranking."""
        return f"spectrum of {self.name}" if self.kind == "spectrum" else self.name


def factors_of(forecaster: Forecaster) -> list[Factor]:
    """Whatever a model reads, less the conditions that were the same in all its training."""
    factors = [Factor("age", "cutting time" if forecaster.inputs.age_unit == "min" else "cuts made")]
    if forecaster.learned.ensemble.typical.volume_cm3 > 0:
        factors += [Factor("volume", "removed volume"), Factor("rate", "removal rate")]
    factors += (factor for estimator in forecaster.estimators for factor in _inputs_of(estimator))
    factors += (Factor("spectrum", name) for name in forecaster.model.card.spectra.channels)
    return list(dict.fromkeys(factors))


def without(forecaster: Forecaster, history: History, absent: Collection[Factor]) -> History:
    """The tool without these factors. Totals become the typical ones; all else becomes unknown, and so typical too."""
    kinds, typical = {factor.kind for factor in absent}, forecaster.learned.ensemble.typical
    first, *others = map(partial(_view_without, absent=absent), forecaster.estimators, history.views)
    return replace(
        first,
        spectra=_hidden(history.spectra, "spectrum", forecaster.model.card.spectra.channels, absent),
        volume_cm3=np.where("volume" in kinds, typical.volume_cm3, history.volume_cm3),
        removal_rate=np.where("rate" in kinds, typical.removal_rate, history.removal_rate),
        others=tuple(others),
    )


def _inputs_of(estimator: Estimator) -> Iterator[Factor]:
    inputs, numbers = estimator.inputs, estimator.survey.numbers
    varied = numbers.high - numbers.low > _ONE_BIN * np.abs(numbers.median)
    yield from (Factor("number", name) for name, has_varied in zip(inputs.numbers, varied, strict=True) if has_varied)
    yield from (Factor("category", each.name) for each in inputs.categories if len(each.values) > 1)
    yield from (Factor("feature", name) for name in inputs.features)
    yield from (Factor("channel", each.name) for each in inputs.channels)


def _view_without(estimator: Estimator, history: History, absent: Collection[Factor]) -> History:
    inputs = estimator.inputs
    if any(factor.kind == "age" for factor in absent):
        typical = np.full_like(history.age, np.nan_to_num(estimator.survey.age.median))
        history = replace(history, age=typical, age_is_known=True)
    categories = [each.name for each in inputs.categories for _ in each.values]
    numbers = _hidden(history.numbers, "number", inputs.numbers, absent)
    one_hot = _hidden(history.categories, "category", categories, absent)
    return replace(
        history,
        numbers=numbers,
        categories=one_hot,
        conditions=np.nan_to_num(estimator.survey.conditions(numbers, one_hot)),
        features=_hidden(history.features, "feature", inputs.features, absent),
        signals=_hidden(history.signals, "channel", [each.name for each in inputs.channels], absent),
    )


def _hidden(values: Array, kind: Kind, names: Collection[str], absent: Collection[Factor]) -> Array:
    values = values.copy()
    values[:, [index for index, name in enumerate(names) if Factor(kind, name) in absent]] = np.nan
    return values


MOST_ESTIMATES = 250
"""Of whole tools. Where there are many features, fewer tools are asked."""
Ranking = tuple[Importance, ...]


def importance(forecaster: Forecaster, histories: Sequence[History], budget: Budget) -> tuple[Ranking, Ranking]:
    """Of features and of their groups, the greatest first."""
    factors = factors_of(forecaster)
    by_group = ([each for each in factors if each.group == group] for group in get_args(FeatureGroup))
    groups = [members for members in by_group if members]

    asked = histories[thinned(len(histories) * len(factors), MOST_ESTIMATES)]
    by_tool = []
    for history in asked:
        by_tool.append(_rises_um(forecaster, history, [*([each] for each in factors), *groups]))
        if len(by_tool) >= FEWEST_TOOLS and budget.left_s() < 0:
            break
    rises_um = np.mean(by_tool, axis=0)
    weights = forecaster.learned.ensemble.weights
    return (
        _ranking([(each.label, each.group) for each in factors], rises_um[: len(factors)], weights),
        _ranking([(each[0].group, each[0].group) for each in groups], rises_um[len(factors) :], weights),
    )


def _rises_um(forecaster: Forecaster, history: History, absences: Sequence[Sequence[Factor]]) -> Array:
    """(absences, members): how much each member's mean error grows. Wear beyond the limit counts as the limit."""

    def errors_um(absent: Sequence[Factor]) -> Array:
        members = forecaster.members(without(forecaster, history, absent))
        estimates_um = np.minimum(wear_of(np.array([member.full for member in members])), history.limit_um)
        return np.nanmean(np.abs(estimates_um - np.minimum(history.wear_um, history.limit_um)), axis=1)

    return np.array([errors_um(absent) for absent in absences]) - errors_um(())


def _ranking(names: Sequence[tuple[str, FeatureGroup]], rises_um: Array, weights: Array) -> Ranking:
    shares = rises_um / np.maximum(np.abs(rises_um).sum(axis=0), 1e-9)
    means = shares @ weights
    spreads = np.sqrt((shares - means[:, None]) ** 2 @ weights)
    return tuple(
        Importance(name=names[row][0], group=names[row][1], share=round(means[row], 4), spread=round(spreads[row], 4))
        for row in np.argsort(-means, kind="stable")
    )
