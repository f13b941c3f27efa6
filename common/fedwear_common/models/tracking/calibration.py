"""The last exchange of every model: the tracker's settings and the 90% interval, from held-out tools."""

from dataclasses import dataclass

import numpy as np

from fedwear_common.arrays import Array, Arrays, Shapes, prefixed, under
from fedwear_common.history.history import History
from fedwear_common.history.scale import Bins
from fedwear_common.history.wear_scale import root_of, wear_of
from fedwear_common.models.linear.committee import reading_weight, soft_weights
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.tracker import DOUBT, NOISE, SETTINGS, SIGNAL_SHARE, Curve, track

COVERAGE = 0.9
MISSES = Bins(-2, 2, per_decade=12)
GAP = 4
"""Settings are scored with every reading known, and with every fourth."""
PRIOR_SCATTER = 0.3
"""Of the typical root of wear; it stands for one tool, and is all there is to go by with a single one."""
PRIOR_REACH = 1.645

SHAPES: Shapes = {
    "held out": (3,),  # tools, readings, and their summed error without any reading
    "errors": (2, SETTINGS),  # with every reading, and with every fourth
    "misses": (2, SETTINGS, len(MISSES)),  # in deviations: before a tool's first reading, and after
}


@dataclass(frozen=True)
class Calibration:
    scatter: float
    weights: Array  # (settings,)
    reach: Array  # (2, settings): half the interval in deviations, before a tool's first reading and after

    @classmethod
    def assumed(cls, scatter: float) -> "Calibration":
        """Where no errors may be sent: middling settings, and a normal distribution."""
        middling = (np.quantile(NOISE, 0.5, method="lower") == NOISE) & (DOUBT == 0) & (SIGNAL_SHARE > 0)
        return cls(scatter, middling / middling.sum(), np.full((2, SETTINGS), PRIOR_REACH))

    @classmethod
    def of(cls, scatter: float, total: Arrays) -> "Calibration":
        assumed, tools = cls.assumed(scatter), max(float(total["held out"][0]), 0.0)
        errors = np.maximum(total["errors"], 1e-6)
        relative = (errors / errors.min(axis=1, keepdims=True)).mean(axis=0)
        scored = total["errors"].max() > 1e-6
        weights = (
            soft_weights(relative, sharpness=3 * np.sqrt(abs(total["held out"][1]))) if scored else assumed.weights
        )
        reach = np.nan_to_num(MISSES.quantile(np.maximum(total["misses"], 0), COVERAGE), nan=PRIOR_REACH)
        return cls(scatter, weights, (tools * reach + PRIOR_REACH) / (tools + 1))

    def to_arrays(self) -> dict[str, Array]:
        return prefixed("tracker/", {"scatter": np.array([self.scatter]), "weights": self.weights, "reach": self.reach})

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Calibration":
        stored = under("tracker/", arrays)
        return cls(float(stored["scatter"][0]), stored["weights"], stored["reach"])

    def correct(self, survey: Survey, history: History, curve: Curve) -> Array:
        """(3, cuts): the estimate in µm and its interval, each from the readings before that cut."""
        readings, strange = root_of(history.wear_um)[:, None], survey.unfamiliar(history)
        tracked = track(curve, survey.relative_age(history), readings, scatter=self.scatter, strange=strange)
        mean = tracked.mean[:, 0] @ self.weights
        half = (tracked.deviation[:, 0] * self.reach[tracked.corrected[:, 0].astype(int)]) @ self.weights
        return wear_of(np.array([mean, mean - half, mean + half]))


def scatter_of(survey: Survey, *, tools: float, squared_error: float) -> float:
    """The scatter in root of wear, from the sum over held-out tools of each one's mean squared error."""
    prior = (PRIOR_SCATTER * survey.typical_root) ** 2
    return float(np.sqrt((max(squared_error, 0) + prior) / (max(tools, 0) + 1)))


def held_out_mae_um(total: Arrays) -> float | None:
    _, readings, error = total["held out"]
    return round(float(error / readings), 2) if readings > 0.5 else None


def score_settings(survey: Survey, history: History, curve: Curve, scatter: float) -> Arrays:
    """How each setting does on a tool that the model was not fitted to. `curve` covers its cuts with a reading."""
    measured = history.measured
    wear_um = history.wear_um[measured]
    order = np.arange(len(wear_um))[:, None]
    revealed = np.hstack([order < 0, order >= 0, order % GAP == np.arange(GAP)])  # none, all, and every fourth
    readings = np.where(revealed, root_of(wear_um)[:, None], np.nan)
    age, strange = survey.relative_age(history)[measured], survey.unfamiliar(history)[measured]
    tracked = track(curve, age, readings, scatter=scatter, strange=strange)

    errors = (np.abs(wear_of(tracked.mean) - wear_um[:, None, None]) * tracked.corrected[..., None]).sum(axis=0)
    misses = np.abs(tracked.mean - root_of(wear_um)[:, None, None]) / tracked.deviation
    weight = reading_weight(len(wear_um))
    return {
        "held out": np.array([1, len(wear_um), np.abs(wear_of(curve.full) - wear_um).sum()]),
        "errors": weight * np.array([errors[1], errors[2:].mean(axis=0)]),
        "misses": weight * np.array([MISSES.count(misses[:, 0]), MISSES.count(misses[tracked.corrected])]),
    }
