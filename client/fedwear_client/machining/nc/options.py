"""A setup from what a user types."""

import math
import re
from collections.abc import Sequence

from fedwear_client.machining.nc.setup import ProgramSetup, ToolData
from fedwear_client.machining.stock.shapes import ShapeError, Stock
from fedwear_common.errors import Problem, UserError

_ENTRY = re.compile(r"\s*(?:[TD#]?([0-9]{1,8})\s*=)?(.*)", re.IGNORECASE | re.DOTALL)
_LARGEST = 1e8


def setup_from_options(
    *,
    diameters: Sequence[str] = (),
    teeth: Sequence[str] = (),
    corner_radii: Sequence[str] = (),
    point_angles: Sequence[str] = (),
    stock: str | None = None,
    radius_offsets: Sequence[str] = (),
    variables: Sequence[str] = (),
    block_delete: bool = False,
) -> ProgramSetup:
    """Each entry is `NUMBER=VALUE`. For a tool, a bare value stands for every tool."""
    diameter = _entries("--diameter", diameters, least=0.01)
    count = _entries("--teeth", teeth, least=1)
    corner = _entries("--corner-radius", corner_radii, least=0)
    angle = _entries("--point-angle", point_angles, least=1)
    if any(value % 1 for value in count.values()):
        raise UserError(Problem("--teeth", "the number of teeth is not whole", "Write it as in --teeth T3=4."))

    def tool(number: int | None) -> ToolData:
        return ToolData(diameter.get(number), int(count.get(number, 0)) or None, corner.get(number), angle.get(number))

    return ProgramSetup(
        tools={number: tool(number) for number in {*diameter, *count, *corner, *angle} if number is not None},
        every_tool=tool(None),
        stock=None if stock is None else _stock(stock),
        radius_offsets_mm=_numbered("--radius-offset", radius_offsets),
        variables=_numbered("--variable", variables),
        block_delete=block_delete,
    )


def _entries(option: str, texts: Sequence[str], least: float = -_LARGEST) -> dict[int | None, float]:
    entries: dict[int | None, float] = {}
    for text in texts:
        found = _ENTRY.fullmatch(text)
        assert found is not None  # the pattern takes any text as a value
        value = _number(found[2].replace(",", "."))
        if not least <= value <= _LARGEST:
            cause = f"{text!r} gives no number from {least:g} to {_LARGEST:g}"
            raise UserError(Problem(option, cause, f"Write it as in {option} 3=6, and repeat the option for others."))
        entries[int(found[1]) if found[1] else None] = value
    return entries


def _numbered(option: str, texts: Sequence[str]) -> dict[int, float]:
    entries = _entries(option, texts)
    if None in entries:
        raise UserError(Problem(option, "the value does not say which one it is for", f"Write it as in {option} 3=6."))
    return {number: value for number, value in entries.items() if number is not None}


def _stock(text: str) -> Stock:
    remedy = "Give two opposite corners as in --stock=0,0,-20,100,80,0, or the height of the top alone."
    values = [_number(part) for part in text.split(",")]
    if len(values) not in (1, 6) or not all(abs(value) <= _LARGEST for value in values):
        raise UserError(Problem("--stock", f"{text!r} is neither one number nor six", remedy))
    try:
        return Stock.below(values[0]) if len(values) == 1 else Stock.between(values)
    except ShapeError as error:
        raise UserError(Problem("--stock", str(error), remedy)) from None


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
