"""A table that is written as blocks, one below the other, each with a title and often with the header again.

The title stands in a spare cell of the block's header, or in a row of its own above the block.
"""

import re
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from fedwear_common.data.file_names import running_counts
from fedwear_common.data.tables.numbers import is_number
from fedwear_common.data.tables.sheets import Cell

_LABEL = re.compile(r"[^:]{1,30}: *(?=\S)|(?:tool|werkzeug|machine|maschine) +(?=\S)", re.IGNORECASE)


class Blocks(NamedTuple):
    """A sheet's rows with every block in the columns of the first, and the title of the block that each row is in."""

    rows: list[list[Cell]]
    titles: dict[int, str]


def unstack(rows: list[list[Cell]], first: int, last: int) -> Blocks:
    """The blocks of the table whose header spans these rows. Every row keeps its index; a later header is emptied."""
    names = set(map(_folded, _filled(rows[first])))
    spellings = {cell for cell in set(chain.from_iterable(rows)) if _folded(cell) in names}
    with_names = (index for index in range(last + 1, len(rows)) if not spellings.isdisjoint(rows[index]))
    headers = [first, *(index for index in with_names if _is_header(rows[index], names))]
    if first == last and any(_filled(rows[index]) != _filled(rows[first]) for index in headers):
        blocks = _aligned(rows, headers)
        if blocks.titles:
            return blocks
        rows = blocks.rows
    return _titled(rows, headers, last)


def _filled(row: Sequence[Cell]) -> list[Cell]:
    return [cell for cell in row if cell != ""]


def _folded(cell: Cell) -> Cell:
    return cell.casefold() if isinstance(cell, str) else cell


def _is_header(row: Sequence[Cell], names: set[Cell]) -> bool:
    shared = len(names.intersection(map(_folded, row)))
    return shared >= 2 and 2 * shared >= len(_filled(row))


def _aligned(rows: list[list[Cell]], headers: Sequence[int]) -> Blocks:
    """Each block's cells under the heading of their own name, and the titles that stand in the headers."""
    in_all = set.intersection(*(set(map(_folded, rows[index])) for index in headers))
    columns: dict[tuple[Cell, int], int] = {}
    names: list[Cell] = []
    aligned: list[list[Cell]] = [*rows[: headers[0]], *([] for _ in rows[headers[0] :])]
    titles: dict[int, str] = {}
    for start, end in pairwise([*headers, len(rows)]):
        body, title, targets = range(start + 1, end), "", {}
        width = max(map(len, rows[start:end]))
        header, *cells = ([*row, *[""] * (width - len(row))] for row in rows[start:end])
        folded = list(map(_folded, header))
        for column, key in enumerate(zip(folded, running_counts(folded), strict=True)):
            name = header[column]
            if name != "" and key[0] not in in_all and all(row[column] in ("", name) for row in cells):
                title = title or _title(name)
                continue
            if key not in columns:
                columns[key] = len(names)
                names.append(name)
            targets[columns[key]] = column
        for index, row in zip(body, cells, strict=True):
            aligned[index] = [row[targets[at]] if at in targets else "" for at in range(len(columns))]
        titles |= dict.fromkeys(body if title else (), title)
    aligned[headers[0]] = names
    return Blocks(aligned, titles)


def _titled(rows: list[list[Cell]], headers: Sequence[int], last: int) -> Blocks:
    """The titles that have a row of their own: one text, or a label and a name as above the first block."""
    above = {next((row for row in range(index - 1, -1, -1) if _filled(rows[row])), -1) for index in headers} - {-1}
    top = min(above) if above and min(above) < headers[0] else None
    label = _filled(rows[top])[0] if top is not None and len(_filled(rows[top])) == 2 else None
    rows, titles, title = list(rows), {}, ""
    for index, row in enumerate(rows):
        cells = _filled(row) if len(row) - row.count("") <= 2 else []
        may_be_title = index in above or (index > last and len(headers) == 1)
        if may_be_title and len(cells) == 1 and not is_number(cells[0]):
            title = _title(cells[0])
        elif may_be_title and len(cells) == 2 and cells[0] == label and (index in above or str(label).endswith(":")):
            title, rows[index] = _title(cells[1]), []
        elif title and index > last:
            titles[index] = title
    return Blocks(rows, titles)


def _title(cell: Cell) -> str:
    """The name in a title, without a label before it.

    >>> _title("Werkzeug: T7"), _title("Tool B"), _title(3.0)
    ('T7', 'B', '3')
    """
    if not isinstance(cell, str):
        return f"{cell:.15g}"
    label = _LABEL.match(cell)
    return cell[label.end() :] if label else cell
