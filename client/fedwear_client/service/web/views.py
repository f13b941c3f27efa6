"""A tool as the page and the API show it."""

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from fedwear_client.life.advice import ACTIONS, Action
from fedwear_client.service.assessor import Assessment
from fedwear_client.service.shopfloor import Shopfloor
from fedwear_client.store.slots import is_on
from fedwear_client.store.tool_log import ToolLog
from fedwear_common.data.site import WearType
from fedwear_common.errors import Problem
from fedwear_common.intervals import Interval


@dataclass(frozen=True)
class ToolState:
    """A tool now, its latest reading included. Intervals hold the truth nine times in ten.

    Wear and life left are null without a forecast; if `at_least`, life left is a lower bound. A tool that may continue
    is `due` for a reading or a change after `due_in_cuts` more cuts.
    `action` is null for a retired tool, and for one that is still to be assessed. Unless the state `is_current`, it is
    from just before the tool's latest entry. One that `is_sister` waits for its turn in its `slot`.
    """

    id: str
    name: str
    tool_type: str | None
    machine: str | None
    tool_number: int | None
    slot: str | None
    is_sister: bool
    insert_edge: int | None
    insert_edges: int | None
    end_reason: str | None
    latest_cut: int | None
    limit_um: float
    reading_um: float | None
    reading_cut: int | None
    changed: datetime | None
    action: Action | None = None
    reason: str = ""
    due: Action | None = None
    due_in_cuts: int | None = None
    wear_um: Interval | None = None
    minutes_left: Interval | None = None
    cuts_left: Interval | None = None
    at_least: bool = False
    is_current: bool = False
    problems: tuple[Problem, ...] = ()


@dataclass(frozen=True)
class CutState:
    """One cut of a tool.

    `estimate_um` knows the recordings up to this cut, and the readings before it.
    """

    cut: int
    cutting_time_min: float | None
    is_time_derived: bool
    reading_um: float | None
    edges_um: tuple[float, ...]
    wear_type: WearType | None
    estimate_um: Interval | None
    has_recording: bool
    has_photo: bool
    parameters: dict[str, float | str]
    features: dict[str, float]


@dataclass(frozen=True)
class Board:
    """The counts are of all tools in use on the machine, or at the site. `found` is how many fit the search."""

    tools: list[ToolState]
    found: int
    counts: dict[Action, int]
    unassessed: int


@dataclass(frozen=True)
class BoardFilter:
    """Which tools are listed. `show` is an action, `in-use`, `retired` or `sisters`."""

    show: str = "in-use"
    search: str = ""
    machine: str = ""
    tool_number: int | None = None

    def narrowed(self, tool_logs: Iterable[ToolLog]) -> list[ToolLog]:
        """Those on the machine, in the slot and with the searched text."""
        found, wanted = self.on_machine(tool_logs), self.search.strip().casefold()
        if self.tool_number is not None:
            found = [each for each in found if each.tool.tool_number == self.tool_number]
        return [each for each in found if wanted in _searched(each)] if wanted else found

    def on_machine(self, tool_logs: Iterable[ToolLog]) -> list[ToolLog]:
        """Those on the machine, or all if none is named."""
        return [each for each in tool_logs if is_on(each.machine, self.machine)] if self.machine else list(tool_logs)


def _searched(tool_log: ToolLog) -> str:
    tool = tool_log.tool
    number = "" if tool.tool_number is None else f"T{tool.tool_number}"
    return f"{tool.name}\n{tool_log.machine or ''} {number}\n{tool.tool_type or ''}".casefold()


def tool_state(floor: Shopfloor, tool_log: ToolLog, assessment: Assessment | None) -> ToolState:
    """What is known of a tool, with its assessment if there is one."""
    tool = tool_log.tool
    read = tool.latest_measured
    state = ToolState(
        id=tool_log.id,
        name=tool.name,
        tool_type=tool.tool_type,
        machine=tool_log.machine,
        tool_number=tool.tool_number,
        slot=tool_log.slot.id if tool_log.slot else None,
        is_sister=tool_log.is_spare,
        insert_edge=tool_log.insert_edge,
        insert_edges=tool_log.insert_edges,
        end_reason=tool.end_reason,
        latest_cut=tool.cuts[-1].number if tool.cuts else None,
        limit_um=floor.book.filed.limit_um(tool),
        reading_um=read.wear_um if read else None,
        reading_cut=read.number if read else None,
        changed=tool_log.changed,
    )
    if assessment is None:
        return state
    is_current = assessment.tool_log is tool_log and assessment.model is floor.registry.in_use
    state = replace(state, is_current=is_current, problems=assessment.problems)
    if tool_log.is_in_use:
        advice = assessment.advice
        state = replace(
            state, action=advice.action, reason=advice.reason, due=advice.due, due_in_cuts=advice.due_in_cuts
        )
    if assessment.seen:
        now = assessment.seen.outlook.forecast
        at_least = now.status == "beyond-horizon"
        state = replace(state, wear_um=now.wear_um, minutes_left=now.minutes, cuts_left=now.cuts, at_least=at_least)
    return state


def assessed(floor: Shopfloor, tool_log: ToolLog) -> ToolState:
    """A tool's state, assessed now if need be."""
    return tool_state(floor, tool_log, floor.assessor.assess(tool_log))


def cut_states(assessment: Assessment, latest: int | None = None) -> list[CutState]:
    """Every cut of an assessed tool, or so many of its latest."""
    tool_log, seen = assessment.tool_log, assessment.seen
    first = max(len(tool_log.tool.cuts) - latest, 0) if latest else 0
    edges_um = {cut: entry.edges_um for cut, entry in tool_log.readings.items()}
    return [
        CutState(
            cut=cut.number,
            cutting_time_min=cut.cutting_time_min,
            is_time_derived=cut.number in tool_log.derived,
            reading_um=cut.wear_um,
            edges_um=edges_um.get(cut.number, ()),
            wear_type=cut.wear_type,
            estimate_um=seen.outlook.past_um.at(row) if seen else None,
            has_recording=cut.recording is not None,
            has_photo=cut.photo is not None,
            parameters=dict(cut.parameters),
            features=dict(cut.features),
        )
        for row, cut in enumerate(tool_log.tool.cuts[first:], start=first)
    ]


def board(floor: Shopfloor, wanted: BoardFilter, *, offset: int, limit: int) -> Board:
    """Tools in use come by urgency and then by name, and retired ones the latest first."""
    book, latest = floor.book, floor.assessor.latest
    known = {each: latest(each) for each in wanted.on_machine(book.in_use.values())}
    actions = {each: assessment.advice.action if assessment else None for each, assessment in known.items()}
    if wanted.show == "retired":
        found = wanted.narrowed(each for each in book.tool_logs.values() if each.tool.end_reason)
        first = heapq.nlargest(offset + limit, reversed(found), key=lambda each: each.changed_s)
    elif wanted.show == "sisters":
        found = first = wanted.narrowed(each for each in book.tool_logs.values() if each.is_spare)
    else:
        found = wanted.narrowed(each for each in known if wanted.show in ("in-use", actions[each]))
        first = heapq.nsmallest(offset + limit, found, key=lambda each: (_urgency(known[each]), each.sort_key))
    counts = Counter(actions.values())
    tools = [tool_state(floor, each, latest(each)) for each in first[offset : offset + limit]]
    return Board(tools, len(found), {action: counts[action] for action in ACTIONS}, counts[None])


def _urgency(assessment: Assessment | None) -> tuple[float, ...]:
    return assessment.urgency if assessment else (len(ACTIONS),)
