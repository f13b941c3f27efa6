"""What a cell means as a quantity, given how the rest of its table writes numbers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from fedwear_common.data.folder.fields import BadCellError
from fedwear_common.data.names import shown
from fedwear_common.data.tables.numbers import (
    MARKS,
    Mark,
    parse_number,
    proven_marks,
    scaled,
    seconds_of,
)
from fedwear_common.data.tables.sheets import Cell
from fedwear_common.data.units import factor, quantity_of

_WITH_UNIT = re.compile(r"""([^a-zA-Zµμ"]*[0-9]) ?([a-zA-Zµμ"]\S*)""")
_CLOCK = re.compile(r"([0-9]{1,6}):([0-5][0-9]):([0-5][0-9](?:[.,][0-9]+)?)")
_DATE = re.compile(r"[0-9]{1,4}[-./][0-9]{1,2}[-./][0-9]{1,4}.*|[0-9]{1,2}[-. ]+[A-Za-zä]{3}|[A-Za-zä]{3}[- ][0-9]+")


@dataclass(frozen=True)
class Notation:
    """How to read `1,234` and `1.234`: the table's decimal mark, if known, and whether the other groups thousands."""

    mark: Mark | None
    groups: bool

    def number(self, text: str) -> float | None:
        """The number that a text is, if any. Raises BadCellError where it could be either of two."""
        point, comma = parse_number(text, "."), parse_number(text, ",")
        if point is None or comma is None or point == comma:
            return comma if point is None else point
        if self.mark and (self.mark in text or self.groups):
            return parse_number(text, self.mark)
        cause = f"{shown(text)} could be {min(point, comma, key=abs):g} or {max(point, comma, key=abs):g}"
        raise BadCellError(cause, 'Say which mark this table uses in site.toml: decimal = "," or decimal = ".".')

    def quantity(self, cell: Cell, unit: str | None, to_unit: float | None) -> float:
        """The cell in `unit`. A bare number is multiplied by `to_unit`; a cell may also bring its own unit."""
        value, own_unit = self._split(cell)
        multiplier = factor(own_unit, unit) if own_unit else to_unit
        if value is not None and multiplier is not None:
            return scaled(value, multiplier)
        if value is not None and own_unit is None:
            remedy = 'Add it to the heading, like [mm], or set unit = "mm".'
            raise BadCellError("nothing gives this column's unit", remedy)
        if _DATE.fullmatch(str(cell)):
            raise BadCellError(f"{shown(cell)} is a date", "The spreadsheet may have changed a number: type it again.")
        wanted = f"a number in {unit}" if unit else "a number"
        raise BadCellError(f"{shown(cell)} is not {wanted}", "Correct it, or empty it.")

    def _split(self, cell: Cell) -> tuple[float | None, str | None]:
        if not isinstance(cell, str):
            return cell, None
        text, unit = split_quantity(cell)
        return self.number(text), unit


def notation_of(cells: Iterable[Cell], separator: str | None, stated: Mark | None) -> Notation:
    """How a table writes numbers, from all of its cells that should be numbers, unless site.toml states it."""
    if stated:
        return Notation(stated, groups=True)
    usual = {",": ".", ";": ","}.get(separator or "")
    proven = proven_marks(split_quantity(cell)[0] for cell in cells if isinstance(cell, str))
    if len(proven) == 1:
        mark = proven.pop()
        return Notation(mark, groups=mark == usual)
    return Notation("." if separator == "," and not proven else None, groups=False)


def is_quantity(cell: Cell) -> bool:
    """Whether a cell is a number, with or without a unit."""
    return not isinstance(cell, str) or any(parse_number(split_quantity(cell)[0], mark) is not None for mark in MARKS)


def split_quantity(text: str) -> tuple[str, str | None]:
    """The number in a cell, and the unit that it brings. A time such as `0:02:30` is seconds.

    >>> split_quantity("0,2 mm"), split_quantity("T12")
    (('0,2', 'mm'), ('T12', None))
    """
    text = text.removeprefix("'")  # a spreadsheet's sign for a number kept as text
    clock = _CLOCK.fullmatch(text)
    if clock:
        return f"{seconds_of(*clock.groups()):.9e}", "s"
    found = _WITH_UNIT.fullmatch(text)
    return (found[1], found[2]) if found and quantity_of(found[2]) else (text, None)
