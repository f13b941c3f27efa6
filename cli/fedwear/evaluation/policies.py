"""What becomes of a held-out tool when a shop obeys the board, or a counter."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from fedwear.evaluation.scores import ToolOutcome
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.scores import Decision, Replay, obey
from fedwear_common.arrays import thinned
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.history.history import History
from fedwear_common.intervals import Interval

MOST_REPLAYED_CUTS = 50
POLICIES = {
    "board": "Obeying the board, with a reading whenever it says Measure",
    "board-unmeasured": "Never measuring, and changing when the board says Change",
    "counter": "A counter for each job, one standard deviation short of its median life",
}


def replayable(forecaster: Forecaster, site: Site, tools: Iterable[Tool]) -> Iterator[History]:
    """The whole histories of those tools whose life is known, and outlasts their first cut."""
    for whole in forecaster.histories(site.with_tools(cut_by_cut(site, tool) for tool in tools)):
        life = whole.known_life()
        if life and life > whole.age[0]:
            yield whole


def outcome(
    policy: str, forecaster: Forecaster, whole: History, seed: int, unread: Replay | None = None
) -> ToolOutcome:
    """What becomes of a replayable tool under one of the `POLICIES`.

    The forecaster's replay of it without any reading, `unread`, spares the cuts before the board's first call.
    """
    if policy == "counter":
        decision = _by_counter(forecaster, whole)
    else:
        first_call = Decision.at_first(unread.warns).row if unread else 0
        decision = obey(forecaster, whole, measures=policy == "board", first_row=first_call)
    return ToolOutcome.of(policy, seed, whole, whole.known_life() or 0, decision)


def _by_counter(forecaster: Forecaster, whole: History) -> Decision:
    """The counter is set before the tool's first cut."""
    course = forecaster.projections(whole)[0].course
    setting = float(course.shape.exposure_at(whole.limit_um) / course.paces[0] * np.exp(-course.scatters[0]))
    counted = Replay.of_counter(whole.age, whole.known_life(), Interval(setting, setting, setting))
    return Decision.at_first(counted.stops)


def cut_by_cut(site: Site, tool: Tool) -> Tool:
    """A log of changes lists only a tool's last cut. Like cuts are put in before it, to be replayed."""
    last = tool.cuts[-1]
    if len(tool.cuts) > 1 or not tool.is_new or site.numbering == "running" or last.number < 2:
        return tool
    numbers = range(1, last.number)[thinned(last.number, MOST_REPLAYED_CUTS)]
    times = (last.cutting_time_min and last.cutting_time_min * number / last.number for number in numbers)
    like = Cut(0, machine=last.machine, program=last.program, parameters=last.parameters)
    earlier = (replace(like, number=number, cutting_time_min=time) for number, time in zip(numbers, times, strict=True))
    return replace(tool, cuts=(*earlier, last))
