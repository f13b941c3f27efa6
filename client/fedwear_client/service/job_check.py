"""Will a machine finish a job? One NC program and a number of parts, checked against the tools in its slots."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from fedwear_client.life.advice import Advice, advise
from fedwear_client.life.plan import Operation, Plan
from fedwear_client.life.projection import Forecast
from fedwear_client.machining.programs import ProgramFile, ProgrammedUse, t_number
from fedwear_client.service.assessor import Assessment, Assessor
from fedwear_client.store.logbook import Logbook, NotFoundError
from fedwear_client.store.slots import is_on, tools_on
from fedwear_client.store.tool_log import ToolLog
from fedwear_client.store.tools import spares_in
from fedwear_client.store.wording import label_of
from fedwear_common.data.names import counted, listing, shown
from fedwear_common.data.site import Cut
from fedwear_common.errors import Problem, UserError
from fedwear_common.intervals import Interval

MOST_PARTS = 1_000_000
MOST_CHANGES_LISTED = 20
MOST_TOOLS = 200

ToolVerdict = Literal["missing", "change-first", "change-during", "unknown", "finishes"]


@dataclass(frozen=True)
class ToolInJob:
    """One T number of the program. Parts count from the start of the job, and 0 is before the first.

    The tool that is in the slot should make `safe_parts`, by the rule of the board; `parts_left` is its forecast life.
    A reading after the part `measure_after` may let it go on. A fresh tool should make `fresh_parts`.
    `changes` counts those that the job needs in this slot, and `change_after` lists the first twenty.
    """

    tool_number: int
    verdict: ToolVerdict
    message: str
    minutes_per_part: float
    tool: str | None = None
    name: str | None = None
    safe_parts: int | None = None
    parts_left: Interval | None = None
    measure_after: int | None = None
    fresh_parts: int | None = None
    changes: int = 0
    change_after: tuple[int, ...] = ()


@dataclass(frozen=True)
class JobCheck:
    """Whether the machine makes the parts with the tools that it holds now. Null: that cannot be told.

    `tools` come in the order in which they need someone. `notes` is what had to be assumed about the program.
    """

    machine: str | None
    program: str
    parts: int
    finishes: bool | None
    message: str
    tools: list[ToolInJob]
    notes: list[Problem]


def check_job(book: Logbook, assessor: Assessor, machine: str | None, path: Path, name: str, parts: int) -> JobCheck:
    """For the program at `path`, which its owner calls `name`."""
    held = _tools_by_number(book, machine)
    machine = next(iter(held.values())).machine
    program = ProgramFile(path, book.filed.control_of(machine), is_passing=True)
    numbers = program.tool_numbers()
    if not numbers or None in numbers:
        cause = "it cuts before it names a tool" if numbers else "it makes no feed move"
        raise UserError(Problem(str(path), cause, "Each tool's page can check a program without T words."))
    if len(numbers) > MOST_TOOLS:
        raise UserError(Problem(str(path), f"it cuts with more than {MOST_TOOLS} tools", "Split it by operation."))
    assessments = {number: assessor.assess(each) for number, each in held.items() if number in numbers}
    tools = [
        _checked(book, assessor, program, assessments[number], parts)
        if number in held
        else _missing(program, number, machine)
        for number in numbers
        if number is not None
    ]
    tools.sort(key=_order)
    finishes, message = _summary(tools, parts)
    notes = [replace(each, place=each.place.replace(str(path), name)) for each in program.doubts()]
    if any(each.model and each.model.forecaster.inputs.age_unit != "min" for each in assessments.values()):
        cause = f"the model counts {book.filed.cut_unit} and not minutes, so a part is taken to wear each tool as usual"
        notes.append(Problem(name, cause, "Its times in this program make no difference."))
    return JobCheck(machine, name, parts, finishes, message, tools, notes)


def _tools_by_number(book: Logbook, machine: str | None) -> dict[int, ToolLog]:
    """The tools in the machine's slots, and those without a slot that alone go by a name such as T5."""
    named = defaultdict(list)
    for each in book.in_use.values():
        if each.slot is None and is_on(each.machine, machine) and (number := t_number(each.tool)) is not None:
            named[number].append(each)
    held = {number: own[0] for number, own in named.items() if len(own) == 1} | dict(tools_on(book, machine))
    if held:
        return held
    machines = book.register.words("machine")
    cause = f"no tool with a T number is in use on {shown(machine)}" if machine else "no tool in use has a T number"
    if machines and not machine:
        cause = "the request names no machine"
    remedy = "Give each tool its machine and T number in its setup."
    raise NotFoundError(
        Problem("machine", cause, f"The machines are {listing(machines)}. {remedy}" if machines else remedy)
    )


