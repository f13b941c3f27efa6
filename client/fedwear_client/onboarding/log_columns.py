"""Which column of a shop's log is what: its heading suggests it, and its cells must bear that out."""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from fedwear_client.onboarding.headings import (
    KNOWN_NAMES,
    counts_parts,
    is_sensor_value,
    is_wear,
    may_be_time_of_day,
    rank,
)
from fedwear_common.data.ends import end_meant_by
from fedwear_common.data.folder.columns import DITTO_MARKS
from fedwear_common.data.folder.fields import STANDARD_NAMES, bare_number, is_quantity, is_two_part_time, split_quantity
from fedwear_common.data.names import name_key, split_suffix
from fedwear_common.data.tables.dates import parse_date
from fedwear_common.data.tables.numbers import is_missing, number_meanings
from fedwear_common.data.tables.sheets import Cell
from fedwear_common.data.tables.table import Heading, Table, as_text
from fedwear_common.data.units import factor

TEXTS = frozenset(
    {"tool", "tool_number", "wear_type", "recording", "photo", "machine", "tool_type", "material", "part"}
    | {"end_reason", "date"}
)
COUNTS = frozenset({"cut", "pieces", "counter", "counter_at_start"})
_UNITS = {"cutting_time_min": "min", "diameter_mm": "mm", "rpm": "rpm"}
_USUAL_VALUES = {"fz_mm": (0, 3), "feed_mm_rev": (0, 5), "feed_mm_min": (10, 1e5)}
"""Where a feed must lie that has no unit. The same letters also stand for forces."""
_FORCE_COMPONENTS = frozenset({"fx", "fy", "fc", "fp", "ff"})
_SAMPLE_ROWS = 200

Found = dict[str, list[Heading]]
"""The columns of each name that was recognised."""


def recognise(table: Table, given: Found) -> Found:
    """The columns that have a known meaning, beside those that the user has `given` one. Wear is left out."""
    found = dict(given)
    for name in (name for name in KNOWN_NAMES if name not in given):
        taken = [each for headings in found.values() for each in headings]
        ranks = {each: rank(each, name) for each in table.headings if each not in taken}
        fitting = {each: fit for each, fit in ranks.items() if fit is not None and _suits(table, each, name, found)}
        if fitting:
            found[name] = [min(fitting, key=fitting.__getitem__)]
    if "tool" not in found and (pocket := found.pop("tool_number", None) or table.find("T")):
        found["tool"] = pocket
    # Beside readings, the same words would be kinds of wear.
    may_be_changes = found.keys() & {"pieces", "counter", "cutting_time_min"} and not any(map(is_wear, table.headings))
    if may_be_changes and "end_reason" not in found:
        taken = [each for headings in found.values() for each in headings]
        if reasons := [each for each in table.headings if each not in taken and _holds_reasons(table, each)]:
            found["end_reason"] = reasons[:1]
    return found


def _holds_reasons(table: Table, heading: Heading) -> bool:
    """Whether most rows name an end, and not all the same one. That tells the reasons under any heading."""
    ends = [end_meant_by(cell) for cell in table.cells(heading)[:_SAMPLE_ROWS] if isinstance(cell, str)]
    known = [end for end in ends if end]
    return 2 * len(known) > min(len(table.rows), _SAMPLE_ROWS) and len(set(known)) > 1


def tick_columns(table: Table) -> list[Heading]:
    """The columns of a form that has one for each reason, in which the one that holds is ticked."""
    ticked = [each for each in table.headings if end_meant_by(each.name)]
    ticked = [each for each in ticked if len(set(filled(table, each))) in (1, 2)]
    return ticked if len({end_meant_by(each.name) for each in ticked}) > 1 else []


def filled(table: Table, heading: Heading) -> list[Cell]:
    """A column's cells that say something."""
    return [cell for cell in table.cells(heading) if not is_missing(cell) and cell not in DITTO_MARKS]


def numbers(cells: Sequence[Cell]) -> list[float]:
    """The numbers among the cells, each the smaller of its meanings, and without any unit."""
    texts = (split_quantity(as_text(bare_number(cell)))[0] for cell in cells)
    return [min(meanings) for meanings in map(number_meanings, texts) if meanings]


def is_numeric(cells: Sequence[Cell], *, as_durations: bool = False) -> bool:
    """Whether most of a column's first cells are numbers. Among durations, `1:30` is one."""
    sample = cells[:_SAMPLE_ROWS]
    count = sum(is_quantity(bare_number(cell)) or (as_durations and is_two_part_time(cell)) for cell in sample)
    return 2 * count > len(sample)


