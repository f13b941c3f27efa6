"""Entering cuts and readings. Saying the same twice changes nothing."""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from fedwear_client.store import plausibility, typed
from fedwear_client.store.entries import CutEntry
from fedwear_client.store.logbook import ClashError, Logbook, NotFoundError
from fedwear_client.store.plausibility import Asking, EntryQuestion, ask
from fedwear_client.store.tool_log import ToolLog
from fedwear_client.store.tools import MOST_CUT, NewTool, Typed, Values, Words, start_tool
from fedwear_common.data.site import Cut, WearType
from fedwear_common.errors import Problem, UserError
from fedwear_common.intervals import Interval
from fedwear_common.settings import Settings

FileKind = Literal["recording", "photo"]


class CutFacts(Settings):
    """What is known about a cut.

    Without a time, a new cut lasts as long as the tool's cuts do. It has the tool's parameters, but for these.
    """

    cutting_time_min: Typed | None = Field(default=None, description="The tool's total after this cut.")
    duration_min: Typed | None = Field(default=None, description="This cut's own cutting time, in place of the total.")
    machine: Words | None = None
    parameters: Values = Field(default_factory=dict)
    features: Values = Field(default_factory=dict)


class Reading(Settings):
    """Flank wear, one value for each edge that was measured. The worst counts, unless site.toml asks for the mean."""

    edges: Annotated[list[Typed], Field(min_length=1, max_length=100, examples=[["0,21", 0.24]])]
    unit: Literal["mm", "µm", "um"]
    wear_type: WearType | None = None
    moved_from: Annotated[int, Field(ge=0, le=MOST_CUT)] | None = Field(
        default=None, description="The cut that this reading was entered for by mistake, and is taken from."
    )


def note_cut(
    book: Logbook, tool: str, number: int, facts: CutFacts, asking: Asking = "program", *, is_new: bool = False
) -> ToolLog:
    """Add or correct a cut, and return the tool as it then is. `is_new` says that the sender means to add one."""
    with book.lock:
        tool_log = book.tool_log(tool)
        given = _fields(book, tool_log, number, facts)
        if not _is_known(tool_log, number, given):
            ask(_questions(book, tool_log, number, given, is_new=is_new), asking)
        return tell_cut(book, tool_log, number, given)


def start_after_count(book: Logbook, new: NewTool, asking: Asking) -> tuple[ToolLog, bool]:
    """Start a tool as `start_tool` does, after entering the last cut of the one that it replaces, if that is given."""
    with book.lock:
        if new.replaces and new.last_cut and book.tool_log(new.replaces).cut(new.last_cut) is None:
            note_cut(book, new.replaces, new.last_cut, CutFacts(), asking)
        return start_tool(book, new, asking)


def add_next_cut(book: Logbook, tool: str, facts: CutFacts, key: str) -> ToolLog:
    """Add a tool's next cut, under a source's key. The caller holds the book's lock, and has looked the key up."""
    tool_log = book.tool_log(tool)
    number = next_number(book, tool_log)
    return tell_cut(book, tool_log, number, _fields(book, tool_log, number, facts) | {"key": key, "is_counted": True})


def next_number(book: Logbook, tool_log: ToolLog) -> int:
    """The number of a tool's next cut. Raises UserError if there is none left."""
    if tool_log.next_number > MOST_CUT:
        cause = f"{tool_log.name} has reached the highest number, {MOST_CUT}"
        raise UserError(Problem(book.filed.cut_word, cause, "Start a new tool."))
    return tool_log.next_number


def _fields(book: Logbook, tool_log: ToolLog, number: int, facts: CutFacts) -> dict[str, Any]:
    if facts.cutting_time_min is not None and facts.duration_min is not None:
        cause = "it has both its own time and the tool's total"
        raise UserError(Problem(book.filed.cut_word, cause, "Give one of them."))
    given: dict[str, Any] = {
        "parameters": typed.parameters(book, facts.parameters),
        "features": typed.features(book, facts.features),
    }
    if facts.cutting_time_min is not None:
        total_min = typed.amount(facts.cutting_time_min, "cutting time", "min", zero=True)
        given["cutting_time_min"] = _in_order(book, tool_log, number, total_min)
    if facts.duration_min is not None:
        given |= {"duration_min": typed.amount(facts.duration_min, "duration", "min"), "cutting_time_min": None}
    if facts.machine:
        given["machine"] = typed.spelled(book, "machine", facts.machine)
    return given


def _questions(
    book: Logbook, tool_log: ToolLog, number: int, given: dict[str, Any], *, is_new: bool
) -> Iterator[EntryQuestion]:
    if tool_log.cut(number) is None:
        has_total = given.get("cutting_time_min") is not None  # the tool's age then does not rest on the number
        for question in plausibility.about_cut_number(book, tool_log, number):
            yield question._replace(is_grave=False) if has_total else question
    elif is_new:
        word = book.filed.cut_word
        cause = f"{tool_log.name} already has {word} {number}, and its next is {tool_log.next_number}"
        yield EntryQuestion(Problem(word, cause, f"Is {word} {number} to be corrected?"), is_grave=True)
    if given.get("duration_min"):
        yield from plausibility.about_duration(book, tool_log, given["duration_min"])


