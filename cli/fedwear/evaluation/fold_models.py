"""One fold of an evaluation of tool life: every method trained on the same tools, and its replay of another.

The model's rivals are a fixed counter, Taylor's equation, and a forest on spectra.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from fedwear_client.life.budget import Budget
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.lstm.network import Lstm
from fedwear_client.life.model import LifeModel
from fedwear_client.life.scores import Replay, fixed_counter
from fedwear_client.life.training import teaching_site, train_life
from fedwear_client.machining.parameters import role_of
from fedwear_common.arrays import Array, thinned
from fedwear_common.data.folds import as_shown
from fedwear_common.data.site import Site, Tool
from fedwear_common.history.history import History, root_of
from fedwear_common.intervals import COVERAGE, Band, Interval
from fedwear_common.models.life.future import FutureCuts
from fedwear_common.models.model import Model
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.task.task import Task

RIDGE = 1e-3
"""Only so that there is a fit with fewer tools than parameters."""
MOST_FOREST_CUTS = 1000


@dataclass(frozen=True)
class Taylor:
    """Taylor's extended equation: the logarithm of life is linear in those of speed, feed and depth, and in categories.

    It is fitted to the tools that reached their limit. Its interval comes from leaving each of them out.
    """

    forecaster: Forecaster
    coefficients: Array
    quantile: float

    @classmethod
    def fit(cls, forecaster: Forecaster, histories: Sequence[History]) -> "Taylor | None":
        """None with under two known lives."""
        worn = [each for each in histories if each.age_is_known and each.life()]
        if len(worn) < 2:
            return None
        design = np.array([_mean_conditions(forecaster, history)[-1] for history in worn])
        lives = np.log([history.life() or 0 for history in worn])
        penalties = np.append(0, np.full(design.shape[1] - 1, RIDGE))
        solver = np.linalg.solve(design.T @ design + np.diag(penalties), design.T)
        left_out_misses = (lives - design @ solver @ lives) / np.maximum(1 - np.diag(design @ solver), 1e-9)
        return cls(forecaster, solver @ lives, float(np.quantile(np.abs(left_out_misses), COVERAGE)))

    def lives(self, history: History) -> Band:
        """The whole life, from the conditions up to each cut."""
        log_life = _mean_conditions(self.forecaster, history) @ self.coefficients
        lives = np.exp([log_life, log_life - self.quantile, log_life + self.quantile])
        return Band(*np.minimum(lives, self.forecaster.learned.blend.horizon))


def _mean_conditions(forecaster: Forecaster, history: History) -> Array:
    """(cuts, 1 + conditions), over the cuts so far. Where no number is a known speed, feed or depth, all count."""
    conditions = history.conditions
    unused = [index for index, name in enumerate(forecaster.inputs.numbers) if role_of(name) is None]
    if len(unused) < len(forecaster.inputs.numbers):
        conditions = np.delete(conditions, unused, axis=1)
    counts = np.arange(1, len(conditions) + 1)[:, None]
    return np.hstack([np.ones_like(counts), np.cumsum(conditions, axis=0) / counts])


class SpectraForest(Forecaster):
    """The paper's state of the art for series production. A site without vibration gives it its other signals."""

    def __init__(self, model: LifeModel, forest: RandomForestRegressor) -> None:
        super().__init__(model)
        self.forest = forest

    @classmethod
    def fit(cls, model: LifeModel, histories: Sequence[History], seed: int) -> "SpectraForest | None":
        """None where no measured cut has a signal."""
        table, wear_um = np.vstack([*map(_signals, histories)]), np.concatenate([each.flank_um for each in histories])
        rows = np.flatnonzero(~np.isnan(wear_um) & ~np.isnan(table).all(axis=1))
        if not rows.size:
            return None
        rows = rows[thinned(len(rows), MOST_FOREST_CUTS)]
        forest = RandomForestRegressor(max_features=1 / 3, random_state=seed % 2**32)
        return cls(model, forest.fit(table[rows], wear_um[rows]))

    def curve(self, history: History) -> Curve:
        """The forest's estimates, in place of the ensemble's."""
        roots = root_of(self.forest.predict(_signals(history)))
        return Curve(roots, roots)


def _signals(history: History) -> Array:
    parts = [history.spectra] if history.spectra[0].size else [history.signals, history.features]
    return np.arcsinh(np.hstack([part.reshape(len(part), part[0].size) for part in parts]))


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
