"""Finding the table in a sheet: its header, which may span rows and lie below a title, and its rows of data."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from fedwear_common.data.names import name_key, split_suffix, split_unit, stated_unit
from fedwear_common.data.tables.blocks import unstack
from fedwear_common.data.tables.numbers import is_number
from fedwear_common.data.tables.sheets import Cell, Sheet
from fedwear_common.data.units import quantity_of

HEADER_SEARCH_ROWS = 100
_MOST_HEADER_ROWS = 6
_LONGEST_HEADING = 300
_LEVELS = " / "
_Cell = TypeVar("_Cell", str, Cell)


@dataclass(frozen=True)
class Heading:
    """A column's name, as one part for each row of the header, and the unit that the header gives it."""

    index: int
    parts: tuple[str, ...]
    unit: str | None

    @property
    def name(self) -> str:
        """The parts joined, as in `VB / edge 1`."""
        return _LEVELS.join(self.parts)

    @property
    def suffix_unit(self) -> str | None:
        """The unit that the name ends in, as `wear_mm` does."""
        return split_suffix(self.name)[1]


@dataclass(frozen=True)
class Table:
    """The header and the data of a sheet.

    `rows` are the indices of the sheet's rows that hold data, and `titles` has the title of each one's block, if any.
    """

    sheet: Sheet
    header_row: int
    headings: tuple[Heading, ...]
    rows: tuple[int, ...]
    titles: Mapping[int, str]

    def cells(self, heading: Heading) -> list[Cell]:
        """A column's cell in each row of data."""
        index, rows = heading.index, map(self.sheet.rows.__getitem__, self.rows)
        return [row[index] if index < len(row) else "" for row in rows]

    def find(self, name: str | int) -> list[Heading]:
        """The columns that `name` fits best. It may leave out the unit and parts; a number counts columns from 1."""
        if isinstance(name, int):
            return [each for each in self.headings if each.index == name - 1] or [Heading(name - 1, (), None)]
        parts, unit = _parts([name])
        keys = {name_key(part) for part in parts}
        for fits in (
            lambda each: each.parts == parts and unit in (None, each.unit),
            lambda each: name_key(each.name + (each.unit or "")) == name_key(name),
            lambda each: name_key(each.name) == name_key("".join(parts)),
            lambda each: keys and keys <= {name_key(part) for part in each.parts},
        ):
            found = list(filter(fits, self.headings))
            if found:
                return found
        return []

    def find_stem(self, name: str) -> list[Heading]:
        """The columns that hold `name` in another unit or in none, as `wear_mm` and `Wear [in]` hold `wear_um`."""
        split = [(each, *split_suffix(each.name)) for each in self.headings]
        stem = name_key(split_suffix(name)[0])
        return [
            Heading(each.index, each.parts, each.unit or unit) for each, own, unit in split if name_key(own) == stem
        ]


def cell_at(row: Sequence[_Cell], index: int) -> _Cell:
    """A row's cell, which is empty beyond the row's end."""
    return row[index] if index < len(row) else ""


def as_text(cell: Cell) -> str:
    """A cell as text, so that a name which a workbook keeps as the number 12.0 is `12`."""
    return cell if isinstance(cell, str) else f"{cell:.15g}"


def find_table(sheet: Sheet, *names: Collection[str]) -> Table | None:
    """The table whose header row has the most of the first names, then of the next; None where no row has any."""
    wanted = [_keys(each) for each in names]

    def merit(row: Sequence[Cell]) -> list[int]:
        # On a tie the fuller row wins, since a title such as `Tool:, T7` has few cells.
        texts = [cell for cell in row if isinstance(cell, str) and cell]
        return [*(len(keys & _keys(texts)) for keys in wanted), len(texts)]

    merits = [merit(row) for row in sheet.rows[:HEADER_SEARCH_ROWS]]
    best = max(merits, default=[])
    return table_at(sheet, merits.index(best)) if any(best[:-1]) else None


