"""The one rule for a tool's age, in cuts and in minutes. A cut that a log skips was made all the same."""

import statistics
from collections.abc import Sequence
from itertools import accumulate

from fedwear_common.data.site import CutNumbers, Tool

RECENT_CUTS = 5
"""A cut without a time lasts as long as the median of so many before it."""


def cuts_made(tool: Tool, numbers: CutNumbers) -> list[int]:
    """How many cuts the tool has made after each listed one. A used tool's count from when monitoring began.

    >>> from fedwear_common.data.site import Cut
    >>> tool = Tool("T1", (Cut(5), Cut(6), Cut(9)))
    >>> cuts_made(tool, "per-tool"), cuts_made(tool, "running")
    ([5, 6, 9], [1, 2, 5])
    """
    if not tool.cuts:
        return []
    start = tool.cuts[0].number - 1
    if tool.is_new and numbers == "per-tool":
        start = min(start, 0)  # some shops count from 0
    return [cut.number - start for cut in tool.cuts]


def unlogged_min(tool: Tool) -> float:
    """The earlier use that the tool's logged times leave out. A log that starts below it cannot include it."""
    prior_min = tool.prior_time_min or 0.0
    logged = (cut.cutting_time_min for cut in tool.cuts if cut.cutting_time_min is not None)
    return prior_min if next(logged, float("inf")) <= prior_min else 0.0


class Clock:
    """A tool's total cutting time after each cut, as its log would state it; None before any time is known.

    A logged total holds. Any other cut takes its own duration, or else as long as the recent cuts, and so does each
    cut that was skipped before it. No such total passes a later one.

    >>> from fedwear_common.data.site import Cut
    >>> Clock(Tool("T1", (Cut(1), Cut(2), Cut(10))), "per-tool", [2.0, 2.0, None]).totals_min
    [2.0, 4.0, 20.0]
    """

    def __init__(self, tool: Tool, numbers: CutNumbers, durations_min: Sequence[float | None]) -> None:
        totals_min: list[float] = []
        self._paces_min: list[float | None] = []
        made_before, total_before = 0, (tool.prior_time_min or 0.0) - unlogged_min(tool)
        for cut, made, duration_min in zip(tool.cuts, cuts_made(tool, numbers), durations_min, strict=True):
            steps, total, pace_min = made - made_before, cut.cutting_time_min, None
            if total is None:
                pace_min = duration_min or self.pace_min
                if pace_min is not None:
                    total = total_before + steps * pace_min
            elif made_before or tool.prior_time_min is not None:  # else the total includes an unknown past
                pace_min = max(total - total_before, 0) / steps
            if total is not None:
                totals_min.append(total)
                self._paces_min.append(pace_min)
                made_before, total_before = made, total
        capped_min = list(accumulate(reversed(totals_min), min))[::-1]
        self.totals_min: list[float | None] = [*[None] * (len(tool.cuts) - len(capped_min)), *capped_min]

    @property
    def pace_min(self) -> float | None:
        """How long a cut has lately taken. A first cut, which is often a trial, counts only while it is alone."""
        recent = self._paces_min[max(len(self._paces_min) - RECENT_CUTS, 1) :] or self._paces_min
        known = [pace_min for pace_min in recent if pace_min is not None]
        return statistics.median(known) if known else None
