"""Lines 3 and 4 of the paper's Algorithm 1: each member's importance of each feature, and their weighted mean."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from fedwear_client.life.automl.table import FeatureGroup
from fedwear_client.life.budget import Budget
from fedwear_client.life.factors import Factor, factors_of, without
from fedwear_client.life.forecaster import Forecaster
from fedwear_client.life.model import Importance
from fedwear_common.arrays import Array, thinned
from fedwear_common.history.history import History, wear_of
from fedwear_common.models.estimate import FEWEST_TOOLS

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
