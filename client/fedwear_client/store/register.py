"""The site's tools, indexed so that no page has to walk through all the lives that have ended."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple, TypeVar

from fedwear_client.store.entries import CutEntry
from fedwear_client.store.tool_log import ToolLog
from fedwear_common.data.names import natural_key

Tally = Literal["with cuts", "measured", "retired", "cuts", "readings"]
Value = TypeVar("Value")


class Register:
    """Tools by id, by name and by slot. An update replaces each mapping that others iterate, so they need no lock."""

    def __init__(self) -> None:
        self.tools: Mapping[str, ToolLog] = {}
        self.in_use: Mapping[str, ToolLog] = {}
        self.slots: Mapping[str, tuple[ToolLog, ...]] = {}
        """By the slot's id, its tools in the order in which they came."""
        self.counts: Counter[Tally] = Counter()
        self.paces_min: list[float] = []
        """How long a cut takes, for each tool of which that is known, in rising order."""
        self._words: Counter[tuple[str, str]] = Counter()
        self._names: dict[str, ToolLog] = {}
        self._recordings: dict[str, tuple[str, int]] = {}

    def named(self, name: str) -> ToolLog | None:
        """The tool of that name, in whichever letter case."""
        return self._names.get(name.casefold())

    def recorded(self, digest: str) -> tuple[ToolLog, int] | None:
        """The tool and cut that were given the recording with this content."""
        key, cut = self._recordings.get(digest, ("", 0))
        tool_log = self.tools.get(key)
        return (tool_log, cut) if tool_log else None

    def words(self, fact: str) -> list[str]:
        """The names that tools have for `machine`, `tool_type` or a parameter, in natural order."""
        return [*_in_order(tuple(word for kind, word in self._words if kind == fact))]

    def update(self, changed: Mapping[str, ToolLog | None]) -> None:
        """Put these tools in place of those with their ids. None removes one."""
        old = [self.tools[each] for each in changed if each in self.tools]
        new = [each for each in changed.values() if each]
        counts, words = self.counts.copy(), self._words.copy()
        for sign, tool_logs in ((-1, old), (1, new)):
            for tool_log in tool_logs:
                counts.update({name: sign * count for name, count in _tallies(tool_log).items()})
                words.update(dict.fromkeys(_words_of(tool_log), sign))
        self._names.update((each.name.casefold(), each) for each in new)
        self._index_recordings(changed)
        for tool_log in old:
            self._forget(tool_log, changed[tool_log.id])
        self.paces_min = _with_paces(self.paces_min, old, new)
        in_use = {key: each if each and each.is_in_use else None for key, each in changed.items()}
        self.tools, self.in_use = _replaced(self.tools, changed), _replaced(self.in_use, in_use)
        self.counts, self._words, self.slots = counts, +words, self._slots_with(old, new)

    def _forget(self, old: ToolLog, new: ToolLog | None) -> None:
        if old is new:
            return
        if self._names.get(old.name.casefold()) is old:
            del self._names[old.name.casefold()]

    def _index_recordings(self, changed: Mapping[str, ToolLog | None]) -> None:
        """All that are gone are dropped first, since a recording may have moved from one tool to another."""
        differences = {key: _changed_recordings(self.tools.get(key), new) for key, new in changed.items()}
        for key, (gone, _) in differences.items():
            for digest, cut in gone:
                if self._recordings.get(digest) == (key, cut):
                    del self._recordings[digest]
        for key, (_, come) in differences.items():
            self._recordings.update((digest, (key, cut)) for digest, cut in come)

    def _slots_with(self, old: list[ToolLog], new: list[ToolLog]) -> Mapping[str, tuple[ToolLog, ...]]:
        gone = set(old)
        arrived: dict[str, list[ToolLog]] = defaultdict(list)
        for tool_log in (*old, *new):
            if tool_log.slot:
                arrived[tool_log.slot.id] += [tool_log] if self.tools.get(tool_log.id) is tool_log else []
        changed = {}
        for slot, own in arrived.items():
            staying = (each for each in self.slots.get(slot, ()) if each not in gone)
            changed[slot] = tuple(sorted({*staying, *own}, key=turn_of)) or None
        return _replaced(self.slots, changed)


class Turn(NamedTuple):
    """Orders a slot's tools: the site folder's by name, the others as they went into use, and then the spares."""

    is_spare: bool
    is_started: bool
    order: object


def turn_of(tool_log: ToolLog) -> Turn:
    """A tool's place among those of its slot."""
    start = tool_log.start
    if tool_log.lines and tool_log.lines[0].number < 0:  # the service whose export this is had started it
        start = tool_log.lines[0]
    if start is None:
        return Turn(tool_log.is_spare, False, natural_key(tool_log.first_name))
    turns = (line for line in reversed(tool_log.tool_lines) if "is_spare" in line.entry.model_fields_set)
    return Turn(tool_log.is_spare, True, next(turns, start).number)


def _replaced(values: Mapping[str, Value], changed: Mapping[str, Value | None]) -> dict[str, Value]:
    found = dict(values)
    for key, value in changed.items():
        if value is None:
            found.pop(key, None)
        else:
            found[key] = value
    return found


def _with_paces(paces_min: list[float], old: list[ToolLog], new: list[ToolLog]) -> list[float]:
    found = paces_min.copy()
    for tool_log in old:
        if tool_log.cut_min:
            del found[bisect_left(found, tool_log.cut_min)]
    return sorted(found + [each.cut_min for each in new if each.cut_min])


def _tallies(tool_log: ToolLog) -> dict[Tally, int]:
    tool, readings = tool_log.tool, tool_log.tool.readings
    return {
        "with cuts": bool(tool.cuts),
        "measured": bool(readings),
        "retired": tool.end_reason is not None,
        "cuts": len(tool.cuts),
        "readings": readings,
    }


@lru_cache(maxsize=64)
def _in_order(words: tuple[str, ...]) -> tuple[str, ...]:
    """Every cut from a controller asks for the machines' names, which seldom change."""
    return tuple(sorted(words, key=natural_key))


def _words_of(tool_log: ToolLog) -> Iterator[tuple[str, str]]:
    """A parameter that is a number counts under the empty word."""
    for name, value in {"machine": tool_log.machine, "tool_type": tool_log.tool.tool_type}.items():
        if value:
            yield name, value
    for name, each in tool_log.parameters.items():
        yield name, each if isinstance(each, str) else ""


_Recordings = list[tuple[str, int]]
"""The digest of each, and the number of its cut."""


def _changed_recordings(old: ToolLog | None, new: ToolLog | None) -> tuple[_Recordings, _Recordings]:
    """Those to drop and those to add. Where lines were only added, the cuts before them are left alone."""
    if old and new and new.lines[: len(old.lines)] == old.lines:
        further = (line.entry for line in new.lines[len(old.lines) :])
        lowest = min((entry.cut if isinstance(entry, CutEntry) else 0 for entry in further), default=0)
        before, after = _recordings_of(old, lowest), _recordings_of(new, lowest)
        if set(before) <= set(after):
            return [], after
    return _recordings_of(old) if old else [], _recordings_of(new) if new else []


def _recordings_of(tool_log: ToolLog, lowest_cut: int = 0) -> _Recordings:
    """A recording that was completed or replaced is no longer its cut's."""
    entries = tool_log.cut_entries(lowest_cut)
    latest = {entry.cut: entry.recording for entry in entries if "recording" in entry.model_fields_set}
    return [(stored.file.partition(".")[0], cut) for cut, stored in latest.items() if stored]
