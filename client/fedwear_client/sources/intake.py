"""Taking in one delivered file: a recording, a photo, or a note with a cut's facts. The file stays where it is."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from fedwear_client.sources.destination import Destination, destination_of
from fedwear_client.sources.naming import NameReader
from fedwear_client.store import files, recordings, undo
from fedwear_client.store.cuts import CutFacts, FileKind, existing_cut, note_cut, told_of
from fedwear_client.store.entries import Entry
from fedwear_client.store.logbook import ClashError, Logbook, NotFoundError
from fedwear_client.store.plausibility import Asking, about_cut_number, ask
from fedwear_client.store.recordings import PHOTO_SUFFIXES, Checked, Taken, check_recording, take_recording
from fedwear_client.store.wording import plain_problem
from fedwear_common.data import limits
from fedwear_common.data.file_names import CutKey
from fedwear_common.data.formats.catalogue import SUFFIXES
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, TooLargeError, UserError

NOTE, NOTE_BYTES = ".json", 100_000
_LIMITS = (
    dict.fromkeys(SUFFIXES, files.RECORDING_BYTES)
    | dict.fromkeys(PHOTO_SUFFIXES, files.PHOTO_BYTES)
    | {NOTE: NOTE_BYTES}
)


class SiteNames:
    """The readers of delivered names for a site folder, whose photos may be named unlike its recordings."""

    def __init__(self, site: Site) -> None:
        cuts = [(cut, CutKey(tool.name, cut.number)) for tool, cut in site.cuts()]
        self.recordings = NameReader({cut.recording.path: key for cut, key in cuts if cut.recording})
        self.photos = NameReader({cut.photo: key for cut, key in cuts if cut.photo})


@dataclass(frozen=True)
class DeliveredFile:
    """A file in the watched folder, with its `name` there. Its `stamp` holds its size and time."""

    path: Path
    name: str
    stamp: str

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()


@dataclass(frozen=True)
class Receipt:
    """Where a file went, and the number of its entry if it made one."""

    taken: Taken
    entry: int | None


def is_readable_kind(name: str) -> bool:
    """Whether a file's ending is that of a recording, a photo or a note."""
    return Path(name).suffix.lower() in _LIMITS


def take_in(book: Logbook, names: SiteNames, file: DeliveredFile) -> Receipt:
    """Enter a file of the watched folder in the logbook, under the tool and cut that its name gives."""
    _refuse_unusable(file)
    reader = names.photos if file.suffix in PHOTO_SUFFIXES else names.recordings
    written = datetime.fromtimestamp(file.path.stat().st_mtime, UTC)
    where = destination_of(book, reader, file.name, written, needs_cut=file.suffix == NOTE)
    if file.suffix not in (NOTE, *PHOTO_SUFFIXES):  # before it is read, since it may wait for long
        _ask_about_number(book, where, "program")
    with _draft(book, file) as draft:
        checked = _checked(book, file, draft, where)
        known = checked and (recordings.duplicate_of(book, checked) or recordings.filed_as(book, checked))
        if known:
            return Receipt(known, None)
        try:
            return _enter(book, file, draft, checked, where)
        except ClashError:
            if where.otherwise is None:
                raise
            return _enter(book, file, draft, checked, Destination(where.otherwise, where.cut))


def assign(
    book: Logbook, file: DeliveredFile, entry: int | None, where: Destination, asking: Asking, *, replace: bool
) -> Receipt:
    """Enter a file under the tool and cut that a person has chosen. It leaves the cut that `entry` gave it to."""
    _refuse_unusable(file)
    with _draft(book, file) as draft:
        checked = _checked(book, file, draft, where)
        with book.one_entry():
            tool_log = where.started(book)
            present = present_place(book, entry, checked)
            if present and present.tool == tool_log.name and where.cut in (None, present.cut):
                return Receipt(Taken(*present, "added"), entry)
            if not tool_log.is_in_use and (where.cut or tool_log.next_number) >= tool_log.next_number:
                remedy = f"Choose one of its {book.filed.cut_unit}."
                raise ClashError(Problem("tool", f"{tool_log.name} is not in use", remedy))
            # Whatever could refuse the file comes first, so that a refusal leaves it where it is.
            if checked:
                recordings.placed(book, tool_log, where.cut, checked, replace=replace)
                ask(recordings.questions_about(book, tool_log, where.cut or tool_log.next_number, checked), asking)
            elif file.suffix == NOTE:
                _note(book, draft, where)
                _ask_about_number(book, where, asking)
            else:
                recordings.preview(draft)
                existing_cut(book, tool_log, where.cut or max(tool_log.next_number - 1, 1))
            book.tell(*_leaving(book, file, entry, present, keeps=tool_log.name))
            return _enter(book, file, draft, checked, where, "confirmed", replace=replace)


def withdraw(book: Logbook, file: DeliveredFile, entry: int) -> None:
    """Take a file from the cut that an entry gave it to."""
    with book.lock:
        book.tell(*_leaving(book, file, entry, present_place(book, entry)))


