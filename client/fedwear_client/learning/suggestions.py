"""Which tools to measure next, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from fedwear_client.learning.variance import MOST_AT_ONCE, GaussianProcess, after_reading, gains
from fedwear_common.arrays import Array
from fedwear_common.data.site import Site, Tool
from fedwear_common.history.history import History
from fedwear_common.history.wear_scale import root_of
from fedwear_common.models.estimate import Estimate, Estimator
from fedwear_common.models.model import Model
from fedwear_common.models.tracking.calibration import PRIOR_REACH
from fedwear_common.progress import Progress, silent

LESSON = 0.25
"""What the reading that teaches the model most adds to a priority."""
DUE = 0.6
"""The priority that is worth a stop: an interval 60% as wide as the limit, or 30% odds of a wrong decision."""
NOTABLE_RISK = 0.05


@dataclass(frozen=True)
class Suggestion:
    """A tool in service and its wear now, after its latest cut and with its latest reading."""

    tool: str
    cut: int
    wear_um: float
    low_um: float
    high_um: float
    limit_um: float
    priority: float
    is_due: bool
    reason: str


def suggest(model: Model, site: Site, *, progress: Progress = silent) -> list[Suggestion]:
    """The tools that have no `end_reason`, the one most worth measuring first.

    A reading is worth more the less sure it is on which side of the limit a tool stands, the wider its interval is,
    and the more the model would learn.
    """
    estimator = Estimator(model)
    tools = estimator.histories(site, progress)
    running = [history.tool for history in tools if history.tool.end_reason is None]
    if not running:
        return []
    states = [estimator.estimates(each)[-1] for each in estimator.histories(site.with_tools(map(_until_now, running)))]
    return rank(estimator, site, tools, states)


def rank(estimator: Estimator, site: Site, tools: Sequence[History], states: Sequence[Estimate]) -> list[Suggestion]:
    """Those of the `tools` whose wear now is among the `states`, from whichever model that is."""
    numbers = {history.tool.name: number for number, history in enumerate(tools)}
    in_service = [numbers[state.tool] for state in states]
    running = [tools[number].tool for number in in_service]
    lessons = _lessons(estimator, tools, in_service)
    found = [
        _suggestion(tool, now, site.limit_um(tool), lesson)
        for tool, now, lesson in zip(running, states, lessons.tolist(), strict=True)
    ]
    return sorted(found, key=lambda suggestion: -suggestion.priority)


def _until_now(tool: Tool) -> Tool:
    """An estimate knows only earlier readings, so the latest cut is repeated, in no time, to take in its own."""
    latest = tool.cuts[-1]
    return tool if latest.wear_um is None else replace(tool, cuts=(*tool.cuts, replace(latest, wear_um=None)))


def _lessons(estimator: Estimator, tools: Sequence[History], in_service: Sequence[int]) -> Array:
    """From 0 to 1: how far a reading of each tool's latest cut would lower the variance at the site's cuts."""
    cuts = GaussianProcess.of(estimator.model.task.given_inputs, estimator.survey, tools)
    latest = np.cumsum([len(history.age) for history in tools])[in_service] - 1
    measured = np.concatenate([history.measured for history in tools])
    known, unknown = (_thinned(np.flatnonzero(each)) for each in (measured, ~measured))
    found = []
    for block in np.array_split(latest, -(-len(latest) // MOST_AT_ONCE)):
        covariance = cuts.covariance(np.concatenate([known, unknown, block]))
        for reading in range(len(known)):
            covariance = after_reading(covariance, reading)
        found.append(np.where(measured[block], 0.0, gains(covariance)[-len(block) :]))
    lessons = np.concatenate(found)
    return lessons / max(lessons.max(), 1e-9)


def _thinned(rows: Array) -> Array:
    return rows[:: len(rows) * 2 // MOST_AT_ONCE + 1]


def _suggestion(tool: Tool, now: Estimate, limit_um: float, lesson: float) -> Suggestion:
    wear, high, limit = root_of(np.array([now.wear_um, now.high_um, limit_um]))
    risk = float(ndtr(PRIOR_REACH * (wear - limit) / max(high - wear, 1e-9)))
    latest = tool.cuts[-1]
    if latest.wear_um is None:
        priority = 2 * min(risk, 1 - risk) + (now.high_um - now.low_um) / limit_um + LESSON * lesson
        reason = " ".join(_reasons(tool, now, limit_um, risk, lesson))
    else:
        past = f", at or past its limit of {limit_um:g} µm" if latest.wear_um >= limit_um else ""
        priority, reason = 0.0, f"It was measured after its latest cut: {latest.wear_um:g} µm{past}."
    values = (now.wear_um, now.low_um, now.high_um, limit_um)
    return Suggestion(tool.name, latest.number, *values, priority, priority >= DUE, reason)


def _reasons(tool: Tool, now: Estimate, limit_um: float, risk: float, lesson: float) -> list[str]:
    reasons = []
    if risk > 1 - NOTABLE_RISK:
        reasons.append(f"It is almost surely past its limit of {limit_um:g} µm: change it, and measure it then.")
    elif risk > NOTABLE_RISK:
        reasons.append(f"It may be past its limit of {limit_um:g} µm (a {risk:.0%} chance).")
    if now.status == "unfamiliar":
        reasons.append("Its conditions, age or signals are unlike any that the model learned from.")
    elif now.status == "no-signal":
        reasons.append("Its latest cut has no sound recording.")
    since = next((count for count, cut in enumerate(reversed(tool.cuts)) if cut.wear_um is not None), None)
    last = "It has never been measured" if since is None else f"It was measured {since} cut{'s' * (since > 1)} ago"
    reasons.append(f"{last}, and its wear is known to ±{(now.high_um - now.low_um) / 2:.0f} µm.")
    if lesson == 1:
        reasons.append("No other reading would teach the model as much.")
    return reasons
