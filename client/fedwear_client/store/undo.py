"""Taking mistakes back: undoing an entry, and withdrawing, moving or merging cuts and tools.

Each is one further entry, which can be undone in its turn. Nothing is ever deleted from the logbook.
"""

from collections.abc import Iterator, Sequence

from fedwear_client.store import plausibility
from fedwear_client.store.cuts import FileKind, existing_cut, next_number
from fedwear_client.store.entries import (
    CutEntry,
    DatedEntry,
    Entry,
    MoveEntry,
    ToolEntry,
    UndoEntry,
    WithdrawalEntry,
    id_of,
)
from fedwear_client.store.journal import is_about, tools_of
from fedwear_client.store.logbook import ClashError, Logbook, NotFoundError
from fedwear_client.store.plausibility import Asking, EntryQuestion, ask
from fedwear_client.store.tool_log import ToolLog
from fedwear_client.store.tools import tool_in
from fedwear_common.data.names import counted, shown
from fedwear_common.errors import Problem

_AFTER_A_CUT = {"tool", "cut", "wear_um", "edges_um", "wear_type", "is_confirmed", "photo"}
"""A line with only these fields describes the edge after a cut, and does not say that the cut was made."""


def undo(book: Logbook, number: int, asking: Asking = "program") -> None:
    """Leave the site as if this entry had never been made. One that is already undone stays so.

    If it changed a tool, the cuts since then go to the tool before. If it started a tool or added a cut, what was
    entered about that goes with it.
    """
    with book.lock:
        if number not in book.journal.entries or number < 1:
            raise NotFoundError(Problem("entry", f"there is none with the number {number}"))
        if number not in book.journal.undone:
            entries = undoing(book, number)
            ask(_about_losses(book, entries), asking)
            _tell(book, entries)


def reinstate(book: Logbook, tool: str) -> None:
    """Put a retired tool back in use. If it was changed, the change is undone whole."""
    with book.lock:
        tool_log = book.tool_log(tool)
        if tool_log.tool.end_reason is None:
            return
        successor, change = book.successor_of(tool_log), _change_of(tool_log)
        if successor and successor.tool.end_reason:
            remedy = "Put that one back first. If it never was in the machine, withdraw it."
            raise ClashError(Problem(tool_log.name, f"its successor {successor.name} has left too", remedy))
        entries: list[Entry] = []
        if successor and change and change.number > 0:
            entries = undoing(book, change.number, hands_back=True)
        elif successor:  # the change came with the site folder
            entries = [*_handing_back(book, tool_log, successor, 0), WithdrawalEntry(tool=successor.first_name)]
        _tell(book, [*entries, ToolEntry(tool=tool_log.first_name, end_reason=None, successor=None)])


def withdraw_tool(book: Logbook, tool: str) -> None:
    """Withdraw a tool with its cuts. The tool that it replaced is back in use, or is followed by its successor."""
    with book.lock:
        if not book.is_withdrawn(tool) or book.named(tool):
            tool_log = book.tool_log(tool)
            _tell(book, [*_bridging(book, tool_log), WithdrawalEntry(tool=tool_log.first_name)])


def withdraw_cut(book: Logbook, tool: str, number: int, *, renumber_as_of: int | None = None) -> None:
    """Withdraw a cut with its reading and files.

    The other cuts keep their numbers, unless `renumber_as_of` gives the latest entry that the sender has seen. Then
    those that were only counted on from it close the gap, and that entry tells a repeated request from a new one.
    """
    with book.lock:
        tool_log = book.tool_log(tool)
        if not _has_gone(book, tool_log, number, renumber_as_of):
            existing_cut(book, tool_log, number)
            closing = () if renumber_as_of is None else _closing_gap(tool_log, number)
            book.tell(WithdrawalEntry(tool=tool_log.first_name, cut=number), *closing)


