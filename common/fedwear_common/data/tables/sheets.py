"""A CSV file or a workbook as grids of cells, numbered as a spreadsheet program shows them."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from fedwear_common.data import limits
from fedwear_common.data.export import unguarded
from fedwear_common.data.names import tidy
from fedwear_common.data.tables.text import read_text, separator_of, split_rows
from fedwear_common.data.tables.workbooks import WORKBOOK_SUFFIXES, Cell, read_workbook
from fedwear_common.errors import Problem, UserError

_SAMPLE_CHARACTERS = 20_000
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[^\w\r\n]*(?:\r\n?|\n)', re.IGNORECASE)  # Excel obeys and hides this line
_TEXT_FORMULA = re.compile(r'="([^"]*)"')  # how exporters keep Excel from dropping the zeros of 007


@dataclass(frozen=True)
class Sheet:
    """`name` is that of a workbook's sheet; `separator` that of a text file."""

    path: Path
    rows: list[list[Cell]]
    name: str | None = None
    separator: str | None = None

    def place(self, row: int | None = None, column: int | None = None) -> str:
        """Where a person finds the cell with these indices, which count from 0."""
        parts = [str(self.path)]
        if self.name is not None:
            parts.append(f"sheet {self.name!r}")
        if row is not None:
            parts.append(f"row {row + 1}")
        if column is not None:
            parts.append(f"column {column_letters(column)}")
        return ", ".join(parts)


def column_letters(index: int) -> str:
    return (column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def read_sheets(path: Path, *, separator: str | None = None, encoding: str | None = None) -> list[Sheet]:
    try:
        limits.refuse_large_file(path, limits.TABLE_BYTES)
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            return [Sheet(path, rows, name=name) for name, rows in read_workbook(path).items()]
        return [text_sheet(path, read_text(path, encoding), separator)]
    except OSError as error:
        raise UserError(Problem(str(path), str(error.strerror), "Check its name and permissions.")) from error


def text_sheet(path: Path, text: str, separator: str | None = None) -> Sheet:
    if hint := _SEPARATOR_HINT.match(text):
        separator, text = separator or hint[1], text[hint.end() :]
    separator = separator or separator_of(text[:_SAMPLE_CHARACTERS])
    limits.refuse_above(limits.TABLE_ROWS, max(text.count("\n"), text.count("\r")), "rows", path)
    limits.refuse_above(limits.TABLE_CELLS, text.count(separator), "cells", path)
    sheet = Sheet(path, [], separator=separator)
    try:
        for row in split_rows(text, separator):
            if any(row[limits.TABLE_COLUMNS :]):
                limits.refuse_above(limits.TABLE_COLUMNS, len(row), "columns", sheet.place(len(sheet.rows)))
            if any("\n" in cell and _holds_rows(cell, separator, sheet) for cell in row):
                raise csv.Error
            sheet.rows.append([_cell(cell) for cell in row])
    except csv.Error as error:
        cause = "a cell runs on over the next rows, or is far too long"
        raise UserError(Problem(sheet.place(len(sheet.rows)), cause, 'Look for a " that is not closed.')) from error
    limits.refuse_above(limits.TABLE_CELLS, len(sheet.rows) * max(map(len, sheet.rows), default=0), "cells", path)
    return sheet


def _holds_rows(cell: str, separator: str, above: Sheet) -> bool:
    """Whether a stray quotation mark made one cell of what are really the table's next rows."""
    width = len(above.rows[-1]) if above.rows else 0
    return width > 1 and any(line.count(separator) == width - 1 for line in cell.split("\n")[1:])


def _cell(text: str) -> str:
    if not (text.isascii() and text.isprintable()) or " " in text:
        text = tidy(text)
    if text.startswith(("=", "'")):
        formula = _TEXT_FORMULA.fullmatch(text)
        return formula[1] if formula else unguarded(text)
    return text
