"""Proposing the mapping under which a shop's own log is read, whether its rows are readings or tool changes."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal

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
    tick_columns,
    wear_columns,
)
from fedwear_client.onboarding.log_rows import LogRows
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
from fedwear_common.data.folder.lives import AGES, says_in_service, t_number
from fedwear_common.data.folder.site_file import Column, WearLog
from fedwear_common.data.names import did_you_mean, listing, name_key
from fedwear_common.data.tables.dates import MONTH_NAME
from fedwear_common.data.tables.numbers import MARKS, Mark, is_number, parse_number
from fedwear_common.data.tables.table import Heading, Table, as_text
from fedwear_common.data.units import factor
from fedwear_common.errors import Problem, UserError

_LARGEST_WEAR = {"µm": (9, math.inf), "mm": (0.06, 3)}
"""Where a log's largest reading must lie to tell its unit. A smaller one could be inches as well as millimetres."""
_PERIOD = re.compile(
    rf"{MONTH_NAME}|(?<!\d)20\d\d(?!\d)|^(?:kw|cw|week|woche|q|sheet|tabelle|blatt)? ?\d\d?$|archiv|old|alt$", re.I
)
_PARTS = "parts"


@dataclass(frozen=True)
class ProposedLog:
    """A log's settings, and what follows from it for the whole site."""

    log: WearLog
    features: tuple[str, ...]
    counts_parts: bool
    counts_per_tool: bool
    tools: frozenset[str]
    reasons: tuple[str, ...]


def propose_log(
    path: Path, file: str, tables: Sequence[Table], answers: Answers, interview: Interview, *, has_recordings: bool
) -> ProposedLog:
    """The settings for a log, from its first sheet's header. `file` is how site.toml is to name the path."""
    return _Proposer(path, tables, answers, interview).propose(file, has_recordings=has_recordings)


def is_period(name: str) -> bool:
    """Whether a sheet or file is named after a span of time, and so after no tool or machine."""
    return bool(_PERIOD.search(name))


