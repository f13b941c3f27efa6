"""Reading one table into entries: the checked values of each row, which remember where they came from."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

from fedwear_common.data.file_names import CutKey
from fedwear_common.data.folder.columns import Cells, find_cells
from fedwear_common.data.folder.fields import (
    LOG_FIELDS,
    ONLY_OF_CUTS,
    BadCellError,
    Field,
    fields_of,
    is_quantity,
    notation_of,
    notation_of_counts,
)
from fedwear_common.data.folder.site_file import Column, SiteFile, TableSettings, WearLog
from fedwear_common.data.names import did_you_mean, listing, name_key
from fedwear_common.data.tables.sheets import Cell
from fedwear_common.data.tables.table import Heading, Table, as_text
from fedwear_common.errors import MOST_ALIKE, Problem, UserError, capped

_COUNTS = ("cut", "counter_at_start")
_ONLY_IF_FREE = ("tool_number", "program")
"""A shop's column of this name may be its name for the tool or the part, and is then nothing else."""
_UNMAPPED = Column()


TOTALS = frozenset({"total", "totals", "sum", "average", "mean", "summe", "gesamt", "mittelwert"})
_FILL_IN = {"tool": "Fill it in. If it repeats the one above, set fill_down = true."}
_UNREADABLE = object()


@dataclass(frozen=True, eq=False)
class Origin:
    """A table, the columns in which it has each field, and what site.toml says about it."""

    table: Table
    headings: Mapping[str, tuple[Heading, ...]]
    settings: TableSettings

    def column(self, name: str) -> Column:
        """What site.toml says about a field's column."""
        return self.settings.columns.get(name, _UNMAPPED)

    def unused(self) -> list[Heading]:
        """The columns that no field is read from."""
        used = {heading.index for headings in self.headings.values() for heading in headings}
        return [heading for heading in self.table.headings if heading.index not in used]


@dataclass(frozen=True, slots=True)
class TableEntry:
    """One row of a table. `values` has a field's name only where its cell is filled and sound.

    `written` is its tool and cut as they stand there, before the lives in a reused pocket are told apart.
    """

    origin: Origin
    row: int
    values: dict[str, Any]
    written: CutKey | None = None

    def place(self, field: str | None = None) -> str:
        """Where a person finds the row, or its cell for this field."""
        return _place(self.origin.table, self.row, next(iter(self.origin.headings.get(field or "", ())), None))


def read_entries(
    table: Table, site: SiteFile, settings: TableSettings, keys: Sequence[str], problems: list[Problem]
) -> list[TableEntry]:
    """An entry for each row that has all of `keys`. What is wrong is added to `problems`."""
    fields = [replace(field, is_required=field.name in keys) for field in table_fields(site, settings, keys)]
    found = _find_fields(table, fields, settings, keys, problems)
    if not all(found.get(key) for key in keys):
        return []
    rows = _data_rows(table, found, keys, problems, is_log=isinstance(settings, WearLog))
    fields = [field for field in fields if found.get(field.name)]
    numeric = {field.name for field in fields if field.is_numeric(found[field.name][0].cells)}
    cells = {each.cells[row] for name in numeric.difference(_COUNTS) for each in found[name] for row in rows}
    notation = notation_of(cells, table.sheet.separator, settings.decimal)

    headings = {name: tuple(each.heading for each in edges if each.heading) for name, edges in found.items() if edges}
    origin = Origin(table, headings, settings)
    records: list[dict[str, Any]] = [{} for _ in rows]
    for field in fields:
        names = {old.casefold(): new for old, new in site.categories.get(field.name, {}).items()}
        edges = []
        for each in found[field.name]:
            convert = partial(field.from_text, names)
            if field.name in _COUNTS:
                convert = partial(field.from_number, notation_of_counts(each.cells[row] for row in rows), each.to_unit)
            elif field.name in numeric:
                convert = partial(field.from_number, notation, each.to_unit)
            edges.append(_convert(table, each, rows, convert, problems))
        combine = fmean if origin.column(field.name).edges == "mean" else max
        values = edges[0] if len(edges) == 1 else [_combined(row, combine) for row in zip(*edges, strict=True)]
        for record, value in zip(records, values, strict=True):
            if value is not None and value is not _UNREADABLE:
                record[field.name] = value
        if len(edges) > 1 and field.name == "wear_um":
            _drop_partial_readings(records, [sum(each is not None for each in row) for row in zip(*edges, strict=True)])
    needed = set(keys)
    return [
        TableEntry(origin, table.rows[row], record, CutKey(record["tool"], record["cut"]) if "cut" in keys else None)
        for row, record in zip(rows, records, strict=True)
        if record.keys() >= needed
    ]


