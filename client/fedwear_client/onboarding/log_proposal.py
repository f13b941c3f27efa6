"""Proposing the mapping under which a shop's own wear log is read."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

from fedwear_client.onboarding.inventory import KNOWN_NAMES, WEAR_WORDS, is_wear, rank
from fedwear_client.onboarding.questions import Answers, Interview, one_of
from fedwear_common.data.folder.fields import BadCellError, is_quantity, notation_of, split_quantity
from fedwear_common.data.folder.site_file import Column, WearLog
from fedwear_common.data.names import did_you_mean, listing, name_key, split_suffix
from fedwear_common.data.tables.numbers import MARKS, Mark, is_missing, number_meanings, parse_number
from fedwear_common.data.tables.sheets import Cell
from fedwear_common.data.tables.table import Heading, Table, as_text
from fedwear_common.data.units import factor

_UNITS = {"cutting_time_min": "min", "diameter_mm": "mm", "rpm": "rpm"}
_TEXTS = frozenset({"tool", "wear_type", "recording", "photo", "machine", "tool_type", "material"})
_LARGEST_WEAR = {"µm": (9, math.inf), "mm": (0.06, 3)}
"""Where a log's largest reading must lie to tell its unit. A smaller one could be inches as well as millimetres."""


def propose_log(path: Path, file: str, tables: Sequence[Table], answers: Answers, interview: Interview) -> WearLog:
    """The settings for a wear log, from its first sheet's header. `file` is how site.toml is to name the path."""
    table = tables[0]
    found = _recognise(table) | {
        name: [heading for title in titles for heading in table.find(int(title) if title.isdecimal() else title)]
        for name, titles in answers.columns.items()
        if "{" not in titles[0]
    }
    columns = {name: Column(column=_titles(table, headings)) for name, headings in found.items() if headings}
    for name, titles in answers.columns.items():
        if "{" in titles[0]:
            columns[name] = Column(value=titles[0])
        elif titles[0] and not found[name]:
            columns[name] = Column(column=tuple(titles))  # reading the log then says what it has instead
    if "wear_um" not in answers.columns:
        found["wear_um"] = _choose_wear(table, interview)
    if "tool" not in columns:
        stem = re.sub(rf"[_ -]*({WEAR_WORDS}|verschleiß)$", "", path.stem, flags=re.IGNORECASE)
        columns["tool"] = Column(value="{sheet}" if len(tables) > 1 else stem or path.stem)
    elif found.get("tool") and _is_written_once(table, found):
        columns["tool"] = columns["tool"].model_copy(update={"fill_down": True})
    if "cut" not in columns:
        columns["cut"] = Column(value="{count}")
        interview.assumed.append(f"Each row of {path.name} is its tool's next cut (--column cut=HEADING)")

    decimal = _decimal(table, [each for name in found.keys() - _TEXTS for each in found[name]], answers, interview)
    if found.get("wear_um"):
        columns["wear_um"] = _wear(table, found["wear_um"], decimal, answers, interview)
    if found.get("cutting_time_min"):
        columns["cutting_time_min"] = _time(table, found, decimal, answers, interview)
    columns = {name: columns[name] for name in ("tool", "cut", "wear_um", *columns) if name in columns}
    return WearLog.model_construct(file=file, decimal=decimal, columns=columns)


def _recognise(table: Table) -> dict[str, list[Heading]]:
    found: dict[str, list[Heading]] = {}
    for name in KNOWN_NAMES:
        taken = [each for headings in found.values() for each in headings]
        ranks = {each: rank(each, name) for each in table.headings if each not in taken and _suits(table, each, name)}
        fitting = {each: fit for each, fit in ranks.items() if fit is not None}
        if fitting:
            found[name] = [min(fitting, key=fitting.__getitem__)]
    return found


def _suits(table: Table, heading: Heading, name: str) -> bool:
    """Whether the cells and the unit bear out what the heading suggests."""
    cells = [cell for cell in table.cells(heading) if not is_missing(cell)]
    if name in ("recording", "photo"):
        return any(re.search(r"\.\w{2,7}$", as_text(cell)) for cell in cells)
    if name in _TEXTS:
        return name == "tool" or bool(cells)
    unit, wanted = heading.unit or heading.suffix_unit, _UNITS.get(name) or split_suffix(name)[1]
    is_time_of_day = name == "cutting_time_min" and rank(heading, name) == 2 and any(":" in str(c) for c in cells)
    if is_time_of_day or 2 * sum(map(is_quantity, cells[:100])) <= len(cells[:100]):
        return False
    if unit and wanted:
        return factor(unit, wanted) is not None or (name == "fz_mm" and factor(unit, "mm/tooth") == 1)
    return not name.startswith("feed_") and (name != "diameter_mm" or unit is not None)


def _titles(table: Table, headings: Sequence[Heading]) -> tuple[str | int, ...]:
    """A column's name where that finds it alone, and otherwise its number."""
    return tuple(each.name if each.parts and table.find(each.name) == [each] else each.index + 1 for each in headings)


