"""Which of a log's columns holds which field, in what unit and notation. What its rows are is left open."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from fedwear_client.onboarding import headings as words
from fedwear_client.onboarding.log_columns import (
    COUNTS,
    TEXTS,
    Found,
    numbers,
    own_name,
    recognise,
    repeat_column,
    sensor_columns,
    wear_columns,
)
from fedwear_client.onboarding.questions import FEATURE, PARAMETER, UNUSED, Answers, Interview, one_of
from fedwear_common.data.folder.columns import DITTO_MARKS
from fedwear_common.data.folder.fields import (
    STANDARD_NAMES,
    BadCellError,
    is_quantity,
    is_two_part_time,
    notation_of,
    seem_turned_into_hours,
    split_quantity,
)
from fedwear_common.data.folder.lives import AGES
from fedwear_common.data.folder.site_file import Column
from fedwear_common.data.names import did_you_mean, listing, name_key
from fedwear_common.data.tables.numbers import MARKS, Mark, is_number, parse_number
from fedwear_common.data.tables.table import Heading, Table, as_text
from fedwear_common.data.units import factor

_LARGEST_WEAR = {"µm": (9, math.inf), "mm": (0.06, 3)}
"""Where a log's largest reading must lie to tell its unit. A smaller one could be inches as well as millimetres."""
_PARTS = "parts"


