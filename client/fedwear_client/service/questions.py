"""Questions about one tool: why its estimate is what it is, and whether it will finish a job."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated
from weakref import WeakKeyDictionary

from pydantic import Field

from fedwear_client.life.advice import advise
from fedwear_client.life.explain import Explanation, explain
from fedwear_client.life.plan import Operation, Plan, read_plan
from fedwear_client.life.projection import Outlook, Verdict
from fedwear_client.service.assessor import Assessment, Seen
from fedwear_client.service.models.registry import InUse
from fedwear_client.store import typed
from fedwear_client.store.logbook import ClashError, Logbook
from fedwear_client.store.tools import Typed, Values
from fedwear_common.data.tables.numbers import is_missing
from fedwear_common.errors import Problem, UserError
from fedwear_common.intervals import Interval
from fedwear_common.models.life.future import MOST_OPERATIONS
from fedwear_common.settings import Settings

Repeats = Annotated[int, Field(ge=1, le=MOST_OPERATIONS)]
_EXPLAINED: WeakKeyDictionary[Assessment, Explanation] = WeakKeyDictionary()


class Job(Settings):
    """Cuts like the tool's latest, but for what is given."""

    cuts: Repeats = 1
    cut_min: Typed | None = None
    parameters: Values = Field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    """Whether a tool will finish a job.

    `finishes` is None where the model cannot know. `length` and `left` are in `unit`.
    """

    finishes: Verdict | None
    length: float | None
    left: Interval | None
    unit: str
    message: str


def reasons(assessment: Assessment) -> Explanation:
    """Why the tool's wear is estimated as it is."""
    model, seen = _ready(assessment)
    if assessment not in _EXPLAINED:
        _EXPLAINED[assessment] = explain(model.forecaster, seen.history)
    return _EXPLAINED[assessment]


def ask_job(book: Logbook, assessment: Assessment, job: Job) -> Answer:
    """Whether the tool will last for so many more cuts."""
    model, seen = _ready_for_work(book, assessment)
    given = {name: value for name, value in job.parameters.items() if not is_missing(value)}
    listed = typed.parameters(book, {name: value for name, value in given.items() if name in book.filed.parameters})
    tool_log = assessment.tool_log
    usual = {name: value for name, value in tool_log.parameters.items() if name in model.forecaster.parameters}
    duration_min = tool_log.cut_min
    if job.cut_min is not None:
        duration_min = typed.amount(job.cut_min, f"time per {book.filed.cut_word}", "min")
    plan = Plan((Operation(duration_min, usual, place="job"),) * job.cuts)
    changes = {name: value for name, value in (given | listed).items() if usual.get(name) != value}
    return _answer(assessment, seen.followed.now(plan.at(book.filed).changing(changes, "job")))


def ask_program(book: Logbook, assessment: Assessment, path: Path, repeats: int) -> Answer:
    """From an NC program, or a table of operations."""
    model, seen = _ready_for_work(book, assessment)
    plan = read_plan(path, model.forecaster.parameters, with_programs=False).at(book.filed)
    if repeats > 1 and any(each.ends_at_min is not None for each in plan.operations):
        raise UserError(Problem(str(path), "it holds running totals, which cannot be repeated", "Give duration_min."))
    if repeats * len(plan.operations) > MOST_OPERATIONS:
        raise UserError(Problem(str(path), f"that makes more than {MOST_OPERATIONS} operations", "Ask for fewer."))
    return _answer(assessment, seen.followed.now(replace(plan, operations=plan.operations * repeats)))


def _ready(assessment: Assessment) -> tuple[InUse, Seen]:
    if assessment.model is None or assessment.seen is None:
        remedy = assessment.advice.reason if assessment.model else "Train a model first."
        raise ClashError(Problem(assessment.tool_log.name, "it has no forecast", remedy))
    return assessment.model, assessment.seen


def _ready_for_work(book: Logbook, assessment: Assessment) -> tuple[InUse, Seen]:
    tool_log = assessment.tool_log
    if tool_log.tool.end_reason:
        remedy = (
            f"Ask about its successor, {tool_log.successor}." if tool_log.successor else "Put it back in use first."
        )
        raise ClashError(Problem(tool_log.name, f"it is retired, and makes no more {book.filed.cut_unit}", remedy))
    return _ready(assessment)


def _answer(assessment: Assessment, outlook: Outlook) -> Answer:
    now, length = outlook.forecast, outlook.plan_length
    unit, left = "min" if now.minutes else now.cut_unit, now.left
    if now.finishes is None or length is None:
        return Answer(None, None, None, unit, "The job has no operation for this tool.")
    takes = f"The job takes {length:.3g} {unit}" if length < 1000 else f"The job takes {length:,.0f} {unit}"
    # A lighter job may suit a tool that is too worn for its usual one, but none suits a tool that may be broken.
    own, alarm = advise(assessment.tool_log.tool, assessment.limit_um, now), assessment.alarm
    if own.action == "change" == assessment.advice.action or (alarm and alarm.action == "change"):
        return Answer("no", length, left, unit, f"{takes}, and the tool is to be changed. {assessment.advice.reason}")
    if outlook.projection.planned.is_unfamiliar or outlook.projection.undecided(-1):
        message = " ".join([f"{takes}, under conditions that are new to the model.", *now.notes])
        return Answer(None, length, None, unit, message)
    if now.status == "beyond-horizon":
        lasts = f"more than {left.low:.0f} {unit}"
    else:
        lasts = f"about {left.value:.3g} {unit} ({left.low:.3g} to {left.high:.3g})"
    # The board may stop a tool that would very likely last, so only a job that it lets through is sure.
    is_let_through = not alarm and now.safe_cuts >= len(outlook.projection.planned.durations)
    finishes: Verdict = "probably" if now.finishes == "yes" and not is_let_through else now.finishes
    remarks = filter(None, (alarm.reason if alarm else "", now.caveat, *now.notes))
    message = " ".join([f"{takes}. Under its conditions the tool lasts {lasts}.", *remarks])
    return Answer(finishes, length, left, unit, message)