def _combined(edges: Sequence[Any], combine: Callable[[list[Any]], object]) -> object:
    sound = [value for value in edges if value is not None and value is not _UNREADABLE]
    return combine(sound) if len(sound) > 1 else next(iter(sound), None)


def _drop_partial_readings(records: Sequence[dict[str, Any]], edges_measured: Sequence[int]) -> None:
    """Where fewer edges were measured and the wear falls, the worn edges are the missing ones: that is no reading."""
    latest: dict[object, tuple[int, float]] = {}
    for record, edges in zip(records, edges_measured, strict=True):
        if "wear_um" in record:
            edges_before, before_um = latest.get(record.get("tool"), (0, 0))
            is_first_cut = record.get("cut", 2) <= 1
            if edges < edges_before and before_um / 4 < record["wear_um"] < before_um and not is_first_cut:
                del record["wear_um"]
            else:
                latest[record.get("tool")] = (edges, record["wear_um"])


def table_fields(site: SiteFile, settings: TableSettings, keys: Sequence[str]) -> list[Field]:
    """The fields that a table may have."""
    if isinstance(settings, WearLog):
        own = {*site.parameters, *site.features}
        return [*fields_of(site), *(each for each in LOG_FIELDS if each.name in settings.columns.keys() - own)]
    return [field for field in fields_of(site) if "cut" in keys or field.name not in ONLY_OF_CUTS]


def keys_of(log: TableSettings) -> tuple[str, ...]:
    """The fields that every row of a table of cuts or changes must have."""
    return ("tool",) if isinstance(log, WearLog) and log.rows == "changes" else ("tool", "cut")


def _find_fields(
    table: Table, fields: Sequence[Field], settings: TableSettings, keys: Sequence[str], problems: list[Problem]
) -> dict[str, list[Cells]]:
    found: dict[str, list[Cells]] = {}
    mapped = {name_key(str(title)) for column in settings.columns.values() for title in column.column}
    for field in fields:
        column = settings.columns.get(field.name, Column())
        if field.name in _ONLY_IF_FREE and field.name not in settings.columns and name_key(field.name) in mapped:
            continue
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
    table: Table, found: Mapping[str, list[Cells]], keys: Sequence[str], problems: list[Problem], *, is_log: bool
) -> list[int]:
    """Positions in `table.rows`, less remarks and totals, and less the rows that are reported here."""
    columns = [each.cells for edges in found.values() for each in edges if each.heading]
    width = max(len(table.sheet.rows[table.header_row]), table.headings[-1].index + 1)
    tools = Counter(found["tool"][0].cells)
    rows, faults = [], []
    for position, row in enumerate(table.rows):
        cells = table.sheet.rows[row]
        empty = [key for key in keys if found[key][0].cells[position] == ""]
        first = as_text(next(cell for cell in cells if cell != ""))
        # Where nothing but the tool is needed, a line of text would pass for a tool's name.
        may_be_remark = empty or (is_log and " " in first and tools[first] <= 1)
        if first.rstrip(":").casefold() in TOTALS or (may_be_remark and _is_remark(cells, columns, position)):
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
    cells = [column.cells[row] for row in rows]
    for row, cell in zip(rows, cells, strict=True):
        if known.get(cell, _UNREADABLE) is _UNREADABLE:
            try:
                known[cell] = convert(cell)
            except ValueError as error:
                remedy = error.remedy if isinstance(error, BadCellError) else "Correct it."
                faults.append(Problem(_place(table, table.rows[row], column.heading), str(error), remedy))
                known[cell] = _UNREADABLE
    problems += capped(faults, 1 if column.to_unit is None else MOST_ALIKE)
    return [*map(known.__getitem__, cells)]


def _place(table: Table, row: int, heading: Heading | None) -> str:
    return table.sheet.place(row) if heading is None else f"{table.sheet.place(row, heading.index)} ({heading.name})"
