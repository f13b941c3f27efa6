"""From a forecast to one word for the operator: continue, measure or change."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedwear_client.life.forecast import Forecast, Forecaster
from fedwear_client.store.tool_log import ToolLog
from fedwear_common.data.names import listing
from fedwear_common.data.site import Cut
from fedwear_common.history.history import History
from fedwear_common.signals.faults import Fault

Action = Literal["change", "measure", "continue"]
ACTIONS: tuple[Action, ...] = ("change", "measure", "continue")
"""The most urgent first."""

_DEAD = (Fault.MISSING, Fault.EMPTY, Fault.FLAT, Fault.DEAD)
_DOUBTS = {
    "unfamiliar": "Its conditions, age or signals are unlike any that the model has learned from.",
    "no-signal": "Its latest cut has no sound recording.",
    "too-few-readings": "The model has learned from fewer than three tools.",
}


@dataclass(frozen=True)
class Advice:
    """Unless it `is_sure`, the forecast's numbers are not to be shown as the tool's state."""

    action: Action
    reason: str
    is_sure: bool = False


def will_not_last(forecast: Forecast) -> bool:
    """Halfway from the forecast to the low end of its interval, about one tool in five is worn out."""
    return (forecast.cuts.value + forecast.cuts.low) / 2 < 1


def advise(tool_log: ToolLog, model: Forecaster, history: History, forecast: Forecast) -> Advice:
    doubt, latest = _doubt(tool_log, model, history, forecast), tool_log.tool.cuts[-1]
    if worn := _measured_worn(tool_log, forecast.limit_um):
        return Advice("change", worn, not doubt)
    is_measured = _flank_um(latest) is not None
    if doubt and not is_measured:
        return Advice("measure", f"{doubt} It may be worn out." if forecast.cuts.low < 1 else doubt)
    if forecast.wear_um.value >= forecast.limit_um and not is_measured:
        return Advice("change", "Its wear is estimated to be past the limit.", True)
    if will_not_last(forecast) or (is_measured and forecast.cuts.low < 1 and not doubt):
        return Advice("change", "The next cut may take it past the limit.", not doubt)
    if doubt:
        return Advice("continue", f"Measured below the limit; measure again after the next cut. {doubt}")
    if forecast.cuts.low < 1:
        return Advice("measure", "It will probably last another cut, but only a reading can make sure.", True)
    count = int(forecast.cuts.low)
    return Advice("continue", f"Very likely good for {'another cut' if count == 1 else f'{count} more cuts'}.", True)


def advise_blind(tool_log: ToolLog, limit_um: float, why: str) -> Advice:
    """From the readings alone, since there is no forecast."""
    if not tool_log.tool.cuts:
        is_new = tool_log.tool.prior_time_min == 0
        return Advice("continue", f"{'New' if is_new else 'Used before'}, and waiting for its first cut.")
    if worn := _measured_worn(tool_log, limit_um):
        return Advice("change", worn)
    if _flank_um(tool_log.tool.cuts[-1]) is not None:
        return Advice("continue", f"Measured below the limit after its latest cut. {why}")
    return Advice("measure", why)


def _flank_um(cut: Cut) -> float | None:
    """Built-up material breaks off again, and says nothing of the edge."""
    return None if cut.wear_type == "adhesion" else cut.wear_um


def _measured_worn(tool_log: ToolLog, limit_um: float) -> str | None:
    for cut in reversed(tool_log.tool.cuts):
        if (wear_um := _flank_um(cut)) is not None:
            return f"Measured {wear_um:g} µm after cut {cut.number}: worn out." if wear_um >= limit_um else None
    return None


def _doubt(tool_log: ToolLog, model: Forecaster, history: History, forecast: Forecast) -> str | None:
    inputs, survey = model.inputs, model.survey
    if forecast.status == "no-signal":
        return _DOUBTS["no-signal"]
    if dead := [each.name for each, fault in zip(inputs.channels, history.faults[-1], strict=True) if fault in _DEAD]:
        return f"No signal from {listing(dead)}: check the sensor and its cable."
    if tool_log.is_time_guessed:
        return "How long its cuts take is not known: enter that in its setup."
    conditions = np.concatenate([history.numbers[-1], history.categories[-1]])
    if conditions.size and np.isnan(conditions).all():
        return "Its cutting conditions are not known: enter them in its setup."
    if not history.age_is_known:
        return "How long it had cut before monitoring began is not known."
    if forecast.status == "unfamiliar" and not survey.unfamiliar(history)[-1]:
        # Only the limit is out of reach, as in a shop that has always changed early.
        return (
            None if forecast.wear_um.high <= survey.wear_um.high else "It may be more worn than any tool measured yet."
        )
    return _DOUBTS.get(forecast.status)
