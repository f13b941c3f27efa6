"""The tools that fall due in the next hours: the board's advice, set against the pace at which each tool is used."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise
from statistics import median
from typing import Literal, NamedTuple

from fedwear_client.life.advice import Action
from fedwear_client.service.assessor import Assessment, Assessor
from fedwear_client.store.database import now
from fedwear_client.store.entries import CutEntry
from fedwear_client.store.logbook import Logbook
from fedwear_client.store.slots import is_on, lives_in
from fedwear_client.store.tool_log import ToolLog
from fedwear_common.data.names import natural_key

RECENT_ENTRIES = 10
RECENT = timedelta(days=7)
_LEAST_GAP_MIN = 0.1  # entries that follow each other faster were made afterwards, and tell no pace

PaceSource = Literal["given", "entries", "cutting"]
"""The number of parts that was given, the times of the slot's latest entries, or a machine that never pauses."""


class CutInterval(NamedTuple):
    """The minutes on the clock from one of a tool's cuts to the next."""

    minutes_per_cut: float
    source: PaceSource


@dataclass(frozen=True)
class DueTool:
    """A tool that is to be changed or measured after `in_cuts` more cuts or parts, at about `time`.

    `time` is null for one that is due now, and for one whose pace is not known.
    """

    tool: str
    name: str
    machine: str | None
    tool_number: int | None
    tool_type: str | None
    action: Action
    in_cuts: int
    time: datetime | None
    pace_from: PaceSource | None
    reason: str


@dataclass(frozen=True)
class ChangesDue:
    """What falls due between `start` and `end`, by machine and then by time.

    For the tools `without_pace`, only the cuts are known. Of `unassessed` tools nothing is known yet, and tools
    `without_forecast` may fall due unannounced.
    """

    machine: str | None
    start: datetime
    end: datetime
    due: list[DueTool]
    without_pace: list[DueTool]
    without_forecast: int
    unassessed: int


def changes_due(book: Logbook, assessor: Assessor, machine: str | None, hours: float, parts: int | None) -> ChangesDue:
    """For one machine or all. With `parts`, every tool makes so many cuts in those hours."""
    start, length = now(), timedelta(hours=hours)
    tool_logs = [each for each in book.in_use.values() if not machine or is_on(each.machine, machine)]
    assessments = [found for found in map(assessor.latest, tool_logs) if found]
    cycles_min: dict[str | None, float] = defaultdict(float)
    for each in tool_logs:
        if each.slot and each.cut_min:
            cycles_min[each.machine] += each.cut_min

    def pace_here(tool_log: ToolLog) -> CutInterval | None:
        if parts:
            return CutInterval(60 * hours / parts, "given")
        return pace_of(book, tool_log, cycles_min[tool_log.machine], start)

    due, without_pace, without_forecast = [], [], 0
    for assessment in assessments:
        tool_log, advice = assessment.tool_log, assessment.advice
        if advice.action == "change" or (advice.action == "measure" and (assessment.seen or assessment.alarm)):
            due.append(_due(assessment, advice.action, 0))
        elif advice.due is None or advice.due_in_cuts is None:
            without_forecast += 1
        elif pace := pace_here(tool_log):
            wait_min = advice.due_in_cuts * pace.minutes_per_cut
            if round(wait_min, 6) < 60 * hours:
                time = start + timedelta(minutes=wait_min)
                due.append(_due(assessment, advice.due, advice.due_in_cuts, time, pace.source))
        else:
            without_pace.append(_due(assessment, advice.due, advice.due_in_cuts))
    machine_key, name_keys = cache(natural_key), {each.tool_log.id: each.tool_log.sort_key for each in assessments}
    due.sort(key=lambda each: (machine_key(each.machine or ""), each.time or start, name_keys[each.tool]))
    without_pace.sort(key=lambda each: (each.in_cuts, name_keys[each.tool]))
    unassessed = len(tool_logs) - len(assessments)
    return ChangesDue(machine or None, start, start + length, due, without_pace, without_forecast, unassessed)


def _due(
    assessment: Assessment, action: Action, in_cuts: int, time: datetime | None = None, source: PaceSource | None = None
) -> DueTool:
    tool_log, tool = assessment.tool_log, assessment.tool_log.tool
    place = (tool_log.machine, tool.tool_number, tool.tool_type)
    return DueTool(tool_log.id, tool.name, *place, action, in_cuts, time, source, assessment.advice.reason)


def pace_of(book: Logbook, tool_log: ToolLog, cycle_min: float, start: datetime) -> CutInterval | None:
    """Without entries to tell it, a machine is taken to make part after part, with each tool in its slots once."""
    lives = [each for each in lives_in(book, tool_log.slot)[-3:] if not each.is_spare] if tool_log.slot else [tool_log]
    least_min = max(tool_log.cut_min or 0, _LEAST_GAP_MIN)
    gaps_min = [gap for life in lives if life.lines for gap in _gaps_min(life, start - RECENT) if gap >= least_min]
    if len(gaps_min) > 1:
        return CutInterval(median(gaps_min[-RECENT_ENTRIES:]), "entries")
    if tool_log.cut_min:
        return CutInterval(cycle_min if tool_log.slot else tool_log.cut_min, "cutting")
    return None


def _gaps_min(tool_log: ToolLog, since: datetime) -> Iterator[float]:
    """For each recent entry that took the tool's count further, the minutes for each cut since the one before."""
    reached: list[tuple[int, datetime]] = []
    for line in tool_log.lines[-4 * RECENT_ENTRIES :]:
        if isinstance(line.entry, CutEntry) and line.time > since and (not reached or line.entry.cut > reached[-1][0]):
            reached.append((line.entry.cut, line.time))
    for (first, earlier), (last, later) in pairwise(reached):
        yield (later - earlier).total_seconds() / 60 / (last - first)
