"""Starting, changing, renaming and retiring tools. Saying the same twice changes nothing."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Annotated, Any

from pydantic import Field

from fedwear_client.store import plausibility, typed
from fedwear_client.store.entries import ToolEntry, id_of
from fedwear_client.store.logbook import ClashError, Logbook
from fedwear_client.store.plausibility import Asking, EntryQuestion, ask
from fedwear_client.store.tool_log import Slot, ToolLog, life_name, split_life
from fedwear_common.data.ends import end_meant_by
from fedwear_common.data.folder.entries import TOTALS
from fedwear_common.data.folder.fields import UNKNOWN
from fedwear_common.data.names import shown
from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import Settings

LONGEST_NAME = 120
MOST_CUT = 999_999
Words = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]
Typed = float | Annotated[str, Field(max_length=120)]
Values = Annotated[dict[Words, Typed], Field(max_length=1024)]
InsertEdge = Annotated[int, Field(ge=1, le=99)]


class Setup(Settings):
    """A tool's facts and cutting conditions.

    Numbers may be text, with a point or a comma and a unit: `"0,3 mm"`. What is left out stays as it is, and null
    clears a value.
    """

    tool_type: Words | None = None
    diameter_mm: Typed | None = None
    corner_radius_mm: Typed | None = None
    teeth: Annotated[int, Field(ge=1, le=1000)] | None = None
    wear_limit_um: Typed | None = Field(default=None, description="null stands for the site's limit.")
    prior_time_min: Typed | None = Field(default=None, description='Cutting time before monitoring, or "unknown".')
    cut_min: Typed | None = Field(default=None, description="How long a cut takes, unless it says otherwise.")
    machine: Words | None = None
    tool_number: Typed | None = Field(default=None, description="Its T number. With `machine`, that is its slot.")
    insert_edges: InsertEdge | None = Field(default=None, description="How many edges an indexable insert has.")
    insert_edge: InsertEdge | None = Field(default=None, description="Which of them cuts. A change takes the next.")
    parameters: Annotated[dict[Words, Typed | None], Field(max_length=1024)] = Field(
        default_factory=dict, description="Those that site.toml lists, for the cuts to come."
    )


class Change(Setup):
    """A change to a tool's name or setup."""

    name: Words | None = None
    retroactive: bool = Field(default=False, description="Parameters, machine and cut_min also hold for past cuts.")


class NewTool(Setup):
    """A tool to start, with its setup."""

    name: Words | None = Field(default=None, description="Without one, it is named after its slot or predecessor.")
    replaces: Words | None = Field(
        default=None, description="A tool that this one takes over from, with its setup. That one is retired."
    )
    end_reason: Words = Field(default="worn", description="Why the replaced tool is retired.")
    last_cut: Annotated[int, Field(ge=0, le=MOST_CUT)] | None = Field(
        default=None, description="The replaced tool's last cut or count of parts, if that is not entered yet."
    )
    sister: bool = Field(default=False, description="It waits in its slot, and takes over at the next change there.")


def start_tool(book: Logbook, new: NewTool, asking: Asking = "program", key: str | None = None) -> tuple[ToolLog, bool]:
    """Start a tool, and retire the one that it replaces. Returns the tool, and whether it was not there before.

    A sister tool that waits in the slot takes over, unless another name is given or the insert has an edge left.
    A source's `key` is stored with the entry.
    """
    with book.lock:
        old = book.tool_log(new.replaces) if new.replaces else None
        facts, name = _facts(book, new), new.name and _checked_name(new.name)
        if started := _started_before(book, facts, name, old, is_sister=new.sister):
            return started, False
        if old and old.successor:
            successor = book.successor_of(old)
            raise ClashError(Problem(old.name, f"it was already replaced by {successor.name if successor else 'one'}"))
        ask(_questions(book, facts, old), asking)
        if key:
            facts["key"] = key
        entry = _succession(book, old, new, facts, name) if old else _first_start(book, new, facts, name)
        if old:
            reason = {} if old.tool.end_reason else {"end_reason": typed.text(new.end_reason, "reason")}
            book.tell(ToolEntry(tool=old.first_name, successor=entry.tool, **reason), entry)
        else:
            book.tell(entry)
        return book.tool_logs[id_of(entry.tool)], True


def _started_before(
    book: Logbook, facts: dict[str, Any], name: str | None, old: ToolLog | None, *, is_sister: bool
) -> ToolLog | None:
    """The tool that an earlier sending of the same request has started."""
    if old:
        found = book.successor_of(old)
    elif name:
        found = book.named(name)
    else:
        found = None if is_sister else tool_in(book, _slot_of(facts))
    if found is None or (name and book.named(name) is not found) or found.start is None:
        return None
    said = found.start.entry.model_dump()
    is_same = all(said.get(fact) == value or (fact == "parameters" and not value) for fact, value in facts.items())
    return found if is_same else None