def present_place(book: Logbook, entry: int | None, checked: Checked | None = None) -> CutKey | None:
    """The cut that has a file now, given the entry that it became."""
    if checked and (known := recordings.duplicate_of(book, checked)):
        return CutKey(known.tool, known.cut)
    found = book.cut_of_entry(entry) if entry else None
    if found is None:  # an undo may have put it back where it was before
        lines = book.journal.entries.get(entry or 0, ())
        stored = next(filter(None, (getattr(line.entry, "recording", None) for line in lines)), None)
        holder = book.register.recorded(Path(stored.file).stem) if stored and entry in book.journal.undone else None
        return CutKey(holder[0].name, holder[1]) if holder else None
    tool_log, told = found
    now = told_of(tool_log, told.cut)
    is_replaced = any(getattr(told, name) not in (None, now.get(name)) for name in ("recording", "photo"))
    return None if is_replaced else CutKey(tool_log.name, told.cut)


def _leaving(
    book: Logbook, file: DeliveredFile, entry: int | None, place: CutKey | None, keeps: str | None = None
) -> list[Entry]:
    """The lines that take a file from its place. The tool that it `keeps` stays even if it is left without cuts."""
    if place is None:
        return []
    if file.suffix == NOTE:
        return undo.undoing(book, entry) if entry else []
    kind: FileKind = "photo" if file.suffix in PHOTO_SUFFIXES else "recording"
    return undo.detaching(book, book.tool_log(place.tool), place.cut, kind, keeps_tool=place.tool == keeps)


def _enter(
    book: Logbook,
    file: DeliveredFile,
    draft: Path,
    checked: Checked | None,
    where: Destination,
    asking: Asking = "program",
    *,
    replace: bool = False,
) -> Receipt:
    """A tool that the file starts is part of the same entry, so undoing that leaves nothing behind."""
    with book.one_entry():
        lines_before = book.entries
        if checked:
            taken = take_recording(book, where.started(book).id, where.cut, checked, replace=replace, asking=asking)
        elif file.suffix == NOTE:
            facts, number = _note(book, draft, where)
            tool_log = where.started(book)
            note_cut(book, tool_log.id, number, facts, asking)
            taken = Taken(tool_log.name, number, "completed" if tool_log.cut(number) else "added")
        elif where.tool_log:
            taken = recordings.take_photo(book, where.tool_log.id, where.cut, draft)
        else:
            word = book.filed.cut_word
            raise NotFoundError(Problem(file.name, f"its tool has no {word} yet", f"It is taken in after that {word}."))
        return Receipt(taken, book.journal.latest if book.entries > lines_before else None)


def _ask_about_number(book: Logbook, where: Destination, asking: Asking) -> None:
    if where.cut is not None and not (where.tool_log and where.tool_log.cut(where.cut)):
        ask(about_cut_number(book, where.tool_log, where.cut), asking)


def _refuse_unusable(file: DeliveredFile) -> None:
    if file.suffix not in _LIMITS:
        raise UserError(
            Problem(
                file.name, "it is no recording, photo or note", "Dismiss it, or export it as .csv if it holds signals."
            )
        )
    if file.path.stat().st_size > _LIMITS[file.suffix]:
        raise TooLargeError(file.name, _LIMITS[file.suffix])


def _checked(book: Logbook, file: DeliveredFile, draft: Path, where: Destination) -> Checked | None:
    """The recording; None for a photo or a note."""
    if file.suffix in (NOTE, *PHOTO_SUFFIXES):
        return None
    return check_recording(book, draft, where.machine, f"{file.name} {file.stamp}")


@contextmanager
def _draft(book: Logbook, file: DeliveredFile) -> Iterator[Path]:
    """A file that cannot be opened is at fault; a copy that cannot be written is tried again."""
    with files.draft_of(book.folder, file.name) as draft:
        try:
            source = file.path.open("rb")
        except PermissionError as error:
            raise UserError(Problem(file.name, "the service may not read it", "Correct its permissions.")) from error
        with source, draft.open("wb") as target:
            shutil.copyfileobj(source, target)
        limits.refuse_large_file(draft, _LIMITS[file.suffix])
        yield draft


def _note(book: Logbook, draft: Path, where: Destination) -> tuple[CutFacts, int]:
    word = book.filed.cut_word
    if where.cut is None:
        raise UserError(
            Problem(str(draft), f"its name has no {word} number", f"Assign it, or name it like T12_5{NOTE}.")
        )
    try:
        return CutFacts.model_validate_json(draft.read_text(encoding="utf-8-sig", errors="replace")), where.cut
    except ValidationError as error:
        first = error.errors()[0]
        problem = plain_problem(first, str(first["loc"][0]) if first["loc"] else None, word)
        cause = f"{problem.place}: {problem.cause}" if first["loc"] else problem.cause
        remedy = f"A note is a JSON object with any of {', '.join(CutFacts.model_fields)}."
        raise UserError(Problem(str(draft), cause, remedy)) from error
