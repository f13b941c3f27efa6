"""Starting, changing and retiring tools, and entering cuts and readings. Saying the same twice changes nothing."""

import re
import statistics
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from fedwear_client.store import typed
from fedwear_client.store.entries import CutEntry, ToolEntry
from fedwear_client.store.logbook import ClashError, Logbook, NotFoundError
from fedwear_client.store.tool_log import ToolLog
from fedwear_common.data.folder.entries import TOTALS
from fedwear_common.data.folder.fields import UNKNOWN
from fedwear_common.data.names import shown
from fedwear_common.data.site import Cut, WearType
from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import Settings

Words = Annotated[str, Field(min_length=1, max_length=120)]
Typed = float | Annotated[str, Field(max_length=120)]
Values = Annotated[dict[Words, Typed], Field(max_length=1024)]
_SETUP = ("tool_type", "diameter_mm", "corner_radius_mm", "teeth", "wear_limit_um")


class Setup(Settings):
    """A tool's facts and cutting conditions.

    Numbers may be text, with a point or a comma and a unit: `"0,3 mm"`. What is left out stays as it is.
    """

    tool_type: Words | None = None
    diameter_mm: Typed | None = None
    corner_radius_mm: Typed | None = None
    teeth: Annotated[int, Field(ge=1, le=1000)] | None = None
    wear_limit_um: Typed | None = Field(default=None, description="null stands for the site's limit.")
    prior_time_min: Typed | None = Field(default=None, description='Cutting time before monitoring, or "unknown".')
    cut_min: Typed | None = Field(default=None, description="How long a cut takes, unless it says otherwise.")
    machine: Words | None = None
    parameters: Values = Field(default_factory=dict, description="Those that site.toml lists, for the cuts to come.")


class Change(Setup):
    """A change to a tool's setup."""

    retroactive: bool = Field(default=False, description="Parameters, machine and cut_min also hold for past cuts.")


class NewTool(Setup):
    """A tool to start, with its setup."""

    name: Words
    replaces: Words | None = Field(
        default=None, description="A tool that this one takes over from, with its setup. That one is retired."
    )
    end_reason: Words = Field(default="worn", description="Why the replaced tool is retired.")


def start_tool(book: Logbook, new: NewTool) -> tuple[ToolLog, bool]:
    """Start a tool, and retire the one that it replaces. Returns the tool, and whether it was not there before."""
    name = typed.text(new.name, "name")
    if name.rstrip(":").casefold() in TOTALS:
        raise UserError(Problem("name", f"in a table, {shown(name)} marks a row of totals", "Choose another."))
    with book.lock:
        old = book.tool_log(new.replaces) if new.replaces else None
        facts: dict[str, Any] = {"parameters": {}} | _facts(book, new)
        if old:
            facts = _inherited(old) | facts | {"parameters": {**old.parameters, **facts["parameters"]}}
        entry = ToolEntry(tool=name, **facts)
        if existing := book.named(name):
            if existing.lines and existing.lines[0].entry == entry and (not old or old.successor == name):
                return existing, False
            remedy = f"Each life of a tool has its own name, such as {next_name(book, existing.name)}."
            raise ClashError(Problem("name", f"there is already a tool {shown(existing.name)}", remedy))
        if old and old.successor:
            raise ClashError(Problem("replaces", f"{old.name} was already replaced by {old.successor}"))
        reason = (old and old.tool.end_reason) or typed.text(new.end_reason, "reason")
        if old:
            book.tell(entry, ToolEntry(tool=old.name, end_reason=reason, successor=name))
        else:
            book.tell(entry)
        return book.tool_log(name), True


