"""Keeps an assessment of every tool in use and the list of those to measure next, so that a page only shows them."""

import heapq
import logging
import threading
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from fedwear_client.life.advice import ACTIONS, Advice, advise, advise_after, alarmed
from fedwear_client.life.following import FollowedTool
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.plan import Operation, Plan
from fedwear_client.life.projection import Outlook
from fedwear_client.life.suggestions import Suggestion, rank
from fedwear_client.service.alarms.register import Alarm, AlarmRegister
from fedwear_client.service.file_stamps import FileStamps
from fedwear_client.service.models.registry import InUse, ModelRegistry
from fedwear_client.store.logbook import Logbook
from fedwear_client.store.tool_log import ToolLog
from fedwear_common.data.site import Cut
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import History

log = logging.getLogger(__name__)

BATCH = 10
KEPT_RETIRED = 100
TIME_IS_GUESSED = "How long its {} take is not known: enter that in its setup."


@dataclass(frozen=True, eq=False)
class Seen:
    """What a model makes of a tool."""

    followed: FollowedTool
    outlook: Outlook

    @property
    def history(self) -> History:
        """The tool in the model's terms."""
        return self.followed.history


@dataclass(frozen=True, eq=False)
class Assessment:
    """A tool with its advice. `seen` is None without a model, and where the model cannot read the tool."""

    tool_log: ToolLog
    model: InUse | None
    limit_um: float
    advice: Advice
    seen: Seen | None = None
    problems: tuple[Problem, ...] = ()
    alarm: Alarm | None = None
    stamps: FileStamps | None = None

    @property
    def urgency(self) -> tuple[int, float, float]:
        """The lower, the sooner."""
        if self.seen is None:
            return ACTIONS.index(self.advice.action), float("inf"), 0.0
        now = self.seen.outlook.forecast
        return ACTIONS.index(self.advice.action), now.left.low, -now.wear_um.value / self.limit_um


class Assessor:
    """The latest assessment of each tool."""

    def __init__(self, book: Logbook, registry: ModelRegistry, alarms: AlarmRegister) -> None:
        self._book, self._registry, self._alarms = book, registry, alarms
        self._known: dict[str, Assessment] = {}
        self._locks: dict[str, threading.Lock] = {}

    def current(self, tool_log: ToolLog) -> Assessment | None:
        """The assessment of the tool as it is now, under the model in use, if it has been made."""
        known = self._known.get(tool_log.id)
        if known and known.tool_log is tool_log and known.model is self._registry.in_use:
            return known if known.alarm is self._alarms.open_for(tool_log) else None
        return None

    def latest(self, tool_log: ToolLog) -> Assessment | None:
        """Perhaps from before the tool's latest entry, or from the model before."""
        return self._known.get(tool_log.id)

    def assess(self, tool_log: ToolLog) -> Assessment:
        """The current assessment, made now if there is none."""
        with self._lock_of(tool_log.id):
            return self.current(tool_log) or self._renew(tool_log, self._known.get(tool_log.id))

    def follow_files(self) -> None:
        """Assess again, from its first cut, each tool of which a file in the site folder was overwritten.

        This looks at every file, so it is a task of its own and no part of taking in a cut.
        """
        for tool, known in list(self._known.items()):
            if known.stamps and known.stamps.are_outdated():
                with self._lock_of(tool):
                    if tool_log := self._book.tool_logs.get(tool):
                        self._renew(tool_log, None)

    def _lock_of(self, tool: str) -> threading.Lock:
        """A request and the background tasks may all ask at once."""
        return self._locks.setdefault(tool, threading.Lock())

    def _renew(self, tool_log: ToolLog, earlier: Assessment | None) -> Assessment:
        """Assess the tool, going on from an `earlier` assessment as far as that holds. The caller has its lock."""
        filed, stamps = self._book.filed_tool(tool_log), earlier.stamps if earlier else None
        if stamps is None or stamps.tool is not filed:  # after the folder is loaded again, all is read again
            stamps = FileStamps.of(filed)
        found = _assess(self._book, tool_log, self._registry.in_use, earlier.seen if earlier else None)
        found = replace(found, stamps=stamps)
        if alarm := self._alarms.open_for(tool_log):
            found = replace(found, advice=alarmed(found.advice, alarm.action, alarm.reason), alarm=alarm)
        if self._book.tool_logs.get(tool_log.id) is tool_log or earlier is None:
            self._known[tool_log.id] = found
        return found

    def waiting(self) -> list[ToolLog]:
        """The tools in use that have no current assessment."""
        return [each for each in self._book.in_use.values() if not self.current(each)]

    def catch_up(self) -> bool:
        """Assess the tools that changed last, and say whether there were any."""
        self._forget_retired()
        waiting = self.waiting()
        for tool_log in heapq.nlargest(BATCH, waiting, key=lambda each: each.changed_s):
            self.assess(tool_log)
        return bool(waiting)

    def _forget_retired(self) -> None:
        """All but the latest, or the memory would grow with every life. One that is asked for is assessed again."""
        tool_logs, in_use = self._book.tool_logs, self._book.in_use
        retired = [tool for tool in list(self._known) if tool not in in_use]
        retired.sort(key=lambda tool: tool_logs[tool].changed_s if tool in tool_logs else -1)
        for tool in retired[:-KEPT_RETIRED]:
            del self._known[tool]


