"""LabVIEW measurement files. Their segments follow each other as one recording."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedwear_common.data.formats.reader import Contents, UnreadableError, signal_named
from fedwear_common.data.formats.text_body import Body, read_head
from fedwear_common.data.tables.numbers import Mark
from fedwear_common.data.tables.table import cell_at

_X, _COMMENT = "X_Value", "Comment"


@contextmanager
def open_file(path: Path) -> Iterator[Contents]:
    """The channels that have samples, and the X column as the time where the header gives no exact rate."""
    file, lines = read_head(path)
    names_line = next((number for number, line in enumerate(lines) if line.startswith(_X)), None)
    if names_line is None:
        raise UnreadableError(f"has no row of names that begins with {_X}", "Write it again, with a segment header.")
    separator = lines[names_line][len(_X)]
    rows = [[cell.strip() for cell in line.split(separator)] for line in lines]
    names, data = rows[names_line], [row for row in rows[names_line + 1 :] if any(row)]
    header = {row[0]: row for row in rows[:names_line]}

    def stated(key: str, column: int) -> str:
        # With an X column for each channel, a channel's properties still stand above its own column.
        return cell_at(header.get(key, []), column)

    mark: Mark = "," if "," in (stated("Decimal_Separator", 1) or stated("Delta_X", 1)) else "."
    columns = [i for i, name in enumerate(names) if name not in (_X, _COMMENT, "") and stated("Samples", i) != "0"]
    signals = []
    for column in columns:
        step_s = float(stated("Delta_X", column).replace(",", ".") or 0)
        # LabVIEW writes a step of 1 for data without timing, and rounds a short step to six decimals.
        is_known = step_s > 0 and step_s != 1 and stated("X_Dimension", column) in ("Time", "")
        is_exact = step_s >= 1e-4 or "e" in stated("Delta_X", column).lower() or not (data and data[0][0])
        rate_hz = 1 / step_s if is_known and is_exact else None
        signals.append(signal_named(names[column], stated("Y_Unit_Label", column), rate_hz))
    if data and data[0][0] and not all(each.sample_rate_hz for each in signals):
        columns.append(0)
        signals.append(signal_named("Time"))
    width = max([*map(len, data[-1:]), *(column + 1 for column in columns)], default=0)
    body = Body(file, names_line + 1, separator, mark, width, tuple(columns), remarks=True)
    yield Contents(tuple(signals), body.blocks)
