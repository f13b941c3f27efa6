"""The rows of numbers in a text file: through Arrow where they are clean, and cell by cell where they are not."""

import bisect
import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fedwear_common.data.formats.arrow import floats
from fedwear_common.data.formats.double_comma import join_decimals
from fedwear_common.data.formats.reader import Samples, UnreadableError
from fedwear_common.data.names import shown
from fedwear_common.data.tables.numbers import MARKS, Mark, is_missing, is_number, parse_number
from fedwear_common.data.tables.text import split_rows

CHUNK_CHARACTERS = 2**22
_LONGEST_LINE = 2**16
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

    path: Path
    encoding: str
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
        status = self.path.stat()
        known = _chunk_starts(self, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        with self.path.open(encoding=self.encoding, errors="replace") as file:
            for _ in range(self.header_lines):
                file.readline()
            known.setdefault(0, (file.tell(), self.header_lines))
            starts = sorted(known)
            sample = starts[bisect.bisect_right(starts, start) - 1]
            position, line = known[sample]
            file.seek(position)
            while text := file.read(CHUNK_CHARACTERS):
                rest = file.readline(_LONGEST_LINE)
                if len(rest) == _LONGEST_LINE:
                    raise UnreadableError(f"has a line of over {_LONGEST_LINE:,} characters")
                text += rest
                block = self._parse_clean(text, columns)
                if block is None:
                    block = self._parse_cells(text, columns, line, is_last=len(text) < CHUNK_CHARACTERS or not rest)
                first, sample, line = sample, sample + block.shape[1], line + text.count("\n")
                known[sample] = (file.tell(), line)
                if sample > max(start, first):
                    yield block[:, max(0, start - first) :]

    def _parse_clean(self, text: str, columns: Sequence[int]) -> Samples | None:
        if self.double_comma:
            return None
        if self.separator == " ":
            text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        names = [str(column) for column in range(self.width)]
        types = {names[column]: pa.string() if column in self.clocks else pa.float64() for column in columns}
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(text.encode()),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=4 * len(text) + 1),
                pyarrow.csv.ParseOptions(delimiter=self.separator),
                pyarrow.csv.ConvertOptions(
                    column_types=types, include_columns=list(types), decimal_point=self.mark, null_values=[""]
                ),
            )
            block = np.empty((len(columns), table.num_rows))
            for row, column in zip(block, columns, strict=True):
                values = table[names[column]]
                row[:] = [clock_s(each) for each in values.to_pylist()] if column in self.clocks else floats(values)
        except (pa.ArrowInvalid, TypeError):
            return None
        # Arrow takes a row of bare separators for a sample, and a stray quotation mark can swallow rows.
        blank = re.compile(rf'^[{re.escape(self.separator)}" ]+$', re.MULTILINE)
        if any(each.null_count for each in table.columns) and blank.search(text):
            return None
        return None if '"' in text and text.count('"') % 2 else block

    def _parse_cells(self, text: str, columns: Sequence[int], lines_before: int, *, is_last: bool) -> Samples:
        lines = text.rstrip().split("\n") if is_last else text.split("\n")
        rows = [[cell.strip() for cell in self._split(line)] for line in lines]
        if is_last:
            # Remarks may end a file, and so may a row that was cut short.
            while rows and (len(rows[-1]) <= max(self.columns) or not self._is_data(rows[-1])):
                rows.pop()
        samples = []
        for line, row in enumerate(rows, lines_before + 1):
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
        first = next((row[column] for column in self.columns if row[column]), None)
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
def _chunk_starts(body: Body, *stamp: int) -> dict[int, tuple[int, int]]:
    """Position and line of each chunk seen so far, by its first sample, so that many cuts in one file cost one pass."""
    return {}


def is_sample(cell: str) -> bool:
    return is_number(cell) or cell.lower().lstrip("+-") in ("nan", "inf") or clock_s(cell) is not None


def clock_s(cell: str) -> float | None:
    """The time of day in seconds. Only the steps between samples matter, so the date does not."""
    found = _CLOCK.fullmatch(cell.strip())
    return 3600 * int(found[1]) + 60 * int(found[2]) + float(found[3].replace(",", ".")) if found else None