class LogMapping:
    """From a log's headings to its columns. `found` holds their headings, and `columns` how each is read."""

    def __init__(
        self, path: Path, tables: Sequence[Table], answers: Answers, interview: Interview, *, has_recordings: bool
    ) -> None:
        self.path, self.tables, self.table = path, tables, tables[0]
        self.answers, self.interview = answers, interview
        self.found: Found = {}
        self.columns: dict[str, Column] = {}
        self.features: list[str] = []
        self.given: set[str] = set()
        self.unused: list[Heading] = []
        self.in_parts = False

        self._find_columns(has_recordings=has_recordings)
        self.decimal = self._decimal()
        wear_options = self._wear_options(self.decimal) if self.found.get("wear_um") else {}
        time_unit = self._time_unit()
        self.columns |= {name: Column(column=self._titles(own)) for name, own in self.found.items() if own}
        self.update("wear_um", **wear_options)
        self.update("cutting_time_min", unit=time_unit)
        self._find_tool()
        self._fill_down()

    def update(self, name: str, **options: object) -> None:
        """Change how a field's column is read, if it has one."""
        if name in self.columns:
            self.columns[name] = self.columns[name].model_copy(update=options)

    def drop(self, *names: str) -> None:
        """Leave out these columns, unless the user has named them."""
        for name in set(names) - self.given:
            if self.columns.pop(name, None):
                self.unused += self.found.get(name, ())

    def silence_unused(self) -> None:
        """A column that has one of fedwear's own names would be read without a mapping."""
        for name in sorted(STANDARD_NAMES - self.columns.keys()):
            named = self.table.find(name)
            if named and (name in self.given or named[0] in self.unused):
                self.columns[name] = Column(value="")

    def _titles(self, headings: Sequence[Heading]) -> tuple[str | int, ...]:
        """A column's name where that finds it alone, and otherwise its number."""
        find = self.table.find
        return tuple(each.name if each.parts and find(each.name) == [each] else each.index + 1 for each in headings)

    def _find_columns(self, *, has_recordings: bool) -> None:
        given: Found = {}
        for name, titles in self.answers.columns.items():
            if "{" in titles[0]:
                self.columns[name], given[name] = Column(value=titles[0]), []
                continue
            given[name] = [
                each for title in titles for each in self.table.find(int(title) if title.isdecimal() else title)
            ]
            if titles[0] and not given[name]:
                self.columns[name] = Column(column=tuple(titles))  # reading the log then says what it has instead
        for heading in self.table.headings:
            meaning = self.answers.meanings.get(heading.name)
            if meaning == FEATURE:
                self.features.append(own_name(heading))
            if meaning:
                given.setdefault(own_name(heading) if meaning in (FEATURE, PARAMETER) else meaning, []).append(heading)
        self.given = set(given)
        found = self.found = recognise(self.table, given)
        if "wear_um" not in given:
            found["wear_um"] = self._choose_wear()
        pieces, counter = found.pop("pieces", None), found.pop("counter", None)
        self.in_parts = "pieces" in given
        # Files are named after the number of a cut, so that number stays where there are recordings.
        if (pieces or counter) and "cut" not in given and not (has_recordings and "cut" in found):
            found["cut"] = pieces or counter or []
        if pieces or not counter:
            found.pop("counter_at_start", None)
        features = sensor_columns(self.table, found)
        self.features += features
        self.unused = found.pop(UNUSED, [])
        found |= features
        if "repeat" not in given and (repeat := repeat_column(self.table, found)) and repeat not in self.unused:
            found["repeat"] = [repeat]
            self.interview.assumed.append(f"The rows that {repeat.name!r} numbers are one cut (--column repeat=)")

    def _choose_wear(self) -> list[Heading]:
        """Columns that differ only in a number are the edges of one measure. The largest wear comes first."""
        measures: dict[str, list[Heading]] = defaultdict(list)
        for heading in wear_columns(self.table, self.found):
            measures[re.sub(r"\d+|(?<= / )\w$", "", heading.name).replace(" ", "").casefold()].append(heading)
        choices = sorted(measures.values(), key=lambda each: "max" not in name_key(each[0].name))
        if len(choices) == 1:
            return choices[0]
        if not choices and self.found.keys() & {"end_reason", "pieces", "counter"}:
            return []

        def parse(answer: str) -> list[Heading]:
            if answer == "none":
                return []
            named = self.table.find(answer)
            if not named:
                raise ValueError(f"{did_you_mean(answer, names)}The columns are {listing(names)}.")
            return next((each for each in choices if named == each[:1]), named)

        names = [each.name for each in self.table.headings]
        question = f"Which column of {self.path.name} is the flank wear (with those of the other edges)?"
        default = choices[0][0].name if choices else "none"
        return self.interview.ask(question, "--column wear_um=HEADING", None, parse, default, ("none", *names)) or []

    def _decimal(self) -> Mark | None:
        headings = [each for name in self.found.keys() - TEXTS - COUNTS for each in self.found[name]]
        cells = sorted({cell for each in headings for cell in self.table.cells(each) if isinstance(cell, str)})
        notation = notation_of(cells, self.table.sheet.separator, None)
        question = "Which is the decimal mark, . or ,?"
        try:
            for cell in cells:
                notation.number(split_quantity(cell)[0])
            if self.answers.decimal is None:
                return None
        except BadCellError as ambiguity:
            question = f"In {self.path.name}, {ambiguity}. {question}"
        return self.interview.ask(question, "--decimal", self.answers.decimal, one_of(*MARKS), None, MARKS) or "."

    def _time_unit(self) -> str | None:
        """The unit of the cutting time, where its heading has none. A tool's life may turn out to be in parts."""
        if not self.found.get("cutting_time_min"):
            return None
        heading, given = self.found["cutting_time_min"][0], self.answers.time_unit
        cells = self.table.cells(heading)
        two_part = next((cell for cell in cells if is_two_part_time(cell) and str(cell)[-1].isdigit()), None)
        is_bare = two_part or any(is_number(cell) and numbers([cell]) != [0] for cell in cells)
        in_name = words.time_unit_in_name(heading)
        is_doubtful = seem_turned_into_hours(cells, in_name)
        if not given and (heading.unit or heading.suffix_unit or not (is_bare or is_doubtful)):
            return None
        if not given and in_name:
            return in_name
        may_be_parts = words.is_life(heading) and not self.found.get("cut")
        choices: tuple[str, ...] = ("s", "min", "h", _PARTS) if may_be_parts else ("s", "min", "h")
        question = f"Is {heading.name!r} in {', '.join(choices[:-1])} or {choices[-1]}?"
        if two_part:
            choices = ("h", "min")
            question = f"In {heading.name!r}, is {two_part} hours and minutes (h), or minutes and seconds (min)?"
        unit = self.interview.ask(question, "--time-unit", given, _unit_of("min", choices), None, choices)
        if unit != _PARTS:
            return unit
        self.found["cut"], self.in_parts = self.found.pop("cutting_time_min"), True
        return None

    def _wear_options(self, decimal: Mark | None) -> dict[str, object]:
        edges, answers = self.found["wear_um"], self.answers
        cells = [cell for each in edges for cell in self.table.cells(each) if is_number(cell)]
        values = [parse_number(as_text(cell), decimal) or 0 for cell in cells] if decimal else numbers(cells)
        unit = rule = None
        if answers.wear_unit or (values and not all(each.unit or each.suffix_unit for each in edges)):
            largest = max(values, default=0)
            default = next((each for each, (low, high) in _LARGEST_WEAR.items() if low < largest < high), None)
            question, units = f"{edges[0].name!r} reaches {largest:g}. Is that µm, mm or in?", ("µm", "mm", "in")
            default = default if largest else "mm"  # zero is zero in any unit, and µm would then be refused as too much
            unit = self.interview.ask(question, "--wear-unit", answers.wear_unit, _unit_of("mm", units), default, units)
        if len(edges) > 1:
            question, rules = (
                f"Wear is given for {len(edges)} edges. Does the worst or the mean count?",
                ("worst", "mean"),
            )
            rule = self.interview.ask(question, "--edges", answers.edges, one_of(*rules), "worst", rules)
        elif self.found.get("repeat"):
            is_edge = re.search("edge|flute|tooth|schneide|zahn", name_key(self.found["repeat"][0].name))
            rule = answers.edges or ("worst" if is_edge else "mean")
        return {"unit": unit, "edges": rule}

    def _find_tool(self) -> None:
        """Without a column for it, the tool is named by the title of its block, by its sheet or by its file."""
        if "tool" in self.columns:
            return
        if len(set(self.table.titles.values())) > 1:
            self.columns["tool"] = Column(value="{block}")
        elif len(self.tables) > 1:
            self.columns["tool"] = Column(value="{sheet}")
        else:
            stem = re.sub(rf"[_ -]*({words.WEAR_WORDS}|verschleiß)$", "", self.path.stem, flags=re.IGNORECASE)
            self.columns["tool"] = Column(value=stem or self.path.stem)

    def _fill_down(self) -> None:
        for name in ("tool", "machine", "part", "date", "end_reason", "tool_type", "tool_number"):
            cells = self.table.cells(self.found[name][0]) if self.found.get(name) else []
            has_dittos = any(cell in DITTO_MARKS for cell in cells if cell != "")
            if has_dittos or (name in ("tool", "machine") and cells and self._is_written_once(name)):
                self.update(name, fill_down=True)

    def _is_written_once(self, name: str) -> bool:
        """Whether a name stands only in the first of its rows."""
        measure = next((self.found[each][0] for each in (*AGES, "wear_um") if self.found.get(each)), None)
        cells = self.table.cells(self.found[name][0])
        if measure:
            measured = zip(cells, self.table.cells(measure), strict=True)
            cells = [cell for cell, value in measured if is_quantity(value) or is_two_part_time(value)]
        named = [cell for cell in cells if cell != ""]
        return len(named) < len(cells) and (len(named) == len(set(named)) or 2 * len(named) <= len(cells))


def _unit_of(wanted: str, choices: Sequence[str]) -> Callable[[str], str]:
    def parse(answer: str) -> str:
        if answer not in choices and factor(answer, wanted) is None:
            raise ValueError(f"Give a unit such as {wanted}.")
        return answer

    return parse
