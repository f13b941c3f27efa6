"""What the tool-life model is compared with: a fixed counter, Taylor's equation, and a forest on spectra alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.forecasting.course import Course
from fedwear_client.life.lives import Interval, flank_wear_um, life_of
from fedwear_client.life.record import Record
from fedwear_client.machining.parameters import role_of
from fedwear_common.arrays import Array
from fedwear_common.history.wear_scale import root_of
from fedwear_common.models.tracking.tracker import Curve

RIDGE = 1e-3
"""Only so that there is a fit with fewer tools than parameters."""
MOST_FOREST_CUTS = 1000


def counted_down(life: Interval, record: Record) -> Array:
    """(3, cuts): what is left of a life that was set beforehand, and the ends of its interval."""
    return np.maximum(np.array([[life.value], [life.low], [life.high]]) - record.history.age, 0)


@dataclass(frozen=True)
class Taylor:
    """The logarithm of life, linear in those of speed, feed and depth and in the categories.

    It is fitted to the tools that reached their limit. Its interval comes from leaving each of them out.
    """

    forecaster: Forecaster
    coefficients: Array
    reach: Array

    @classmethod
    def fit(cls, forecaster: Forecaster, records: Sequence[Record]) -> "Taylor | None":
        worn = [(each, life) for each in records if each.history.age_is_known and (life := life_of(each))]
        if len(worn) < 2:
            return None
        design = np.array([_mean_conditions(forecaster, record)[-1] for record, _ in worn])
        lives = np.log([life for _, life in worn])
        solver = np.linalg.solve(design.T @ design + RIDGE * np.diag(np.arange(design.shape[1]) > 0), design.T)
        misses = (lives - design @ solver @ lives) / np.maximum(1 - np.diag(design @ solver), 1e-9)
        return cls(forecaster, solver @ lives, np.array([0, -1, 1]) * np.quantile(np.abs(misses), 0.9))

    def left(self, record: Record) -> Array:
        lives = np.exp(_mean_conditions(self.forecaster, record) @ self.coefficients + self.reach[:, None])
        return np.maximum(np.minimum(lives, self.forecaster.learned.blend.horizon) - record.history.age, 0)


def _mean_conditions(forecaster: Forecaster, record: Record) -> Array:
    """(cuts, 1 + conditions), over the cuts so far. Where no number is a known speed, feed or depth, all count."""
    conditions = Course.of(forecaster.survey, record.history).conditions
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
    def fit(cls, records: Sequence[Record], seed: int) -> "SpectraForest | None":
        table, wear_um = np.vstack([*map(_signals, records)]), np.concatenate([*map(flank_wear_um, records)])
        rows = np.flatnonzero(~np.isnan(wear_um) & ~np.isnan(table).all(axis=1))
        if not rows.size:
            return None
        rows = rows[:: -(-len(rows) // MOST_FOREST_CUTS)]
        forest = RandomForestRegressor(max_features=1 / 3, random_state=seed % 2**32)
        return cls(forest.fit(table[rows], wear_um[rows]))

    def curve(self, record: Record) -> Curve:
        roots = root_of(self.forest.predict(_signals(record)))
        return Curve(roots, roots)


def _signals(record: Record) -> Array:
    history = record.history
    parts = [record.spectra] if record.spectra[0].size else [history.signals, history.features]
    return np.arcsinh(np.hstack([part.reshape(len(part), part[0].size) for part in parts]))
