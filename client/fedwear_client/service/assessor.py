"""Keeps an assessment of every tool in use, so that a page only has to show them."""

import logging
from dataclasses import dataclass

from fedwear_client.life.advice import ACTIONS, Advice, advise, advise_blind
from fedwear_client.life.forecast import Outlook
from fedwear_client.life.record import Record
from fedwear_client.service.models.registry import InUse, Library
from fedwear_client.store.logbook import Logbook
from fedwear_client.store.tool_log import Sheet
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

    sheet: Sheet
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
    def __init__(self, book: Logbook, library: Library) -> None:
        self._book, self._library = book, library
        self._known: dict[str, Assessment] = {}

    def current(self, sheet: Sheet) -> Assessment | None:
        known = self._known.get(sheet.id)
        return known if known and known.sheet is sheet and known.model is self._library.in_use else None

    def latest(self, sheet: Sheet) -> Assessment | None:
        """Perhaps from before the tool's latest entry, or from the model before."""
        return self._known.get(sheet.id)

    def assess(self, sheet: Sheet) -> Assessment:
        if (found := self.current(sheet)) is None:
            found = _assess(self._book, sheet, self._library.in_use)
            if self._book.sheets.get(sheet.id) is sheet or sheet.id not in self._known:
                self._known[sheet.id] = found
        return found

    def waiting(self) -> list[Sheet]:
        return [sheet for sheet in self._book.sheets.values() if sheet.is_in_use and not self.current(sheet)]

    def catch_up(self) -> bool:
        """Assess the tool that changed last, and say whether there was one."""
        if waiting := self.waiting():
            self.assess(max(waiting, key=lambda sheet: sheet.changed.timestamp() if sheet.changed else 0))
        return bool(waiting)


def _assess(book: Logbook, sheet: Sheet, model: InUse | None) -> Assessment:
    limit_um = book.filed.limit_um(sheet.tool)
    if model is None or not sheet.tool.cuts:
        return Assessment(sheet, model, limit_um, advise_blind(sheet, limit_um, "There is no model yet."))
    forecaster = model.forecaster
    try:
        (record,) = forecaster.records(book.site([sheet.tool]))
        seen = Seen(record, forecaster.now(record), forecaster.state(record).wear_um)
    except UserError as error:
        problems = error.problems
    except Exception:  # one tool must not keep the others off the board
        log.exception("Could not assess %r.", sheet.name)
        problems = (Problem(sheet.name, "its assessment failed", "See the service's log."),)
    else:
        now = seen.outlook.forecast
        advice = advise(sheet, forecaster, record.history, now)
        return Assessment(sheet, model, limit_um, advice, seen, tuple(dict.fromkeys((*now.problems, *record.problems))))
    advice = advise_blind(sheet, limit_um, "The model cannot read this tool's data.")
    return Assessment(sheet, model, limit_um, advice, problems=problems)
