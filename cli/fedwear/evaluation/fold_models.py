"""One fold of an evaluation of tool life: every method trained on the same tools, and its replay of another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fedwear.evaluation.rivals import SpectraForest, Taylor
from fedwear_client.life.budget import Budget
from fedwear_client.life.forecaster import Forecaster
from fedwear_client.life.lstm.network import Lstm
from fedwear_client.life.model import LifeModel
from fedwear_client.life.scores import Replay, fixed_counter
from fedwear_client.life.start import teaching_site
from fedwear_client.life.training import train_life
from fedwear_common.data.folds import as_shown
from fedwear_common.data.site import Site, Tool
from fedwear_common.history.history import History
from fedwear_common.intervals import Interval
from fedwear_common.models.life.future import FutureCuts
from fedwear_common.models.model import Model
from fedwear_common.task.task import Task

METHODS = {
    "default": "What fedwear life predict gives without a plan",
    "default-future": "The same, with the operations that really followed as its plan",
    "physical": "The physical wear curve alone",
    "lstm": "The LSTM alone, without future features",
    "lstm-future": "The LSTM alone, with the operations that really followed as future features",
    "spectra-forest": "The physical wear curve, fed by a random forest on the spectra alone",
    "taylor": "Taylor's equation, fitted to the lives of the other tools",
    "counter": "A fixed counter at the mean life of the other tools",
}
_VALIDATED = ("default", "default-future")
"""The forecasters whose intervals were sized for them. Those of the others are not scored."""
_ESTIMATING_WEAR = ("default", "spectra-forest")


class KnowingFuture(Forecaster):
    """A forecaster that is told which operations really followed."""

    def future(self, history: History) -> FutureCuts:
        """The tool's own later cuts."""
        return FutureCuts.as_run(history)


@dataclass(frozen=True)
class FoldModels:
    """The default forecaster, its variants and its rivals. What the training tools cannot support is left out."""

    forecasters: dict[str, Forecaster]
    taylor: Taylor | None
    counter: Interval | None
    training_s: float

    @classmethod
    def train(cls, site: Site, *, budget_s: float, task: Task, source: Model | None = None) -> "FoldModels":
        """The budget is that of the default forecaster; the LSTM without future features gets as much again."""
        budget = Budget(budget_s)
        model = train_life(site, budget_s=budget, wear_model=source, task=task)
        training_s, default, lstm = budget.seconds - budget.left_s(), Forecaster(model), model.learned.lstm
        tools = default.histories(teaching_site(site))
        forecasters = {"default": default, "default-future": KnowingFuture(model)}
        if lstm:
            from fedwear_client.life.lstm.training import train_lstm

            forecasters["physical"] = Forecaster(_alone(model, None))
            without_future = train_lstm(tools, Budget(budget_s), future_features=False, seed=task.seed)
            if without_future:
                forecasters["lstm"] = Forecaster(_alone(model, without_future))
            forecasters["lstm-future"] = KnowingFuture(_alone(model, lstm))
        forest = SpectraForest.fit(_alone(model, None), tools, task.seed)
        if forest:
            forecasters["spectra-forest"] = forest
        lives = [each.life() for each in tools if each.age_is_known]
        counter = fixed_counter([life for life in lives if life]) if any(lives) else None
        return cls(forecasters, Taylor.fit(default, tools), counter, training_s)

    def replays(self, site: Site, tool: Tool, readings_every: int | None) -> Iterator[tuple[str, Replay]]:
        """Each method's, for a tool that none of them has seen."""
        read = self.forecasters["default"].histories
        (whole,), (shown,) = read(site.with_tools([tool])), read(site.with_tools([as_shown(tool, readings_every)]))
        unknown = np.full(len(whole), np.nan)
        for method, forecaster in self.forecasters.items():
            replay = Replay.of_model(forecaster, whole, shown)
            if method not in _VALIDATED:
                replay = replace(replay, left=replay.left._replace(low=unknown, high=unknown))
            yield method, replay if method in _ESTIMATING_WEAR else replace(replay, wear_um=unknown)
        if self.taylor:
            yield "taylor", Replay.of_counter(whole.age, whole.life(), self.taylor.lives(shown))
        if self.counter:
            yield "counter", Replay.of_counter(whole.age, whole.life(), self.counter)


def _alone(model: LifeModel, lstm: Lstm | None) -> LifeModel:
    """The model with this LSTM as its only forecaster, or else with the physical one. No given model stands in."""
    blend = replace(model.learned.blend, lstm_share=np.full(2, 1.0 if lstm else 0.0))
    return replace(model, learned=replace(model.learned, lstm=lstm, blend=blend), from_given=None)
