"""The values that a site's tables may hold, and what each must be."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from fedwear_common.data.folder.site_file import SiteFile, checked_limit_um
from fedwear_common.data.names import name_key, shown, split_suffix

UNKNOWN = "unknown"
_MOST_WEAR_UM = 10_000


class BadCellError(ValueError):
    """Why a cell cannot be used, and what to do about it."""

    def __init__(self, cause: str, remedy: str = "Correct it.") -> None:
        super().__init__(cause)
        self.remedy = remedy


def _as_it_is(value: Any) -> object:
    return value


@dataclass(frozen=True)
class Field:
    """A value that a table may hold.

    `convert` checks a cell's text, or its number in `unit`, and gives the value. A parameter may be `either`.
    """

    name: str
    kind: Literal["text", "number", "either"]
    convert: Callable[[Any], object] = _as_it_is
    unit: str | None = None
    of_tool: bool = False


def _name(text: str) -> str:
    if len(text) > 120:
        raise BadCellError(f"{shown(text)} is longer than 120 characters", "Shorten it.")
    return text


def _whole(value: float) -> int:
    if not value.is_integer() or not 0 <= value < 2**53:
        raise BadCellError(f"{value:g} is not a whole number from 0 up")
    return int(value)


def _not_negative(value: float) -> float:
    if value < 0:
        raise BadCellError(f"{value:g} is negative", "Correct it, or leave the cell empty.")
    return value


def _positive(value: float) -> float:
    if value <= 0:
        raise BadCellError(f"{value:g} is not above 0", "Correct it, or leave the cell empty.")
    return value


def _wear(wear_um: float) -> float:
    if wear_um >= _MOST_WEAR_UM:
        remedy = "Check the column's unit and the decimal mark."
        raise BadCellError(f"{wear_um:g} µm is too much for flank wear", remedy)
    return _not_negative(wear_um)


def _one_of(choices: Mapping[str, str]) -> Callable[[str], str]:
    """`choices` gives each value's other spellings."""
    by_key = {name_key(each): value for value, others in choices.items() for each in (value, *others.split())}

    def choose(text: str) -> str:
        if name_key(text) not in by_key:
            remedy = "Correct it, or translate it under [categories] in site.toml."
            raise BadCellError(f"{shown(text)} is not one of {', '.join(choices)}", remedy)
        return by_key[name_key(text)]

    return choose


def _crop(text: str) -> tuple[int, ...]:
    edges = [int(each) for each in re.findall(r"[0-9]{1,6}", text)]
    if len(edges) != 4 or re.search(r"[^0-9\s,;()\[\]]", text) or edges[0] >= edges[2] or edges[1] >= edges[3]:
        raise BadCellError(f"{shown(text)} is not a crop", "Give left, top, right and bottom in pixels: 10 20 300 200.")
    return tuple(edges)


_WEAR_TYPES = {"flank": "flank_wear", "adhesion": "", "flank+adhesion": "flank_wear+adhesion adhesion+flank"}
_SPLITS = {"train": "training", "validation": "val valid", "test": "testing"}

STANDARD_FIELDS = (
    Field("tool", "text", _name),
    Field("cut", "number", _whole),
    Field("cutting_time_min", "number", _not_negative, "min"),
    Field("wear_um", "number", _wear, "µm"),
    Field("wear_type", "text", _one_of(_WEAR_TYPES)),
    Field("recording", "text"),
    Field("start_s", "number", _not_negative, "s"),
    Field("end_s", "number", _positive, "s"),
    Field("photo", "text"),
    Field("machine", "text", _name),
    Field("program", "text"),
    Field("site", "text", _name, of_tool=True),
    Field("split", "text", _one_of(_SPLITS), of_tool=True),
    Field("tool_type", "text", _name, of_tool=True),
    Field("diameter_mm", "number", _positive, "mm", of_tool=True),
    Field("corner_radius_mm", "number", _not_negative, "mm", of_tool=True),
    Field("teeth", "number", lambda value: _whole(_positive(value)), of_tool=True),
    Field("wear_limit_um", "number", checked_limit_um, "µm", of_tool=True),
    Field("crop", "text", _crop, of_tool=True),
    Field("prior_time_min", "number", _not_negative, "min", of_tool=True),
    Field("end_reason", "text", of_tool=True),
)
STANDARD_NAMES = frozenset(field.name for field in STANDARD_FIELDS)
OF_TOOL = frozenset(field.name for field in STANDARD_FIELDS if field.of_tool)
ONLY_OF_CUTS = STANDARD_NAMES - OF_TOOL - {"tool", "machine", "program"}
# These are known beforehand, so a site may also list them as parameters.
PLANNED_NAMES = frozenset({"machine", "tool_type", "diameter_mm", "corner_radius_mm", "teeth"})


def fields_of(settings: SiteFile) -> tuple[Field, ...]:
    """The standard fields, and the site's parameters and features."""
    # A material is a name even where it is written as a number, as the steel 1.2379 is.
    categories = {*settings.categories, "material"}
    own = [
        Field(name, "text", _name) if name in categories else Field(name, "either", unit=split_suffix(name)[1])
        for name in settings.parameters
    ]
    own += (Field(name, "number") for name in settings.features)
    return STANDARD_FIELDS + tuple(field for field in own if field.name not in STANDARD_NAMES)
