"""One fold of an evaluation of tool life: every method trained on the same tools, and its replay of another.

The model's rivals are a fixed counter, Taylor's equation, and a forest on spectra.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from fedwear_client.life.budget import Budget
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.lstm.network import Lstm, obstacle
from fedwear_client.life.model import LifeModel
from fedwear_client.life.scores import Replay, fixed_counter
from fedwear_client.life.training import train_life
from fedwear_client.machining.parameters import role_of
from fedwear_common.arrays import Array, thinned
from fedwear_common.data.folds import as_shown
from fedwear_common.data.site import Site
from fedwear_common.history.history import History, wear_of
from fedwear_common.intervals import COVERAGE, Band, Interval
from fedwear_common.models.life.fit import with_telling_lives
from fedwear_common.models.life.future import FutureCuts
from fedwear_common.models.model import Model
from fedwear_common.progress import Progress, silent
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
        worn = [each for each in histories if each.age_is_known and each.known_life()]
        if len(worn) < 2:
            return None
        design = np.array([_mean_conditions(forecaster, history)[-1] for history in worn])
        lives = np.log([history.known_life() or 0 for history in worn])
        penalties = np.append(0, np.full(design.shape[1] - 1, RIDGE))
        solver = np.linalg.solve(design.T @ design + np.diag(penalties), design.T)
        left_out_misses = (lives - design @ solver @ lives) / np.maximum(1 - np.diag(design @ solver), 1e-9)
        return cls(forecaster, solver @ lives, float(np.quantile(np.abs(left_out_misses), COVERAGE)))

    def lives(self, history: History) -> Band:
        """The whole life, from the conditions up to each cut."""
        log_life = _mean_conditions(self.forecaster, history) @ self.coefficients
        lives = np.exp([log_life, log_life - self.quantile, log_life + self.quantile])
        return Band(*np.minimum(lives, self.forecaster.learned.trust.horizon))


def _mean_conditions(forecaster: Forecaster, history: History) -> Array:
    """(cuts, 1 + conditions), over the cuts so far. Where no number is a known speed, feed or depth, all count."""
    conditions = history.conditions
    unused = [index for index, name in enumerate(forecaster.inputs.numbers) if role_of(name) is None]
    if len(unused) < len(forecaster.inputs.numbers):
        conditions = np.delete(conditions, unused, axis=1)
    counts = np.arange(1, len(conditions) + 1)[:, None]
    return np.hstack([np.ones_like(counts), np.cumsum(conditions, axis=0) / counts])


@dataclass(frozen=True)
class SpectraForest:
    """The paper's state of the art for series production. A site without vibration gives it its other signals."""

    forest: RandomForestRegressor

    @classmethod
    def fit(cls, histories: Sequence[History], seed: int) -> "SpectraForest | None":
        """None where no measured cut has a signal."""
        table, wear_um = np.vstack([*map(_signals, histories)]), np.concatenate([each.flank_um for each in histories])
        rows = np.flatnonzero(~np.isnan(wear_um) & ~np.isnan(table).all(axis=1))
        if not rows.size:
            return None
        rows = rows[thinned(len(rows), MOST_FOREST_CUTS)]
        forest = RandomForestRegressor(max_features=1 / 3, random_state=seed % 2**32)
        return cls(forest.fit(table[rows], wear_um[rows]))

    def replay(self, forecaster: Forecaster, whole: History) -> Replay:
        """Its estimate places the tool on the shape of wear, along which it goes on at the pace of its job."""
        wear_um, course = self.forest.predict(_signals(whole)), forecaster.projections(whole)[0].course
        to_go = course.shape.exposure_at(whole.limit_um) - course.shape.exposure_at(wear_um)
        return replace(
            Replay.of_lefts(whole, np.maximum(to_go, 0) / course.paces), wear_um=wear_um, measured_um=whole.flank_um
        )


def _signals(history: History) -> Array:
    parts = [history.spectra] if history.spectra[0].size else [history.signals, history.features]
    return np.arcsinh(np.hstack([part.reshape(len(part), part[0].size) for part in parts]))


