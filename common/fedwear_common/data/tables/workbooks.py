"""Excel workbooks. Formulas are never run: a cell is the value that was saved with it."""

import datetime
import re
import zipfile
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from fedwear_common.data import limits
from fedwear_common.data.names import tidy
from fedwear_common.errors import Problem, UserError

Cell = str | float
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")

_FILLED_CELL = re.compile(rb"""[<:]c\s[^<>]{0,200}?\br=["']([A-Za-z]{1,9})([0-9]{1,12})["'][^<>/]{0,200}>""")
_UNSAVED_FORMULA = re.compile(rb"""<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>""")


def read_workbook(path: Path) -> dict[str, list[list[Cell]]]:
    """The rows of each visible sheet, from A1. A merged cell's value is in every row that it spans."""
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
        archive.getinfo("xl/workbook.xml")
        cells = 0
        for member in archive.infolist():
            content = archive.read(member)
            rows = columns = 0
            for found in _FILLED_CELL.finditer(content):
                rows, columns = max(rows, int(found[2])), max(columns, _column_number(found[1]))
            cells += rows * columns
            limits.refuse_above(limits.TABLE_COLUMNS, columns, "columns", path)
            limits.refuse_above(limits.TABLE_CELLS, cells, "cells up to the last filled one", path)
            if formula := _UNSAVED_FORMULA.search(content):
                cause = f"the formula in cell {formula[1].decode()} was saved without its result"
                raise UserError(Problem(str(path), cause, "Open the workbook in Excel, and save it."))


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + letter - ord("A") + 1
    return number


def _rows(sheet: CalamineSheet) -> list[list[Cell]]:
    rows = [[_cell(value) for value in row] for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return rows


def _cell(value: object) -> Cell:
    if type(value) in (int, float):
        return float(str(value))
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()} s"
    return value.value if isinstance(value, CellError) else tidy(str(value))
