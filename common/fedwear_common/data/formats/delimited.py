"""Delimited text, with or without names, units and a preamble, as Kistler DynoWare and pro-micron spike export it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import mode

from fedwear_common.data import limits
from fedwear_common.data.formats.reader import Contents, Signal, UnreadableError, signal_named, stated_rate_hz
from fedwear_common.data.formats.text_body import (
    HEAD_BYTES,
    Body,
    clock_s,
    is_comment,
    is_error_value,
    is_sample,
    read_head,
)
from fedwear_common.data.names import shown, stated_unit
from fedwear_common.data.tables.numbers import Mark, is_missing, is_number, proven_marks
from fedwear_common.data.tables.sheets import separator_of, split_rows
from fedwear_common.data.tables.table import cell_at
from fedwear_common.data.units import quantity_of

_SEPARATORS = ("\t", ";", "|", " ", ",")
_TYPICAL_ROWS = 12
_MISTYPED_NUMBER = re.compile(r"[+-]?[0-9]\S*")  # unlike the word that begins a row of properties
_MISTYPED_DATE_AND_TIME = re.compile(r"[0-9]\S* [0-9]\S*")
_DOUBLE_COMMA = (
    "the comma is both separator and decimal mark, so any row that can be read in two ways counts as a gap. "
    "Export with a semicolon or tab to keep them all"
)

Row = list[str]


@contextmanager
def open_file(path: Path) -> Iterator[Contents]:
    """The columns of numbers. Separator, decimal mark, names and units are found from the top of the file."""
    file, lines = read_head(path)
    # The end of the head is the part that is surely data.
    tail = list(islice(filter(re.compile("[0-9]").search, reversed(lines)), _TYPICAL_ROWS))[::-1]
    separator = separator_of("\n".join(tail), _SEPARATORS)

    def split(line: str) -> Row:
        return [cell.strip() for cell in next(split_rows(line, separator), [])]

    typical = _typical_rows([split(line) for line in tail])
    if not typical:
        raise UnreadableError(f"has no rows of numbers in its first {HEAD_BYTES // 1024} KiB")
    limits.refuse_above(2 * limits.RECORDING_COLUMNS, len(typical[0]), "columns", path)
    start = next(number for number, line in enumerate(lines) if _is_like(split(line), typical))
    while start and _has_damaged_time(split(lines[start - 1]), typical):
        start -= 1
    above = [line.lstrip("#% ") for line in lines[:start] if re.search(r"\w", line)]
    worded = [row for row in map(split, above) if not any(map(is_number, row)) and not row[0].endswith(":")]
    names, units = _names_and_units(worded[-2:], typical, separator)

    double_comma = _is_double_comma(separator, names, typical)
    mark: Mark
    if double_comma:
        mark, width = ".", len(_trimmed(names))
        columns = list(range(width))
    else:
        mark, width = _decimal_mark(separator, typical), max(mode(map(len, typical)), len(_trimmed(names)))
        columns = _sample_columns(width, names, typical)
    clocks = frozenset(i for i in columns if any(clock_s(cell_at(row, i)) is not None for row in typical))
    header = frozenset(tuple(split(line)) for line in lines[:start])
    body = Body(file, start, separator, mark, width, tuple(columns), clocks, double_comma, header)

    rate_hz = stated_rate_hz(dict(map(_property, above)))
    signals = [Signal(None, None, rate_hz)] * len(columns)
    if names:
        signals = [signal_named(cell_at(names, index), cell_at(units, index), rate_hz) for index in columns]
    signals = [replace(each, is_clock=index in clocks) for index, each in zip(columns, signals, strict=True)]
    notes = [_DOUBLE_COMMA] if double_comma else []
    notes += _passed_over(lines[:start], split, typical)
    yield Contents(tuple(signals), body.blocks, tuple(notes))


def _passed_over(preamble: Sequence[str], split: Callable[[str], Row], typical: Sequence[Row]) -> Iterator[str]:
    """A note on each row just above the data that has its shape, and so may be a damaged sample and no property."""
    for number, line in reversed(list(enumerate(preamble, start=1))):
        row = split(line)
        if not any(row):
            continue
        is_property = row[0].endswith(":") or is_comment(row) or stated_rate_hz(dict([_property(line)]))
        if is_property or len(row) != len(typical[-1]) or not any(map(is_sample, row)):
            return
        texts = sorted(_text_positions(row) - _text_positions(typical[-1]))
        cause = f"{shown(row[texts[0]])} is not a number" if texts else "most of its cells are empty"
        yield f"line {number} is not read as a sample, as {cause}. If it is one, correct it"


def _trimmed(row: Row) -> Row:
    return row[: max((index + 1 for index, cell in enumerate(row) if cell), default=0)]


def _text_positions(row: Row) -> frozenset[int]:
    return frozenset(index for index, cell in enumerate(row) if not is_sample(cell) and not is_missing(cell))


def _typical_rows(rows: Sequence[Row]) -> list[Row]:
    """Those with numbers that have text, if any, in the usual places. The fewer such places, the likelier data."""
    rows = [row for row in rows if any(map(is_sample, row)) and not row[0].endswith(":") and row[0][:1] != "#"]
    shapes = Counter(map(_text_positions, rows))
    usual = max(shapes, key=lambda shape: (shapes[shape], -len(shape)), default=None)
    return [row for row in rows if _text_positions(row) == usual]


def _is_like(row: Row, typical: Sequence[Row]) -> bool:
    # A row with a few bad cells is still data, so that they are reported and not taken for names.
    numbers, text = sum(map(is_sample, row)), _text_positions(row) - _text_positions(typical[-1])
    fewest = min(sum(map(is_sample, each)) for each in typical[len(typical) // 2 :])
    if text:
        is_labelled = 0 in text and not _MISTYPED_NUMBER.fullmatch(row[0])
        return numbers > len(text) and not is_labelled and len(row) == len(typical[-1])
    return numbers > 0 and (2 * numbers > fewest or (len(row) == len(typical[-1]) > 1 and not is_sample(row[0])))


def _has_damaged_time(row: Row, typical: Sequence[Row]) -> bool:
    """Whether a row right above the data is a sample but for its first cell. Further up it would be a property."""
    if len(row) != len(typical[-1]) or not any(map(is_sample, row)):
        return False
    is_damaged = is_error_value(row[0]) or bool(_MISTYPED_DATE_AND_TIME.fullmatch(row[0]))
    return is_damaged and _text_positions(row) - _text_positions(typical[-1]) == {0}


def _names_and_units(rows: Sequence[Row], typical: Sequence[Row], separator: str) -> tuple[Row, Row]:
    """From the last two rows of words above the data. A row too short to name the columns is a title."""
    needed = max(len(_trimmed(row)) for row in typical)
    if separator == "," and not any("." in cell for row in typical for cell in row):
        needed = (needed + 1) // 2
    if not rows:
        return [], []
    if separator == " ":  # `Fx [N]` is one name
        rows = [re.findall(r"\S+(?: [\[(]\S*[\])])?", " ".join(rows[0])), *rows[1:]]
    units = [cell for cell in rows[-1] if stated_unit(cell)]
    known = sum(cell.startswith(("[", "(")) or quantity_of(stated_unit(cell)) is not None for cell in units)
    if len(rows) == 2 and len(_trimmed(rows[0])) >= needed and 2 * known >= len(units):
        return rows[0], rows[1]
    return (rows[-1], []) if len(_trimmed(rows[-1])) >= needed else ([], [])


def _is_double_comma(separator: str, names: Row, typical: Sequence[Row]) -> bool:
    if separator != "," or not names or any("." in cell or "," in cell for row in typical for cell in row):
        return False
    return any(len(_trimmed(row)) > len(_trimmed(names)) for row in typical)


def _sample_columns(width: int, names: Row, typical: Sequence[Row]) -> list[int]:
    """A named column that starts empty is a signal; one of text, or a row index without a name, is not."""
    text, filled = _text_positions(typical[0]), max(len(_trimmed(row)) for row in typical)
    if names:
        return [index for index in range(width) if index not in text and cell_at(names, index)]
    return [index for index in range(min(width, filled)) if index not in text]


def _decimal_mark(separator: str, typical: Sequence[Row]) -> Mark:
    """Instruments do not group thousands, so a mark that nothing proves is still a decimal mark."""
    if separator != ";" and not any("," in cell for row in typical for cell in row):
        return "."
    cells = [cell for row in typical for cell in row if is_number(cell)]
    proven = proven_marks(cells)
    if len(proven) == 1:
        return proven.pop()
    commas, points = (sum(mark in cell for cell in cells) for mark in ",.")
    return "," if commas > points or (commas == points and separator == ";") else "."


def _property(line: str) -> tuple[str, str]:
    """`Sampling rate [Hz]:,1000` and `#rate: 1000` alike."""
    key, *value = re.split(r"[:=;,\t]", line.replace('"', ""), maxsplit=1)
    return key, "".join(value).strip(":=;,\t ")