METHODS = {
    "default": "What fedwear life predict gives without a plan",
    "default-future": "The same, with the operations that really followed as its plan",
    "physical": "The same as the default, without the LSTM",
    "lstm": "The LSTM alone, without future features",
    "lstm-future": "The LSTM alone, with the operations that really followed as future features",
    "spectra-forest": "The shape of wear, fed by a random forest on the spectra alone",
    "taylor": "Taylor's equation, fitted to the lives of the other tools",
    "counter": "The mean life of the other tools, counted down",
}


class KnowingFuture(Forecaster):
    """A forecaster that is told which operations really followed."""

    def future(self, history: History) -> FutureCuts:
        """The tool's own later cuts."""
        return FutureCuts.as_run(history)


@dataclass(frozen=True)
class FoldModels:
    """The default forecaster and its rivals. What the training tools cannot support is None."""

    default: Forecaster
    lstms: dict[str, Lstm | None]  # by method
    forest: SpectraForest | None
    taylor: Taylor | None
    counter: Interval | None
    training_s: float

    @classmethod
    def train(
        cls, site: Site, *, budget_s: float, task: Task, source: Model | None = None, progress: Progress = silent
    ) -> "FoldModels":
        """The budget is that of the default forecaster; each LSTM that is only a rival gets as much again."""
        budget = Budget(budget_s)
        default = Forecaster(train_life(site, budget_s=budget, wear_model=source, task=task, progress=progress))
        training_s, tools = budget.seconds - budget.left_s(), default.histories(with_telling_lives(site))
        lives = [life for each in tools if each.age_is_known and (life := each.known_life())]
        forest = SpectraForest.fit(tools, task.seed) if tools else None
        counter = fixed_counter(lives) if lives else None
        return cls(
            default,
            _lstms(default, tools, budget_s, task.seed, progress),
            forest,
            Taylor.fit(default, tools),
            counter,
            training_s,
        )

    def replays(self, whole: History, readings_every: int | None) -> Iterator[tuple[str, Replay]]:
        """Each method's, for a tool that none of them has seen."""
        default, shown = self.default, whole.with_cuts(as_shown(whole.tool, readings_every).cuts)
        own, no_wear_um = Replay.of_model(default, whole, shown), np.full(len(whole), np.nan)
        yield "default", own
        yield "default-future", replace(Replay.of_model(KnowingFuture(default.model), whole, shown), wear_um=no_wear_um)
        if self.lstms:
            if default.learned.trust.lstm_share:
                own = Replay.of_model(Forecaster(_without_lstm(default.model)), whole, shown)
            yield "physical", replace(own, wear_um=no_wear_um)
        for method, network in self.lstms.items():
            if network:
                future = FutureCuts.as_run(whole) if method == "lstm-future" else default.future(whole)
                wear_um = wear_of(default.curve(whole).full)
                yield method, Replay.of_lefts(whole, network.remaining(whole, future, wear_um, whole.limit_um))
        if self.forest:
            yield "spectra-forest", self.forest.replay(default, whole)
        if self.taylor:
            yield "taylor", Replay.of_counter(whole.age, whole.known_life(), self.taylor.lives(whole))
        if self.counter:
            yield "counter", Replay.of_counter(whole.age, whole.known_life(), self.counter)


def _lstms(
    default: Forecaster, tools: Sequence[History], budget_s: float, seed: int, progress: Progress
) -> dict[str, Lstm | None]:
    """They are rivals even where the default forecaster has found no use for one."""
    measured = [each for each in tools if each.tool.latest_measured]
    if obstacle(measured, Budget(budget_s)):
        return {}
    from fedwear_client.life.lstm.training import train_lstm

    return {
        "lstm": train_lstm(measured, Budget(budget_s), future_features=False, seed=seed, progress=progress),
        "lstm-future": default.learned.lstm or train_lstm(measured, Budget(budget_s), seed=seed, progress=progress),
    }


def _without_lstm(model: LifeModel) -> LifeModel:
    return replace(model, learned=replace(model.learned, lstm=None))
