"""The values that a site's tables may hold, what each must be, and what a cell means as a quantity."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fedwear_common.data.folder.site_file import SiteFile, checked_limit_um
from fedwear_common.data.names import name_key, shown, split_suffix
from fedwear_common.data.tables.dates import DateMeanings, parse_date
from fedwear_common.data.tables.numbers import MARKS, Mark, is_missing, parse_number, proven_marks, scaled, seconds_of
from fedwear_common.data.tables.sheets import Cell
from fedwear_common.data.tables.table import as_text
from fedwear_common.data.units import factor, quantity_of

UNKNOWN = "unknown"
_MOST_WEAR_UM = 10_000
_HOUR_S, _DAY_S = 3600, 86_400
# NA may be the name of a tool or of a material, but it is no file and no kind of wear.
_NEVER_NAMED_NA = ("recording", "photo", "program", "wear_type", "split", "crop", "end_reason", "date")


class BadCellError(ValueError):
    """Why a cell cannot be used, and what to do about it."""

    def __init__(self, cause: str, remedy: str = "Correct it.") -> None:
        super().__init__(cause)
        self.remedy = remedy


_WITH_UNIT = re.compile(r"""([^a-zA-Zµμ"]*[0-9]) ?([a-zA-Zµμ"]\S*)""")
PIECE_UNITS = "stk|st|stck|stück|stueck|teile?|pcs?|pieces?|parts?|ea"
_COUNTED = re.compile(rf"(?<=[0-9]) ?(?:%|(?:{PIECE_UNITS})\.?)$", re.IGNORECASE)
_CLOCK = re.compile(r"([0-9]{1,6}):([0-5][0-9]):([0-5][0-9](?:[.,][0-9]+)?)")
_TWO_PART_TIME = re.compile(r"([0-9]{1,6}):([0-5][0-9](?:[.,][0-9]+)?)")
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
        if quantity_of(unit) == "time" and is_two_part_time(cell):
            return _two_part_time(str(cell), unit, multiplier)
        if _DATE.fullmatch(str(cell)):
            raise BadCellError(f"{shown(cell)} is a date", "The spreadsheet may have changed a number: type it again.")
        wanted = f"a number in {unit}" if unit else "a number"
        raise BadCellError(f"{shown(cell)} is not {wanted}", "Correct it, or empty it.")

    def _split(self, cell: Cell) -> tuple[float | None, str | None]:
        if not isinstance(cell, str):
            return cell, None
        text, unit = split_quantity(cell)
        return self.number(text), unit


def is_two_part_time(cell: Cell) -> bool:
    """Whether a cell is written like `1:30`, which is hours and minutes or else minutes and seconds."""
    return isinstance(cell, str) and bool(_TWO_PART_TIME.fullmatch(split_quantity(cell)[0]))


def seem_turned_into_hours(cells: Iterable[Cell], unit: str | None) -> bool:
    """Whether a column of minutes or seconds looks as a spreadsheet leaves it, which makes 1:30 into 1:30:00.

    Unless the heading promises two parts, times below an hour are taken as they are shown. So are a workbook's
    durations, unless all of them reach a day: a spreadsheet makes 25:30 into a duration by itself.
    """
    unit_min = factor(unit, "min")
    if unit is None or unit_min is None or unit_min > 1:
        return False
    texts = {cell for cell in cells if isinstance(cell, str)}
    times_s, clocks_s = _times_s(texts), _times_s(filter(_CLOCK.fullmatch, texts))
    if _are_whole_minutes(times_s) and (":" in unit or min(times_s) >= _DAY_S):
        return True
    return ":" not in unit and _are_whole_minutes(clocks_s) and max(clocks_s) >= _HOUR_S


def _times_s(texts: Iterable[str]) -> list[float]:
    """The clock times and durations among these cells, other than 0."""
    times_s = (parse_number(text, ".") for text, unit in map(split_quantity, texts) if unit == "s")
    return [each for each in times_s if each]


def _are_whole_minutes(times_s: Sequence[float]) -> bool:
    return bool(times_s) and not any(each % 60 for each in times_s)


def _two_part_time(cell: str, unit: str | None, to_unit: float | None) -> float:
    """The first part is in the unit of the cell or else of its column, which has to be hours or minutes."""
    whole, _, sixtieths = split_quantity(cell)[0].partition(":")
    if to_unit is None or to_unit not in (factor("h", unit), factor("min", unit)):
        remedy = "Write it in full, like 0:01:30, or add [h:mm] or [mm:ss] to the heading."
        raise BadCellError(f"{shown(cell)} could be hours and minutes, or minutes and seconds", remedy)
    return scaled(seconds_of("0", whole, sixtieths), to_unit / 60)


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


def notation_of_counts(cells: Iterable[Cell]) -> Notation:
    """How a column of whole numbers is written. `1.250` is then thousands, unless every number ends in `.000`.

    >>> notation_of_counts(["1.250", "980"]).number("1.250"), notation_of_counts(["1.000", "2.000"]).number("2.000")
    (1250.0, 2.0)
    """
    texts = [bare_number(cell) for cell in set(cells) if isinstance(cell, str) and not is_missing(cell)]
    for group, mark in (MARKS, MARKS[::-1]):
        is_grouped = any(re.fullmatch(rf"[0-9]{{1,3}}([{group}][0-9]{{3}})+", str(text)) for text in texts)
        if is_grouped:
            return Notation(group if all(str(text).endswith(f"{group}000") for text in texts) else mark, groups=True)
    return notation_of(texts, None, None)


def bare_number(cell: Cell) -> Cell:
    """A count or a share without the word or sign after it.

    >>> bare_number("410 Stk."), bare_number("43%"), bare_number("T12")
    ('410', '43', 'T12')
    """
    return _COUNTED.sub("", cell) if isinstance(cell, str) else cell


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
    is_required: bool = False

    @property
    def is_standard(self) -> bool:
        """Whether it is one of fedwear's own, and not a site's parameter or feature."""
        return self.name in STANDARD_NAMES

    def is_numeric(self, cells: Sequence[Cell]) -> bool:
        """Whether a column holds numbers. For a parameter, most of its cells decide."""
        if self.kind != "either":
            return self.kind == "number"
        kinds = {cell: is_quantity(cell) for cell in set(cells) if not is_missing(cell)}
        votes = [kinds[cell] for cell in cells if cell in kinds]
        return 2 * sum(votes) >= len(votes)

    def from_text(self, names: Mapping[str, str], cell: Cell) -> object:
        """The value of a cell of text, or None. `names` translates the site's own names, given in lower case."""
        text = names.get(as_text(cell).casefold(), as_text(cell))
        if not text or (self.name in _NEVER_NAMED_NA and is_missing(text)):
            return None
        return self.convert(text)

    def from_number(self, notation: Notation, to_unit: float | None, cell: Cell) -> object:
        """The value of a cell in a column of numbers, or None."""
        if self.name == "prior_time_min" and cell != "" and (is_missing(cell) or as_text(cell).casefold() == UNKNOWN):
            return UNKNOWN
        if is_missing(cell) and not self.is_required:
            return None
        if self.kind == "number" and self.unit is None:
            cell = bare_number(cell)
        if self.kind == "either" and not is_quantity(cell):
            remedy = f"If these are names and not amounts, add the line [categories.{self.name}] to site.toml."
            raise BadCellError(f"{shown(cell)} is not a number, as the rest of the column is", f"Correct it. {remedy}")
        return self.convert(notation.quantity(cell, self.unit, to_unit))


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


