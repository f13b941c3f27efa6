"""Joining the entries of all tables by tool and cut, and the mistakes that show only then."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from fedwear_common.data.folder.entries import Origin, TableEntry
from fedwear_common.data.folder.fields import OF_TOOL
from fedwear_common.data.folder.site_file import SiteFile
from fedwear_common.data.names import name_key, shown, usual_spellings
from fedwear_common.data.tables.numbers import scaled
from fedwear_common.errors import Problem, capped

_NOT_OF_CUT = OF_TOOL | {"date"}


@dataclass(eq=False, slots=True)
class Merged:
    """What all tables say about one cut, or about one tool."""

    entries: list[TableEntry] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)

    def entry(self, name: str) -> TableEntry:
        """The first entry that gives this field, or else the first of all."""
        return next((each for each in self.entries if name in each.values), self.entries[0])

    def place(self, name: str) -> str:
        """Where a person finds the cell that gave this field."""
        return self.entry(name).place(name)

    def add(self, entry: TableEntry, names: Iterable[str], subject: str) -> list[Problem]:
        """Take these fields from an entry. Returns a problem for each that contradicts an earlier entry."""
        problems: list[Problem] = []
        if not self.entries:
            self.entries, self.values = [entry], {name: entry.values[name] for name in names}
            return problems
        for name in names:
            known, value = self.values.setdefault(name, entry.values[name]), entry.values[name]
            if known != value:
                cause = f"{subject} has {name} {shown(value)} here, but {shown(known)} in {self.place(name)}"
                remedy = "Make them agree, or give the tools their own names."
                problems.append(Problem(entry.place(name), cause, remedy))
        self.entries.append(entry)
        return problems


@dataclass
class MergedTool:
    """What the tables say about a tool itself, and about each of its cuts by number."""

    facts: Merged = field(default_factory=Merged)
    cuts: dict[int, Merged] = field(default_factory=dict)


def merge(entries: Sequence[TableEntry], settings: SiteFile, problems: list[Problem]) -> dict[str, MergedTool]:
    """The entries joined, by name of tool.

    An entry without a cut is a row of tools.csv, and holds for all of the tool's cuts.
    """
    _unify_case(entries, "machine", official=settings.machines)
    for name in ("tool", "site", "tool_type", *settings.parameters):
        _unify_case(entries, name)
    tools: dict[str, MergedTool] = defaultdict(MergedTool)
    twice, conflicts = [], []
    for entry in entries:
        name, number = entry.values["tool"], entry.values.get("cut")
        tool = tools[name]
        subject, merged = f"tool {name!r}", tool.facts
        if number is not None:
            subject, merged = f"cut {number} of {subject}", tool.cuts.setdefault(number, Merged())
        earlier = [each.row for each in merged.entries if each.origin is entry.origin]
        if earlier:
            cause = f"{subject} is listed twice: also in row {earlier[0] + 1}"
            remedy = "Remove or renumber one. Where fresh tools keep the name, set reused = true for the wear log."
            twice.append(Problem(entry.place("cut"), cause, remedy))
        elif number is None:
            conflicts += merged.add(entry, entry.values, subject)
        else:
            conflicts += merged.add(entry, entry.values.keys() - _NOT_OF_CUT, subject)
            facts = {key: entry.values[key] for key in OF_TOOL & entry.values.keys()}
            if not facts.items() <= tool.facts.values.items():
                conflicts += tool.facts.add(entry, sorted(facts), f"tool {name!r}")[:1]
    problems += capped(twice) + capped(conflicts) + capped(_respelt_tools(entries))
    return dict(tools)


def _unify_case(entries: Sequence[TableEntry], name: str, official: Iterable[str] = ()) -> None:
    texts = [each for each in entries if isinstance(each.values.get(name), str)]
    usual = usual_spellings(each.values[name] for each in texts)
    preferred = {each.casefold(): each for each in official}
    usual = {text: preferred.get(text.casefold(), spelling) for text, spelling in usual.items()}
    for entry in texts:
        entry.values[name] = usual[entry.values[name]]


def _respelt_tools(entries: Sequence[TableEntry]) -> list[Problem]:
    """A spreadsheet makes 7 of 007. Within one table those are two tools; across tables it is a slip."""
    first: dict[str, dict[Origin, TableEntry]] = defaultdict(dict)
    for entry in entries:
        first[entry.values["tool"]].setdefault(entry.origin, entry)
    alike: dict[str, str] = {}
    problems = []
    for name, origins in first.items():
        other = alike.setdefault(name_key(re.sub(r"(?<![0-9])0+(?=[0-9])", "", name)), name)
        if not origins.keys() & first[other].keys():
            entry, other_entry = next(iter(origins.values())), next(iter(first[other].values()))
            cause = f"tool {name!r} looks like {other!r} in {other_entry.place('tool')}"
            problems.append(Problem(entry.place("tool"), cause, "Spell it the same way, in a cell formatted as text."))
    return problems


_LEAST_WEAR_UM = 3  # no shop's microscope resolves less, and no tool wears as many millimetres


def add_up_times(cuts: Sequence[Merged]) -> Iterator[Problem]:
    """Turn cutting times that are given per cut into totals."""
    name = "cutting_time_min"
    timed = [cut for cut in cuts if name in cut.values and cut.entry(name).origin.column(name).per_cut]
    if not timed:
        return
    total = 0.0
    for cut in cuts[: cuts.index(timed[-1]) + 1]:
        if name not in cut.values:
            cause = f"cut {cut.values['cut']} has no cutting time, so the later totals are unknown"
            yield Problem(cut.entries[-1].place(name), cause, "Fill it in, or give the total time instead.")
        elif cut.entry(name).origin.column(name).per_cut:
            cut.values[name] = total = float(f"{total + cut.values[name]:.12g}")
        else:
            total = cut.values[name]


def implausible(cuts: Sequence[Merged]) -> Iterator[Problem]:
    """The mistakes that show only when one tool's cuts are seen together, in order."""
    yield from _wear_in_mm([cut for cut in cuts if cut.values.get("wear_um")])
    yield from _times_not_total([cut for cut in cuts if "cutting_time_min" in cut.values])
    for cut in cuts:
        if cut.values.get("end_s", float("inf")) <= cut.values.get("start_s", 0):
            yield Problem(cut.place("end_s"), "the cut ends before it starts", "Count both from the file's start.")