def enter_reading(
    book: Logbook,
    tool: str,
    number: int,
    reading: Reading,
    asking: Asking = "program",
    expected: Interval | None = None,
) -> ToolLog:
    """Enter, correct or move the wear that was measured after a cut. `expected` is what a model gives that cut.

    An odd reading from a program is saved, since the tool may really be worn, but does not count as confirmed.
    """
    edges_um = tuple(typed.wear_um(edge, reading.unit) for edge in reading.edges)
    settings = book.sensors.settings
    rules = {table.columns["wear_um"].edges for table in (settings, *settings.wear_logs) if "wear_um" in table.columns}
    wear_um = round(statistics.fmean(edges_um), 3) if rules - {None} == {"mean"} else max(edges_um)
    with book.one_entry():
        tool_log = book.tool_log(tool)
        is_count = book.filed.cut_unit == "parts" and tool_log.cut(number) is None  # it also says how many were made
        cut, source = Cut(number) if is_count else existing_cut(book, tool_log, number), reading.moved_from
        given: dict[str, Any] = {"wear_um": wear_um, "edges_um": edges_um, "wear_type": reading.wear_type}
        is_known = _is_known(tool_log, number, given)
        read = replace(cut, wear_um=wear_um, wear_type=reading.wear_type, is_confirmed=is_known and cut.is_confirmed)
        oddities = list(plausibility.about_reading(book, tool_log, read, expected, ignored_cut=source))
        questions = list(plausibility.about_cut_number(book, tool_log, number)) if is_count else []
        if not is_known and source != number:
            questions += _about_replacing(book, tool_log, cut)
        ask([*oddities, *questions], asking)
        if source is not None and source != number:
            tool_log = remove_reading(book, tool_log.id, source)
        is_confirmed = read.is_confirmed or (bool(oddities) and asking == "confirmed")
        return tell_cut(book, tool_log, number, given | {"is_confirmed": is_confirmed})


def _about_replacing(book: Logbook, tool_log: ToolLog, cut: Cut) -> Iterator[EntryQuestion]:
    if cut.wear_um is not None:
        cause = f"{book.filed.cut_word} {cut.number} of {tool_log.name} already has a reading of {cut.wear_um:g} µm"
        yield EntryQuestion(Problem("reading", cause, "Is that one to be replaced?"))


def remove_reading(book: Logbook, tool: str, number: int) -> ToolLog:
    """Withdraw a cut's reading, if it has one."""
    with book.lock:
        tool_log = book.tool_log(tool)
        if existing_cut(book, tool_log, number).wear_um is None:
            return tool_log
        return tell_cut(
            book, tool_log, number, {"wear_um": None, "edges_um": (), "wear_type": None, "is_confirmed": False}
        )


def remove_file(book: Logbook, tool: str, number: int, file: FileKind) -> ToolLog:
    """Take a recording or a photo that was entered here from its cut."""
    with book.lock:
        tool_log = book.tool_log(tool)
        if getattr(existing_cut(book, tool_log, number), file) is None:
            return tool_log
        if told_of(tool_log, number).get(file) is None:
            remedy = f"Correct the table there, or withdraw the {book.filed.cut_word}."
            raise ClashError(Problem(file, "the site folder lists it", remedy))
        return tell_cut(book, tool_log, number, {file: None})


def existing_cut(book: Logbook, tool_log: ToolLog, number: int) -> Cut:
    """The tool's cut with that number. Raises NotFoundError if there is none."""
    cut = tool_log.cut(number)
    if cut is None:
        word = book.filed.cut_word
        raise NotFoundError(Problem(word, f"{tool_log.name} has no {word} {number}", f"Add the {word} first."))
    return cut


def tell_cut(book: Logbook, tool_log: ToolLog, number: int, given: dict[str, Any]) -> ToolLog:
    """Enter fields of a cut, unless they say nothing new. The caller holds the book's lock."""
    if tool_log.cut(number) is None:
        if tool_log.is_spare:
            cause = f"{tool_log.name} is a sister tool that has not had its turn"
            raise ClashError(Problem("tool", cause, "Enter the change in its slot first."))
        if not tool_log.is_in_use and number >= tool_log.next_number:
            raise ClashError(Problem("tool", f"{tool_log.name} is retired", "Start a new tool, or put this one back."))
        if tool_log.cut_min is None and (guessed_min := usual_cut_min(book)):
            given = given | {"guessed_min": guessed_min}
    elif _is_known(tool_log, number, given):
        return tool_log
    book.tell(CutEntry(tool=tool_log.first_name, cut=number, **given))
    return book.tool_logs[tool_log.id]


def told_of(tool_log: ToolLog, number: int) -> dict[str, Any]:
    """The latest that entries have said of each field of a cut."""
    entries = (entry for entry in tool_log.cut_entries(number) if entry.cut == number)
    return {name: getattr(entry, name) for entry in entries for name in entry.model_fields_set}


def _is_known(tool_log: ToolLog, number: int, given: dict[str, Any]) -> bool:
    return told_of(tool_log, number).items() >= given.items()


def usual_cut_min(book: Logbook) -> float | None:
    """The median over the site's tools of how long a cut takes, to three digits."""
    paces_min = book.register.paces_min
    middle = paces_min[(len(paces_min) - 1) // 2 : len(paces_min) // 2 + 1]
    return float(f"{statistics.fmean(middle):.3g}") if middle else None


def _in_order(book: Logbook, tool_log: ToolLog, number: int, total_min: float) -> float:
    """The stated totals rise, so a further one need only fit the nearest on each side."""
    cuts, word = tool_log.tool.cuts, book.filed.cut_word
    earlier, later = range(tool_log.cuts_before(number))[::-1], range(tool_log.cuts_before(number + 1), len(cuts))
    for rows in (earlier, later):
        cut = next((cuts[row] for row in rows if cuts[row].number not in tool_log.derived), None)
        if cut is None or (time := cut.cutting_time_min) is None:
            continue
        if (total_min - time) * (number - cut.number) <= 0:
            cause = f"{total_min:g} min at {word} {number} does not fit {time:g} min at {word} {cut.number}"
            remedy = f"It is the tool's total, and must rise. Or give the {word}'s own time."
            raise ClashError(Problem("cutting time", cause, remedy))
    return total_min
