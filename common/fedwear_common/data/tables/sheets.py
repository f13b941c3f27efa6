"""A CSV file or a workbook as grids of cells, numbered as a spreadsheet program shows them."""

import csv
import datetime
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import chardet
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from fedwear_common.data import limits
from fedwear_common.data.export import unguarded
from fedwear_common.data.names import tidy
from fedwear_common.data.tables.numbers import is_number
from fedwear_common.errors import Problem, UserError

_SEPARATORS = ("\t", ";", "|", ",")
# Left to choose among all code pages, a detector reads a short German file as Icelandic or Thai.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_PLAIN_ASCII = b"\t\n\r" + bytes(range(32, 127))


def encoding_of(content: bytes, path: Path, examined_bytes: int = limits.TABLE_BYTES) -> str:
    """The text encoding of a file's content, among those that Western European programs write."""
    if not content.translate(None, _PLAIN_ASCII):  # as most recordings are, for which the detector is slow
        return "utf-8"
    encoding = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=examined_bytes)["encoding"]
    if encoding is None:
        raise UserError(Problem(str(path), "is not a text file", "Save it as text (UTF-8), or correct its ending."))
    return encoding


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text, in the given encoding or the one that is detected."""
    content = path.read_bytes()
    try:
        return content.decode(encoding or encoding_of(content, path))
    except UnicodeError as error:
        raise UserError(Problem(str(path), f"cannot be read as text ({error})", "Save it as UTF-8.")) from error


def split_rows(text: str, separator: str) -> Iterator[list[str]]:
    """Cells of each row. A space as the separator stands for any run of blanks."""
    lines = io.StringIO(text, newline=None)
    if separator == " ":
        return (line.split() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def separator_of(sample: str, candidates: Iterable[str] = _SEPARATORS) -> str:
    """The separator that uncovers the most numbers; on a tie the earlier one, so that `1,5;2,5` is two numbers.

    >>> separator_of("1,5;2,5"), separator_of("1.5,2.5")
    (';', ',')
    """

    def merit(separator: str) -> tuple[int, int]:
        rows = [row for row in split_rows(sample, separator) if len(row) > 1]
        # `500 200` and `1,` are numbers too, but here they are what a wrong separator leaves.
        cells = (cell for row in rows for cell in row if len(cell.split()) == 1 and not cell.endswith(","))
        return sum(map(is_number, cells)), len(rows)

    present = [each for each in candidates if each in sample] or [","]
    return present[0] if len(present) == 1 else max(present, key=merit)


Cell = str | float
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")

_FILLED_CELL = re.compile(rb"""[<:]c\s[^<>]{0,200}?\br=["']([A-Za-z]{1,9})([0-9]{1,12})["'][^<>/]{0,200}>""")
_FORMULA = rb"""<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*(?:/>|>[^<]*</f>)"""
_UNSAVED_FORMULA = re.compile(_FORMULA + rb"(?:<v ?/>|<v></v>)?</c>")
# A program that writes formulas without calculating them puts 0 for their results, and asks Excel to calculate.
_UNSAVED_OR_ZERO_FORMULA = re.compile(_FORMULA + rb"(?:<v ?/>|<v>(?:0(?:\.0)?)?</v>)?</c>")
_NOT_CALCULATED = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)|calcCompleted=["'](?:0|false)""")


