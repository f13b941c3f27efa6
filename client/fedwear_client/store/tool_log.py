"""One tool as the service knows it, and the slot that it sits in."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from fedwear_client.store.entries import CutEntry, DatedEntry, ToolEntry, WithdrawalEntry, id_of
from fedwear_common.data.names import natural_key
from fedwear_common.data.site import Cut, Tool

if TYPE_CHECKING:
    from fedwear_client.store.overlay import Draft

SETUP_OF_TOOL = ("tool_type", "diameter_mm", "corner_radius_mm", "teeth", "wear_limit_um", "tool_number")
"""The fields of a `Tool` that its successor takes over."""


class Slot(NamedTuple):
    """A T number on a machine. Tools follow each other in it. A shop with one machine need not name that."""

    machine: str | None
    tool_number: int

    @property
    def name(self) -> str:
        """As an operator says it: `DMU 50 T12`."""
        return f"{self.machine or ''} T{self.tool_number}".lstrip()

    @property
    def id(self) -> str:
        """Safe in any address."""
        return id_of(self.name)


def life_name(stem: str, life: int) -> str:
    """The name of the first, second or later tool that goes by one name, such as its slot's.

    >>> life_name(Slot("DMU 50", 12).name, 1), life_name("T12", 3)
    ('DMU 50 T12', 'T12 #3')
    """
    return stem if life == 1 else f"{stem} #{life}"


def split_life(name: str) -> tuple[str, int]:
    """The inverse of `life_name`."""
    numbered = re.fullmatch(r"(.+) #([0-9]{1,9})", name)
    return (numbered[1], int(numbered[2])) if numbered else (name, 1)


@dataclass(frozen=True, eq=False)
class ToolLog:
    """A tool as the service knows it, with the entries that stand for it.

    Entries call it by its `first_name`. So it is with its `successor`, which took over the `handover`.
    `parameters`, `machine` and `cut_min` are what the next cut gets, unless it brings its own.
    A spare is a sister tool that waits for its turn in the slot. An insert is at edge `insert_edge` of `insert_edges`.
    `derived` are the cuts whose total time nobody stated. If `is_time_guessed`, the latest rests on other tools' cuts,
    as do those in `guesses_min`.
    """

    id: str
    first_name: str
    tool: Tool
    lines: tuple[DatedEntry, ...]
    tool_lines: tuple[DatedEntry, ...]  # those about the tool itself
    highest_cuts: tuple[int, ...]  # for each line, the highest cut that it or an earlier one is about
    is_filed: bool
    parameters: Mapping[str, float | str]
    machine: str | None
    cut_min: float | None
    stated_cut_min: float | None
    successor: str | None
    handover: ToolEntry | None
    is_spare: bool
    insert_edges: int | None
    insert_edge: int | None
    derived: frozenset[int]
    is_time_guessed: bool
    guesses_min: Mapping[int, float]

    @property
    def name(self) -> str:
        return self.tool.name

    @cached_property
    def sort_key(self) -> tuple[object, ...]:
        """Orders tools by name, with T2 before T10."""
        return natural_key(self.name)

    @property
    def is_in_use(self) -> bool:
        """Whether it is neither retired nor waiting for its turn."""
        return self.tool.end_reason is None and not self.is_spare

    @cached_property
    def slot(self) -> Slot | None:
        """Where it sits or sat, if it has a T number."""
        return None if self.tool.tool_number is None else Slot(self.machine, self.tool.tool_number)

    @property
    def changed(self) -> datetime | None:
        """The time of its latest entry."""
        return self.lines[-1].time if self.lines else None

    @property
    def changed_s(self) -> float:
        """The same as a Unix time, to order tools by. It is 0 for a tool without entries."""
        return self.changed.timestamp() if self.changed else 0.0

    @property
    def start(self) -> DatedEntry | None:
        """The line that started it, unless it is the site folder's."""
        lines = (line for line in self.lines if not isinstance(line.entry, WithdrawalEntry))
        return None if self.is_filed else next(lines)

    @property
    def setup(self) -> ToolEntry:
        """What a successor would take over now."""
        return setup_of(self)

    @property
    def readings(self) -> dict[int, CutEntry]:
        """For each cut whose reading was entered, the line that gave its edges."""
        return {entry.cut: entry for entry in self.cut_entries() if "edges_um" in entry.model_fields_set}

    def cut(self, number: int) -> Cut | None:
        """The cut of this number, if it has one."""
        row = self.row_of(number)
        return None if row is None else self.tool.cuts[row]

    def row_of(self, number: int) -> int | None:
        """That cut's place among the tool's cuts."""
        row = self.cuts_before(number)
        return row if row < len(self.tool.cuts) and self.tool.cuts[row].number == number else None

    def cuts_before(self, number: int) -> int:
        """How many of its cuts have a lower number."""
        return bisect_left(self.tool.cuts, number, key=attrgetter("number"))

    def cut_entries(self, lowest: int = 0) -> list[CutEntry]:
        """What was told about its cuts from this number on, in order."""
        entries = (line.entry for line in self.lines[bisect_left(self.highest_cuts, lowest) :])
        return [entry for entry in entries if isinstance(entry, CutEntry) and entry.cut >= lowest]

    @property
    def next_number(self) -> int:
        """The number of the cut that it will make next."""
        return self.tool.cuts[-1].number + 1 if self.tool.cuts else 1


def setup_of(state: "ToolLog | Draft") -> ToolEntry:
    """What a successor would take over."""
    facts = {name: getattr(state.tool, name) for name in SETUP_OF_TOOL}
    facts |= {name: getattr(state, name) for name in ("cut_min", "machine", "insert_edges")}
    known = {name: value for name, value in facts.items() if value is not None}
    return ToolEntry(tool=state.first_name, parameters=dict(state.parameters), **known)