def _wear_in_mm(cuts: Sequence[Merged]) -> Iterator[Problem]:
    wear = [cut.values["wear_um"] for cut in cuts]
    if wear and max(wear) < _LEAST_WEAR_UM and any(value % 1 for value in wear):
        cause = f"every reading of tool {cuts[0].values['tool']!r} is under {_LEAST_WEAR_UM} µm, so they look like mm"
        yield Problem(cuts[0].place("wear_um"), cause, "Put the true unit in the heading, like wear [mm].")
        return
    for index, value in enumerate(wear):
        beside = max(wear[max(0, index - 1) : index + 2])
        if value < _LEAST_WEAR_UM and beside > max(20, 200 * value):
            cause = f"{value:g} µm beside a reading of {beside:g} µm looks like mm"
            yield Problem(cuts[index].place("wear_um"), cause, f"If so, write {scaled(value, 1000):g} or {value:g} mm.")


def _times_not_total(cuts: Sequence[Merged]) -> Iterator[Problem]:
    remedy = "It is the tool's total after each cut. If the column is per cut, set per_cut = true for it in site.toml."
    times = [cut.values["cutting_time_min"] for cut in cuts]
    if len(times) >= 3 and min(times) == max(times) > 0:
        yield Problem(cuts[1].place("cutting_time_min"), f"the cutting time stays at {times[0]:g} min", remedy)
    for cut, (before, after) in zip(cuts[1:], pairwise(times), strict=True):
        if after < before:
            cause = f"the cutting time falls from {before:g} to {after:g} min"
            yield Problem(cut.place("cutting_time_min"), cause, remedy)
            return