def _succession(book: Logbook, old: ToolLog, new: NewTool, facts: dict[str, Any], name: str | None) -> ToolEntry:
    if old.is_spare:
        raise ClashError(Problem(old.name, "it is a sister tool that has not had its turn", "Retire or withdraw it."))
    is_broken = end_meant_by(old.tool.end_reason or new.end_reason, book.filed.end_reasons) == "broken"
    if old.insert_edge and old.insert_edge < (old.insert_edges or 0) and not is_broken:
        facts = {"insert_edge": old.insert_edge + 1} | facts
    _refuse_taken_slot(book, _slot_of(old.setup.model_dump() | facts), allowed=old)
    spares = spares_in(book, old.slot)
    if name:
        spares = [each for each in spares if each is book.named(name)]
    if spares and (name or (facts.get("insert_edge") or 1) == 1):
        facts.pop("insert_edge", None)
        return ToolEntry(tool=spares[0].first_name, is_spare=False, **facts)
    return ToolEntry(**_identity(book, name or next_name(book, old)), inherited=old.setup, **facts)


def _first_start(book: Logbook, new: NewTool, facts: dict[str, Any], name: str | None) -> ToolEntry:
    slot = _slot_of(facts)
    if slot is None:
        if new.sister or name is None:
            remedy = "Give its T number." if new.sister else "Give its machine and T number, or a name."
            raise UserError(Problem("tool", "it has no slot", remedy))
        return ToolEntry(**_identity(book, name), **facts)
    lives = book.register.slots.get(slot.id, ())
    identity = _identity(book, name or _free_name(book, slot.name, len(lives) + 1))
    if not new.sister:
        _refuse_taken_slot(book, slot)
    elif tool_in(book, slot):
        facts = facts | {"is_spare": True}
    if lives:
        facts = facts | {"inherited": (tool_in(book, slot) or lives[-1]).setup}
    return ToolEntry(**identity, **facts)


def change_tool(book: Logbook, tool: str, change: Change, asking: Asking = "program") -> ToolLog:
    """Enter what differs from the tool's present name and setup, and return the tool as it then is."""
    with book.lock:
        tool_log, facts = book.tool_log(tool), _facts(book, change)
        present = tool_log.setup.model_dump()
        present |= {"prior_time_min": tool_log.tool.prior_time_min, "insert_edge": tool_log.insert_edge}
        if facts.get("cut_min") is None:  # a pace that its cuts show is nothing that could be cleared
            present["cut_min"] = tool_log.stated_cut_min
        slot = _slot_of(present | facts)
        if tool_log.is_in_use and slot != tool_log.slot:
            _refuse_taken_slot(book, slot)
        if not change.retroactive:
            values = facts.pop("parameters", {}).items()
            facts = {name: value for name, value in facts.items() if value != present[name]}
            if parameters := {name: value for name, value in values if tool_log.parameters.get(name) != value}:
                facts["parameters"] = parameters
        elif facts:
            facts["retroactive"] = True
        if change.name and (name := _checked_name(change.name)) != tool_log.name:
            if book.named(name) not in (None, tool_log):
                remedy = "Choose another name. If they are one tool, merge this one into it."
                raise ClashError(Problem("name", f"there is already a tool {shown(name)}", remedy))
            facts["name"] = name
        entry = ToolEntry(tool=tool_log.first_name, **facts)
        if facts and not (tool_log.lines and tool_log.lines[-1].entry == entry):
            ask(_questions(book, facts, tool_log), asking)
            book.tell(entry)
        return book.tool_logs[tool_log.id]


def retire(book: Logbook, tools: Sequence[str], reason: str) -> None:
    """Take tools out of use: all of them, or none."""
    reason = typed.text(reason, "reason")
    with book.lock:
        tool_logs = dict.fromkeys(book.tool_log(tool) for tool in tools)
        ending = [each for each in tool_logs if each.tool.end_reason != reason]
        book.tell(*(ToolEntry(tool=each.first_name, end_reason=reason) for each in ending))


def tool_in(book: Logbook, slot: Slot | None) -> ToolLog | None:
    """The tool that is in a slot now. Where the site folder leaves several in use there, it is the latest."""
    lives = book.register.slots.get(slot.id, ()) if slot else ()
    return next((each for each in reversed(lives) if each.is_in_use), None)


