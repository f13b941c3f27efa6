"""One fold of an evaluation: every method trained on the same tools, and its forecasts of another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fedwear.benchmark.folds import as_shown
from fedwear.evaluation.rivals import SpectraForest, Taylor, counted_down
from fedwear_client.life.budget import Budget
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.forecasting.course import Course, FutureCuts
from fedwear_client.life.lives import Interval, fixed_counter, flank_wear_um, life_of
from fedwear_client.life.record import Record
from fedwear_client.life.start import teaching_site
from fedwear_client.life.training import train_life
from fedwear_common.arrays import Array
from fedwear_common.data.site import Site, Tool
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


@dataclass(frozen=True)
class FoldModels:
    """A rival is None where the training tools cannot support it."""

    forecaster: Forecaster
    without_future: Forecaster | None
    forest: SpectraForest | None
    taylor: Taylor | None
    counter: Interval | None
    training_s: float

    @classmethod
    def train(cls, site: Site, *, budget_s: float, task: Task, source: Model | None = None) -> "FoldModels":
        budget = Budget(budget_s)
        forecaster = Forecaster(train_life(site, budget_s=budget, wear_model=source, task=task))
        training_s, records = budget.seconds - budget.left_s(), forecaster.records(teaching_site(site))
        return cls(
            forecaster,
            _without_future(forecaster, records, Budget(budget_s), task.seed),
            SpectraForest.fit(records, task.seed),
            Taylor.fit(forecaster, records),
            fixed_counter(records),
            training_s,
        )

    def forecasts(self, site: Site, tool: Tool, readings_every: int | None) -> pd.DataFrame:
        """A row for each method and each cut before the tool reached its limit, with ages in the model's unit."""
        whole, shown = (
            self.forecaster.records(site.with_tools([each]))[0] for each in (tool, as_shown(tool, readings_every))
        )
        age, life = whole.history.age, life_of(whole) or np.nan
        truth = {"tool": tool.name, "cut": [cut.number for cut in tool.cuts], "age": age, "actual": life - age}
        truth |= {"next_duration": np.diff(age, append=np.inf), "measured_um": flank_wear_um(whole)}
        tables = (
            pd.DataFrame({"method": method, **truth, **dict(zip(("left", "low", "high"), left, strict=False))} | wear)
            for method, left, wear in self._entries(shown)
        )
        return pd.concat(table[table["actual"] > 0] for table in tables)

    def _entries(self, record: Record) -> Iterator[tuple[str, Array, dict[str, Array]]]:
        """Each method's life left, with the ends of its interval if it has one, and its estimates of wear if any."""
        forecaster, state = self.forecaster, self.forecaster.state(record)
        course = Course.of(forecaster.survey, record.history)
        usual, as_run = forecaster.learned.habit.ahead(course), FutureCuts.as_run(course)
        yield "default", forecaster.left(record, state, usual), {"wear_um": state.wear_um[0]}
        yield "default-future", forecaster.left(record, state, as_run), {}
        physical = _alone(forecaster, lstm_share=0)
        if forecaster.learned.lstm:
            yield "physical", physical.left(record, state, usual)[:1], {}
            if self.without_future:
                yield "lstm", self.without_future.left(record, state, usual)[:1], {}
            yield "lstm-future", _alone(forecaster, lstm_share=1).left(record, state, as_run)[:1], {}
        if self.forest:
            by_forest = forecaster.corrected(record, self.forest.curve(record))
            yield "spectra-forest", physical.left(record, by_forest, usual)[:1], {"wear_um": by_forest.wear_um[0]}
        if self.taylor:
            yield "taylor", self.taylor.left(record), {}
        if self.counter:
            yield "counter", counted_down(self.counter, record), {}


def _without_future(forecaster: Forecaster, records: list[Record], budget: Budget, seed: int) -> Forecaster | None:
    if forecaster.learned.lstm is None:
        return None
    from fedwear_client.life.lstm.training import train_lstm

    lstm = train_lstm(records, forecaster.survey, budget, future_features=False, seed=seed)
    model = replace(forecaster.model, learned=replace(forecaster.learned, lstm=lstm))
    return _alone(Forecaster(model), lstm_share=1) if lstm else None


def _alone(forecaster: Forecaster, *, lstm_share: float) -> Forecaster:
    blend = replace(forecaster.learned.blend, lstm_share=np.full(2, lstm_share))
    return Forecaster(replace(forecaster.model, learned=replace(forecaster.learned, blend=blend)))