def _keys(names: Collection[str]) -> set[str]:
    return {name_key(part) for name in names for part in _parts([name])[0]}


def table_at(sheet: Sheet, header_row: int) -> Table:
    """The table around this row of its header."""
    rows = sheet.rows
    first = last = header_row
    while first > 0 and last - first < _MOST_HEADER_ROWS and _is_upper_header(rows[first - 1], rows[first]):
        first -= 1
    while last + 1 < len(rows) and last - first < _MOST_HEADER_ROWS and _is_lower_header(rows[last + 1], rows[first]):
        last += 1
    rows, titles = unstack(rows, first, last)
    header = rows[first : last + 1]
    repeats = [[cell for cell in row if cell != ""] for row in header] + [[]]
    body = (i for i in range(last + 1, len(rows)) if [cell for cell in rows[i] if cell != ""] not in repeats)
    return Table(replace(sheet, rows=rows), header_row, _headings(header), tuple(body), titles)


def row_headings(row: Sequence[Cell]) -> tuple[Heading, ...]:
    """What a row would name, if it were a header."""
    return _headings([[cell if not is_number(cell) else "" for cell in row]])


def _left_edge(row: Sequence[Cell]) -> int | None:
    return next((index for index, cell in enumerate(row) if cell != ""), None)


def _is_upper_header(row: Sequence[Cell], below: Sequence[Cell]) -> bool:
    """A title starts at the table's left edge or is set apart; names for groups of columns start further right."""
    edge, edge_below = _left_edge(row), _left_edge(below)
    if edge is None or edge_below is None or any(map(is_number, row)):
        return False
    return edge != edge_below or row[edge] == below[edge]


def _is_lower_header(row: Sequence[Cell], top: Sequence[Cell]) -> bool:
    """Below the names, a header goes on with units, or with the names or numbers of edges."""
    edge, top_edge = _left_edge(row), _left_edge(top) or 0
    numbers = [as_text(cell) for cell in row if is_number(cell)]
    if edge is None or (numbers and (len(numbers) < 2 or numbers != [str(n + 1) for n in range(len(numbers))])):
        return False
    # The numbers of edges must start further right than words, or they could be a row of data without its tool.
    is_indented = edge > top_edge + 1 or (edge > top_edge and not numbers)
    if is_indented or row[edge] == cell_at(top, edge):
        return True
    units = (_as_unit(cell) for cell in row[edge + 1 :] if isinstance(cell, str) and len(cell) > 1)
    return not numbers and any(quantity_of(unit) in ("length", "time") for unit in units)


def _as_unit(text: str) -> str | None:
    unit = stated_unit(text.removeprefix("in "))
    return unit if text.startswith("[") or quantity_of(unit) else None


def _parts(texts: Sequence[str]) -> tuple[tuple[str, ...], str | None]:
    parts: list[str] = []
    unit = None
    for text in (each[:_LONGEST_HEADING] for each in texts):
        # A single capital below a name is an edge (A, B) or a quantity (S) more often than a unit.
        if parts and _as_unit(text) and not (len(text) == 1 and text.isupper()):
            unit = _as_unit(text)
            continue
        name, own_unit = split_unit(text)
        parts += (part for part in name.split(_LEVELS) if part not in ("", "-", *parts))
        unit = own_unit or unit
    return tuple(parts), unit


def _headings(header: Sequence[Sequence[Cell]]) -> tuple[Heading, ...]:
    headings = []
    left = [""] * len(header)
    for index in range(max(map(len, header))):
        own = [as_text(cell_at(row, index)) for row in header]
        # A name that spans several columns is written over the first of them only.
        inherited = _left_edge(own) or 0
        left = left[:inherited] + own[inherited:]
        parts, unit = _parts([text for text in left if text])
        if parts:
            headings.append(Heading(index, parts, unit))
    return tuple(headings)