def _tool_number(text: str) -> int:
    number = re.fullmatch(r"[Tt]? ?([0-9]{1,9})", text)
    if number is None:
        raise BadCellError(f"{shown(text)} is not a T number", "Write it like 12 or T12.")
    return int(number[1])


def _date(text: str) -> DateMeanings:
    meanings = parse_date(text)
    if meanings is None:
        raise BadCellError(f"{shown(text)} is not a date", "Write it with its year, like 2026-03-31 or 31.03.2026.")
    return meanings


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
    Field("wear_confirmed", "text", _one_of({"yes": "y true 1 x ja wahr", "no": "n false 0 nein falsch"})),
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
    Field("tool_number", "text", _tool_number, of_tool=True),
)
STANDARD_NAMES = frozenset(field.name for field in STANDARD_FIELDS)
LOG_FIELDS = (Field("date", "text", _date), Field("counter_at_start", "number", _whole), Field("repeat", "number"))
"""What only a wear log has, and only where site.toml maps it. These tell its lives and cuts apart."""
LOG_NAMES = frozenset(field.name for field in LOG_FIELDS)
OF_TOOL = frozenset(field.name for field in STANDARD_FIELDS if field.of_tool)
ONLY_OF_CUTS = STANDARD_NAMES - OF_TOOL - {"tool", "machine", "program"}
# These are known beforehand, so a site may also list them as parameters.
PLANNED_NAMES = frozenset({"machine", "tool_type", "diameter_mm", "corner_radius_mm", "teeth"})


def fields_of(settings: SiteFile) -> tuple[Field, ...]:
    """The standard fields, and the site's parameters and features."""
    # A material or a part is a name even where it is written as a number, as the steel 1.2379 is.
    categories = {*settings.categories, "material", "part"}
    own = [
        Field(name, "text", _name) if name in categories else Field(name, "either", unit=split_suffix(name)[1])
        for name in settings.parameters
    ]
    own += (Field(name, "number") for name in settings.features)
    return STANDARD_FIELDS + tuple(field for field in own if not field.is_standard)
