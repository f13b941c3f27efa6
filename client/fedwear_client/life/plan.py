"""What a tool is to do next: operations read from a table, as shops save them, or an NC program, and changes to try."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from fedwear_client.machining.parameters import programmed_values, role_of
from fedwear_client.machining.programs import ProgramFile, ProgrammedUse, t_number
from fedwear_common.arrays import Array
from fedwear_common.data import limits
from fedwear_common.data.control import Control, control_among
from fedwear_common.data.folder.entries import TOTALS
from fedwear_common.data.folder.fields import BadCellError, Notation, is_quantity, notation_of
from fedwear_common.data.names import did_you_mean, listing, name_key, shown, split_suffix
from fedwear_common.data.site import Site, Tool
from fedwear_common.data.tables.numbers import is_missing
from fedwear_common.data.tables.sheets import WORKBOOK_SUFFIXES, read_sheets
from fedwear_common.data.tables.table import Heading, Table, as_text, cell_at, find_table
from fedwear_common.data.units import factor
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import History, encoded
from fedwear_common.models.life.future import MOST_OPERATIONS, FutureCuts
from fedwear_common.models.survey import Survey
from fedwear_common.task.task import Inputs

Values = Mapping[str, float | str]
_TYPED = Notation(".", groups=False)


@dataclass(frozen=True)
class Operation:
    """One planned cut, for the named tool or for any. What it leaves out is taken to be as usual for the tool."""

    duration_min: float | None = None
    parameters: Values = field(default_factory=dict)
    program: Path | None = None
    tool: str | None = None
    ends_at_min: float | None = None  # the tool's total after it, in place of a duration
    place: str = "plan"
    doubts: tuple[Problem, ...] = ()  # what had to be assumed about its program

    def programmed(self, use: ProgrammedUse, inputs: Inputs) -> "Operation":
        """The operation with the time and parameters of a program, where it states none of its own."""
        parameters = programmed_values(use, inputs.numbers) | dict(self.parameters)
        duration_min = self.duration_min or use.cutting_time_min
        return replace(self, duration_min=duration_min, parameters=parameters, program=None, doubts=use.doubts)


@dataclass(frozen=True)
class Plan:
    """The operations that a tool is to run, again and again until it is worn.

    `changes` replace parameters in every one of them. A mistake in those is reported at `place_of_changes`.
    `controls` and `categories` are those of the site that runs it.
    """

    operations: tuple[Operation, ...] = ()
    changes: Values = field(default_factory=dict)
    notation: Notation = _TYPED
    place_of_changes: str = "changes"
    controls: Mapping[str, Control] = field(default_factory=dict)
    categories: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def at(self, site: Site) -> "Plan":
        """The plan as a site means it: in its own words for categories, and with programs for its controls."""
        return replace(self, controls=site.controls, categories=site.categories)

    def changing(self, changes: Values, place: str = "changes") -> "Plan":
        """The plan with these changes too."""
        return replace(self, changes={**self.changes, **changes}, place_of_changes=place)


@dataclass(frozen=True)
class Schedule:
    """A plan for one tool, in a model's terms. NaN is "as usual"."""

    durations: Array  # (operations,)
    conditions: Array  # (operations, conditions)
    is_job: bool  # whether it has an end to reach
    is_unfamiliar: bool
    notes: tuple[str, ...]

    def over(self, usual: FutureCuts) -> FutureCuts:
        """The usual cuts to come, overlaid with what the plan states."""
        return FutureCuts(
            np.where(np.isnan(self.durations), usual.durations, self.durations),
            np.where(np.isnan(self.conditions), usual.conditions, self.conditions),
        )


def parameters_of(inputs: Inputs) -> tuple[str, ...]:
    """The names that a plan may set."""
    return (*inputs.numbers, *(category.name for category in inputs.categories))


def schedule(plan: Plan, inputs: Inputs, survey: Survey, history: History) -> Schedule:
    """The plan for one tool. What the model cannot take into account is refused, never ignored."""
    tool = history.tool
    changes = _values(_translated(plan.changes, plan), inputs, _TYPED, plan.place_of_changes, strict=True)
    own = [each for each in plan.operations if each.tool is None or each.tool.casefold() == tool.name.casefold()]
    operations = _with_programs(_with_durations(own, history), plan, tool, inputs) or [Operation()]
    rows = [
        _values(_translated(each.parameters, plan), inputs, plan.notation, each.place, strict=False) | changes
        for each in operations
    ]
    doubts = dict.fromkeys(str(doubt) for each in operations for doubt in each.doubts)

    numbers, categories = encoded(inputs, rows)
    durations = [each.duration_min if inputs.age_unit == "min" else 1.0 for each in operations]
    return Schedule(
        durations=np.array(durations, dtype=float),
        conditions=survey.conditions(numbers, categories),
        is_job=bool(own),
        is_unfamiliar=bool(survey.is_new_to(numbers, categories).any()),
        notes=(*doubts, *_notes(own, rows, inputs)),
    )


