"""The rows of numbers in a text file, read in chunks: through Arrow where they are clean, and else cell by cell."""

import codecs
import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fedwear_common.data.formats.arrow import floats
from fedwear_common.data.formats.reader import Samples, UnreadableError
from fedwear_common.data.names import shown
from fedwear_common.data.tables.numbers import MARKS, Mark, is_missing, is_number, parse_number, seconds_of
from fedwear_common.data.tables.sheets import encoding_of, split_rows

HEAD_BYTES = 2**16
FIRST_CHUNK_BYTES = 2**14  # small, since often only a look at the start is wanted
CHUNK_BYTES = 2**22
_LONGEST_LINE = 2**16
_ROWS_PER_DAMAGED, _FEWEST_ROWS_WITH_DAMAGE = 100, 20


@dataclass(frozen=True)
class Bookmark:
    """Where a chunk begins: a position to seek, and the number of lines above it."""

    position: int
    lines_before: int


@dataclass(frozen=True)
class Chunk:
    """Some whole lines of a file.

    The digits, separators and line ends in `content` are ASCII, whatever the file's encoding.
    """

    content: bytes
    encoding: str
    lines_before: int
    next: Bookmark
    is_last: bool

    def lines(self) -> list[str]:
        """The decoded lines, without their ends."""
        return self.content.decode(self.encoding, "replace").removesuffix("\n").split("\n")


@dataclass(frozen=True)
class TextFile:
    """A text file and its encoding.

    A file that `is_plain` needs neither decoding nor other line ends, which would cost a third more time.
    """

    path: Path
    encoding: str
    is_plain: bool

    def chunks(self, header_lines: int, start: Bookmark | None) -> Iterator[Chunk]:
        """The lines below the header, or those from a bookmark on."""
        with self._open() as file:
            if start:
                file.seek(start.position)
                lines_before, size = start.lines_before, CHUNK_BYTES
            else:
                for _ in range(header_lines):
                    file.readline()
                lines_before, size = header_lines, FIRST_CHUNK_BYTES
            while read := file.read(size):
                rest = file.readline(_LONGEST_LINE)
                if len(rest) == _LONGEST_LINE:
                    raise UnreadableError(f"has a line of over {_LONGEST_LINE:,} characters")
                content = _as_bytes(read) + _as_bytes(rest)
                count = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
                following = Bookmark(file.tell(), lines_before + count)
                is_last = not file.read(1)
                yield Chunk(content, self.encoding if self.is_plain else "utf-8", lines_before, following, is_last)
                file.seek(following.position)
                lines_before, size = following.lines_before, CHUNK_BYTES

    def _open(self) -> IO[Any]:
        return self.path.open("rb") if self.is_plain else self.path.open(encoding=self.encoding, errors="replace")


def read_head(path: Path) -> tuple[TextFile, list[str]]:
    """A file, and the whole lines at its top."""
    with path.open("rb") as file:
        content = file.read(HEAD_BYTES + 4)
    encoding = encoding_of(content, path, HEAD_BYTES)
    text = content.decode(encoding, "replace").replace("\r\n", "\n")
    is_plain = codecs.lookup(encoding).name in ("ascii", "utf-8", "cp1252") and "\r" not in text[:-1]
    lines = text.replace("\r", "\n").split("\n")
    if len(content) > HEAD_BYTES:
        lines.pop()  # it may be cut short
    return TextFile(path, encoding, is_plain), lines


def _as_bytes(read: bytes | str) -> bytes:
    return read if isinstance(read, bytes) else read.encode()


_WHOLE = re.compile(r"[+-]?(0|[1-9][0-9]*)")
_FRACTION = re.compile(r"[0-9]+([eE][+-]?[0-9]+)?")


class AmbiguousRowError(ValueError):
    """A row that is sound, but has several readings."""


def join_decimals(pieces: Sequence[str], count: int) -> list[str]:
    """The `count` numbers that the pieces between the commas make. Each is two pieces, but an exact zero is one.

    >>> join_decimals(["0", "-1", "5", "0", "25"], 3)
    ['0', '-1.5', '0.25']
    """
    pieces = ",".join(pieces).rstrip(",").split(",")
    if len(pieces) == count:
        return pieces
    # Up to two readings for each count of pieces used: a second is enough to show that the row is ambiguous.
    readings: dict[int, list[list[str]]] = {0: [[]]}
    for done in range(1, count + 1):
        longer: dict[int, list[list[str]]] = {}
        for used, starts in readings.items():
            for size, number in _next_numbers(pieces[used : used + 2], in_pairs=len(pieces) == 2 * count):
                if count - done <= len(pieces) - used - size <= 2 * (count - done):
                    kept = longer.setdefault(used + size, [])
                    kept += [[*start, number] for start in starts][: 2 - len(kept)]
        readings = longer
    found = readings.get(len(pieces), [])
    if len(found) == 1:
        return found[0]
    if found:
        raise AmbiguousRowError
    raise ValueError(f"the comma is both separator and decimal mark, and this row does not make {count} numbers")