def _suits(table: Table, heading: Heading, name: str, found: Found) -> bool:
    """Whether the cells and the unit bear out what the heading suggests."""
    cells = filled(table, heading)
    if name in TEXTS:
        return name == "tool" or (bool(cells) and _suits_as_text(heading, name, [as_text(cell) for cell in cells]))
    if not is_numeric(cells, as_durations=name == "cutting_time_min"):
        return False
    if name == "cut" and counts_parts(heading):
        return _numbers_the_rows(table, cells, found)
    if name == "cutting_time_min" and may_be_time_of_day(heading) and any(":" in str(cell) for cell in cells):
        return False
    unit, wanted = heading.unit or heading.suffix_unit, _UNITS.get(name) or split_suffix(name)[1]
    unit = unit or split_quantity(as_text(cells[0]))[1]
    if name in COUNTS:
        return factor(unit, "min") is None
    if unit and wanted:
        return factor(unit, wanted) is not None or (name == "fz_mm" and factor(unit, "mm/tooth") == 1)
    return _suits_without_unit(table, heading, name, numbers(cells[:_SAMPLE_ROWS]))


def _suits_as_text(heading: Heading, name: str, texts: Sequence[str]) -> bool:
    sample = texts[:_SAMPLE_ROWS]
    names_files = any(re.search(r"\.[A-Za-z]\w{1,6}$", text) for text in texts)
    match name:
        case "recording" | "photo":
            return names_files
        case "part":
            return not names_files
        case "date":
            is_sure = rank(heading, name) in (0, 1)
            return 2 * sum(bool(parse_date(text)) and (is_sure or not is_quantity(text)) for text in sample) > len(
                sample
            )
        case "tool_number":
            return all(re.fullmatch(r"[Tt]? ?[0-9]{1,9}", text) for text in texts)
        case "end_reason" if rank(heading, name) == 2:
            return 2 * sum(end_meant_by(text) is not None for text in sample) > len(sample)
    return True


def _numbers_the_rows(table: Table, cells: Sequence[Cell], found: Found) -> bool:
    """Whether `Part no` counts the parts, and does not name the kind of part that a tool made."""
    has_reasons = any(2 * len(filled(table, each)) > len(table.rows) for each in found.get("end_reason", ()))
    if has_reasons or found.keys() & {"pieces", "counter"}:
        return False
    return 2 * sum(before == after for before, after in pairwise(cells)) < len(cells) - 1 or len(cells) == 1


def _suits_without_unit(table: Table, heading: Heading, name: str, values: Sequence[float]) -> bool:
    """A feed and a width of cut share their letters with a force and with acoustic emission."""
    if name in _USUAL_VALUES:
        least, most = _USUAL_VALUES[name]
        may_be_force = _has_forces(table) and heading.name in ("F", "Fz", "FZ", "Fn")
        is_force = may_be_force and (name == "feed_mm_min" or 2 * len(set(values)) > len(values))
        return least < median(values) < most and not is_force
    if name == "ae_mm" and heading.name == "AE":
        return 2 * len(set(values)) <= len(values)
    return name != "diameter_mm"


def _has_forces(table: Table) -> bool:
    return any(name_key(each.name) in _FORCE_COMPONENTS for each in table.headings)


def wear_columns(table: Table, found: Found) -> list[Heading]:
    """The columns that could be flank wear. One of words, such as `Wear: yes`, is none."""
    taken = [each for headings in found.values() for each in headings]
    cells = {heading: filled(table, heading) for heading in filter(is_wear, table.headings) if heading not in taken}
    return [heading for heading, own in cells.items() if not own or numbers(own[:_SAMPLE_ROWS])]


def own_name(heading: Heading) -> str:
    """The name under which a column becomes a parameter or a feature."""
    return re.sub(r"\W+", "_", heading.name).strip("_")[:120] or f"column_{heading.index + 1}"


def sensor_columns(table: Table, found: Found) -> Found:
    """The other columns that hold what was measured during a cut, each under the name of a feature."""
    taken = [each for headings in found.values() for each in headings]
    features: Found = {}
    for heading in (each for each in table.headings if each not in taken):
        if not is_sensor_value(heading) and not (heading.name == "F" and _has_forces(table)):
            continue
        cells, name = filled(table, heading), own_name(heading)
        is_free = name.lower() not in STANDARD_NAMES and name not in found and name not in features
        if is_free and is_numeric(cells) and len(set(cells)) > 1:
            features[name] = [heading]
    return features


def repeat_column(table: Table, found: Found) -> Heading | None:
    """A column that counts 1, 2, 3 again and again over the rows of one cut: repeated measurements, or edges."""
    taken = [each for headings in found.values() for each in headings]
    keys = found.get("cut") or found.get("cutting_time_min") or taken
    for heading in (each for each in table.headings if each not in taken):
        cells = [as_text(cell) for cell in table.cells(heading)]
        period = cells.index("1", 1) if cells[0] == "1" and "1" in cells[1:] else 0
        if period > 1 and all(cell == str(row % period + 1) for row, cell in enumerate(cells)):
            columns = [table.cells(key) for key in keys]
            if all(own[row] == own[row - row % period] for own in columns for row in range(len(cells))):
                return heading
    return None
