"""Entries that are possible but unlikely, and so are questioned before they are saved.

A person at the page is asked about anything odd. A program cannot answer, so it is stopped only by what would ruin a
forecast, such as cut 60 after cut 5. An entry that is confirmed is saved as it is.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from fedwear_client.store.logbook import ClashError, Logbook
from fedwear_client.store.tool_log import ToolLog
from fedwear_common.data.names import counted
from fedwear_common.data.readings import why_doubtful
from fedwear_common.data.site import Cut
from fedwear_common.errors import Problem
from fedwear_common.intervals import Interval

Asking = Literal["person", "program", "confirmed"]
"""Who makes an entry, or that its questions have been answered."""

USUAL_STEP = 10
"""A log may list only every tenth cut without being asked about it."""
HIGHEST_FIRST_CUT = 100
LIMIT_FACTOR = 3


class EntryQuestion(NamedTuple):
    """Why an entry looks wrong. One that `is_grave` also stops a program."""

    problem: Problem
    is_grave: bool = False


class QuestionedError(ClashError):
    """The entry looks like a mistake. It is saved if it is sent again, confirmed."""


def ask(questions: Iterable[EntryQuestion], asking: Asking) -> None:
    """Raise QuestionedError with those of the questions that are to be put to this kind of sender."""
    if asking != "confirmed":
        problems = [each.problem for each in questions if each.is_grave or asking == "person"]
        if problems:
            raise QuestionedError(*problems)


def about_cut_number(book: Logbook, tool_log: ToolLog | None, number: int) -> Iterator[EntryQuestion]:
    """A cut that skips numbers makes the tool older by all that it skips. `tool_log` is None for a tool to come."""
    numbers = [cut.number for cut in tool_log.tool.cuts[-1:]] if tool_log else []
    is_running, word = book.filed.numbering == "running", book.filed.cut_word
    if book.filed.cut_unit == "parts" and not is_running:  # such a shop enters a count of parts now and then
        if number > _highest_likely_cut(book):
            yield EntryQuestion(
                Problem("count", f"no tool here has made half of {number:,} parts", "Is it right?"), True
            )
        elif tool_log and numbers and number < numbers[-1]:
            cause = f"{tool_log.name} is already at {counted(numbers[-1], 'part')}, and stays there"
            yield EntryQuestion(
                Problem("count", cause, "If that count was wrong, undo it in the tool's history instead.")
            )
        return
    if tool_log is None or not numbers:
        counts_from_one = not is_running and (tool_log is None or tool_log.tool.is_new)
        if counts_from_one and number > 1:
            cause = f"a fresh tool would begin with {word} {number}, so {counted(number - 1, word)} would count as made"
            yield EntryQuestion(Problem(word, cause, "Is the number right?"), number > _highest_likely_cut(book))
        return
    step = number - numbers[-1]
    if step <= 1:
        return
    numbers = [cut.number for cut in tool_log.tool.cuts]
    usual_step = max((b - a for a, b in pairwise(numbers if is_running else [0, *numbers])), default=1)
    if step > usual_step:
        cause = f"{tool_log.name} is at {word} {numbers[-1]}, so {word} {number} would count {step - 1:,} more as made"
        yield EntryQuestion(Problem(word, cause, "Is the number right?"), step > max(USUAL_STEP, 2 * usual_step))


def _highest_likely_cut(book: Logbook) -> int:
    """Twice the longest life so far. A site without any may still turn out to number its cuts by parts."""
    lasts = [each.tool.cuts[-1].number for each in book.tool_logs.values() if each.tool.cuts]
    return max(HIGHEST_FIRST_CUT, 2 * max(lasts, default=50_000))


def about_reading(
    book: Logbook, tool_log: ToolLog, cut: Cut, expected: Interval | None, *, ignored_cut: int | None = None
) -> Iterator[EntryQuestion]:
    """A cut's reading that does not fit the tool's earlier one or the model, unless a person has stood by it."""
    if cut.flank_um is None or cut.is_confirmed:
        return
    before = (each for each in reversed(tool_log.tool.cuts) if each.number < cut.number and each.number != ignored_cut)
    earlier_um = next((each.flank_um for each in before if each.flank_um is not None), None)
    cause = why_doubtful(cut.flank_um, book.filed.limit_um(tool_log.tool), earlier_um=earlier_um, expected=expected)
    if cause:
        yield EntryQuestion(Problem("reading", cause.removesuffix("."), "Is it right?"))


def about_limit(book: Logbook, limit_um: float, present_um: float | None) -> Iterator[EntryQuestion]:
    """A limit far from both the site's and the tool's own has probably gained or lost a zero."""
    known_um = (present_um or book.filed.wear_limit_um, book.filed.wear_limit_um)
    factor = min(max(limit_um / each, each / limit_um) for each in known_um)
    if factor > LIMIT_FACTOR:
        cause = f"{limit_um:g} µm ({limit_um / 1000:g} mm) is far from the {known_um[0]:g} µm that holds now"
        yield EntryQuestion(Problem("wear limit", cause, "Is it right?"), is_grave=factor > 2 * LIMIT_FACTOR)


def about_duration(book: Logbook, tool_log: ToolLog, duration_min: float) -> Iterator[EntryQuestion]:
    """A cut that lasts ten times as long or as short as the tool's others has probably lost its decimal mark."""
    usual_min = tool_log.cut_min
    if usual_min and not usual_min / 8 < duration_min < 8 * usual_min:
        word = book.filed.cut_word
        cause = f"{duration_min:g} min is far from the {usual_min:.3g} min that a {word} of {tool_log.name} takes"
        yield EntryQuestion(Problem("time", cause, "Is it right?"))