def _notes(operations: Sequence[Operation], rows: Sequence[Values], inputs: Inputs) -> Iterator[str]:
    """What a user may wrongly believe that the forecast takes into account."""
    known = set(map(name_key, parameters_of(inputs)))
    columns = dict.fromkeys(name for each in operations for name in each.parameters)
    unused = [name for name in columns if name_key(name) not in known]
    unstated = [name for name in inputs.numbers if role_of(name) and all(name not in row for row in rows)]
    are_timed = all(each.duration_min or each.ends_at_min or each.program for each in operations)
    if unused:
        yield f"Not used, as the model has no such parameter: {listing(map(shown, unused))}."
    if operations and unstated:
        yield f"Not in the plan, and so taken to be as usual for the tool: {listing(unstated)}."
    if inputs.age_unit == "min" and not are_timed:
        yield "An operation without duration_min is taken to last as long as the tool's usual cut."
    if inputs.age_unit != "min" and operations:
        yield "The model counts in cuts, so each operation is one cut, however long."


def _with_durations(operations: list[Operation], history: History) -> list[Operation]:
    """Totals carry on from the tool's age if they name it and lie beyond that; otherwise they count from 0."""
    totals = [each.ends_at_min for each in operations if each.ends_at_min is not None]
    if not totals:
        return operations
    carries_on = operations[0].tool is not None and totals[0] > history.age[-1]
    durations = (end - start for start, end in pairwise([history.age[-1] if carries_on else 0.0, *totals]))
    return [each if each.ends_at_min is None else replace(each, duration_min=next(durations)) for each in operations]


def _with_programs(operations: list[Operation], plan: Plan, tool: Tool, inputs: Inputs) -> list[Operation]:
    control = control_among(plan.controls, tool.machine or (tool.cuts[-1].machine if tool.cuts else None))
    paths = {each.program for each in operations if each.program}
    uses = {path: _use_in(ProgramFile(path, control), tool) for path in paths}
    return [each.programmed(uses[each.program], inputs) if each.program else each for each in operations]


def _use_in(program: ProgramFile, tool: Tool) -> ProgrammedUse:
    use, number = program.use_of(tool), t_number(tool)
    if None in (use.tool, number) or use.tool == number:
        return use
    cause = f"it cuts only with T{use.tool}, which is taken to be the tool in question"
    return replace(use, doubts=(*use.doubts, Problem(str(program.path), cause, "A tool_number would settle that.")))


def _translated(given: Values, plan: Plan) -> Values:
    """The shop's own words replaced as [categories] in site.toml says, as they are in cuts.csv."""
    tables = {name_key(name): words for name, words in plan.categories.items()}

    def meant(name: str, cell: float | str) -> float | str:
        words = tables.get(name_key(name), {})
        return next((new for old, new in words.items() if old.casefold() == as_text(cell).strip().casefold()), cell)

    return {name: meant(name, cell) for name, cell in given.items()} if tables else given


def _values(given: Values, inputs: Inputs, notation: Notation, place: str, *, strict: bool) -> dict[str, float | str]:
    """Under the model's names. Unless `strict`, a name that resembles no parameter is passed over."""
    known = {name_key(name): name for name in parameters_of(inputs)}
    values: dict[str, float | str] = {}
    for name, cell in given.items():
        if (parameter := known.get(name_key(name))) is not None:
            try:
                values[parameter] = _value(parameter, cell, inputs, notation)
            except BadCellError as error:
                raise UserError(Problem(f"{place}, {name}", *error.args)) from error
        elif (hint := did_you_mean(name, known.values())) or strict or role_of(name):
            remedy = f"{hint}It knows {listing(known.values()) or 'none'}."
            raise UserError(Problem(place, f"the model has no parameter {shown(name)}", remedy))
    return values


def _value(parameter: str, cell: float | str, inputs: Inputs, notation: Notation) -> float | str:
    for category in inputs.categories:
        if category.name == parameter:
            for value in category.values:
                if value.casefold() == as_text(cell).casefold():
                    return value
            raise BadCellError(f"the model has never seen {shown(cell)}", f"It knows {listing(category.values)}.")
    number = notation.quantity(cell, split_suffix(parameter)[1], 1.0)
    if not math.isfinite(number) or (role_of(parameter) and number <= 0):
        raise BadCellError(f"{shown(cell)} is not possible", "Give a number above zero.")
    return number


DURATION, TOTAL = "duration_min", "cutting_time_min"
_OWN_COLUMNS = (DURATION, TOTAL, "tool", "cut", "program")
_SUMS = TOTALS | {"subtotal", "zwischensumme", "gesamtsumme", "gesamtzeit", "insgesamt", "σ"}
_BESIDE_SUMS = {"grand", "sub", "time", "min", "minutes", "duration", "cutting", "of", "all", "zeit", "dauer"}


