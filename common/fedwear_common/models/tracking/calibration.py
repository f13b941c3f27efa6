"""The last exchange of every model: the tracker's settings and the 90% interval, from held-out tools."""

from dataclasses import dataclass

import numpy as np

from fedwear_common.arrays import Array, Arrays, Shapes, prefixed, soft_weights, under
from fedwear_common.history.history import History, root_of, wear_of
from fedwear_common.history.scale import Bins
from fedwear_common.intervals import COVERAGE, Band
from fedwear_common.models.linear.regression import reading_weight
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.tracker import HOLDS_BACK, NOISE, SETTINGS, SIGNAL_SHARE, Curve, Track, track

MISSES = Bins(-2, 2, per_decade=12)
GAP = 4
"""Settings are scored with every reading known, and with every fourth."""
PRIOR_SCATTER = 0.3
"""Of the typical root of wear; it stands for one tool, and is all there is to go by with a single one."""
NORMAL_QUANTILE = 1.645

SHAPES: Shapes = {
    "held out": (3,),  # tools, readings, and their summed error without any reading
    "errors": (2, SETTINGS),  # with every reading, and with every fourth
    "misses": (2, SETTINGS, len(MISSES)),  # in deviations: before a tool's first reading, and after
}


@dataclass(frozen=True)
class Calibration:
    """How far tools scatter around a model's curve, and how much each setting of the tracker counts."""

    scatter: float
    weights: Array  # (settings,)
    quantiles: Array  # (2, settings): half the interval in deviations, before a tool's first reading and after

    @classmethod
    def assumed(cls, scatter: float) -> "Calibration":
        """Where no errors may be sent: middling settings, and a normal distribution."""
        middling = (np.quantile(NOISE, 0.5, method="lower") == NOISE) & (HOLDS_BACK == 0) & (SIGNAL_SHARE > 0)
        return cls(scatter, middling / middling.sum(), np.full((2, SETTINGS), NORMAL_QUANTILE))

    @classmethod
    def of(cls, scatter: float, total: Arrays) -> "Calibration":
        """From the sum of `score_settings` over held-out tools. The normal distribution counts as one more tool."""
        tools, readings, _ = total["held out"]
        weights = cls.assumed(scatter).weights
        if total["errors"].max() > 1e-6:
            errors = np.maximum(total["errors"], 1e-6)
            relative = (errors / errors.min(axis=1, keepdims=True)).mean(axis=0)
            weights = soft_weights(relative, sharpness=3 * np.sqrt(abs(readings)))
        tools = max(float(tools), 0.0)
        quantiles = np.nan_to_num(MISSES.quantile(np.maximum(total["misses"], 0), COVERAGE), nan=NORMAL_QUANTILE)
        return cls(scatter, weights, (tools * quantiles + NORMAL_QUANTILE) / (tools + 1))

    def to_arrays(self) -> dict[str, Array]:
        """As a wear model stores it."""
        stored = {"scatter": np.array([self.scatter]), "weights": self.weights, "reach": self.quantiles}
        return prefixed("tracker/", stored)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Calibration":
        """From a wear model's arrays."""
        stored = under("tracker/", arrays)
        return cls(float(stored["scatter"][0]), stored["weights"], stored["reach"])

    def correct(self, survey: Survey, history: History, curve: Curve) -> tuple[Band, Band]:
        """The root of wear after each cut: from the flank readings before that cut, and from its own one too."""
        readings, unfamiliar = root_of(history.flank_um)[:, None], survey.unfamiliar(history)
        before, after = track(
            curve, survey.relative_age(history), readings, scatter=self.scatter, unfamiliar=unfamiliar
        )
        return self._weighted(before), self._weighted(after)

    def _weighted(self, tracked: Track) -> Band:
        weighed = slice(len(self.weights))  # a model of format 1 knows fewer settings
        mean = tracked.mean[:, 0, weighed] @ self.weights
        half = (tracked.deviation[:, 0, weighed] * self.quantiles[tracked.corrected[:, 0].astype(int)]) @ self.weights
        return Band(mean, mean - half, mean + half)


def scatter_of(survey: Survey, *, tools: float, squared_error: float) -> float:
    """The scatter in root of wear, from the sum over held-out tools of each one's mean squared error."""
    prior = (PRIOR_SCATTER * survey.typical_root) ** 2
    return float(np.sqrt((max(squared_error, 0) + prior) / (max(tools, 0) + 1)))


def held_out_mae_um(total: Arrays) -> float | None:
    """The mean error on held-out tools without their readings; None if there were none."""
    _, readings, error = total["held out"]
    return round(float(error / readings), 2) if readings > 0.5 else None


def score_settings(survey: Survey, history: History, curve: Curve, scatter: float) -> Arrays:
    """How each setting does on a tool that the model was not fitted to. `curve` covers its cuts with a reading."""
    measured, curve = ~np.isnan(history.flank_um), curve.at(~history.is_adhesion[history.measured])
    wear_um = history.wear_um[measured]
    if not measured.any():
        return {}
    order = np.arange(len(wear_um))[:, None]
    none, every = np.zeros_like(order, bool), np.ones_like(order, bool)
    revealed = np.hstack([none, every, order % GAP == np.arange(GAP)])
    readings = np.where(revealed, root_of(wear_um)[:, None], np.nan)
    age, unfamiliar = survey.relative_age(history)[measured], survey.unfamiliar(history)[measured]
    tracked, _ = track(curve, age, readings, scatter=scatter, unfamiliar=unfamiliar)

    errors_um = np.abs(wear_of(tracked.mean) - wear_um[:, None, None])
    _, with_every, *with_gaps = np.where(tracked.corrected[..., None], errors_um, 0).sum(axis=0)
    misses = np.abs(tracked.mean - root_of(wear_um)[:, None, None]) / tracked.deviation
    weight = reading_weight(len(wear_um))
    return {
        "held out": np.array([1, len(wear_um), np.abs(wear_of(curve.full) - wear_um).sum()]),
        "errors": weight * np.array([with_every, np.mean(with_gaps, axis=0)]),
        "misses": weight * np.array([MISSES.count(misses[:, 0]), MISSES.count(misses[tracked.corrected])]),
    }