def read_workbook(path: Path) -> dict[str, list[list[Cell]]]:
    """The rows of each visible sheet, from A1.

    A merged cell's value is in every row that it spans. Formulas are never run: a cell is the value saved with it.
    """
    try:
        if zipfile.is_zipfile(path):
            _inspect_archive(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            return {
                each.name: _rows(workbook.get_sheet_by_name(each.name, load_merged_cells=True))
                for each in workbook.sheets_metadata
                if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible
            }
    except (UserError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in the library's Rust code is no Exception
        remedy = "Open it in Excel, and save it as .xlsx without a password."
        raise UserError(Problem(str(path), f"cannot be read as a workbook ({error})", remedy)) from error


def _inspect_archive(path: Path) -> None:
    """The library allocates every cell up to the last filled one, and ends the process if it cannot."""
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.refuse_above(limits.WORKBOOK_UNPACKED_BYTES, unpacked, "bytes once unpacked", path)
        is_calculated = not _NOT_CALCULATED.search(archive.read("xl/workbook.xml"))
        without_result = _UNSAVED_FORMULA if is_calculated else _UNSAVED_OR_ZERO_FORMULA
        cells = 0
        for member in archive.infolist():
            content = archive.read(member)
            rows = columns = 0
            for found in _FILLED_CELL.finditer(content):
                rows, columns = max(rows, int(found[2])), max(columns, _column_number(found[1]))
            cells += rows * columns
            limits.refuse_above(limits.TABLE_COLUMNS, columns, "columns", path)
            limits.refuse_above(limits.TABLE_CELLS, cells, "cells up to the last filled one", path)
            formula = without_result.search(content)
            if formula:
                cause = f"the formula in cell {formula[1].decode()} was saved without its result"
                raise UserError(Problem(str(path), cause, "Open the workbook in Excel, and save it."))


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + letter - ord("A") + 1
    return number


def _rows(sheet: CalamineSheet) -> list[list[Cell]]:
    rows = [
        [_workbook_cell(value) for value in row] for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return rows


def _workbook_cell(value: object) -> Cell:
    if type(value) in (int, float):
        return float(str(value))
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()} s"
    return value.value if isinstance(value, CellError) else tidy(str(value))


_SAMPLE_CHARACTERS = 20_000
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[^\w\r\n]*(?:\r\n?|\n)', re.IGNORECASE)  # Excel obeys and hides this line
_TEXT_FORMULA = re.compile(r'="([^"]*)"')  # how exporters keep Excel from dropping the zeros of 007


@dataclass(frozen=True)
class Sheet:
    """A grid of cells. `name` is that of a workbook's sheet; `separator` that of a text file."""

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
    """A spreadsheet's name for the column with this index.

    >>> column_letters(0), column_letters(27)
    ('A', 'AB')
    """
    if index < 0:
        return ""
    return column_letters(index // 26 - 1) + chr(ord("A") + index % 26)


def read_sheets(path: Path, *, separator: str | None = None, encoding: str | None = None) -> list[Sheet]:
    """The visible sheets of a workbook, or the one sheet that a text file is."""
    try:
        limits.refuse_large_file(path, limits.TABLE_BYTES)
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            return [Sheet(path, rows, name=name) for name, rows in read_workbook(path).items()]
        return [text_sheet(path, read_text(path, encoding), separator)]
    except OSError as error:
        raise UserError(Problem(str(path), str(error.strerror), "Check its name and permissions.")) from error


def text_sheet(path: Path, text: str, separator: str | None = None) -> Sheet:
    """The cells of delimited text. The separator is detected unless it is given."""
    hint = _SEPARATOR_HINT.match(text)
    if hint:
        separator, text = separator or hint[1], text[hint.end() :]
    separator = separator or separator_of(text[:_SAMPLE_CHARACTERS])
    limits.refuse_above(limits.TABLE_ROWS, max(text.count("\n"), text.count("\r")), "rows", path)
    limits.refuse_above(limits.TABLE_CELLS, text.count(separator), "cells", path)
    sheet = Sheet(path, [], separator=separator)
    has_quotes, cell_of = '"' in text, cache(_cell)  # cells that are alike also share their memory
    try:
        for row in split_rows(text, separator):
            if any(row[limits.TABLE_COLUMNS :]):
                limits.refuse_above(limits.TABLE_COLUMNS, len(row), "columns", sheet.place(len(sheet.rows)))
            if has_quotes and any("\n" in cell and _holds_rows(cell, separator, sheet) for cell in row):
                raise csv.Error
            sheet.rows.append([*map(cell_of, row)])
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
