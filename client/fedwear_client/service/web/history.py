"""The logbook's entries in words, so that every correction can be traced and every mistake found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from fedwear_client.store.entries import CutEntry, Entry, MoveEntry, ToolEntry, UndoEntry, WithdrawalEntry, id_of
from fedwear_client.store.logbook import Logbook
from fedwear_client.store.wording import label_of
from fedwear_common.data.names import counted, listing

_FACTS = {
    "tool_type": "type {}",
    "diameter_mm": "diameter {} mm",
    "corner_radius_mm": "corner radius {} mm",
    "teeth": "{} teeth",
    "wear_limit_um": "limit {} µm",
    "prior_time_min": "{} min of earlier use",
    "missed_min": "up to {} min of cutting not seen",
    "cut_min": "{} min per {cut_word}",
    "cutting_time_min": "{} min in all",
    "duration_min": "{} min long",
    "machine": "machine {}",
    "tool_number": "T{}",
    "insert_edges": "{} edges per insert",
    "insert_edge": "edge {}",
    "end_reason": "retired as {}",
}
_CLEARED = {"wear_limit_um": "the site's limit", "prior_time_min": "earlier use unknown", "end_reason": "back in use"}


@dataclass(frozen=True)
class EntryState:
    """One entry of the logbook. `tool` is the id of the tool that it is about, if that is one which still exists."""

    number: int
    time: datetime
    text: str
    tool: str | None
    subject: str
    is_undo: bool
    undone_by: int | None


@dataclass(frozen=True)
class EntryList:
    """Some entries, the latest first, of `found` in all."""

    entries: list[EntryState]
    found: int


def entries_of(book: Logbook, tool: str | None, offset: int, limit: int) -> EntryList:
    """The entries about the tool with this id, which may have been withdrawn, or else about the whole site."""
    with book.lock:
        numbers = book.journal.entries if tool is None else book.journal.numbers_of(tool)
        return EntryList(
            [entry_state(book, n) for n in islice(reversed(numbers), offset, offset + limit)], len(numbers)
        )


def entry_state(book: Logbook, number: int) -> EntryState:
    """An entry in words."""
    lines = book.journal.entries[number]
    entries, first = [line.entry for line in lines], lines[0].entry
    tools = {each.tool for each in entries}
    is_bulk = len(tools) > 2 and all(isinstance(each, ToolEntry | UndoEntry) for each in entries)
    return EntryState(
        number=number,
        time=lines[0].time,
        text=_sentence(book, entries[:1] if is_bulk else entries),
        tool=id_of(first.tool) if id_of(first.tool) in book.tool_logs and not is_bulk else None,
        subject=counted(len(tools), "tool") if is_bulk else _name(book, first.tool),
        is_undo=isinstance(first, UndoEntry),
        undone_by=book.journal.undone.get(number),
    )


def _name(book: Logbook, first_name: str) -> str:
    tool_log = book.tool_logs.get(id_of(first_name))
    return tool_log.name if tool_log else first_name.partition("\n")[0]


def _sentence(book: Logbook, entries: Sequence[Entry]) -> str:
    subject, phrases, of_others = entries[0].tool, [], []
    moves: dict[tuple[str, str], list[MoveEntry]] = {}
    for entry in entries:
        if isinstance(entry, MoveEntry):
            moves.setdefault((entry.tool, entry.to), []).append(entry)
        elif isinstance(entry, UndoEntry):
            phrases.append(_undoing(book, entry))
        elif entry.tool == subject:
            phrases.append(_phrase(book, entry))
        else:
            of_others.append(f"{_name(book, entry.tool)} {_phrase(book, entry)}")
    moved = (_moving(book, own) for own in moves.values())
    text = "; ".join(dict.fromkeys(filter(None, (*phrases, *moved, *of_others))))
    return text[:1].upper() + text[1:]


def _undoing(book: Logbook, entry: UndoEntry) -> str:
    undone = book.journal.entries[entry.undoes][0].entry
    if isinstance(undone, UndoEntry):
        return f"entry {undone.undoes} holds again"
    what = f"{book.filed.cut_word} moved" if isinstance(undone, MoveEntry) else _phrase(book, undone)
    return f"entry {entry.undoes} undone ({what})"


def _moving(book: Logbook, moves: Sequence[MoveEntry]) -> str:
    cuts = [each for each in moves if each.cut is not None]
    if not cuts:
        return ""
    noun = book.filed.cut_word if len(cuts) == 1 else book.filed.cut_unit
    old, new = (listing((str(getattr(each, name)) for each in cuts), most=4) for name in ("cut", "to_cut"))
    if cuts[0].tool == cuts[0].to:
        return f"{noun} {old} renumbered {new}"
    return f"{noun} {old} of {_name(book, cuts[0].tool)} became {noun} {new} of {_name(book, cuts[0].to)}"


def _phrase(book: Logbook, entry: ToolEntry | CutEntry | WithdrawalEntry) -> str:
    word = book.filed.cut_word
    if isinstance(entry, WithdrawalEntry):
        return "withdrawn" if entry.cut is None else f"{word} {entry.cut} withdrawn"
    if isinstance(entry, CutEntry):
        return f"{word} {entry.cut}: {', '.join((*_of_cut(entry), *_facts(entry, word))) or 'added'}"
    return ", ".join(_of_tool(book, entry)) or "started"


def _of_tool(book: Logbook, entry: ToolEntry) -> Iterator[str]:
    tool_log = book.tool_logs.get(id_of(entry.tool))
    is_start = entry.is_start or bool(tool_log and tool_log.start and tool_log.start.entry is entry)  # as 0.1 told it
    if entry.is_spare:
        yield "waits as a sister tool"
    elif "is_spare" in entry.model_fields_set:
        yield "takes its turn"
    elif is_start:
        name = entry.name or entry.tool
        yield "started" if name == _name(book, entry.tool) else f"started as {name}"
    elif entry.name:
        yield f"renamed {entry.name}"
    yield from _facts(entry, book.filed.cut_word, names_cleared=not is_start)
    if entry.successor:
        yield f"replaced by {_name(book, entry.successor)}"
    elif entry.model_fields_set == {"tool", "successor"}:
        yield "no successor"
    if entry.retroactive:
        yield f"for past {book.filed.cut_unit} too"


def _of_cut(entry: CutEntry) -> Iterator[str]:
    given = entry.model_fields_set
    if "wear_um" in given:
        confirmed = " (confirmed)" if entry.is_confirmed else ""
        yield "reading withdrawn" if entry.wear_um is None else f"reading {entry.wear_um:g} µm{confirmed}"
    if entry.recording:
        yield f"recording {entry.recording.delivered_as}"
    if entry.photo:
        yield "photo"
    yield from (f"{name} taken away" for name in ("recording", "photo") if name in given and not getattr(entry, name))
    if entry.features:
        yield counted(len(entry.features), "signal value")


def _facts(entry: ToolEntry | CutEntry, cut_word: str, *, names_cleared: bool = False) -> Iterator[str]:
    for name in (name for name in _FACTS if name in entry.model_fields_set):
        value = getattr(entry, name)
        if value is not None:
            yield _FACTS[name].format(_plain(value), cut_word=cut_word)
        elif names_cleared or name == "prior_time_min":
            yield _CLEARED.get(name) or f"{label_of(name, cut_word)[0]} cleared"
    for name, each in entry.parameters.items():
        label, unit = label_of(name, cut_word)
        yield f"{label} cleared" if each is None else f"{label} {_plain(each)} {unit}".rstrip()


def _plain(value: float | str) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
