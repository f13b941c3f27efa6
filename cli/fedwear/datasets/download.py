"""A dataset as it was downloaded: its files, whether zipped or unpacked, and the rows of its tables."""

import re
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TypeVar

from fedwear_common.data import limits
from fedwear_common.data.names import shown
from fedwear_common.data.tables.numbers import Mark, is_missing, parse_number, proven_marks
from fedwear_common.data.tables.sheets import Sheet, read_sheets
from fedwear_common.data.tables.table import as_text, cell_at, find_table
from fedwear_common.errors import Problem, UserError
from fedwear_common.progress import Progress, reporting

MOST_NESTING = 3
MOST_FILES = 200_000
MOST_LISTED = 12

Key = TypeVar("Key")


@dataclass(frozen=True)
class DownloadedFile:
    """A file on disk, or a member of the archive there. `name` leads to it through folders and archives alike."""

    name: str
    path: Path
    member: tuple[zipfile.ZipFile, zipfile.ZipInfo] | None = None


@dataclass
class Download:
    """The files of a download, as an importer finds and unpacks them.

    `folder` is the site folder to be, where an importer may write. `notes` are shown to the user afterwards.
    """

    source: Path
    folder: Path
    progress: Progress
    entries: list[DownloadedFile]
    notes: list[str] = field(default_factory=list)

    def matching(self, pattern: str) -> list[tuple[re.Match[str], DownloadedFile]]:
        """The files whose path ends in `pattern`, in any letter case. Unpacked ones come last, and so win in a dict."""
        ending = re.compile(f"(?:^|/){pattern}$", re.IGNORECASE)
        in_order = sorted(self.entries, key=lambda entry: entry.member is None)
        return [(match, entry) for entry in in_order if (match := ending.search(entry.name))]

    def find(self, name: str) -> Path:
        """The file of this name, in which `*` stands for any text."""
        found = self.matching(re.escape(name).replace(r"\*", "[^/]*"))
        if not found:
            remedy = "Name the download: its zip file, or the folder that holds its files."
            raise UserError(Problem(str(self.source), f"holds no {name}", remedy))
        _, entry = found[-1]
        return self.unpacked(entry)

    def find_table(self, pattern: str) -> Path:
        """The one table of a dataset: the file that the user named, or else one whose path ends in `pattern`."""
        if self.source.is_file() and self.source.suffix.lower() != ".zip":
            return self.source
        found = self.matching(pattern)
        if not found:
            remedy = "Name the table itself, or the zip file or folder that holds it under its published name."
            raise UserError(Problem(str(self.source), "does not hold the dataset's table", remedy))
        _, entry = found[-1]
        return self.unpacked(entry)

    def recordings(self, pattern: str) -> dict[int, dict[int, Path]]:
        """The matching files, unpacked, by the numbers of tool and cut that the pattern's two groups hold."""
        entries = {(int(found[1]), int(found[2])): entry for found, entry in self.matching(pattern)}
        by_tool: dict[int, dict[int, Path]] = defaultdict(dict)
        for (tool, cut), path in self.all_unpacked(entries).items():
            by_tool[tool][cut] = path
        return by_tool

    def unpacked(self, entry: DownloadedFile) -> Path:
        """Where an entry can be read: a file stays where it is, and a member of an archive goes to the site folder."""
        return _extract(entry, self.folder / "files")

    def all_unpacked(self, entries: Mapping[Key, DownloadedFile]) -> dict[Key, Path]:
        """Where each of many entries can be read, with progress shown."""
        return {key: self.unpacked(entries[key]) for key in reporting(list(entries), "Unpacking", self.progress)}


@contextmanager
def opened(source: Path, folder: Path, progress: Progress) -> Iterator[Download]:
    """The download at `source`, with its archives open for as long as the block lasts."""
    if not source.exists():
        raise UserError(Problem(str(source), "there is no such file or folder", "Name the download."))
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        root, entries = source.resolve(), []
        paths = root.rglob("*") if root.is_dir() else [root]
        for path in paths:
            if path.is_file() and not path.is_relative_to(folder):
                on_disk = DownloadedFile(path.relative_to(root.parent).as_posix(), path)
                for entry in _within(on_disk, stack, scratch, source):
                    entries.append(entry)
                    limits.refuse_above(MOST_FILES, len(entries), "files", source)
        yield Download(source, folder, progress, sorted(entries, key=lambda entry: entry.name))