def change_tool(book: Logbook, tool: str, change: Change) -> ToolLog:
    """Enter what differs from the tool's present setup, and return the tool as it then is."""
    with book.lock:
        tool_log, facts = book.tool_log(tool), _facts(book, change)
        if not change.retroactive:
            present = _inherited(tool_log) | {"prior_time_min": tool_log.tool.prior_time_min}
            values = facts.pop("parameters", {}).items()
            facts = {name: value for name, value in facts.items() if value != present[name]}
            if parameters := {name: value for name, value in values if tool_log.parameters.get(name) != value}:
                facts["parameters"] = parameters
        elif facts:
            facts["retroactive"] = True
        entry = ToolEntry(tool=tool_log.name, **facts)
        if facts and not (tool_log.lines and tool_log.lines[-1].entry == entry):
            book.tell(entry)
        return book.tool_logs[tool_log.id]


def retire(book: Logbook, tools: Sequence[str], reason: str) -> None:
    """Take tools out of use: all of them, or none."""
    reason = typed.text(reason, "reason")
    with book.lock:
        tool_logs = {book.tool_log(tool) for tool in tools}
        names = [each.name for each in tool_logs if each.tool.end_reason != reason]
        book.tell(*(ToolEntry(tool=name, end_reason=reason) for name in names))


def reinstate(book: Logbook, tool: str) -> None:
    """Put a retired tool back in use."""
    with book.lock:
        tool_log = book.tool_log(tool)
        if not tool_log.is_in_use:
            book.tell(ToolEntry(tool=tool_log.name, end_reason=None, successor=None))


def next_name(book: Logbook, name: str) -> str:
    """T12 is followed by T12 #2, and that by T12 #3."""
    stem, life = re.sub(r" #\d+$", "", name)[:110], 2
    while book.named(f"{stem} #{life}"):
        life += 1
    return f"{stem} #{life}"


def _inherited(tool_log: ToolLog) -> dict[str, Any]:
    facts = {name: getattr(tool_log.tool, name) for name in _SETUP}
    return facts | {"cut_min": tool_log.cut_min, "machine": tool_log.machine}


def _facts(book: Logbook, setup: Setup) -> dict[str, Any]:
    readers: dict[str, Any] = {
        "tool_type": lambda value: _spelled(typed.text(value, "tool type"), book, "tool_type"),
        "diameter_mm": lambda value: typed.amount(value, "diameter", "mm"),
        "corner_radius_mm": lambda value: typed.amount(value, "corner radius", "mm", zero=True),
        "teeth": int,
        "wear_limit_um": typed.limit_um,
        "prior_time_min": _prior_min,
        "cut_min": lambda value: typed.amount(value, "time per cut", "min"),
        "machine": lambda value: machine_named(book, value),
        "parameters": lambda values: typed.parameters(book, values),
    }
    given = {name: getattr(setup, name) for name in readers if name in setup.model_fields_set}
    return {name: None if value is None else readers[name](value) for name, value in given.items()}


def machine_named(book: Logbook, name: str) -> str:
    """A typed machine name, as the site already writes it."""
    return _spelled(typed.text(name, "machine"), book, "machine", book.sensors.settings.machines)


def _spelled(name: str, book: Logbook, fact: str, listed: Iterable[str] = ()) -> str:
    """As the site already writes it, in whichever letter case."""
    used = (_inherited(tool_log)[fact] for tool_log in book.tool_logs.values())
    known = (*listed, *filter(None, used))
    own = {old.casefold(): new for old, new in book.sensors.settings.categories.get(fact, {}).items()}
    return own.get(name.casefold()) or next((each for each in known if each.casefold() == name.casefold()), name)


def _prior_min(value: typed.Typed) -> float | None:
    if str(value).strip().casefold() == UNKNOWN:
        return None
    return typed.amount(value, "earlier use", "min", zero=True)


MOST_CUT = 999_999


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