def spares_in(book: Logbook, slot: Slot | None) -> list[ToolLog]:
    """The sister tools that wait in a slot, the next one first."""
    return [each for each in book.register.slots.get(slot.id, ()) if each.is_spare] if slot else []


def coming_next(book: Logbook, tool_log: ToolLog) -> str:
    """In words, what a change of this tool would put in."""
    if tool_log.insert_edge and tool_log.insert_edge < (tool_log.insert_edges or 0):
        return f"Next is edge {tool_log.insert_edge + 1} of {tool_log.insert_edges} of this insert, unless it broke."
    if spares := spares_in(book, tool_log.slot):
        return f"Next is the sister tool {spares[0].name}."
    return f"Next is a fresh {'insert' if tool_log.insert_edges else 'tool'}, {next_name(book, tool_log)}."


def next_name(book: Logbook, tool_log: ToolLog) -> str:
    """The name of a tool's successor. T12 is followed by T12 #2, and a slot's third tool is DMU 50 T12 #3."""
    if tool_log.slot:
        return _free_name(book, tool_log.slot.name, len(book.register.slots.get(tool_log.slot.id, ())) + 1)
    return _free_name(book, *split_life(tool_log.name))


def _free_name(book: Logbook, stem: str, life: int) -> str:
    """A name that no tool has, or would get back if its renaming were undone."""
    names = (life_name(stem[: LONGEST_NAME - 11].rstrip(), each) for each in count(life))
    return next(name for name in names if not book.named(name) and id_of(name) not in book.tool_logs)


def _checked_name(given: str) -> str:
    name = typed.text(given, "name")
    if name.rstrip(":").casefold() in TOTALS:
        raise UserError(Problem("name", f"in a table, {shown(name)} marks a row of totals", "Choose another."))
    return name


def _identity(book: Logbook, name: str) -> dict[str, Any]:
    """Where a tool that has been renamed first had this name, entries get another for the new one."""
    if existing := book.named(name):
        remedy = f"Each life of a tool has its own name, such as {next_name(book, existing)}."
        raise ClashError(Problem("name", f"there is already a tool {shown(existing.name)}", remedy))
    if id_of(name) not in book.tool_logs:
        return {"tool": name, "is_start": True}
    return {"tool": f"{name}\n{book.journal.latest}", "name": name, "is_start": True}


def _slot_of(facts: dict[str, Any]) -> Slot | None:
    return None if facts.get("tool_number") is None else Slot(facts.get("machine"), facts["tool_number"])


def _refuse_taken_slot(book: Logbook, slot: Slot | None, allowed: ToolLog | None = None) -> None:
    holder = tool_in(book, slot)
    if slot and holder and not (allowed and allowed.is_in_use and allowed.slot == slot):
        remedy = "Change that tool, or add this one as its sister."
        raise ClashError(Problem(slot.name, f"the tool {shown(holder.name)} is in this slot", remedy))


def _questions(book: Logbook, facts: dict[str, Any], before: ToolLog | None) -> Iterator[EntryQuestion]:
    if facts.get("wear_limit_um"):
        yield from plausibility.about_limit(book, facts["wear_limit_um"], before.tool.wear_limit_um if before else None)
    if before and facts.get("cut_min"):
        yield from plausibility.about_duration(book, before, facts["cut_min"])


def _facts(book: Logbook, setup: Setup) -> dict[str, Any]:
    readers: dict[str, Callable[[Any], object]] = {
        "tool_type": lambda value: typed.spelled(book, "tool_type", value),
        "diameter_mm": lambda value: typed.amount(value, "diameter", "mm"),
        "corner_radius_mm": lambda value: typed.amount(value, "corner radius", "mm", zero=True),
        "teeth": int,
        "wear_limit_um": typed.limit_um,
        "prior_time_min": _prior_min,
        "cut_min": lambda value: typed.amount(value, f"time per {book.filed.cut_word}", "min"),
        "machine": lambda value: typed.spelled(book, "machine", value),
        "tool_number": typed.tool_number,
        "insert_edges": int,
        "insert_edge": int,
        "parameters": lambda values: _parameters(book, values),
    }
    given = {name: getattr(setup, name) for name in readers if name in setup.model_fields_set}
    return {name: None if value is None else readers[name](value) for name, value in given.items()}


def _parameters(book: Logbook, given: dict[str, typed.Typed | None]) -> dict[str, float | str | None]:
    cleared = typed.cleared_parameters(book, (name for name, value in given.items() if value is None))
    return {**cleared, **typed.parameters(book, {name: value for name, value in given.items() if value is not None})}


def _prior_min(value: typed.Typed) -> float | None:
    if str(value).strip().casefold() == UNKNOWN:
        return None
    return typed.amount(value, "earlier use", "min", zero=True)
