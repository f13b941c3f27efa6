"""Starting, changing and retiring tools. Saying the same twice changes nothing."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from pydantic import Field

from fedwear_client.store import typed
from fedwear_client.store.logbook import Logbook
from fedwear_client.store.refusals import ClashError
from fedwear_client.store.tool_log import ToolEntry, ToolLog
from fedwear_common.data.folder.entries import TOTALS
from fedwear_common.data.folder.fields import UNKNOWN
from fedwear_common.data.names import shown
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
