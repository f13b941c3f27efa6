"""What a cell means as a quantity, given how the rest of its table writes numbers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from fedwear_common.data.folder.fields import BadCellError
from fedwear_common.data.names import shown
from fedwear_common.data.tables.numbers import MARKS, Mark, parse_number, proven_marks, scaled
from fedwear_common.data.tables.workbooks import Cell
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
        point, comma = (parse_number(text, mark) for mark in MARKS)
        if point is None or comma is None or point == comma:
            return comma if point is None else point
        if self.mark and (self.mark in text or self.groups):
            return point if self.mark == "." else comma
        cause = f"{shown(text)} could be {min(point, comma, key=abs):g} or {max(point, comma, key=abs):g}"
        raise BadCellError(cause, 'Say which mark this table uses in site.toml: decimal = "," or decimal = ".".')

    def quantity(self, cell: Cell, unit: str | None, to_unit: float | None) -> float:
        """The cell in `unit`. A bare number is multiplied by `to_unit`; a cell may also bring its own unit."""
        text, own_unit = split_quantity(cell) if isinstance(cell, str) else ("", None)
        value = self.number(text) if isinstance(cell, str) else cell
        multiplier = factor(own_unit, unit) if own_unit else to_unit
        if value is not None and multiplier is not None:
            return scaled(value, multiplier)
        if value is not None and own_unit is None:
            raise BadCellError(
                "nothing gives this column's unit", 'Add it to the heading, like [mm], or set unit = "mm".'
            )
        if _DATE.fullmatch(str(cell)):
            raise BadCellError(f"{shown(cell)} is a date", "The spreadsheet may have changed a number: type it again.")
        raise BadCellError(
            f"{shown(cell)} is not a number" + (f" in {unit}" if unit else ""), "Correct it, or empty it."
        )


def notation_of(cells: Iterable[Cell], separator: str | None, stated: Mark | None) -> Notation:
    """From all the cells of a table that should be numbers."""
    if stated:
        return Notation(stated, groups=True)
    usual = {",": ".", ";": ","}.get(separator or "")
    proven = proven_marks(split_quantity(cell)[0] for cell in cells if isinstance(cell, str))
    if len(proven) == 1:
        mark = proven.pop()
        return Notation(mark, groups=mark == usual)
    return Notation("." if separator == "," and not proven else None, groups=False)


def is_quantity(cell: Cell) -> bool:
    return not isinstance(cell, str) or any(parse_number(split_quantity(cell)[0], mark) is not None for mark in MARKS)


def split_quantity(text: str) -> tuple[str, str | None]:
    """The number in a cell, and the unit that it brings: `0,2 mm`, or `0:02:30`, which is seconds."""
    text = text.removeprefix("'")  # a spreadsheet's sign for a number kept as text
    if clock := _CLOCK.fullmatch(text):
        seconds = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
        return f"{seconds:.9e}", "s"
    found = _WITH_UNIT.fullmatch(text)
    return (found[1], found[2]) if found and quantity_of(found[2]) else (text, None)