def read_plan(path: Path | str, parameters: Collection[str] = (), *, with_programs: bool = True) -> Plan:
    """A CSV file or workbook has a row for each operation; any other file is the NC program of one.

    `parameters` are a model's, and help to find the header of a table that has no other column. A table from
    someone who may not read this machine's files is read without `with_programs`.
    """
    path = Path(path)
    if not path.is_file():
        raise UserError(Problem(str(path), "there is no such file", "Give --plan a table or an NC program."))
    if path.suffix.lower() not in (".csv", ".tsv", *WORKBOOK_SUFFIXES):
        return Plan((Operation(program=path, place=str(path)),))
    tables = (find_table(sheet, (*_OWN_COLUMNS, "duration", *parameters)) for sheet in read_sheets(path))
    if (table := next((each for each in tables if each and each.rows), None)) is None:
        remedy = f"Give it a row for each operation, with columns among {', '.join((DURATION, *parameters))}."
        raise UserError(Problem(str(path), "it holds no table of operations", remedy))
    limits.refuse_above(MOST_OPERATIONS, len(table.rows), "operations", path)
    if not with_programs and _column(table, "program"):
        remedy = "Remove that column and give each operation's time and parameters, or send one program by itself."
        raise UserError(Problem(table.sheet.place(), "a column `program` names files that were not sent", remedy))
    return _plan_of(table)


def _plan_of(table: Table) -> Plan:
    found = {name: _column(table, name) for name in _OWN_COLUMNS}
    own = {heading.index for heading in found.values() if heading}
    others = {_name(heading): heading for heading in table.headings if heading.index not in own}
    cells = (cell for heading in table.headings for cell in table.cells(heading) if is_quantity(cell))
    notation, time = notation_of(cells, table.sheet.separator, None), found[DURATION] or found[TOTAL]

    def text(row: int, name: str) -> str:
        return as_text(cell_at(table.sheet.rows[row], heading.index)) if (heading := found[name]) else ""

    operations = []
    for row in table.rows:
        if _is_summary(table, row):
            continue
        values = {name: cell_at(table.sheet.rows[row], heading.index) for name, heading in others.items()}
        program = text(row, "program").replace("\\", "/")
        operations.append(
            Operation(
                duration_min=_minutes(table, row, time, notation) if time else None,
                parameters={name: cell for name, cell in values.items() if not is_missing(cell)},
                program=table.sheet.path.parent / program if program else None,
                tool=text(row, "tool") or None,
                place=table.sheet.place(row),
            )
        )
    if not operations:
        raise UserError(
            Problem(table.sheet.place(), "it holds only totals and remarks", "Add a row for each operation.")
        )
    if found[DURATION] is None and _holds_totals(operations, table, is_numbered=found["cut"] is not None):
        operations = [replace(each, duration_min=None, ends_at_min=each.duration_min) for each in operations]
    return Plan(tuple(operations), notation=notation)


def _is_summary(table: Table, row: int) -> bool:
    """Whether a row adds up the others, or is a remark. As in cuts.csv, a word such as Total says so."""
    cells = [cell for cell in table.sheet.rows[row] if cell != ""]
    texts = [as_text(cell).casefold() for cell in cells if not is_quantity(cell)]
    words = re.findall(r"[^\W\d]+", texts[0]) if texts else []
    is_total = bool(words) and not _SUMS.isdisjoint(words) and set(words) <= _SUMS | _BESIDE_SUMS
    return is_total or as_text(cells[0]).startswith("# ")


def _column(table: Table, name: str) -> Heading | None:
    if name in (DURATION, TOTAL):
        return next(iter(table.find_stem(name)), None)
    return next((each for each in table.headings if name_key(each.name) == name), None)


def _name(heading: Heading) -> str:
    """`ap [mm]` is `ap_mm`, and so is `ap_mm [mm]`."""
    is_said = heading.unit is None or name_key(heading.name).endswith(name_key(heading.unit))
    return heading.name if is_said else f"{heading.name} {heading.unit}"


def _minutes(table: Table, row: int, heading: Heading, notation: Notation) -> float | None:
    if is_missing(cell := cell_at(table.sheet.rows[row], heading.index)):
        return None
    place = table.sheet.place(row, heading.index)
    try:
        minutes = notation.quantity(cell, "min", factor(heading.unit, "min"))
    except BadCellError as error:
        raise UserError(Problem(place, error.args[0], f"Write plain minutes, in a column named {DURATION}.")) from error
    if not 0 < minutes < 1e6:
        raise UserError(Problem(place, f"{shown(cell)} is not a possible cutting time", "Give minutes above zero."))
    return minutes


def _holds_totals(operations: Sequence[Operation], table: Table, *, is_numbered: bool) -> bool:
    """Whether cutting_time_min is the running total of cuts.csv, rather than each operation's own time."""
    series: dict[str | None, list[float]] = {}
    for operation in operations:
        series.setdefault(operation.tool, []).extend([operation.duration_min] if operation.duration_min else [])
    steps = [later - earlier for times in series.values() for earlier, later in pairwise(times)]
    if any(step <= 0 for step in steps):
        return False
    if steps and not is_numbered:
        cause = f"{TOTAL} rises from row to row, so it may be a running total or each operation's own time"
        remedy = f"Name it {DURATION} for each operation's own, or add a column `cut`, as in cuts.csv, for a total."
        raise UserError(Problem(table.sheet.place(), cause, remedy))
    return is_numbered
