"""Joining the entries of all tables by tool and cut."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from fedwear_common.data.folder.entries import Origin, TableEntry, capped
from fedwear_common.data.folder.fields import STANDARD_FIELDS
from fedwear_common.data.folder.site_file import SiteFile
from fedwear_common.data.names import name_key, shown, usual_spellings
from fedwear_common.errors import Problem

_OF_TOOL = frozenset(each.name for each in STANDARD_FIELDS if each.of_tool)


@dataclass(eq=False, slots=True)
class Merged:
    """What all tables say about one cut, or about one tool."""

    entries: list[TableEntry] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)

    def entry(self, name: str) -> TableEntry:
        return next((each for each in self.entries if name in each.values), self.entries[0])

    def place(self, name: str) -> str:
        return self.entry(name).place(name)

    def add(self, entry: TableEntry, names: Iterable[str], subject: str) -> list[Problem]:
        problems = []
        for name in names:
            known, value = self.values.setdefault(name, entry.values[name]), entry.values[name]
            if known != value:
                cause = f"{subject} has {name} {shown(value)} here, but {shown(known)} in {self.place(name)}"
                problems.append(
                    Problem(entry.place(name), cause, "Make them agree, or give the tools their own names.")
                )
        self.entries.append(entry)
        return problems


@dataclass
class MergedTool:
    facts: Merged = field(default_factory=Merged)
    cuts: dict[int, Merged] = field(default_factory=dict)


def merge(entries: Sequence[TableEntry], settings: SiteFile, problems: list[Problem]) -> dict[str, MergedTool]:
    """By name of tool. An entry without a cut is a row of tools.csv, and holds for all of the tool's cuts."""
    for name in ("tool", "machine", "site", "tool_type", *settings.parameters):
        _unify_case(entries, name, settings.machines if name == "machine" else ())
    tools: dict[str, MergedTool] = defaultdict(MergedTool)
    twice, conflicts = [], []
    for entry in entries:
        name, number = entry.values["tool"], entry.values.get("cut")
        tool = tools[name]
        subject = f"tool {name!r}" if number is None else f"cut {number} of tool {name!r}"
        merged = tool.facts if number is None else tool.cuts.setdefault(number, Merged())
        if earlier := next((each for each in merged.entries if each.origin is entry.origin), None):
            remedy = "Remove or renumber one. A tool that was indexed or reground needs a new name."
            twice.append(
                Problem(entry.place("cut"), f"{subject} is listed twice: also in row {earlier.row + 1}", remedy)
            )
        elif number is None:
            conflicts += merged.add(entry, entry.values, subject)
        else:
            conflicts += merged.add(entry, entry.values.keys() - _OF_TOOL, subject)
            if not (facts := {key: entry.values[key] for key in _OF_TOOL & entry.values.keys()}).items() <= (
                tool.facts.values.items()
            ):
                conflicts += tool.facts.add(entry, sorted(facts), f"tool {name!r}")[:1]
    problems += capped(twice) + capped(conflicts) + capped(_respelt_tools(entries))
    return dict(tools)


def _unify_case(entries: Sequence[TableEntry], name: str, official: Iterable[str]) -> None:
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
