"""Keeps an assessment of every tool in use, so that a page only has to show them."""

import logging
from dataclasses import dataclass

from fedwear_client.life.advice import ACTIONS, Advice, advise, advise_blind
from fedwear_client.life.forecast import Outlook
from fedwear_client.life.record import Record
from fedwear_client.service.models.registry import InUse, ModelRegistry
from fedwear_client.store.logbook import Logbook
from fedwear_client.store.tool_log import ToolLog
from fedwear_common.arrays import Array
from fedwear_common.errors import Problem, UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Seen:
    """What a model makes of a tool. `wear_um` is (3, cuts): each estimate and its interval, from earlier readings."""

    record: Record
    outlook: Outlook
    wear_um: Array


@dataclass(frozen=True, eq=False)
class Assessment:
    """`seen` is None without a model, before the first cut, and where the model cannot read the tool."""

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
    def __init__(self, book: Logbook, registry: ModelRegistry) -> None:
        self._book, self._registry = book, registry
        self._known: dict[str, Assessment] = {}

    def current(self, tool_log: ToolLog) -> Assessment | None:
        known = self._known.get(tool_log.id)
        return known if known and known.tool_log is tool_log and known.model is self._registry.in_use else None

    def latest(self, tool_log: ToolLog) -> Assessment | None:
        """Perhaps from before the tool's latest entry, or from the model before."""
        return self._known.get(tool_log.id)

    def assess(self, tool_log: ToolLog) -> Assessment:
        if (found := self.current(tool_log)) is None:
            found = _assess(self._book, tool_log, self._registry.in_use)
            if self._book.tool_logs.get(tool_log.id) is tool_log or tool_log.id not in self._known:
                self._known[tool_log.id] = found
        return found

    def waiting(self) -> list[ToolLog]:
        return [
            tool_log for tool_log in self._book.tool_logs.values() if tool_log.is_in_use and not self.current(tool_log)
        ]

    def catch_up(self) -> bool:
        """Assess the tool that changed last, and say whether there was one."""
        if waiting := self.waiting():
            self.assess(max(waiting, key=lambda tool_log: tool_log.changed.timestamp() if tool_log.changed else 0))
        return bool(waiting)


def _assess(book: Logbook, tool_log: ToolLog, model: InUse | None) -> Assessment:
    limit_um = book.filed.limit_um(tool_log.tool)
    if model is None or not tool_log.tool.cuts:
        return Assessment(tool_log, model, limit_um, advise_blind(tool_log, limit_um, "There is no model yet."))
    forecaster = model.forecaster
    try:
        (record,) = forecaster.records(book.site([tool_log.tool]))
        seen = Seen(record, forecaster.now(record), forecaster.state(record).wear_um)
    except UserError as error:
        problems = error.problems
    except Exception:  # one tool must not keep the others off the board
        log.exception("Could not assess %r.", tool_log.name)
        problems = (Problem(tool_log.name, "its assessment failed", "See the service's log."),)
    else:
        now = seen.outlook.forecast
        advice = advise(tool_log, forecaster, record.history, now)
        return Assessment(
            tool_log, model, limit_um, advice, seen, tuple(dict.fromkeys((*now.problems, *record.problems)))
        )
    advice = advise_blind(tool_log, limit_um, "The model cannot read this tool's data.")
    return Assessment(tool_log, model, limit_um, advice, problems=problems)