def _follow(book: Logbook, tool_log: ToolLog, forecaster: Forecaster, earlier: Seen | None) -> FollowedTool:
    """The tool in the model's terms. One that has not cut yet is seen through its setup."""
    tool = tool_log.tool
    if not tool.cuts:
        setup = Cut(1, tool_log.cut_min, machine=tool_log.machine, parameters=tool_log.parameters)
        return FollowedTool(forecaster, book.filed, tool, forecaster.fresh(book.filed, tool, setup))
    if tool_log.is_time_guessed:  # its cuts may have taken twice as long as those of the other tools
        tool = replace(tool, missed_min=tool.missed_min + (tool.cuts[-1].cutting_time_min or 0))
    return FollowedTool.of(forecaster, book.filed, tool, earlier.followed if earlier else None)


def setup_plan(tool_log: ToolLog, history: History, forecaster: Forecaster) -> Plan:
    """Where the setup differs from the tool's latest cut, the cuts to come follow the setup."""
    latest, cut_min = history.tool.cuts[-1].parameters, tool_log.stated_cut_min
    read = {name: value for name, value in tool_log.parameters.items() if name in forecaster.parameters}
    plan = Plan().changing({name: value for name, value in read.items() if latest.get(name) != value}, "setup")
    is_as_before = bool(tool_log.tool.cuts) and cut_min is not None and np.isclose(cut_min, history.durations[-1])
    is_planned = cut_min and forecaster.inputs.age_unit == "min" and not is_as_before
    return replace(plan, operations=(Operation(cut_min),)) if is_planned else plan


def _assess(book: Logbook, tool_log: ToolLog, model: InUse | None, earlier: Seen | None) -> Assessment:
    tool, limit_um, cut_word = tool_log.tool, book.filed.limit_um(tool_log.tool), book.filed.cut_word
    if model is None:
        return Assessment(tool_log, model, limit_um, advise(tool, limit_um, "There is no model yet.", cut_word))
    try:
        followed = _follow(book, tool_log, model.forecaster, earlier)
        outlook, history = _outlook(tool_log, followed), followed.history
    except UserError as error:
        problems = error.problems
    except Exception:  # one tool must not keep the others off the board
        log.exception("Could not assess %r.", tool.name)
        problems = (Problem(tool.name, "its assessment failed", "See the service's log."),)
    else:
        problems = tuple(dict.fromkeys(chain(outlook.forecast.problems, *filter(None, history.program_problems))))
        advice = advise_after(outlook.projection, len(history) - 1, outlook.forecast)
        return Assessment(tool_log, model, limit_um, advice, Seen(followed, outlook), problems)
    advice = advise(tool, limit_um, "The model cannot read this tool's data.", cut_word)
    return Assessment(tool_log, model, limit_um, advice, problems=problems)


def _outlook(tool_log: ToolLog, followed: FollowedTool) -> Outlook:
    """What the setup leaves open is said in place of the model's caveat, but never hides a doubted reading."""
    caveat = TIME_IS_GUESSED.format(followed.site.cut_unit) if tool_log.is_time_guessed else ""
    try:
        outlook = followed.now(setup_plan(tool_log, followed.history, followed.forecaster))
    except UserError as error:
        outlook, caveat = followed.now(), f"The forecast cannot follow its setup: {error.problems[0].cause}."
    if not caveat:
        return outlook
    if outlook.doubts_a_reading:
        caveat = f"{outlook.forecast.caveat} {caveat}"
    return replace(outlook, forecast=replace(outlook.forecast, caveat=caveat))


MOST_IN_USE = 90
MOST_RETIRED = 30


class MeasureNext:
    """The ranking of `fedwear suggest`, without the tools that are to be changed or have just been measured.

    At a large site it covers the most urgent tools, and what they would teach is judged on the latest retired ones.
    """

    def __init__(self, book: Logbook, assessor: Assessor) -> None:
        self._book, self._assessor = book, assessor
        self._ranked: list[tuple[Assessment, Suggestion]] = []
        self._basis: list[Assessment] = []

    def suggestions(self) -> list[Suggestion]:
        """One that a later entry has overtaken is left out until the next ranking."""
        return [found for each, found in self._ranked if self._book.tool_logs.get(each.tool_log.id) is each.tool_log]

    def refresh(self) -> None:
        """Rank the tools again, if one of them has changed."""
        known = map(self._assessor.current, self._book.in_use.values())
        in_use = heapq.nsmallest(
            MOST_IN_USE, (each for each in known if each and each.seen and each.tool_log.tool.cuts), key=_need
        )
        if in_use == self._basis:
            return
        ranked, model = [], in_use[0].model if in_use else None
        if model:
            latest_first = (each for each in reversed([*self._book.tool_logs.values()]) if not each.is_in_use)
            retired = [*islice(latest_first, MOST_RETIRED)][::-1]
            tools = [each for each in (*in_use, *map(self._assessor.assess, retired)) if each.model is model]
            seen = {each.tool_log.name: (each, each.seen) for each in tools if each.seen and each.tool_log.tool.cuts}
            running = {name: (now.outlook.forecast, a.advice) for name, (a, now) in seen.items() if a in in_use}
            found = rank(model.forecaster, [now.history for _, now in seen.values()], running)
            ranked = [(seen[each.tool][0], each) for each in found if _is_open(seen[each.tool][0])]
        self._ranked, self._basis = ranked, in_use


def _is_open(assessment: Assessment) -> bool:
    return assessment.advice.action != "change" and assessment.tool_log.tool.cuts[-1].flank_um is None


def _need(assessment: Assessment) -> tuple[bool, tuple[int, float, float]]:
    return not _is_open(assessment), assessment.urgency
