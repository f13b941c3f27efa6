"""Which tools to measure next, and why."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from fedwear_client.learning.variance import lessons
from fedwear_client.life.advice import Action, Advice, advise
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.projection import Forecast
from fedwear_common.data.names import counted
from fedwear_common.data.site import Site, Tool
from fedwear_common.history.history import History, root_of
from fedwear_common.models.tracking.calibration import NORMAL_QUANTILE
from fedwear_common.progress import Progress, silent

LESSON = 0.25
"""What the reading that teaches the model most adds to a priority."""
DUE = 0.6
"""The priority that is worth a stop: an interval 60% as wide as the limit, or 30% odds of a wrong decision."""
NOTABLE_RISK = 0.05


@dataclass(frozen=True)
class Suggestion:
    """A tool in service: its wear now, what a reading of it is worth, and what the board says of it."""

    tool: str
    cut: int
    wear_um: float
    low_um: float
    high_um: float
    limit_um: float
    priority: float
    is_due: bool
    reason: str
    action: Action


def suggest(forecaster: Forecaster, site: Site, *, progress: Progress = silent) -> list[Suggestion]:
    """The tools that have no `end_reason`, the one most worth measuring first."""
    histories, running = forecaster.histories(site, progress), {}
    for history in (each for each in histories if each.tool.end_reason is None):
        now = forecaster.now(history).forecast
        running[history.tool.name] = now, advise(history.tool, history.limit_um, now)
    return rank(forecaster, histories, running)


def rank(
    forecaster: Forecaster, histories: Sequence[History], running: Mapping[str, tuple[Forecast, Advice]]
) -> list[Suggestion]:
    """The `running` tools, those that the board wants measured first. What they would teach is judged on all tools.

    A reading is worth more the less sure it is on which side of the limit a tool stands, the wider its interval is,
    and the more the model would learn.
    """
    places = [place for place, history in enumerate(histories) if history.tool.name in running]
    if not places:
        return []
    taught = lessons(forecaster.inputs, forecaster.survey, histories, places).tolist()
    tools = (histories[place].tool for place in places)
    found = [_suggestion(tool, *running[tool.name], lesson) for tool, lesson in zip(tools, taught, strict=True)]
    return sorted(found, key=lambda each: (each.action != "measure", -each.priority))


def _suggestion(tool: Tool, now: Forecast, advice: Advice, lesson: float) -> Suggestion:
    wear, limit_um = now.wear_um, now.limit_um
    root, high, limit = root_of(np.array([wear.value, wear.high, limit_um]))
    risk = float(ndtr(NORMAL_QUANTILE * (root - limit) / max(high - root, 1e-9)))
    if tool.cuts[-1].flank_um is None:
        priority = 2 * min(risk, 1 - risk) + (wear.high - wear.low) / limit_um + LESSON * lesson
        reason = " ".join(_reasons(tool, now, risk, lesson))
    else:
        priority, reason = 0.0, f"It was measured after its latest {now.cut_word}: {tool.cuts[-1].flank_um:g} µm."
    if advice.action == "change":
        reason = f"{advice.reason} {reason}"
    is_due = advice.action == "measure" or priority >= DUE
    return Suggestion(
        now.tool, now.cut, wear.value, wear.low, wear.high, limit_um, priority, is_due, reason, advice.action
    )


def _reasons(tool: Tool, now: Forecast, risk: float, lesson: float) -> Iterator[str]:
    if risk > 1 - NOTABLE_RISK:
        yield f"It is almost surely past its limit of {now.limit_um:g} µm: change it, and measure it then."
    elif risk > NOTABLE_RISK:
        yield f"It may be past its limit of {now.limit_um:g} µm (a {risk:.0%} chance)."
    if now.caveat:
        yield now.caveat
    read, known = tool.latest_measured, f"its wear is known to ±{(now.wear_um.high - now.wear_um.low) / 2:.0f} µm."
    if read:
        yield f"It was measured {counted(now.cut - read.number, now.cut_word)} ago, and {known}"
    else:
        yield f"It has never been measured, and {known}"
    if lesson == 1:
        yield "No other reading would teach the model as much."
