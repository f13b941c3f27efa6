"""The board's list of tools to measure next."""

from fedwear_client.life.suggestions import Suggestion, rank
from fedwear_client.service.assessor import Assessment, Assessor
from fedwear_client.store.logbook import Logbook

MOST_IN_USE = 90
MOST_RETIRED = 30


class MeasureNext:
    """The ranking of `fedwear suggest`, without the tools that are to be changed or have just been measured.

    At a large site it covers the most urgent tools, and what they would teach is judged on the latest retired ones.
    """

    def __init__(self, book: Logbook, assessor: Assessor) -> None:
        self._book, self._assessor = book, assessor
        self._ranked: list[tuple[Assessment, Suggestion]] = []
        self._basis: list[Assessment] = []

    def suggestions(self) -> list[Suggestion]:
        """One that a later entry has overtaken is left out until the next ranking."""
        return [found for each, found in self._ranked if self._book.tool_logs.get(each.tool_log.id) is each.tool_log]

    def refresh(self) -> None:
        """Rank the tools again, if one of them has changed."""
        tool_logs = self._book.tool_logs.values()
        known = (self._assessor.current(each) for each in tool_logs if each.is_in_use)
        in_use = sorted((each for each in known if each and each.seen), key=_need)[:MOST_IN_USE]
        if in_use == self._basis:
            return
        ranked, model = [], in_use[0].model if in_use else None
        if model:
            retired = [each for each in tool_logs if not each.is_in_use][-MOST_RETIRED:]
            tools = [each for each in (*in_use, *map(self._assessor.assess, retired)) if each.model is model]
            seen = {each.tool_log.name: (each, each.seen) for each in tools if each.seen}
            running = {name: (now.outlook.forecast, a.advice) for name, (a, now) in seen.items() if a in in_use}
            found = rank(model.forecaster, [now.history for _, now in seen.values()], running)
            ranked = [(seen[each.tool][0], each) for each in found if _is_open(seen[each.tool][0])]
        self._ranked, self._basis = ranked, in_use


def _is_open(assessment: Assessment) -> bool:
    return assessment.advice.action != "change" and assessment.tool_log.tool.cuts[-1].flank_um is None


def _need(assessment: Assessment) -> tuple[bool, tuple[int, float, float]]:
    return not _is_open(assessment), assessment.urgency
