"""The one rule that says what to do with a tool: continue, measure or change.

The board, `suggest`, the comparison of models and `life evaluate` all go by it. When a tool is due follows from its
belief and the site's costs, in `models/life/costs.py`.
"""

from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

from fedwear_client.life.projection import Forecast, Projection
from fedwear_common.data.names import counted
from fedwear_common.data.site import Tool

Action = Literal["change", "measure", "continue"]
ACTIONS: tuple[Action, ...] = ("change", "measure", "continue")
"""The most urgent first."""

AT_LIMIT = 0.95
"""A reading at this share of the limit cannot be told from the limit with a shop's microscope."""


@dataclass(frozen=True)
class Advice:
    """What to do with a tool now, and why.

    A tool that may continue is `due` for a reading or a change after `due_in_cuts` more cuts, as things stand.
    """

    action: Action
    reason: str
    due: Action | None = None
    due_in_cuts: int | None = None


def advise(tool: Tool, limit_um: float, forecast: Forecast | str, cut_word: str = "cut") -> Advice:
    """From the tool's readings, and from its forecast after the latest cut or else the reason why it has none.

    `cut_word` is what the site calls a cut. A forecast brings its own.

    >>> from fedwear_common.data.site import Cut
    >>> advise(Tool("T1", (Cut(1, wear_um=299),)), 300, "There is no model yet.").action
    'change'
    """
    if isinstance(forecast, Forecast):
        return _by_reading(tool, limit_um, forecast.cut_word) or _by_forecast(forecast)
    return _by_reading(tool, limit_um, cut_word) or _without_forecast(tool, forecast, cut_word)


def advise_after(projection: Projection, row: int, forecast: Forecast) -> Advice:
    """The same after one of a tool's cuts. It looks only at the cuts that have a say, however long the life is."""
    history, read_rows = projection.history, projection.beliefs.read_rows
    readings = bisect_right(read_rows, row)
    tool = replace(
        history.tool, cuts=tuple(history.tool.cuts[each] for each in read_rows[max(readings - 2, 0) : readings])
    )
    return advise(tool, history.limit_um, forecast)


def alarmed(advice: Advice, action: Action, reason: str) -> Advice:
    """The advice for a tool with an open alarm, which asks for `action`. The more urgent of the two holds."""
    if ACTIONS.index(advice.action) < ACTIONS.index(action):
        return advice
    return Advice(action, f"Alarm. {reason}")


def _by_reading(tool: Tool, limit_um: float, cut_word: str) -> Advice | None:
    """A lower reading after one at the limit counts only once it is confirmed."""
    read = [*islice((cut for cut in reversed(tool.cuts) if cut.flank_um is not None), 2)]
    standing = read[:1] if read and read[0].is_confirmed else read
    for cut in standing:
        if cut.flank_um and cut.flank_um >= AT_LIMIT * limit_um:
            state = "worn out" if cut.flank_um >= limit_um else "as good as at its limit"
            later = "" if cut is read[0] else " The lower reading after it is not confirmed."
            return Advice("change", f"Measured {cut.flank_um:g} µm after {cut_word} {cut.number}: {state}.{later}")
    return None


def _without_forecast(tool: Tool, reason: str, cut_word: str) -> Advice:
    if not tool.cuts:
        return Advice("continue", f"{'New' if tool.is_new else 'Used before'}, and waiting for its first {cut_word}.")
    if tool.cuts[-1].flank_um is not None:
        return Advice("continue", f"Measured below the limit after its latest {cut_word}. {reason}")
    return Advice("measure", reason)


def _by_forecast(forecast: Forecast) -> Advice:
    cut, safe_cuts, measure_in = forecast.cut_word, forecast.safe_cuts, forecast.measure_in_cuts

    def advice(action: Action, reason: str, due: Action | None = None, due_in_cuts: int | None = None) -> Advice:
        return Advice(action, f"{reason} {forecast.caveat}".strip(), due=due, due_in_cuts=due_in_cuts)

    if forecast.wear_um.value >= forecast.limit_um:
        return advice("change", "Its wear is estimated to be past the limit.")
    if measure_in == 0:
        when = f"after {counted(safe_cuts, f'more {cut}')}" if safe_cuts else "now"
        return advice("measure", f"A reading would show how long it can go on. Without one, change it {when}.")
    if safe_cuts == 0:
        return advice("change", f"The next {cut} may take it past the limit.")
    due: Action = "measure" if measure_in else "change"
    due_in_cuts = measure_in or safe_cuts
    return advice("continue", f"{due.capitalize()} it after {counted(due_in_cuts, f'more {cut}')}.", due, due_in_cuts)
