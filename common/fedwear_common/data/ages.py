"""The one rule for a tool's age, in cuts and in minutes. A cut that a log skips was made all the same."""

import statistics
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from fedwear_common.data.site import Cut, CutNumbers, Tool

RECENT_CUTS = 5
"""A cut without a time lasts as long as the median of so many before it."""


def cuts_made(tool: Tool, numbers: CutNumbers) -> list[int]:
    """How many cuts the tool has made after each listed one. A used tool's count from when monitoring began.

    >>> from fedwear_common.data.site import Cut
    >>> tool = Tool("T1", (Cut(5), Cut(6), Cut(9)))
    >>> cuts_made(tool, "per-tool"), cuts_made(tool, "running")
    ([5, 6, 9], [1, 2, 5])
    """
    start = _number_before(tool, numbers)
    return [cut.number - start for cut in tool.cuts]


def _number_before(tool: Tool, numbers: CutNumbers) -> int:
    start = tool.cuts[0].number - 1 if tool.cuts else 0
    if tool.is_new and numbers == "per-tool":
        return min(start, 0)  # some shops count from 0
    return start


def unlogged_min(tool: Tool) -> float:
    """The earlier use that the tool's logged times leave out. A log that starts below it cannot include it."""
    prior_min = tool.prior_time_min or 0.0
    logged = (cut.cutting_time_min for cut in tool.cuts if cut.cutting_time_min is not None)
    return prior_min if next(logged, float("inf")) <= prior_min else 0.0


class ClockState(NamedTuple):
    """Where a tool's clock stands: at the latest cut that has a time, with the paces of the cuts up to it."""

    number: int
    total_min: float
    paces_min: tuple[float | None, ...]
    awaits_log: bool  # a used tool's first logged total decides whether its totals include the earlier use

    def holds_for(self, cuts: Sequence[Cut]) -> bool:
        """Whether these further cuts leave the times of the earlier ones as they are."""
        logged_min = [cut.cutting_time_min for cut in cuts if cut.cutting_time_min is not None]
        return not logged_min or (min(logged_min) >= self.total_min and not self.awaits_log)


class Clock:
    """A tool's total cutting time after each cut, as its log would state it; None before any time is known.

    A logged total holds. Any other cut takes its own duration, or else as long as the recent cuts, and so does each
    cut that was skipped before it. No such total passes a later one.

    With a `start`, the tool has only the cuts that come after that state. `before_last` is the state to go on from.

    >>> from fedwear_common.data.site import Cut
    >>> Clock(Tool("T1", (Cut(1), Cut(2), Cut(10))), "per-tool", [2.0, 2.0, None]).totals_min
    [2.0, 4.0, 20.0]
    >>> Clock(Tool("used", (Cut(1, 30.0), Cut(2)), prior_time_min=None), "per-tool", [None, None]).totals_min
    [30.0, 30.0]
    """

    def __init__(
        self, tool: Tool, numbers: CutNumbers, durations_min: Sequence[float | None], start: ClockState | None = None
    ) -> None:
        prior_min, totals_min = tool.prior_time_min, []
        if start is None:
            start = ClockState(
                _number_before(tool, numbers), (prior_min or 0.0) - unlogged_min(tool), (), bool(prior_min)
            )
        number_before, total_before, paces_min, awaits_log = self.before_last = start
        self._paces_min = list(paces_min)
        for cut, duration_min in zip(tool.cuts, durations_min, strict=True):
            if cut is tool.cuts[-1]:
                recent_min = tuple(self._paces_min[-RECENT_CUTS - 1 :])
                self.before_last = ClockState(number_before, total_before, recent_min, awaits_log)
            steps, total, pace_min = cut.number - number_before, cut.cutting_time_min, None
            if total is None:
                pace_min = duration_min or self.pace_min
                if pace_min is not None:
                    total = total_before + steps * pace_min
            else:
                awaits_log = False
                if self._paces_min or prior_min is not None:  # else the total includes an unknown past
                    pace_min = max(total - total_before, 0) / steps
            if total is not None:
                self._paces_min.append(pace_min)
                number_before, total_before = cut.number, total
            if self._paces_min:  # while no pace is known, the latest total stands
                totals_min.append(total_before)
        capped_min = list(accumulate(reversed(totals_min), min))[::-1]
        self.totals_min: list[float | None] = [*[None] * (len(tool.cuts) - len(capped_min)), *capped_min]

    @property
    def pace_min(self) -> float | None:
        """How long a cut has lately taken. A first cut, which is often a trial, counts only while it is alone."""
        recent = self._paces_min[max(len(self._paces_min) - RECENT_CUTS, 1) :] or self._paces_min
        known = [pace_min for pace_min in recent if pace_min is not None]
        return statistics.median(known) if known else None
