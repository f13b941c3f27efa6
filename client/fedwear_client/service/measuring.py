"""The list of tools to measure next, ranked by active learning from the wear that the board shows."""

from fedwear_client.learning.suggestions import Suggestion, rank
from fedwear_client.service.assessor import Assessment, Assessor, Seen
from fedwear_client.store.logbook import Logbook
from fedwear_common.models.estimate import Estimate

MOST_CANDIDATES = 60
MOST_RETIRED = 30


class MeasureNext:
    """What a reading would teach is judged among the most urgent tools and the latest retired ones."""

    def __init__(self, book: Logbook, assessor: Assessor) -> None:
        self._book, self._assessor = book, assessor
        self._ranked: list[tuple[Assessment, Suggestion]] = []
        self._basis: list[Assessment] | None = None

    def suggestions(self) -> list[Suggestion]:
        """One that a later entry has overtaken is left out until the next ranking."""
        return [found for each, found in self._ranked if self._book.tool_logs.get(each.tool_log.id) is each.tool_log]

    def refresh(self) -> None:
        tool_logs = self._book.tool_logs.values()
        known = (self._assessor.current(tool_log) for tool_log in tool_logs if tool_log.is_in_use)
        open_ = (each for each in known if each and each.seen and each.advice.action != "change")
        unmeasured = (each for each in open_ if each.tool_log.tool.cuts[-1].wear_um is None)
        candidates = sorted(unmeasured, key=lambda each: each.urgency)[:MOST_CANDIDATES]
        if candidates == self._basis:
            return
        ranked = []
        if candidates and (model := candidates[0].model):
            rest = [tool_log for tool_log in tool_logs if tool_log.tool.readings and not tool_log.is_in_use][
                -MOST_RETIRED:
            ]
            others = [*map(self._assessor.assess, rest), *self._measured(candidates)]
            tools = [each.seen.record.history for each in (*candidates, *others) if each.seen and each.model is model]
            by_name = {each.tool_log.name: each for each in candidates}
            states = [_state(each.seen) for each in candidates if each.seen and each.model is model]
            found = rank(model.forecaster.estimators[0], self._book.filed, tools, states)
            ranked = [(by_name[each.tool], each) for each in found]
        self._ranked = sorted(ranked, key=lambda pair: pair[0].advice.action != "measure")
        self._basis = candidates

    def _measured(self, candidates: list[Assessment]) -> list[Assessment]:
        """Tools in use that are no candidates, but whose readings say what is already known."""
        known = (self._assessor.current(tool_log) for tool_log in self._book.tool_logs.values() if tool_log.is_in_use)
        return [each for each in known if each and each.tool_log.tool.readings and each not in candidates][
            -MOST_RETIRED:
        ]


def _state(seen: Seen) -> Estimate:
    now = seen.outlook.forecast
    status = "ok" if now.status == "beyond-horizon" else now.status
    return Estimate(now.tool, now.cut, now.wear_um.value, now.wear_um.low, now.wear_um.high, status)
