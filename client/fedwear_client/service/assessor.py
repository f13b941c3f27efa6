"""Keeps an assessment of every tool in use, so that a page only has to show them."""

import logging
from dataclasses import dataclass, replace
from itertools import chain

from fedwear_client.life.advice import ACTIONS, Advice, advise
from fedwear_client.life.forecast import Outlook
from fedwear_client.service.models.registry import InUse, ModelRegistry
from fedwear_client.store.logbook import Logbook
from fedwear_client.store.tool_log import ToolLog
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import History

log = logging.getLogger(__name__)

TIME_IS_GUESSED = "How long its cuts take is not known: enter that in its setup."


@dataclass(frozen=True, eq=False)
class Seen:
    """What a model makes of a tool."""

    history: History
    outlook: Outlook


@dataclass(frozen=True, eq=False)
class Assessment:
    """A tool with its advice. `seen` is None without a model or a cut, and where the model cannot read the tool."""

    tool_log: ToolLog
    model: InUse | None
    limit_um: float
    advice: Advice
    seen: Seen | None = None
    problems: tuple[Problem, ...] = ()

    @property
    def urgency(self) -> tuple[int, float, float]:
        """The lower, the sooner."""
        if self.seen is None:
            return ACTIONS.index(self.advice.action), float("inf"), 0.0
        now = self.seen.outlook.forecast
        return ACTIONS.index(self.advice.action), now.left.low, -now.wear_um.value / self.limit_um


class Assessor:
    """The latest assessment of each tool."""

    def __init__(self, book: Logbook, registry: ModelRegistry) -> None:
        self._book, self._registry = book, registry
        self._known: dict[str, Assessment] = {}

    def current(self, tool_log: ToolLog) -> Assessment | None:
        """The assessment of the tool as it is now, under the model in use, if it has been made."""
        known = self._known.get(tool_log.id)
        return known if known and known.tool_log is tool_log and known.model is self._registry.in_use else None

    def latest(self, tool_log: ToolLog) -> Assessment | None:
        """Perhaps from before the tool's latest entry, or from the model before."""
        return self._known.get(tool_log.id)

    def assess(self, tool_log: ToolLog) -> Assessment:
        """The current assessment, made now if there is none."""
        found = self.current(tool_log)
        if found is None:
            found = _assess(self._book, tool_log, self._registry.in_use)
            if self._book.tool_logs.get(tool_log.id) is tool_log or tool_log.id not in self._known:
                self._known[tool_log.id] = found
        return found

    def waiting(self) -> list[ToolLog]:
        """The tools in use that have no current assessment."""
        return [
            tool_log for tool_log in self._book.tool_logs.values() if tool_log.is_in_use and not self.current(tool_log)
        ]

    def catch_up(self) -> bool:
        """Assess the tool that changed last, and say whether there was one."""
        waiting = self.waiting()
        if waiting:
            self.assess(max(waiting, key=lambda tool_log: tool_log.changed.timestamp() if tool_log.changed else 0))
        return bool(waiting)


def _assess(book: Logbook, tool_log: ToolLog, model: InUse | None) -> Assessment:
    tool, limit_um = tool_log.tool, book.filed.limit_um(tool_log.tool)
    if model is None or not tool.cuts:
        return Assessment(tool_log, model, limit_um, advise(tool, limit_um, "There is no model yet."))
    try:
        (history,) = model.forecaster.histories(book.site([tool]))
        outlook = model.forecaster.now(history)
    except UserError as error:
        problems = error.problems
    except Exception:  # one tool must not keep the others off the board
        log.exception("Could not assess %r.", tool.name)
        problems = (Problem(tool.name, "its assessment failed", "See the service's log."),)
    else:
        if tool_log.is_time_guessed:
            outlook = replace(outlook, forecast=replace(outlook.forecast, caveat=TIME_IS_GUESSED))
        problems = tuple(dict.fromkeys(chain(outlook.forecast.problems, *history.program_problems)))
        advice = advise(tool, limit_um, outlook.forecast)
        return Assessment(tool_log, model, limit_um, advice, Seen(history, outlook), problems)
    advice = advise(tool, limit_um, "The model cannot read this tool's data.")
    return Assessment(tool_log, model, limit_um, advice, problems=problems)
