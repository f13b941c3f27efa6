"""Finding a field's cells in a table, and their unit: under the field's own name, or as site.toml maps it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import PureWindowsPath

from fedwear_common.data.file_names import running_counts
from fedwear_common.data.folder.fields import (
    Field,
    seem_turned_into_hours,
)
from fedwear_common.data.folder.site_file import Column
from fedwear_common.data.names import did_you_mean, listing
from fedwear_common.data.tables.numbers import is_missing
from fedwear_common.data.tables.sheets import Cell, column_letters
from fedwear_common.data.tables.table import Heading, Table, as_text
from fedwear_common.data.units import factor, quantity_of
from fedwear_common.errors import Problem, UserError

_PLACEHOLDER = re.compile(r"\{([^{}]+?)(?::0([1-9]))?\}")
_OWN_PLACEHOLDERS = frozenset({"file", "sheet", "block", "count"})
DITTO_MARKS = frozenset({"", '"', "''", '-"-', "〃", "„", "“", "”", "dto", "dto.", "dito", "ditto"})
_NEVER_IGNORED = ("wear_um", "cutting_time_min", "wear_limit_um", "prior_time_min")


@dataclass(frozen=True)
class Cells:
    """One column of a field. `to_unit` brings its numbers to the field's unit; None where its own is unknown."""

    heading: Heading | None
    cells: list[Cell]
    to_unit: float | None = 1.0


def names_in_header(fields: Sequence[Field], columns: Mapping[str, Column]) -> set[str]:
    """What the header of a table with these fields is likely to say."""
    names = {field.name for field in fields if field.name not in columns}
    for name, column in ((field.name, columns[field.name]) for field in fields if field.name in columns):
        if column.value is None:
            names |= {each for each in column.column or (name,) if isinstance(each, str)}
        names |= {found[1] for found in _PLACEHOLDER.finditer(str(column.value))} - _OWN_PLACEHOLDERS
    return names


def find_cells(table: Table, field: Field, column: Column, tools: Sequence[Cell] = ()) -> list[Cells]:
    """The columns that hold a field: none where the table lacks it, and one for each edge where wear has several."""
    if column.value is not None:
        to_unit = column.factor or factor(column.unit or field.unit, field.unit)
        return [Cells(None, _from_template(table, column.value, tools), to_unit)]
    if column.column:
        headings = [heading for name in column.column for heading in _named(table, name)]
    else:
        headings = table.find(field.name) or [each for each in table.find_stem(field.name) if _holds(each, field)]
    if len(headings) > 1 and not column.edges:
        raise _ambiguous(table, field.name, headings)
    found = []
    for heading in headings:
        cells = table.cells(heading)
        if column.fill_down:
            cells = list(accumulate(cells, _or_above))
        if column.folder:
            cells = [_in_folder(column.folder, cell) for cell in cells]
        if quantity_of(field.unit) == "time":
            _refuse_turned_into_hours(table, heading, cells, column.unit or heading.unit or heading.suffix_unit)
        found.append(Cells(heading, cells, _to_unit(table, heading, field, column)))
    return found


def _in_folder(folder: str, cell: Cell) -> str:
    return "" if is_missing(cell) else f"{folder}/{PureWindowsPath(str(cell)).name}"


def _or_above(above: Cell, cell: Cell) -> Cell:
    return above if cell in DITTO_MARKS else cell


def _holds(heading: Heading, field: Field) -> bool:
    return field.name in _NEVER_IGNORED or (field.unit is not None and factor(heading.unit, field.unit) is not None)


def _named(table: Table, name: str | int) -> list[Heading]:
    headings = table.find(name)
    if headings:
        return headings
    names = [heading.name for heading in table.headings]
    remedy = f"{did_you_mean(str(name), names)}Its columns are {listing(names)}."
    raise UserError(Problem(table.sheet.place(table.header_row), f"no column {name!r}, which site.toml names", remedy))


def _ambiguous(table: Table, name: str, headings: Sequence[Heading]) -> UserError:
    cause = f"{name} could be column {' or '.join(column_letters(each.index) for each in headings)}"
    edges = ' If they are edges, add edges = "worst" or "mean".' if name == "wear_um" else ""
    remedy = f"Rename one, or give the right one's number in site.toml, like {name} = {headings[0].index + 1}.{edges}"
    return UserError(Problem(table.sheet.place(table.header_row), cause, remedy))


def _refuse_turned_into_hours(table: Table, heading: Heading, cells: Sequence[Cell], unit: str | None) -> None:
    if seem_turned_into_hours(cells, unit):
        cause = f"{heading.name!r} has no seconds in any time, so a spreadsheet may have taken 1:30 for 90 minutes"
        remedy = (
            "Type the times in full, like 0:01:30, or as plain numbers. "
            "If they do begin with hours, change the column's unit to [h:mm]."
        )
        raise UserError(Problem(table.sheet.place(table.header_row, heading.index), cause, remedy))


def _to_unit(table: Table, heading: Heading, field: Field, column: Column) -> float | None:
    if column.factor or (field.unit is None and column.unit is None):
        return column.factor or 1.0
    place = table.sheet.place(table.header_row, heading.index)
    in_name = heading.suffix_unit if factor(heading.suffix_unit, field.unit) else None
    stated = [unit for unit in (column.unit, heading.unit, in_name) if unit]
    if not field.is_standard and not column.unit:
        # The end of a parameter's name may only look like a unit, as in force_min.
        stated = [unit for unit in stated if quantity_of(unit) == quantity_of(field.unit)] or [field.unit or ""]
    if not stated:
        return None
    others = [unit for unit in stated if factor(unit, stated[0]) != 1]
    if others:
        cause = f"{heading.name!r} is said to be in {stated[0]} and in {others[0]}"
        raise UserError(Problem(place, cause, "Make the header and site.toml agree on one unit."))
    to_unit = factor(stated[0], field.unit)
    if to_unit is None:
        cause = f"{heading.name!r} is in {stated[0]}, which does not convert to {field.name}"
        raise UserError(Problem(place, cause, "Name another column, or give a factor in site.toml."))
    return to_unit


def _from_template(table: Table, value: str | float, tools: Sequence[Cell]) -> list[Cell]:
    """Fill in `{file}`, `{sheet}`, `{block}`, `{count}` and the names of columns. An empty cell empties the result."""
    if not isinstance(value, str):
        return [value] * len(table.rows)
    sources = {found[1]: _placeholder(table, found[1], tools) for found in _PLACEHOLDER.finditer(value)}

    def fill(row: int) -> str:
        if any(cells[row] == "" for cells in sources.values()):
            return ""
        return _PLACEHOLDER.sub(lambda found: as_text(sources[found[1]][row]).zfill(int(found[2] or 0)), value)

    return [fill(row) for row in range(len(table.rows))]


def _placeholder(table: Table, name: str, tools: Sequence[Cell]) -> Sequence[Cell]:
    if name in ("file", "sheet"):
        return [(name == "sheet" and table.sheet.name) or table.sheet.path.stem] * len(table.rows)
    if name == "block":
        return [table.titles.get(row, "") for row in table.rows]
    if name == "count":
        names = (as_text(tool).casefold() for tool in tools or [""] * len(table.rows))
        return [float(count) for count in running_counts(names)]
    headings = _named(table, name)
    if len(headings) > 1:
        raise _ambiguous(table, name, headings)
    return table.cells(headings[0])
