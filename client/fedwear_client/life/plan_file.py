"""Reading a plan from a table, as shops save them, or from an NC program."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from fedwear_client.life.plan import Operation, Plan
from fedwear_common.data import limits
from fedwear_common.data.folder.cells import Notation, is_quantity, notation_of
from fedwear_common.data.folder.fields import BadCellError
from fedwear_common.data.names import name_key, shown
from fedwear_common.data.tables.numbers import is_missing
from fedwear_common.data.tables.sheets import WORKBOOK_SUFFIXES, read_sheets
from fedwear_common.data.tables.table import Heading, Table, as_text, cell_at, find_table
from fedwear_common.data.units import factor
from fedwear_common.errors import Problem, UserError

MOST_OPERATIONS = 1000
DURATION, TOTAL = "duration_min", "cutting_time_min"
_OWN_COLUMNS = (DURATION, TOTAL, "tool", "cut", "program")


def read_plan(path: Path | str, parameters: Collection[str] = (), *, with_programs: bool = True) -> Plan:
    """A CSV file or workbook has a row for each operation; any other file is the NC program of one.

    `parameters` are a model's, and help to find the header of a table that has no other column. A table from
    someone who may not read this machine's files is read without `with_programs`.
    """
    path = Path(path)
    if not path.is_file():
        raise UserError(Problem(str(path), "there is no such file", "Give --plan a table or an NC program."))
    if path.suffix.lower() not in (".csv", ".tsv", *WORKBOOK_SUFFIXES):
        return Plan((Operation(program=path, place=str(path)),))
    tables = (find_table(sheet, (*_OWN_COLUMNS, "duration", *parameters)) for sheet in read_sheets(path))
    if (table := next((each for each in tables if each and each.rows), None)) is None:
        remedy = f"Give it a row for each operation, with columns among {', '.join((DURATION, *parameters))}."
        raise UserError(Problem(str(path), "it holds no table of operations", remedy))
    limits.refuse_above(MOST_OPERATIONS, len(table.rows), "operations", path)
    if not with_programs and _column(table, "program"):
        remedy = "Remove that column and give each operation's time and parameters, or send one program by itself."
        raise UserError(Problem(table.sheet.place(), "a column `program` names files that were not sent", remedy))
    return _plan_of(table)


def _plan_of(table: Table) -> Plan:
    found = {name: _column(table, name) for name in _OWN_COLUMNS}
    own = {heading.index for heading in found.values() if heading}
    others = {_name(heading): heading for heading in table.headings if heading.index not in own}
    cells = (cell for heading in table.headings for cell in table.cells(heading) if is_quantity(cell))
    notation, time = notation_of(cells, table.sheet.separator, None), found[DURATION] or found[TOTAL]

    def text(row: int, name: str) -> str:
        return as_text(cell_at(table.sheet.rows[row], heading.index)) if (heading := found[name]) else ""

    operations = []
    for row in table.rows:
        values = {name: cell_at(table.sheet.rows[row], heading.index) for name, heading in others.items()}
        program = text(row, "program").replace("\\", "/")
        operations.append(
            Operation(
                duration_min=_minutes(table, row, time, notation) if time else None,
                parameters={name: cell for name, cell in values.items() if not is_missing(cell)},
                program=table.sheet.path.parent / program if program else None,
                tool=text(row, "tool") or None,
                place=table.sheet.place(row),
            )
        )
    if found[DURATION] is None and _holds_totals(operations, table, is_numbered=found["cut"] is not None):
        operations = [replace(each, duration_min=None, ends_at_min=each.duration_min) for each in operations]
    return Plan(tuple(operations), notation=notation)


def _column(table: Table, name: str) -> Heading | None:
    if name in (DURATION, TOTAL):
        return next(iter(table.find_stem(name)), None)
    return next((each for each in table.headings if name_key(each.name) == name), None)


def _name(heading: Heading) -> str:
    """`ap [mm]` is `ap_mm`, and so is `ap_mm [mm]`."""
    is_said = heading.unit is None or name_key(heading.name).endswith(name_key(heading.unit))
    return heading.name if is_said else f"{heading.name} {heading.unit}"


def _minutes(table: Table, row: int, heading: Heading, notation: Notation) -> float | None:
    if is_missing(cell := cell_at(table.sheet.rows[row], heading.index)):
        return None
    place = table.sheet.place(row, heading.index)
    try:
        minutes = notation.quantity(cell, "min", factor(heading.unit, "min"))
    except BadCellError as error:
        raise UserError(Problem(place, error.args[0], f"Write plain minutes, in a column named {DURATION}.")) from error
    if not 0 < minutes < 1e6:
        raise UserError(Problem(place, f"{shown(cell)} is not a possible cutting time", "Give minutes above zero."))
    return minutes


def _holds_totals(operations: Sequence[Operation], table: Table, *, is_numbered: bool) -> bool:
    """Whether cutting_time_min is the running total of cuts.csv, rather than each operation's own time."""
    series: dict[str | None, list[float]] = {}
    for operation in operations:
        series.setdefault(operation.tool, []).extend([operation.duration_min] if operation.duration_min else [])
    steps = [later - earlier for times in series.values() for earlier, later in pairwise(times)]
    if any(step <= 0 for step in steps):
        return False
    if steps and not is_numbered:
        cause = f"{TOTAL} rises from row to row, so it may be a running total or each operation's own time"
        remedy = f"Name it {DURATION} for each operation's own, or add a column `cut`, as in cuts.csv, for a total."
        raise UserError(Problem(table.sheet.place(), cause, remedy))
    return is_numbered