def _next_numbers(pieces: Sequence[str], *, in_pairs: bool) -> list[tuple[int, str]]:
    numbers = []
    if pieces and pieces[0] in ("0", "-0"):
        numbers.append((1, pieces[0]))
    if len(pieces) == 2 and _WHOLE.fullmatch(pieces[0]) and _FRACTION.fullmatch(pieces[1]):
        number = ".".join(pieces)
        if in_pairs or float(number):
            numbers.append((2, number))
    return numbers


_ERROR_VALUE = re.compile(r"#[A-ZÜ/0]+[!?]|#N/A|#NV|[#*?:.-]{3,}")
_ARROW_BLOCK_BYTES = 2**18  # fits the processor's cache, and gives each thread some
_CLOCK = re.compile(
    r"(?:[0-9]{1,4}[-./][0-9]{1,2}[-./][0-9]{1,4}[T ]+)?([0-9]{1,2}):([0-9]{2}):([0-9]{2}(?:[.,][0-9]+)?)"
    r" ?(?:Z|[AP]M|[+-][0-9:]{2,5})?"
)


@dataclass(frozen=True)
class Body:
    """How the numbers below `header_lines` lines are written. `columns` are the positions of the signals in a row.

    With `double_comma`, the comma is both separator and decimal mark. Rows in `header` may recur, and are skipped;
    with `remarks`, so is every row that begins with text, and so are the lines with numbers in `skipped`.

    An ambiguous row is a gap, which keeps the later samples at their times. So is a damaged row, but more than one in
    a hundred show that the file is not what it seemed, and it is refused.
    """

    file: TextFile
    header_lines: int
    separator: str
    mark: Mark
    width: int
    columns: tuple[int, ...]
    clocks: frozenset[int] = frozenset()
    double_comma: bool = False
    header: frozenset[tuple[str, ...]] = frozenset()
    remarks: bool = False
    skipped: frozenset[int] = frozenset()

    def blocks(self, indices: Sequence[int], start: int) -> Iterator[Samples]:
        """The signals with these indices from sample `start` on, a block for each chunk."""
        columns = [self.columns[index] for index in indices]
        status = self.file.path.stat()
        bookmarks = _bookmarks(self, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        sample = max((first for first in list(bookmarks) if first <= start), default=0)
        for chunk in self.file.chunks(self.header_lines, bookmarks.get(sample)):
            block = self._parse_clean(chunk.content, columns)
            if block is None:
                block = self._parse_cells(chunk, columns)
            first, sample = sample, sample + block.shape[1]
            bookmarks[sample] = chunk.next
            if sample > max(start, first):
                yield block[:, max(0, start - first) :]

    def _parse_clean(self, content: bytes, columns: Sequence[int]) -> Samples | None:
        has_quotes = b'"' in content
        if self.double_comma or (has_quotes and content.count(b'"') % 2):  # a stray one would swallow rows
            return None
        if self.separator == " ":
            content = b"\n".join(b" ".join(line.split()) for line in content.split(b"\n"))
        names = [str(column) for column in range(self.width)]
        types = {names[column]: pa.string() if column in self.clocks else pa.float64() for column in columns}
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(content),
                pyarrow.csv.ReadOptions(column_names=names, block_size=_ARROW_BLOCK_BYTES),
                pyarrow.csv.ParseOptions(delimiter=self.separator, quote_char=has_quotes and '"'),
                pyarrow.csv.ConvertOptions(
                    column_types=types, include_columns=list(types), decimal_point=self.mark, null_values=[""]
                ),
            )
        except pa.ArrowInvalid:
            return None
        # Arrow takes a row of bare separators for a sample.
        blank = re.compile(rf'^[{re.escape(self.separator)}" ]+\r?$'.encode(), re.MULTILINE)
        if any(each.null_count for each in table.columns) and blank.search(content):
            return None
        block = np.empty((len(columns), table.num_rows))
        for row, column in zip(block, columns, strict=True):
            values = table[names[column]]
            if column in self.clocks:
                row[:] = [clock_s(each) for each in values.to_pylist()]
            else:
                np.concatenate([row[:0], *map(floats, values.chunks)], out=row)
        return block

    def _parse_cells(self, chunk: Chunk, columns: Sequence[int]) -> Samples:
        rows = [[cell.strip() for cell in self._split(line)] for line in chunk.lines()]
        # Remarks may end a file, and so may a row that was cut short.
        while chunk.is_last and rows and not self._is_data(rows[-1]):
            rows.pop()
        samples, gap = [], [math.nan] * len(columns)
        rows_so_far = chunk.lines_before + len(rows) - self.header_lines
        tolerated = math.ceil(rows_so_far / _ROWS_PER_DAMAGED) if rows_so_far >= _FEWEST_ROWS_WITH_DAMAGE else 0
        for line, row in enumerate(rows, chunk.lines_before + 1):
            if not any(row) or is_comment(row) or tuple(row) in self.header or line in self.skipped:
                continue
            if self.remarks and row[0] and not is_number(row[0]):
                continue
            try:
                samples.append(self._values(row, columns))
            except AmbiguousRowError:
                samples.append(gap)
            except ValueError as error:
                if _is_heading(row) or not tolerated:
                    raise UnreadableError(str(error), self._remedy(), line) from error
                tolerated -= 1
                samples.append(gap)
        return np.array(samples, dtype=np.float64).reshape(-1, len(columns)).T

    def _split(self, line: str) -> list[str]:
        if '"' in line:
            try:
                return next(split_rows(line, self.separator))
            except csv.Error:
                return [line]
        return line.split(None if self.separator == " " else self.separator)

    def _is_data(self, row: Sequence[str]) -> bool:
        if len(row) <= max(self.columns) and not self.remarks:
            return False
        first = next((row[column] for column in self.columns if column < len(row) and row[column]), None)
        return first is not None and (is_sample(first) or is_missing(first))

    def _values(self, row: list[str], columns: Sequence[int]) -> list[float]:
        if self.double_comma:
            row = join_decimals(row, self.width)
        elif not self.remarks and (any(row[self.width :]) or len(row) <= max(self.columns)):
            raise ValueError(f"has {len(row)} cells, where the other rows have {self.width}")
        return [self._value(row[column]) if column < len(row) else math.nan for column in columns]

    def _value(self, cell: str) -> float:
        try:
            if self.mark == "." or "." not in cell:
                return float(cell.replace(self.mark, "."))
        except ValueError:
            pass
        for value in (*(parse_number(cell, mark) for mark in (self.mark, *MARKS)), clock_s(cell)):
            if value is not None:
                return value
        if not is_missing(cell):
            raise ValueError(f"{shown(cell)} is not a number")
        return math.nan

    def _remedy(self) -> str:
        if self.separator == ",":
            return "Correct the line, or export the file again with a semicolon or tab between the values."
        return "Correct the line, or export the file again."


