"""The rows of numbers in a text file: through Arrow where they are clean, and cell by cell where they are not."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fedwear_common.data.formats.arrow import floats
from fedwear_common.data.formats.double_comma import join_decimals
from fedwear_common.data.formats.reader import Samples, UnreadableError
from fedwear_common.data.formats.text_chunks import Bookmark, Chunk, TextFile
from fedwear_common.data.names import shown
from fedwear_common.data.tables.numbers import MARKS, Mark, is_missing, is_number, parse_number
from fedwear_common.data.tables.text import split_rows

_ARROW_BLOCK_BYTES = 2**18  # fits the processor's cache, and gives each thread some
_CLOCK = re.compile(
    r"(?:[0-9]{1,4}[-./][0-9]{1,2}[-./][0-9]{1,4}[T ]+)?([0-9]{1,2}):([0-9]{2}):([0-9]{2}(?:[.,][0-9]+)?)"
    r" ?(?:Z|[AP]M|[+-][0-9:]{2,5})?"
)


@dataclass(frozen=True)
class Body:
    """How the numbers below `header_lines` lines are written. `columns` are the positions of the signals in a row.

    With `double_comma`, the comma is both separator and decimal mark. Rows in `header` may recur, and are skipped;
    with `remarks`, so is every row that begins with text.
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

    def blocks(self, indices: Sequence[int], start: int) -> Iterator[Samples]:
        columns = [self.columns[index] for index in indices]
        status = self.file.path.stat()
        bookmarks = _bookmarks(self, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        sample = max((first for first in list(bookmarks) if first <= start), default=0)
        for chunk in self.file.chunks(self.header_lines, bookmarks.get(sample)):
            block = self._parse_clean(chunk.content, columns)
            block = self._parse_cells(chunk, columns) if block is None else block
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
        samples = []
        for line, row in enumerate(rows, chunk.lines_before + 1):
            if not any(row) or row[0].startswith("#") or tuple(row) in self.header:
                continue
            if self.remarks and row[0] and not is_number(row[0]):
                continue
            try:
                samples.append(self._values(row, columns))
            except ValueError as error:
                raise UnreadableError(str(error), self._remedy(), line) from error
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
        meanings = {mark: value for mark in MARKS if (value := parse_number(cell, mark)) is not None}
        value = meanings.get(self.mark, next(iter(meanings.values()), clock_s(cell)))
        if value is None and not is_missing(cell):
            raise ValueError(f"{shown(cell)} is not a number")
        return math.nan if value is None else value

    def _remedy(self) -> str:
        if self.separator == ",":
            return "Correct the line, or export the file again with a semicolon or tab between the values."
        return "Correct the line, or export the file again."


@lru_cache(maxsize=16)
def _bookmarks(body: Body, *stamp: int) -> dict[int, Bookmark]:
    """Each chunk seen so far, by its first sample, so that many cuts in one long file cost one pass."""
    return {}


@lru_cache(maxsize=1024)  # finding a file's layout asks about the same cells many times
def is_sample(cell: str) -> bool:
    return is_number(cell) or cell.lower().lstrip("+-") in ("nan", "inf") or clock_s(cell) is not None


def clock_s(cell: str) -> float | None:
    """The time of day in seconds. Only the steps between samples matter, so the date does not."""
    found = _CLOCK.fullmatch(cell.strip())
    return 3600 * int(found[1]) + 60 * int(found[2]) + float(found[3].replace(",", ".")) if found else None
