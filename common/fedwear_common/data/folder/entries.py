"""Reading one table into entries: the checked values of each row, which remember where they came from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from fedwear_common.data.folder.fields import ONLY_OF_CUTS, BadCellError, Field, fields_of, is_quantity, notation_of
from fedwear_common.data.folder.mapping import Cells, find_cells
from fedwear_common.data.folder.site_file import Column, SiteFile, TableSettings
from fedwear_common.data.names import did_you_mean, listing
from fedwear_common.data.tables.sheets import Cell
from fedwear_common.data.tables.table import Heading, Table, as_text
from fedwear_common.errors import Problem, UserError

_MOST_PER_COLUMN = 20
TOTALS = frozenset({"total", "totals", "sum", "average", "mean", "summe", "gesamt", "mittelwert"})
_FILL_IN = {"tool": "Fill it in. If it repeats the one above, set fill_down = true."}
_UNREADABLE = object()


@dataclass(frozen=True, eq=False)
class Origin:
    """A table, the columns in which it has each field, and the fields that site.toml says are given per cut."""

    table: Table
    headings: Mapping[str, tuple[Heading, ...]]
    per_cut: frozenset[str]

    def unused(self) -> list[Heading]:
        """The columns that no field is read from."""
        used = {heading.index for headings in self.headings.values() for heading in headings}
        return [heading for heading in self.table.headings if heading.index not in used]


@dataclass(frozen=True, slots=True)
class TableEntry:
    """One row of a table. `values` has a field's name only where its cell is filled and sound."""

    origin: Origin
    row: int
    values: dict[str, Any]

    def place(self, field: str | None = None) -> str:
        """Where a person finds the row, or its cell for this field."""
        return _place(self.origin.table, self.row, next(iter(self.origin.headings.get(field or "", ())), None))


def read_entries(
    table: Table, site: SiteFile, settings: TableSettings, keys: Sequence[str], problems: list[Problem]
) -> list[TableEntry]:
    """An entry for each row that has all of `keys`. What is wrong is added to `problems`."""
    fields = [field for field in fields_of(site) if "cut" in keys or field.name not in ONLY_OF_CUTS]
    found = _find_fields(table, fields, settings, keys, problems)
    if not all(found.get(key) for key in keys):
        return []
    rows = _data_rows(table, found, keys, problems)
    fields = [field for field in fields if found.get(field.name)]
    numeric = {field.name for field in fields if field.is_numeric(found[field.name][0].cells)}
    cells = {each.cells[row] for name in numeric for each in found[name] for row in rows}
    notation = notation_of(cells, table.sheet.separator, settings.decimal)

    headings = {name: tuple(each.heading for each in edges if each.heading) for name, edges in found.items() if edges}
    origin = Origin(table, headings, frozenset(name for name, column in settings.columns.items() if column.per_cut))
    entries = [TableEntry(origin, table.rows[row], {}) for row in rows]
    for field in fields:
        names = {old.casefold(): new for old, new in site.categories.get(field.name, {}).items()}
        edges = []
        for each in found[field.name]:
            convert = partial(field.from_text, names)
            if field.name in numeric:
                convert = partial(field.from_number, notation, each.to_unit)
            edges.append(_convert(table, each, rows, convert, problems))
        combine = fmean if settings.columns.get(field.name, Column()).edges == "mean" else max
        for entry, *values in zip(entries, *edges, strict=True):
            sound = [value for value in values if value is not None and value is not _UNREADABLE]
            if sound:
                entry.values[field.name] = combine(sound) if len(sound) > 1 else sound[0]
    return [entry for entry in entries if all(key in entry.values for key in keys)]


def _find_fields(
    table: Table, fields: Sequence[Field], settings: TableSettings, keys: Sequence[str], problems: list[Problem]
) -> dict[str, list[Cells]]:
    found: dict[str, list[Cells]] = {}
    for field in fields:
        column = settings.columns.get(field.name, Column())
        tools = found["tool"][0].cells if found.get("tool") else ()
        try:
            found[field.name] = find_cells(table, field, column, tools)
        except UserError as error:
            problems += error.problems
            continue
        if field.name in keys and not found[field.name]:
            names = [heading.name for heading in table.headings]
            remedy = f"{did_you_mean(field.name, names)}Name it in site.toml; the columns are {listing(names)}."
            problems.append(Problem(table.sheet.place(table.header_row), f"no column {field.name!r}", remedy))
    return found


def _data_rows(
    table: Table, found: Mapping[str, list[Cells]], keys: Sequence[str], problems: list[Problem]
) -> list[int]:
    """Positions in `table.rows`, less remarks and totals, and less the rows that are reported here."""
    columns = [each.cells for edges in found.values() for each in edges if each.heading]
    width = max(len(table.sheet.rows[table.header_row]), table.headings[-1].index + 1)
    rows, faults = [], []
    for position, row in enumerate(table.rows):
        cells = table.sheet.rows[row]
        empty = [key for key in keys if found[key][0].cells[position] == ""]
        first = as_text(next(cell for cell in cells if cell != ""))
        if first.rstrip(":").casefold() in TOTALS or (empty and _is_remark(cells, columns, position)):
            continue
        if table.sheet.separator == "," and any(cells[width:]):
            remedy = "A decimal comma may have split a number: use a point, or put the cell in quotes."
            faults.append(Problem(table.sheet.place(row), f"has {len(cells)} cells, but the header {width}", remedy))
        elif empty:
            remedy = _FILL_IN.get(empty[0], "Fill it in.")
            faults.append(Problem(_place(table, row, found[empty[0]][0].heading), f"no {empty[0]} is given", remedy))
        else:
            rows.append(position)
    problems += capped(faults)
    return rows


def _is_remark(cells: Sequence[Cell], columns: Sequence[Sequence[Cell]], position: int) -> bool:
    """A line of text by itself, or a row with nothing in the columns that are read."""
    first, *others = (cell for cell in cells if cell != "")
    is_text = as_text(first).startswith("# ") or not (others or is_quantity(first))
    return is_text or all(column[position] == "" for column in columns)


def _convert(
    table: Table, column: Cells, rows: Sequence[int], convert: Callable[[Cell], object], problems: list[Problem]
) -> list[Any]:
    known: dict[Cell, object] = {}
    faults = []
    for row in rows:
        cell = column.cells[row]
        if known.get(cell, _UNREADABLE) is _UNREADABLE:
            try:
                known[cell] = convert(cell)
            except ValueError as error:
                remedy = error.remedy if isinstance(error, BadCellError) else "Correct it."
                faults.append(Problem(_place(table, table.rows[row], column.heading), str(error), remedy))
                known[cell] = _UNREADABLE
    problems += capped(faults, 1 if column.to_unit is None else _MOST_PER_COLUMN)
    return [known[column.cells[row]] for row in rows]


def capped(problems: Iterable[Problem], most: int = _MOST_PER_COLUMN) -> list[Problem]:
    """The first problems and a count of the rest, so that one mistake made in every row does not bury the others."""
    problems = list(problems)
    if len(problems) <= most + 1:
        return problems
    return [*problems[:most], Problem(problems[most].place, f"{len(problems) - most:,} more like this from here on")]


def _place(table: Table, row: int, heading: Heading | None) -> str:
    return table.sheet.place(row) if heading is None else f"{table.sheet.place(row, heading.index)} ({heading.name})"