class _Proposer:
    """The steps from a log's headings to its settings. `found` holds the columns, and `columns` how each is read."""

    def __init__(self, path: Path, tables: Sequence[Table], answers: Answers, interview: Interview) -> None:
        self.path, self.tables, self.table = path, tables, tables[0]
        self.answers, self.interview = answers, interview
        self.found: Found = {}
        self.columns: dict[str, Column] = {}
        self.features: list[str] = []
        self.given: set[str] = set()
        self.unused: list[Heading] = []
        self.in_parts = False

    def propose(self, file: str, *, has_recordings: bool) -> ProposedLog:
        self._find_columns(has_recordings=has_recordings)
        decimal = self._decimal()
        wear_options = self._wear_options(decimal) if self.found.get("wear_um") else {}
        time_unit = self._time_unit()
        self.columns |= {name: Column(column=self._titles(own)) for name, own in self.found.items() if own}
        self._set("wear_um", **wear_options)
        self._set("cutting_time_min", unit=time_unit)
        self._find_tool()
        self._fill_down()

        rows = LogRows(self.tables, self.columns, decimal)
        is_changes = self._are_changes(rows, has_recordings=has_recordings)
        is_reused = False
        if is_changes:
            self._as_changes(rows)
        else:
            is_reused = self._as_readings(rows)
        has_reasons = "end_reason" in self.columns
        self._silence_unused()
        first = ("tool", "machine", "date", "cut", "cutting_time_min", "wear_um")
        columns = {name: self.columns[name] for name in (*first, *self.columns) if name in self.columns}
        kind: Literal["cuts", "changes"] = "changes" if is_changes else "cuts"
        log = WearLog.model_construct(file=file, rows=kind, reused=is_reused, decimal=decimal, columns=columns)
        cut = next(iter(self.found.get("cut", ())), None) if "cut" in columns else None
        is_amount = cut is not None and words.rank(cut, "pieces") is not None
        reasons = (entry.values.get("end_reason") for entry in rows.entries if has_reasons)
        return ProposedLog(
            log,
            features=tuple(name for name in self.features if name in columns),
            counts_parts=cut is not None and (words.counts_parts(cut) or self.in_parts),
            counts_per_tool=is_changes or is_reused or (is_amount and not _runs_across_tools(rows)),
            tools=frozenset(entry.values["tool"].casefold() for entry in rows.entries),
            reasons=tuple(each for each in dict.fromkeys(reasons) if each and not says_in_service(each)),
        )

    def _set(self, name: str, **options: object) -> None:
        if name in self.columns:
            self.columns[name] = self.columns[name].model_copy(update=options)

    def _drop(self, *names: str) -> None:
        """Leave out these columns, unless the user has named them."""
        for name in set(names) - self.given:
            if self.columns.pop(name, None):
                self.unused += self.found.get(name, ())

    def _silence_unused(self) -> None:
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
        is_doubtful = seem_turned_into_hours(cells, in_name, in_workbook=self.table.sheet.is_workbook)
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
                self._set(name, fill_down=True)

    def _is_written_once(self, name: str) -> bool:
        """Whether a name stands only in the first of its rows."""
        measure = next((self.found[each][0] for each in (*AGES, "wear_um") if self.found.get(each)), None)
        cells = self.table.cells(self.found[name][0])
        if measure:
            measured = zip(cells, self.table.cells(measure), strict=True)
            cells = [cell for cell, value in measured if is_quantity(value) or is_two_part_time(value)]
        named = [cell for cell in cells if cell != ""]
        return len(named) < len(cells) and (len(named) == len(set(named)) or 2 * len(named) <= len(cells))

    def _ages(self) -> dict[str, Heading]:
        """The columns that could say how long a life was. A row's own number does not."""
        ages = {name: self.found[name][0] for name in AGES if self.found.get(name)}
        if "cut" in ages and "cut" not in self.given and words.rank(ages["cut"], "cut") == 3:
            del ages["cut"]
        return ages

    def _are_changes(self, rows: LogRows, *, has_recordings: bool) -> bool:
        ages = self._ages()
        numbers_cuts = "cut" in ages and words.rank(ages["cut"], "cut") is not None
        is_named_life = any(words.is_life(each) or words.is_counter(each) for each in ages.values())
        has_signals = has_recordings or self.features or self.found.get("recording")
        has_reasons = bool(self.found.get("end_reason"))
        seems_so = bool(ages) and not numbers_cuts and (has_reasons or not has_signals)
        if not ages and has_reasons and not (has_signals or self.found.get("wear_um") or self.found.get("cut")):
            cause = "looks like a log of tool changes, but no column says how long each tool lasted"
            remedy = (
                "Add the pieces or minutes, or name their column: --column cut=HEADING or cutting_time_min=HEADING."
            )
            raise UserError(Problem(str(self.path), cause, remedy))
        if self.answers.rows is None and not (seems_so and rows.are_changes(is_named_life=is_named_life)):
            return False
        question, kinds = f"Are the rows of {self.path.name} tool changes or cuts?", ("changes", "cuts")
        return self.interview.ask(question, "--rows", self.answers.rows, one_of(*kinds), "changes", kinds) == "changes"

    def _as_changes(self, rows: LogRows) -> None:
        ages = self._ages()
        self._drop("repeat", *self.features, *(name for name in AGES if name not in ages))
        for name, heading in ages.items():
            has_start = name == "cut" and "counter_at_start" in self.columns
            is_running = has_start or rows.runs_on(
                name, is_named_counter=words.is_counter(heading), is_named_count=words.is_count(heading)
            )
            may_run = is_running or words.is_counter(heading) or (rows.share_rising(name) == 1 and len(ages) == 1)
            if not has_start and (may_run or (self.answers.counter and len(ages) == 1)):
                question = f"Is {heading.name!r} the machine's running counter, or each tool's own?"
                kinds, default = ("running", "own"), "running" if is_running else "own"
                kind = self.interview.ask(question, "--counter", self.answers.counter, one_of(*kinds), default, kinds)
                is_running = kind == "running"
            self._set(name, running=is_running)
        self._name_by_pocket(rows)
        if "machine" not in self.columns and "machine" not in self.given:
            self._find_machine()
        if "end_reason" not in self.columns:
            if not self.answers.changed and (ticked := tick_columns(self.table)):
                cause = f"it has a column for each reason ({listing(each.name for each in ticked)})"
                remedy = "Write the reasons in one column, headed Reason, or give one for all rows with --changed."
                raise UserError(Problem(str(self.path), cause, remedy))
            question = (
                f"{self.path.name} gives no reasons. Were its tools changed when worn, or early, as on a counter?"
            )
            ends = ("worn", "early")
            end = self.interview.ask(question, "--changed", self.answers.changed, one_of(*ends), "worn", ends)
            self.columns["end_reason"] = Column(value=end)

    def _name_by_pocket(self, rows: LogRows) -> None:
        """Beside a column of T numbers, a tool's name that recurs is its type."""
        names = [entry.values["tool"] for entry in rows.entries]
        is_type = len(set(names)) < len(names) and not all(t_number(name) is not None for name in set(names))
        if is_type and "tool_number" in self.columns and "tool" not in self.given:
            self.columns.setdefault("tool_type", self.columns["tool"])
            self.columns["tool"] = self.columns.pop("tool_number")

    def _find_machine(self) -> None:
        """A shop may keep a block or a sheet for each machine."""
        titles = {
            "{block}": set(self.table.titles.values()),
            "{sheet}": {each.sheet.name or "" for each in self.tables},
        }
        for value, names in titles.items():
            if len(names) > 1 and not any(map(is_period, names)) and self.columns["tool"].value != value:
                self.columns["machine"] = Column(value=value)
                self.interview.assumed.append(f"These are machines: {listing(sorted(names), 4)} (--column machine=)")
                return

    def _as_readings(self, rows: LogRows) -> bool:
        """Settle how a log of cuts counts. Returns whether its tools' names are reused."""
        self._drop("counter_at_start")
        if self.found.get("end_reason") and not rows.has_only_known_reasons():
            self._drop("end_reason")
            rows = LogRows(self.tables, self.columns, rows.decimal)
        if "cutting_time_min" in self.columns:
            given = self.answers.per_cut
            self._set("cutting_time_min", per_cut=rows.is_per_row("cutting_time_min") if given is None else given)
        cut = next(iter(self.found.get("cut", ())), None)
        if cut and words.rank(cut, "pieces") is not None and rows.is_per_row("cut"):
            self._set("cut", per_cut=True)
            self.interview.assumed.append(f"{cut.name!r} is what a tool made since its row before, and is added up")
        if "cut" not in self.columns:
            self.columns["cut"] = Column(value="{count}")
            self.interview.assumed.append(f"Each row of {self.path.name} is its tool's next cut (--column cut=HEADING)")
        if rows.is_interpolated():
            self._set("wear_um", interpolated=True)
            self.interview.assumed.append(
                f"The wear in {self.path.name} is interpolated, so only its bends are readings"
            )

        names = rows.reused_slots([name for name in AGES if name in self.columns and self.columns[name].per_cut])
        is_reused = False
        if names or self.answers.reused:
            question = f"Does {listing(names, 3) or 'a name'} in {self.path.name} stand for several tools in turn?"
            yes_no = ("yes", "no")
            is_reused = (
                self.interview.ask(question, "--reused", self.answers.reused, one_of(*yes_no), "yes", yes_no) == "yes"
            )
        if not is_reused and not (self.columns["cut"].counts or self.columns["cut"].per_cut):
            self._drop("date")
        if not is_reused:
            self._drop(*(name for name in ("tool_number", "tool_type") if not rows.is_one_a_tool(name)))
        return is_reused


def _runs_across_tools(rows: LogRows) -> bool:
    """Whether each tool's count begins where another's ended, as a machine's does."""
    spans = sorted((min(values), max(values)) for values in rows.values("cut") if values)
    return len(spans) > 2 and all(before[1] <= after[0] for before, after in pairwise(spans))


def _unit_of(wanted: str, choices: Sequence[str]) -> Callable[[str], str]:
    def parse(answer: str) -> str:
        if answer not in choices and factor(answer, wanted) is None:
            raise ValueError(f"Give a unit such as {wanted}.")
        return answer

    return parse
