"""Replaying a site's own tools, with their readings hidden, under a model and under a fixed counter."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fedwear_client.life.advice import will_not_last
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.lives import life_of
from fedwear_common.arrays import Array
from fedwear_common.data.site import Site, Tool
from fedwear_common.settings import Settings

Unit = Literal["min", "cuts"]


class ToolScore(Settings):
    """One tool. `life` is None unless its readings reached the limit; `changed_at` is None if it was never called.

    `ages` are those after each cut, and `is_flattered` says that the model had learned from this tool.
    """

    tool: str
    readings: int
    limit_um: float
    wear_error_um: float | None = None
    life: float | None = None
    life_error: float | None = None
    changed_at: float | None = None
    ages: tuple[float, ...] = ()
    is_flattered: bool = False


class ToolScores(Settings):
    unit: Unit
    tools: tuple[ToolScore, ...]


class ModelComparison(Settings):
    """`rival` is the model that was in use, on the same tools. `learned` names all that the model learned from."""

    format: Literal[1] = 1
    learned: tuple[str, ...]
    own: ToolScores
    rival: ToolScores | None = None
    rival_number: int | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Standing:
    """Means over tools. Of the `worn` ones, `late` would have cut past their limit."""

    name: str
    unit: Unit
    tools: int
    worn: int
    flattered: int
    wear_error_um: float | None
    life_error: float | None
    late: int
    life_used: float | None


def score(forecaster: Forecaster, site: Site, tool: Tool) -> ToolScore:
    hidden = replace(tool, cuts=tuple(replace(cut, wear_um=None, wear_type=None) for cut in tool.cuts))
    (record,), (blind,) = (forecaster.records(site.with_tools([each])) for each in (tool, hidden))
    forecasts, ages = forecaster.forecasts(blind), record.history.age
    errors_um = np.abs([each.wear_um.value for each in forecasts] - record.history.wear_um)
    found = ToolScore(
        tool=tool.name, readings=tool.readings, limit_um=record.limit_um, wear_error_um=float(np.nanmean(errors_um))
    )
    if not record.history.age_is_known or (life := life_of(record)) is None or life <= ages[0]:
        return found
    calls = np.array([will_not_last(each) for each in forecasts])
    return _with_life(found, life, ages, np.array([each.left.value for each in forecasts]), calls)


def standings(trial: ModelComparison, number: int) -> list[Standing]:
    """A counter is set from the other tools: to their mean life, or to the life that 19 in 20 of them outlast."""
    found = [_standing(f"Model {number}", trial.own)]
    if trial.rival:
        found.append(_standing(f"Model {trial.rival_number}, then in use", trial.rival))
    worn = [each for each in trial.own.tools if each.life]
    if len(worn) > 1:
        for name, rule in (("Fixed counter at the mean life", np.mean), ("Cautious fixed counter", _shortest)):
            tools = (_counted(each, float(rule([o.life or 0 for o in worn if o is not each]))) for each in worn)
            found.append(_standing(name, ToolScores(unit=trial.own.unit, tools=tuple(tools))))
    return found


def _shortest(lives: Sequence[float]) -> float:
    return float(np.quantile(lives, 0.05, method="weibull"))


def _counted(own: ToolScore, counter: float) -> ToolScore:
    """The tool is changed before the cut that would pass the counter."""
    ages = np.array(own.ages)
    following = np.append(ages[1:], 2 * ages[-1] - (ages[-2] if len(ages) > 1 else 0))
    bare = ToolScore(tool=own.tool, readings=own.readings, limit_um=own.limit_um)
    return _with_life(bare, own.life or 0, ages, np.maximum(counter - ages, 0), following > counter)


def _with_life(found: ToolScore, life: float, ages: Array, left: Array, calls: Array) -> ToolScore:
    changed_at = float(ages[calls.argmax()]) if calls.any() else None
    error = float(np.abs(left - (life - ages))[ages < life].mean())
    values = {"life": life, "life_error": error, "changed_at": changed_at, "ages": tuple(ages.tolist())}
    return found.model_copy(update=values)


def _standing(name: str, scores: ToolScores) -> Standing:
    worn = [(each.life, each) for each in scores.tools if each.life]
    return Standing(
        name=name,
        unit=scores.unit,
        tools=len(scores.tools),
        worn=len(worn),
        flattered=sum(each.is_flattered for each in scores.tools),
        wear_error_um=_mean([each.wear_error_um for each in scores.tools]),
        life_error=_mean([each.life_error for each in scores.tools]),
        late=sum(each.changed_at is None or each.changed_at >= life for life, each in worn),
        life_used=_mean([min((each.changed_at or life) / life, 1) for life, each in worn]),
    )


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None
