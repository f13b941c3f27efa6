"""Replaying a site's own tools, with their readings hidden, under a model and under a fixed counter."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.scores import Changes, Errors, Replay, fixed_counter
from fedwear_common.data.folds import as_shown
from fedwear_common.data.site import Site, Tool
from fedwear_common.intervals import Interval
from fedwear_common.settings import Settings

Unit = Literal["min", "cuts"]


class ToolScore(Settings):
    """One tool's replay. `life` is None where it is censored, and `changed_at` if the tool was never called for.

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
    """One model's scores, tool by tool."""

    unit: Unit
    tools: tuple[ToolScore, ...]


class ModelComparison(Settings):
    """A model's scores beside those of the `rival` that was in use. `learned` names the tools that it learned from."""

    format: Literal[1] = 1
    learned: tuple[str, ...]
    own: ToolScores
    rival: ToolScores | None = None
    rival_number: int | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Standing:
    """A row of the comparison, with means over tools. Of the `worn` ones, `late` would have cut past their limit."""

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
    """The tool as the board would have followed it, had it never been measured."""
    (whole,), (hidden,) = (forecaster.histories(site.with_tools([each])) for each in (tool, as_shown(tool, None)))
    replay = Replay.of_model(forecaster, whole, hidden)
    wear = Errors.of(replay.wear_um - replay.measured_um)
    found = ToolScore(tool=tool.name, readings=tool.readings, limit_um=whole.limit_um, wear_error_um=wear and wear.mae)
    return _with_life(found, replay) if whole.age_is_known else found


def standings(comparison: ModelComparison, number: int) -> list[Standing]:
    """The model, its rival and two counters: at the other tools' mean life, and at the life that 19 in 20 outlast."""
    found = [_standing(f"Model {number}", comparison.own)]
    if comparison.rival:
        found.append(_standing(f"Model {comparison.rival_number}, then in use", comparison.rival))
    worn = [each for each in comparison.own.tools if each.life]
    if len(worn) > 1:
        counters = [fixed_counter([other.life or 0 for other in worn if other is not each]) for each in worn]
        cautious = [replace(each, value=each.low) for each in counters]
        for name, settings in (("Fixed counter at the mean life", counters), ("Cautious fixed counter", cautious)):
            tools = tuple(map(_counted, worn, settings))
            found.append(_standing(name, ToolScores(unit=comparison.own.unit, tools=tools)))
    return found


def _counted(own: ToolScore, counter: Interval) -> ToolScore:
    bare = ToolScore(tool=own.tool, readings=own.readings, limit_um=own.limit_um)
    return _with_life(bare, Replay.of_counter(np.array(own.ages), own.life, counter))


def _with_life(found: ToolScore, replay: Replay) -> ToolScore:
    errors = Errors.of(replay.left.value - replay.actual)
    if errors is None:
        return found
    values = {"life": replay.life, "life_error": errors.mae, "changed_at": replay.age_at_first(replay.stops)}
    return found.model_copy(update=values | {"ages": tuple(replay.age.tolist())})


def _standing(name: str, scores: ToolScores) -> Standing:
    worn = [(each.life, each.changed_at) for each in scores.tools if each.life]
    changes = Changes.of(worn) if worn else None
    return Standing(
        name=name,
        unit=scores.unit,
        tools=len(scores.tools),
        worn=len(worn),
        flattered=sum(each.is_flattered for each in scores.tools),
        wear_error_um=_mean([each.wear_error_um for each in scores.tools]),
        life_error=_mean([each.life_error for each in scores.tools]),
        late=round(changes.late * len(worn)) if changes else 0,
        life_used=1 - changes.wasted if changes else None,
    )


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None