def detaching(book: Logbook, tool_log: ToolLog, number: int, file: FileKind, *, keeps_tool: bool) -> list[Entry]:
    """The lines that take an entered file from its cut. A cut or a tool that only files have made goes with it."""
    name, own = tool_log.first_name, [line for line in tool_log.lines if is_about(line, number)]
    has_more = any(not getattr(line.entry, file) for line in own)
    if has_more or file == "photo" or _is_filed(book, tool_log, [number]):
        return [CutEntry.model_validate({"tool": name, "cut": number, file: None})]
    start = book.journal.entries.get(tool_log.start.number, ()) if tool_log.start else ()
    if not keeps_tool and len(tool_log.tool.cuts) == 1 and any(getattr(line.entry, file, None) for line in start):
        return [*_bridging(book, tool_log), WithdrawalEntry(tool=name)]
    return [WithdrawalEntry(tool=name, cut=number), *_closing_gap(tool_log, number)]


def move_cut(
    book: Logbook,
    tool: str,
    number: int,
    to: str,
    to_cut: int | None,
    asking: Asking = "program",
    *,
    renumber_as_of: int | None = None,
) -> None:
    """Give a cut with its reading and files to another tool or number, by default that tool's next.

    `renumber_as_of` is as for `withdraw_cut`.
    """
    with book.lock:
        source, target = book.tool_log(tool), book.tool_log(to)
        if _has_gone(book, source, number, renumber_as_of):
            return
        existing_cut(book, source, number)
        if source is target and to_cut in (None, number):
            return
        _refuse_filed(book, source, [number])
        to_cut = next_number(book, target) if to_cut is None else to_cut
        if target.cut(to_cut) is None:
            without = book.preview(WithdrawalEntry(tool=source.first_name, cut=number))
            ask(plausibility.about_cut_number(book, without.get(target.id, target), to_cut), asking)
        elif _recorded(book, source, number) & _recorded(book, target, to_cut):
            word = book.filed.cut_word
            cause = f"{word} {to_cut} of {target.name} already has its own recording or reading"
            raise ClashError(Problem(word, cause, f"Choose another number, or withdraw that {word} first."))
        closing = () if source is target or renumber_as_of is None else _closing_gap(source, number)
        _tell(book, [MoveEntry(tool=source.first_name, cut=number, to=target.first_name, to_cut=to_cut), *closing])


def _has_gone(book: Logbook, tool_log: ToolLog, number: int, seen: int | None) -> bool:
    """Whether the cut that the sender means has already been withdrawn or moved."""
    lines = (line for line in book.journal.lines_of({tool_log.id}) if line.number not in book.journal.undone)
    leavings = [e.number for e in lines if isinstance(e.entry, WithdrawalEntry | MoveEntry) and e.entry.cut == number]
    return bool(leavings) and (tool_log.cut(number) is None or (seen is not None and leavings[-1] > seen))


def merge(book: Logbook, tool: str, into: str) -> ToolLog:
    """Give a tool's cuts to the tool that was meant, and withdraw it. Returns the tool that stays."""
    with book.lock:
        target = book.tool_log(into)
        if book.is_withdrawn(tool) and not book.named(tool):
            return target
        source = book.tool_log(tool)
        if source is target:
            raise ClashError(Problem(source.name, "a tool cannot be merged into itself", "Name the other one."))
        numbers = [cut.number for cut in source.tool.cuts]
        _refuse_filed(book, source, numbers)
        entries = [*_appending(source, numbers, target), *_bridging(book, source)]
        _tell(book, [*entries, WithdrawalEntry(tool=source.first_name)])
        return book.tool_logs[target.id]


def undoing(book: Logbook, number: int, *, hands_back: bool = False) -> list[Entry]:
    """The lines that undo an entry, and settle what was built on it."""
    lines = book.journal.entries[number]
    _refuse_if_built_on(book, lines)
    entries: list[Entry] = [*_cancelling(lines)]
    touched = sorted(book.journal.linked(tool for line in lines for tool in tools_of(line)) & book.tool_logs.keys())
    tool_logs = [book.tool_logs[each] for each in touched]
    succeeded = set()
    for old in tool_logs:
        change, new = _change_of(old), book.successor_of(old)
        if change and change.number == number and new and (hands_back or "end_reason" in change.entry.model_fields_set):
            entries += _handing_back(book, old, new, number)
            succeeded.add(new)
    for tool_log in tool_logs:
        if tool_log.start and tool_log.start.number == number:
            if tool_log not in succeeded and tool_log.successor:
                remedy = "Withdraw the tool on its page instead."
                raise ClashError(Problem(tool_log.name, "it has been replaced since", remedy))
            entries.append(WithdrawalEntry(tool=tool_log.first_name))
        elif tool_log not in succeeded:
            for cut in _cuts_made_by(book, tool_log, number):
                entries += [WithdrawalEntry(tool=tool_log.first_name, cut=cut), *_closing_gap(tool_log, cut)]
    return entries


