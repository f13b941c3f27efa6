"""Numbers as text, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable
from typing import Literal

Mark = Literal[".", ","]
MARKS: tuple[Mark, Mark] = (".", ",")

_MISSING = frozenset({"", "-", "--", "–", "—", "?", "na", "n/a", "n.a.", "#n/a", "#nv", "k.a.", "nan", "null", "none"})


def _grammar(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}\s'\u2019][0-9]{{3}})+"
    return re.compile(rf"([+\-−]?)(?=[{mark}]?[0-9])({whole})?(?:[{mark}]([0-9]*))?([eE][+-]?[0-9]+)?")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def parse_number(text: str, mark: Mark) -> float | None:
    """The finite number that `text` is where `mark` is the decimal mark, if any.

    >>> parse_number("1.234,5", ","), parse_number("1.234,5", ".")
    (1234.5, None)
    """
    found = _GRAMMARS[mark].fullmatch(text.strip())
    if found is None:
        return None
    sign, whole, fraction, exponent = found.groups("")
    digits = whole if whole.isdigit() else re.sub(r"\D", "", whole)
    value = float(f"{sign.replace('−', '-')}0{digits}.{fraction}{exponent}")
    return value if math.isfinite(value) else None


def number_meanings(text: str) -> set[float]:
    """Every number that `text` could be, with either decimal mark.

    >>> sorted(number_meanings("1,250")), number_meanings("0,25"), number_meanings("worn")
    ([1.25, 1250.0], {0.25}, set())
    """
    return {value for value in (parse_number(text, mark) for mark in MARKS) if value is not None}


def is_number(cell: str | float) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    if not isinstance(cell, str):
        return True
    return bool(_GRAMMARS["."].fullmatch(cell.strip()) or _GRAMMARS[","].fullmatch(cell.strip()))


def is_missing(cell: str | float) -> bool:
    """Whether this is how people say that there is no number."""
    return isinstance(cell, str) and cell.strip().casefold() in _MISSING


def proven_marks(cells: Iterable[str | float]) -> set[Mark]:
    """The decimal marks without which some cell would be no number: `0,5` proves a comma, `1,234` nothing."""
    proven: set[Mark] = set()
    for cell in cells:
        for mark, other in (MARKS, MARKS[::-1]):
            if mark in proven or not isinstance(cell, str) or mark not in cell:
                continue
            if parse_number(cell, mark) is not None and parse_number(cell, other) is None:
                proven.add(mark)
    return proven


def seconds_of(hours: str, minutes: str, seconds: str) -> float:
    """A time that is written in three parts, of which the last may have either decimal mark."""
    return 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))


def scaled(value: float, factor: float) -> float:
    """The product without the binary residue, so that 0.11 mm is exactly 110 µm.

    >>> scaled(0.07, 100), 0.07 * 100
    (7.0, 7.000000000000001)
    """
    return value if factor == 1 else float(f"{value * factor:.13g}")