def _choose_wear(table: Table, interview: Interview) -> list[Heading]:
    """Columns that differ only in a number are the edges of one measure. The largest wear comes first."""
    measures: dict[str, list[Heading]] = defaultdict(list)
    for heading in filter(is_wear, table.headings):
        measures[re.sub(r"\d+|(?<= / )\w$", "", heading.name).replace(" ", "").casefold()].append(heading)
    choices = sorted(measures.values(), key=lambda each: "max" not in name_key(each[0].name))
    if len(choices) == 1:
        return choices[0]

    def parse(answer: str) -> list[Heading]:
        if answer == "none":
            return []
        named = table.find(answer)
        if not named:
            names = [each.name for each in table.headings]
            raise ValueError(f"{did_you_mean(answer, names)}The columns are {listing(names)}.")
        return next((each for each in choices if named == each[:1]), named)

    question = f"Which column of {table.sheet.path.name} is the flank wear (with those of the other edges)?"
    default = choices[0][0].name if choices else "none"
    return interview.ask(question, "--column wear_um=HEADING", None, parse, default) or []


def _is_written_once(table: Table, found: dict[str, list[Heading]]) -> bool:
    """Whether each tool is named only in its first row."""
    rows = zip(table.cells(found["tool"][0]), table.cells((found.get("cut") or found["tool"])[0]), strict=True)
    tools = [tool for tool, cut in rows if is_quantity(cut) or "cut" not in found]
    named = [tool for tool in tools if tool != ""]
    return len(named) == len(set(named)) < len(tools)


def _decimal(table: Table, headings: Sequence[Heading], answers: Answers, interview: Interview) -> Mark | None:
    cells = sorted({cell for each in headings for cell in table.cells(each) if isinstance(cell, str)})
    notation = notation_of(cells, table.sheet.separator, None)
    question = "Which is the decimal mark, . or ,?"
    try:
        for cell in cells:
            notation.number(split_quantity(cell)[0])
        if answers.decimal is None:
            return None
    except BadCellError as ambiguity:
        question = f"In {table.sheet.path.name}, {ambiguity}. {question}"
    return interview.ask(question, "--decimal", answers.decimal, one_of(*MARKS)) or "."


def _numbers(table: Table, heading: Heading, decimal: Mark | None) -> list[float | None]:
    """A column's numbers, each the smaller of its meanings. A cell with a unit of its own is None."""

    def number(cell: Cell) -> float | None:
        if not isinstance(cell, str):
            return cell
        return parse_number(cell, decimal) if decimal else min(number_meanings(cell), default=None)

    return [number(cell) for cell in table.cells(heading)]


def _unit_of(wanted: str) -> Callable[[str], str]:
    def parse(answer: str) -> str:
        if factor(answer, wanted) is None:
            raise ValueError(f"Give a unit such as {wanted}.")
        return answer

    return parse


def _wear(table: Table, edges: list[Heading], decimal: Mark | None, answers: Answers, interview: Interview) -> Column:
    values = [value for each in edges for value in _numbers(table, each, decimal) if value is not None]
    unit = None
    if answers.wear_unit or (values and not all(each.unit or each.suffix_unit for each in edges)):
        largest = max(values, default=0)
        default = next((each for each, (low, high) in _LARGEST_WEAR.items() if low < largest < high), None)
        question = f"{edges[0].name!r} reaches {largest:g}. Is that µm, mm or in?"
        unit = interview.ask(question, "--wear-unit", answers.wear_unit, _unit_of("mm"), default)
    rule = None
    if len(edges) > 1:
        question = f"Wear is given for {len(edges)} edges. Does the worst or the mean count?"
        rule = interview.ask(question, "--edges", answers.edges, one_of("worst", "mean"), "worst")
    return Column.model_validate({"column": _titles(table, edges), "unit": unit, "edges": rule})


def _time(
    table: Table, found: dict[str, list[Heading]], decimal: Mark | None, answers: Answers, interview: Interview
) -> Column:
    heading = found["cutting_time_min"][0]
    values = _numbers(table, heading, decimal)
    unit = None
    if answers.time_unit or (any(values) and not (heading.unit or heading.suffix_unit)):
        unit = interview.ask(f"Is {heading.name!r} in s, min or h?", "--time-unit", answers.time_unit, _unit_of("min"))

    # Times per cut rise and fall, or stay the same; a total only rises, whatever the order of the rows.
    tools = table.cells(found["tool"][0]) if found.get("tool") else [""] * len(values)
    cuts = _numbers(table, found["cut"][0], decimal) if found.get("cut") else list(range(len(values)))
    own: dict[str, list[tuple[float, float]]] = defaultdict(list)
    tool = ""
    for cell, cut, value in zip(tools, cuts, values, strict=True):
        tool = as_text(cell) or tool
        if cut is not None and value is not None:
            own[tool].append((cut, value))
    rises = [after > before for each in own.values() for (_, before), (_, after) in pairwise(sorted(each))]
    per_cut = answers.per_cut if answers.per_cut is not None else 4 * sum(rises) < 3 * len(rises)
    return Column(column=_titles(table, [heading]), unit=unit, per_cut=per_cut)