def _cancelling(lines: Sequence[DatedEntry]) -> list[UndoEntry]:
    names = dict.fromkeys(line.entry.tool for line in lines)
    return [UndoEntry(tool=name, undoes=lines[0].number) for name in names]


def _change_of(tool_log: ToolLog) -> DatedEntry | None:
    """The line that gave a tool its present successor."""
    lines = (line for line in reversed(tool_log.lines) if "successor" in line.entry.model_fields_set)
    return next(lines, None) if tool_log.successor else None


def _handing_back(book: Logbook, old: ToolLog, new: ToolLog, number: int) -> list[Entry]:
    """The old tool never left, so it made the new one's cuts, and all that was said of the new one was said of it."""
    if _is_filed(book, new, [cut.number for cut in new.tool.cuts]):
        cause = f"the site folder lists its {book.filed.cut_unit}, so the change cannot be undone"
        raise ClashError(Problem(new.name, cause, "Correct that there."))
    moves = _appending(new, [cut.number for cut in new.tool.cuts], old)
    return [*moves, MoveEntry(tool=new.first_name, to=old.first_name, since=number)]


def _appending(source: ToolLog, numbers: Sequence[int], target: ToolLog) -> list[Entry]:
    """Cuts keep their numbers if those are free. Otherwise they follow the target's last, in number and in time."""
    shift, later_min = 0, 0.0
    if any(target.cut(number) for number in numbers) or (numbers and target.tool.cuts and numbers[0] <= 1):
        shift = target.next_number - min(numbers[0], 1)
        later_min = target.tool.cuts[-1].cutting_time_min or 0.0
    to = target.first_name
    return [MoveEntry(tool=source.first_name, cut=n, to=to, to_cut=n + shift, later_min=later_min) for n in numbers]


def _bridging(book: Logbook, leaving: ToolLog) -> list[Entry]:
    """What joins a tool's predecessor to its successor, or puts the predecessor back in use."""
    old = next((each for each in book.tool_logs.values() if each.successor == leaving.first_name), None)
    change = _change_of(old) if old else None
    if old is None or change is None:
        return []
    if leaving.tool.end_reason is None and "end_reason" in change.entry.model_fields_set:
        return [ToolEntry(tool=old.first_name, end_reason=None, successor=None)]
    return [ToolEntry(tool=old.first_name, successor=leaving.successor)]


def _cuts_made_by(book: Logbook, tool_log: ToolLog, number: int) -> list[int]:
    """The cuts of which only this entry says that they were made, the latest first."""
    saying: dict[int, set[int]] = {}
    for line in tool_log.lines:
        entry = line.entry
        if isinstance(entry, CutEntry) and entry.model_fields_set - _AFTER_A_CUT and not entry.is_detachment:
            saying.setdefault(entry.cut, set()).add(line.number)
    own = (cut for cut, numbers in saying.items() if numbers == {number})
    return sorted((cut for cut in own if not _is_filed(book, tool_log, [cut])), reverse=True)


def _closing_gap(tool_log: ToolLog, number: int) -> Iterator[MoveEntry]:
    """The cuts that were counted on from one that goes take the numbers that they would have had without it."""
    name, numbers = tool_log.first_name, [cut.number for cut in tool_log.tool.cuts]
    firsts = {line.entry.cut: line.entry for line in reversed(tool_log.lines) if isinstance(line.entry, CutEntry)}
    place = numbers.index(number)
    before = numbers[place - 1] if place else 0
    for to_cut, later in enumerate(numbers[place + 1 :], start=before + 1):
        if later not in firsts or not firsts[later].is_counted:
            return
        yield MoveEntry(tool=name, cut=later, to=name, to_cut=to_cut)


def _withdrawn_cuts(tool_log: ToolLog) -> set[int | None]:
    return {line.entry.cut for line in tool_log.lines if isinstance(line.entry, WithdrawalEntry)}


