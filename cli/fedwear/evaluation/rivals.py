"""What the tool-life model is compared with, besides a fixed counter: Taylor's equation, and a forest on spectra."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from fedwear_client.life.forecaster import Forecaster
from fedwear_client.life.model import LifeModel
from fedwear_client.machining.parameters import role_of
from fedwear_common.arrays import Array, thinned
from fedwear_common.history.history import History, root_of
from fedwear_common.intervals import COVERAGE, Band
from fedwear_common.models.tracking.tracker import Curve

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
