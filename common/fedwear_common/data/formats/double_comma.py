"""Rows in which the comma both separates the values and marks their decimals, as some DynoWare exports have them."""

import re
from collections.abc import Sequence

_WHOLE = re.compile(r"[+-]?(0|[1-9][0-9]*)")
_FRACTION = re.compile(r"[0-9]+([eE][+-]?[0-9]+)?")


def join_decimals(pieces: Sequence[str], count: int) -> list[str]:
    """The `count` numbers that the pieces between the commas make. Each is two pieces, but an exact zero is one.

    >>> join_decimals(["0", "-1", "5", "0", "25"], 3)
    ['0', '-1.5', '0.25']
    """
    pieces = ",".join(pieces).rstrip(",").split(",")
    if len(pieces) == count:
        return pieces
    # Up to two readings for each count of pieces used: a second is enough to show that the row is ambiguous.
    readings: dict[int, list[list[str]]] = {0: [[]]}
    for done in range(1, count + 1):
        longer: dict[int, list[list[str]]] = {}
        for used, starts in readings.items():
            for size, number in _next_numbers(pieces[used : used + 2], in_pairs=len(pieces) == 2 * count):
                if count - done <= len(pieces) - used - size <= 2 * (count - done):
                    kept = longer.setdefault(used + size, [])
                    kept += [[*start, number] for start in starts][: 2 - len(kept)]
        readings = longer
    found = readings.get(len(pieces), [])
    if len(found) == 1:
        return found[0]
    reason = "can be read in more than one way" if found else f"does not make {count} numbers"
    raise ValueError(f"the comma is both separator and decimal mark, and this row {reason}")


def _next_numbers(pieces: Sequence[str], *, in_pairs: bool) -> list[tuple[int, str]]:
    numbers = []
    if pieces and pieces[0] in ("0", "-0"):
        numbers.append((1, pieces[0]))
    if len(pieces) == 2 and _WHOLE.fullmatch(pieces[0]) and _FRACTION.fullmatch(pieces[1]):
        number = ".".join(pieces)
        if in_pairs or float(number):
            numbers.append((2, number))
    return numbers