def _is_filed(book: Logbook, tool_log: ToolLog, numbers: Sequence[int]) -> bool:
    filed = book.filed_tool(tool_log)
    listed = {cut.number for cut in filed.cuts} - _withdrawn_cuts(tool_log) if filed else set()
    return not listed.isdisjoint(numbers)


def _refuse_filed(book: Logbook, tool_log: ToolLog, numbers: Sequence[int]) -> None:
    if _is_filed(book, tool_log, numbers):
        word = book.filed.cut_word
        remedy = f"Correct the table there, or withdraw the {word} here."
        raise ClashError(Problem(tool_log.name, f"a {word} that the site folder lists cannot be moved", remedy))


def _recorded(book: Logbook, tool_log: ToolLog, number: int) -> set[str]:
    cut = existing_cut(book, tool_log, number)
    return {name for name in ("recording", "wear_um") if getattr(cut, name) is not None}


def _refuse_if_built_on(book: Logbook, lines: Sequence[DatedEntry]) -> None:
    """A correction frees and fills numbers and names. Once later entries use those, it cannot be taken back."""
    places = {place for line in lines for place in _corrected_by(book, line)}
    for line in book.journal.lines_of({tool for tool, _ in places}):
        is_later = line.number > lines[0].number and line.number not in book.journal.undone
        tool, cut = id_of(line.entry.tool), getattr(line.entry, "cut", None)
        if is_later and isinstance(line.entry, ToolEntry | CutEntry) and {(tool, None), (tool, cut)} & places:
            remedy = "Undo that one first, or make the entry again."
            raise ClashError(Problem(f"entry {lines[0].number}", f"entry {line.number} builds on it", remedy))


def _corrected_by(book: Logbook, line: DatedEntry) -> Iterator[tuple[str, int | None]]:
    """Each tool and cut that a line has emptied or filled. No cut stands for the whole tool."""
    entry = line.entry
    if isinstance(entry, WithdrawalEntry | MoveEntry):
        yield id_of(entry.tool), entry.cut
    if isinstance(entry, MoveEntry):
        yield id_of(entry.to), entry.to_cut
    if isinstance(entry, UndoEntry):
        for undone in book.journal.entries[entry.undoes]:
            yield from _corrected_by(book, undone)


def _about_losses(book: Logbook, entries: Sequence[Entry]) -> Iterator[EntryQuestion]:
    """What later entries have said would go too."""
    number = next(each.undoes for each in entries if isinstance(each, UndoEntry))
    moved = {each.tool for each in entries if isinstance(each, MoveEntry) and each.cut is None}
    for entry in entries:
        if isinstance(entry, WithdrawalEntry) and entry.tool not in moved:
            tool_log = book.tool_logs[id_of(entry.tool)]
            lines = (line for line in tool_log.lines if entry.cut is None or is_about(line, entry.cut))
            later = {line.number for line in lines if isinstance(line.entry, CutEntry)} - {number}
            if later:
                word = book.filed.cut_word
                subject = tool_log.name if entry.cut is None else f"{word} {entry.cut} of {tool_log.name}"
                cause = f"it goes, and with it the {word}s, readings and files of {counted(len(later), 'later step')}"
                yield EntryQuestion(Problem(subject, cause, "Is that meant?"))


def _tell(book: Logbook, entries: Sequence[Entry]) -> None:
    """Store a correction, unless it would leave two tools with one name or in one slot."""
    changed = book.preview(*entries)
    for tool_log in filter(None, changed.values()):
        namesake, earlier = book.named(tool_log.name), book.tool_logs.get(tool_log.id)
        if namesake and namesake.id not in changed:
            cause = f"another tool is now named {shown(tool_log.name)}"
            raise ClashError(Problem(tool_log.name, cause, "Rename that one first."))
        holder = tool_in(book, tool_log.slot)
        was_there = earlier and earlier.is_in_use and earlier.slot == tool_log.slot
        if holder and tool_log.is_in_use and not was_there:
            stays = changed.get(holder.id, holder)
            if stays and stays.is_in_use and stays.slot == tool_log.slot:
                remedy = "Retire or withdraw that one first."
                raise ClashError(Problem(tool_log.name, f"its slot now holds {holder.name}", remedy))
    book.tell(*entries)