def is_comment(row: Sequence[str]) -> bool:
    """Whether a row is a comment. Samples that begin with a spreadsheet's error value are none.

    >>> is_comment(["# paused", "1"]), is_comment(["#####", "1"]), is_comment(["#VALUE!", "1"]), is_comment(["#####"])
    (True, False, False, True)
    >>> is_comment(["###", "pass", "2"])
    True
    """
    if not row[0].startswith("#"):
        return False
    is_title = set(row[0]) == {"#"} and any(cell[:1].isalpha() and not _is_value(cell) for cell in row[1:])
    return is_title or not (is_error_value(row[0]) and any(map(is_sample, row[1:])))


def _is_value(cell: str) -> bool:
    return is_sample(cell) or is_missing(cell)


def is_error_value(cell: str) -> bool:
    """Whether a spreadsheet or an instrument wrote this in place of a value, as in `#VALUE!` or `--:--`."""
    return bool(_ERROR_VALUE.fullmatch(cell))


def _is_heading(row: Sequence[str]) -> bool:
    """Whether a row is words and not damaged numbers. It may begin another recording, with other units or rate."""
    return row[0].lstrip("[(")[:1].isalpha() or not any(map(is_sample, row))


@lru_cache(maxsize=16)
def _bookmarks(body: Body, *stamp: int) -> dict[int, Bookmark]:
    """Each chunk seen so far, by its first sample, so that many cuts in one long file cost one pass."""
    return {}


@lru_cache(maxsize=1024)  # finding a file's layout asks about the same cells many times
def is_sample(cell: str) -> bool:
    """Whether a cell can be a value of a signal: a number, NaN, infinity or a time of day."""
    return is_number(cell) or cell.lower().lstrip("+-") in ("nan", "inf") or clock_s(cell) is not None


def clock_s(cell: str) -> float | None:
    """The time of day in seconds. Only the steps between samples matter, so the date does not.

    >>> clock_s("2030-01-31 01:00:02,5")
    3602.5
    """
    found = _CLOCK.fullmatch(cell.strip())
    return seconds_of(*found.groups()) if found else None
