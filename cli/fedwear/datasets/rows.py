"""A publisher's table as rows of cells, each of which knows where it stands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fedwear_common.data.names import shown
from fedwear_common.data.tables.numbers import is_missing, parse_number
from fedwear_common.data.tables.sheets import Sheet, read_sheets
from fedwear_common.data.tables.table import as_text, cell_at, find_table
from fedwear_common.errors import Problem, UserError

AS_PUBLISHED = "Use the file as it was published."


@dataclass(frozen=True)
class PublishedRow:
    """A column is given by its name, or by its index where it has none."""

    sheet: Sheet
    index: int
    columns: Mapping[str, int]

    def text(self, column: str | int) -> str | None:
        cell = cell_at(self.sheet.rows[self.index], self._position(column))
        return None if is_missing(cell) else as_text(cell)

    def number(self, column: str | int) -> float | None:
        if (text := self.text(column)) is None:
            return None
        if (value := parse_number(text, "," if "," in text else ".")) is None:
            raise self.error(column, f"{shown(text)} is not a number")
        return value

    def whole(self, column: str | int) -> int:
        if (value := self.number(column)) is None or not value.is_integer():
            raise self.error(column, "a whole number is missing")
        return int(value)

    def error(self, column: str | int, cause: str) -> UserError:
        return UserError(Problem(self.sheet.place(self.index, self._position(column)), cause, AS_PUBLISHED))

    def _position(self, column: str | int) -> int:
        return self.columns[column] if isinstance(column, str) else column


def read_rows(path: Path, names: Sequence[str]) -> list[PublishedRow]:
    """The rows of the file's first table, which must have columns of all these names."""
    table = next((found for sheet in read_sheets(path) if (found := find_table(sheet, names))), None)
    columns = {name: headings[0].index for name in names if table and (headings := table.find(name))}
    if table is None or len(columns) < len(names):
        lacking = ", ".join(name for name in names if name not in columns)
        raise UserError(Problem(str(path), f"lacks the columns {lacking}", AS_PUBLISHED))
    return [PublishedRow(table.sheet, index, columns) for index in table.rows]