def _missing(program: ProgramFile, number: int, machine: str | None) -> ToolInJob:
    message = f"{machine or 'The machine'} has no tool in T{number}. Check the program, or start a tool there."
    return ToolInJob(number, "missing", message, program.minutes_of(number))


def _checked(book: Logbook, assessor: Assessor, program: ProgramFile, assessment: Assessment, parts: int) -> ToolInJob:
    tool_log = assessment.tool_log
    number = t_number(tool_log.tool)
    assert number is not None  # it was found by that number
    use = program.use_of(replace(tool_log.tool, tool_number=number))
    tool = ToolInJob(number, "unknown", "", use.cutting_time_min, tool_log.id, tool_log.name)
    reach = _reach(book, assessor, assessment, use)
    stop = _stop_before_the_job(assessment, has_forecast=isinstance(reach, _Reach))
    if isinstance(reach, str) and stop is None:
        return replace(tool, message=reach)
    if isinstance(reach, str):
        tool = replace(tool, verdict="change-first", safe_parts=0, changes=1, change_after=(0,))
    else:
        tool = _with_changes(tool, reach, parts, is_stopped=stop is not None)
    if stop:
        tool = replace(tool, measure_after=0 if stop.action == "measure" else None, message=stop.reason)
    first, *later = _instructions(tool, parts)
    return replace(tool, message=" ".join(filter(None, (first, tool.message, *later))))


def _with_changes(tool: ToolInJob, reach: "_Reach", parts: int, *, is_stopped: bool) -> ToolInJob:
    safe = 0 if is_stopped else reach.now.safe_cuts
    changes, change_after = _changes(parts, [safe, *reach.sisters], reach.fresh)
    return replace(
        tool,
        verdict=_verdict(safe, parts),
        message=reach.now.caveat,
        safe_parts=safe,
        parts_left=reach.now.cuts,
        measure_after=reach.now.measure_in_cuts if changes else None,
        fresh_parts=reach.fresh,
        changes=changes,
        change_after=change_after,
    )


def _verdict(safe_parts: int, parts: int) -> ToolVerdict:
    if safe_parts >= parts:
        return "finishes"
    return "change-during" if safe_parts else "change-first"


def _stop_before_the_job(assessment: Assessment, *, has_forecast: bool) -> Advice | None:
    """The board's advice to stop the tool. Only one that rests on its forecast gives way to the job's own."""
    by_readings = advise(assessment.tool_log.tool, assessment.limit_um, "")
    is_fact = by_readings.action == "change" or assessment.alarm is not None
    return assessment.advice if is_fact or (assessment.advice.action == "change" and not has_forecast) else None


class _Reach(NamedTuple):
    """The forecast of a slot's tool in parts of the job, and how many its sisters and a fresh tool should make."""

    now: Forecast
    sisters: list[int]
    fresh: int