def _within(
    entry: DownloadedFile, stack: ExitStack, scratch: Path, source: Path, depth: int = 0
) -> Iterator[DownloadedFile]:
    """The entry itself or, if it is an archive, all that it holds."""
    name = PurePosixPath(entry.name)
    if name.name.startswith("._"):  # what macOS adds to an archive beside each file
        return
    if name.suffix.lower() != ".zip":
        yield entry
        return
    limits.refuse_above(MOST_NESTING, depth + 1, "archives within one another", source)
    path = _extract(entry, Path(tempfile.mkdtemp(dir=scratch)))
    with _failures_of(entry):
        archive = stack.enter_context(zipfile.ZipFile(path))
    # Measured against the file on disk, so that the ratios of nested archives cannot multiply.
    limits.refuse_expansion(entry.path, sum(member.file_size for member in archive.infolist()))
    for member in archive.infolist():
        if not member.is_dir():
            inner = (name.with_suffix("") / member.filename.replace("\\", "/").lstrip("/")).as_posix()
            yield from _within(DownloadedFile(inner, entry.path, (archive, member)), stack, scratch, source, depth + 1)


def _extract(entry: DownloadedFile, folder: Path) -> Path:
    """Unpack a member of an archive, which ZipFile keeps inside `folder` whatever its name says. A file stays put."""
    if entry.member is None:
        return entry.path
    archive, member = entry.member
    with _failures_of(entry):
        return Path(archive.extract(member, folder / Path(archive.filename or "").stem.strip(".")))


@contextmanager
def _failures_of(entry: DownloadedFile) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        remedy = "Download it again, or unpack it yourself."
        raise UserError(Problem(str(entry.path), f"cannot be unpacked ({error})", remedy)) from error


AS_PUBLISHED = "Use the file as it was published."

Column = TypeVar("Column", bound=str | int)


@dataclass(frozen=True)
class PublishedRow:
    """One row of a publisher's table. A column is given by its name, or by its index where it has none.

    `marks` are the decimal marks that the table proves. They settle whether `2.310` is two or two thousand.
    """

    sheet: Sheet
    index: int
    columns: Mapping[str, int]
    marks: Collection[Mark] = ()

    def text(self, column: str | int) -> str | None:
        """A cell's text, or None if it is empty or marked as missing."""
        cell = cell_at(self.sheet.rows[self.index], self._position(column))
        return None if is_missing(cell) else as_text(cell)

    def number(self, column: str | int) -> float | None:
        """A cell's number, with a decimal point or comma, or None if it is missing."""
        text = self.text(column)
        if text is None:
            return None
        own_mark: Mark = "," if "," in text else "."
        meanings = {parse_number(text, mark) for mark in self.marks or [own_mark]} - {None}
        if not meanings:
            raise self.error(column, f"{shown(text)} is not a number")
        if len(meanings) > 1:
            raise self.error(column, f"{shown(text)} is ambiguous, since the table has decimal points and commas")
        return meanings.pop()

    def required(self, column: str | int) -> float:
        """A cell's number, which must be there."""
        value = self.number(column)
        if value is None:
            raise self.error(column, "a number is missing")
        return value

    def numbers(self, columns: Iterable[Column]) -> dict[Column, float]:
        """The numbers in those of the columns that hold one."""
        values = {column: self.number(column) for column in columns}
        return {column: value for column, value in values.items() if value is not None}

    def largest(self, columns: Sequence[str | int]) -> float | None:
        """The largest number in the columns, such as the wear of the worst edge, or None if any is missing."""
        values = self.numbers(columns).values()
        return max(values) if len(values) == len(columns) else None

    def whole(self, column: str | int) -> int:
        """A cell's whole number, which must be there."""
        value = self.number(column)
        if value is None or not value.is_integer():
            raise self.error(column, "a whole number is missing")
        return int(value)

    def error(self, column: str | int, cause: str) -> UserError:
        """The error for a cell, which names its file, row and column."""
        return UserError(Problem(self.sheet.place(self.index, self._position(column)), cause, AS_PUBLISHED))

    def _position(self, column: str | int) -> int:
        return self.columns[column] if isinstance(column, str) else column


def read_rows(path: Path, names: Sequence[str]) -> list[PublishedRow]:
    """The rows of the file's first table, which must have columns of all these names."""
    tables = (find_table(sheet, names) for sheet in read_sheets(path))
    table = next(filter(None, tables), None)
    columns = {name: table.find(name)[0].index for name in names if table and table.find(name)}
    if table is None or len(columns) < len(names):
        lacking = [name for name in names if name not in columns]
        listed = ", ".join(lacking[:MOST_LISTED])
        if len(lacking) > MOST_LISTED:
            listed += f" and {len(lacking) - MOST_LISTED} more"
        raise UserError(Problem(str(path), f"lacks the columns {listed}", AS_PUBLISHED))
    if not table.rows:
        raise UserError(Problem(str(path), "has no rows below its header", AS_PUBLISHED))
    sheet = table.sheet
    cells = (cell_at(sheet.rows[row], column) for row in table.rows for column in columns.values())
    marks = proven_marks(cells) if sheet.separator else set()  # a workbook's numbers have no mark
    return [PublishedRow(sheet, index, columns, marks) for index in table.rows]