def note_cut(book: Logbook, tool: str, number: int, facts: CutFacts) -> ToolLog:
    """Add or correct a cut, and return the tool as it then is."""
    if facts.cutting_time_min is not None and facts.duration_min is not None:
        raise UserError(Problem("cut", "it has both cutting_time_min and duration_min", "Give one of them."))
    with book.lock:
        tool_log = book.tool_log(tool)
        given: dict[str, Any] = {
            "parameters": typed.parameters(book, facts.parameters),
            "features": typed.features(book, facts.features),
        }
        if facts.cutting_time_min is not None:
            total_min = typed.amount(facts.cutting_time_min, "cutting time", "min", zero=True)
            given["cutting_time_min"] = _in_order(tool_log, number, total_min)
        if facts.duration_min is not None:
            given |= {"duration_min": typed.amount(facts.duration_min, "duration", "min"), "cutting_time_min": None}
        if facts.machine:
            given["machine"] = machine_named(book, facts.machine)
        return tell_cut(book, tool_log, number, given)


def enter_reading(book: Logbook, tool: str, number: int, reading: Reading) -> ToolLog:
    """Enter or correct the wear that was measured after a cut."""
    edges_um = tuple(typed.wear_um(edge, reading.unit) for edge in reading.edges)
    settings = book.sensors.settings
    rules = {table.columns["wear_um"].edges for table in (settings, *settings.wear_logs) if "wear_um" in table.columns}
    wear_um = round(statistics.fmean(edges_um), 3) if rules - {None} == {"mean"} else max(edges_um)
    with book.lock:
        tool_log = book.tool_log(tool)
        existing_cut(tool_log, number)
        given = {"wear_um": wear_um, "edges_um": edges_um, "wear_type": reading.wear_type}
        return tell_cut(book, tool_log, number, given)


def remove_reading(book: Logbook, tool: str, number: int) -> ToolLog:
    """Withdraw a cut's reading, if it has one."""
    with book.lock:
        tool_log = book.tool_log(tool)
        if existing_cut(tool_log, number).wear_um is None:
            return tool_log
        return tell_cut(book, tool_log, number, {"wear_um": None, "edges_um": (), "wear_type": None})


def existing_cut(tool_log: ToolLog, number: int) -> Cut:
    """The tool's cut with that number. Raises NotFoundError if there is none."""
    cut = tool_log.cut(number)
    if cut is None:
        raise NotFoundError(Problem("cut", f"{tool_log.name} has no cut {number}", "Add the cut first."))
    return cut


def tell_cut(book: Logbook, tool_log: ToolLog, number: int, given: dict[str, Any]) -> ToolLog:
    """Enter fields of a cut, unless they say nothing new. The caller holds the book's lock."""
    if tool_log.cut(number) is None:
        if not tool_log.is_in_use and number >= tool_log.next_number:
            raise ClashError(Problem("tool", f"{tool_log.name} is retired", "Start a new tool, or put this one back."))
        if tool_log.cut_min is None and (guessed_min := usual_cut_min(book)):
            given = given | {"guessed_min": guessed_min}
    elif told_of(tool_log, number).items() >= given.items():
        return tool_log
    book.tell(CutEntry(tool=tool_log.name, cut=number, **given))
    return book.tool_logs[tool_log.id]


def told_of(tool_log: ToolLog, number: int) -> dict[str, Any]:
    """The latest that entries have said of each field of a cut."""
    entries = (line.entry for line in tool_log.lines if isinstance(line.entry, CutEntry) and line.entry.cut == number)
    return {name: getattr(entry, name) for entry in entries for name in entry.model_fields_set}


def usual_cut_min(book: Logbook) -> float | None:
    """The median over the site's tools of how long a cut takes, to three digits."""
    paces = [tool_log.cut_min for tool_log in book.tool_logs.values() if tool_log.cut_min]
    return float(f"{statistics.median(paces):.3g}") if paces else None


def _in_order(tool_log: ToolLog, number: int, total_min: float) -> float:
    for cut in tool_log.tool.cuts:
        time = cut.cutting_time_min
        if time is None or cut.number == number or cut.number in tool_log.derived:
            continue
        if (total_min - time) * (number - cut.number) <= 0:
            cause = f"{total_min:g} min at cut {number} does not fit {time:g} min at cut {cut.number}"
            remedy = "It is the tool's total, and must rise. A cut's own time is its duration_min."
            raise ClashError(Problem("cutting time", cause, remedy))
    return total_min