def _reach(book: Logbook, assessor: Assessor, assessment: Assessment, use: ProgrammedUse) -> _Reach | str:
    """Or else the reason why there is no forecast."""
    tool_log, model, seen = assessment.tool_log, assessment.model, assessment.seen
    if model is None or seen is None:
        return assessment.advice.reason if model else "There is no model yet."
    forecaster = model.forecaster
    programmed = Operation(place="program").programmed(use, forecaster.inputs)
    parameters = {**tool_log.parameters, **programmed.parameters}  # the setup gives what a program cannot
    known = {name: value for name, value in parameters.items() if name in forecaster.parameters}
    plan = Plan((replace(programmed, parameters=known),)).at(book.filed)
    successor = replace(tool_log.tool, cuts=(), prior_time_min=0.0, missed_min=0.0)
    try:
        outlook = seen.followed.now(plan)
        if outlook.projection.planned.is_unfamiliar or outlook.projection.undecided(-1):
            conditions = ", ".join(_in_words(name, value) for name, value in programmed.parameters.items())
            return f"The model does not know its life under these conditions: {conditions or 'those of its setup'}."
        setup = Cut(1, use.cutting_time_min, machine=tool_log.machine, parameters=parameters)
        sisters = (assessor.assess(each) for each in spares_in(book, tool_log.slot))
        histories = [each.seen.history for each in sisters if each.seen and each.model is model]
        histories.append(forecaster.fresh(book.filed, successor, setup))
        *of_sisters, fresh = (forecaster.now(history, plan).forecast.safe_cuts for history in histories)
    except UserError as error:
        return f"The model cannot judge this job: {error.problems[0].cause}."
    return _Reach(outlook.forecast, of_sisters, fresh)


def _in_words(parameter: str, value: float | str) -> str:
    label, unit = label_of(parameter)
    return f"{label} {value:.4g} {unit}".strip()


def _changes(parts: int, in_hand: list[int], fresh: int) -> tuple[int, tuple[int, ...]]:
    """How many changes the parts need, and after which the first ones fall.

    The tools in hand make so many parts each, and fresh ones follow. A tool that is put in makes at least one.

    >>> _changes(30, [4, 2], 10)
    (4, (4, 6, 16, 26))
    """
    first, *sisters = in_hand
    stops = list(accumulate((max(each, 1) for each in sisters), initial=first))
    later = range(stops[-1], parts, max(fresh, 1))
    earlier = [stop for stop in stops[:-1] if stop < parts]
    return len(earlier) + len(later), (*earlier, *later[:MOST_CHANGES_LISTED])[:MOST_CHANGES_LISTED]


def _instructions(tool: ToolInJob, parts: int) -> Iterator[str]:
    if not tool.changes:
        yield "It needs no stop."
        return
    if tool.fresh_parts == 0:
        yield "Even a fresh tool may not last one part. Ease the cut, or plan a change within each part."
        return
    first, *later = tool.change_after
    if tool.measure_after is None:
        yield f"Change it {_when(first)}."
    else:
        reading = "a reading" if tool.measure_after == first else f"a reading {_when(tool.measure_after)}"
        yield f"Change it {_when(first)}, unless {reading} shows that it can go on."
    if tool.changes > 4:
        every = "part" if tool.fresh_parts == 1 else f"{tool.fresh_parts:,} parts"
        yield f"A fresh tool is then due every {every}, which makes {tool.changes:,} changes in all."
    elif later:
        yield f"Change it again after part {' and '.join(f'{each:,}' for each in later)}."
    elif first and (tool.fresh_parts or 0) >= parts:
        yield "A fresh tool, put in before the start, would make them all."


def _when(part: int) -> str:
    return f"after part {part:,}" if part else "before the start"


def _order(tool: ToolInJob) -> tuple[int, int, int]:
    return get_args(ToolVerdict).index(tool.verdict), tool.safe_parts or 0, tool.tool_number


def _summary(tools: list[ToolInJob], parts: int) -> tuple[bool | None, str]:
    names: dict[ToolVerdict, list[str]] = defaultdict(list)
    for tool in tools:
        names[tool.verdict].append(f"T{tool.tool_number}")
    sentences = []
    if names["missing"]:
        sentences.append(f"The program uses {listing(names['missing'])}, which the machine lacks.")
    if names["change-first"]:
        sentences.append(f"Before the start, see to {listing(names['change-first'])}.")
    if names["change-during"]:
        first, *others = names["change-during"]
        part = min(tool.change_after[0] for tool in tools if tool.verdict == "change-during")
        sentences.append(f"{first} is due after part {part:,}{f', and then {listing(others)}' if others else ''}.")
    if names["unknown"]:
        sentences.append(f"There is no forecast for {listing(names['unknown'])}.")
    if not sentences:
        return True, f"Every tool lasts for {counted(parts, 'part')}."
    return False if any(tool.changes for tool in tools) else None, " ".join(sentences)
