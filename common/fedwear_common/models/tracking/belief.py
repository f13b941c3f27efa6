"""What is believed of a tool's wear, given a model's curve and its readings. Forecasts and advice start from here."""

from dataclasses import dataclass

import numpy as np

from fedwear_common.arrays import Array, latest_where
from fedwear_common.history.history import History, root_of, wear_of
from fedwear_common.intervals import Band
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.calibration import Calibration
from fedwear_common.models.tracking.tracker import Curve


@dataclass(frozen=True)
class WearState:
    """A tool's wear after each of its cuts, and the latest flank reading that went into it (NaN before the first)."""

    wear_um: Band
    reading_um: Array

    @property
    def corrected(self) -> Array:
        """Whether a reading has gone into each cut's wear."""
        return ~np.isnan(self.reading_um)


def wear_states(
    calibration: Calibration, survey: Survey, history: History, curve: Curve
) -> tuple[WearState, WearState]:
    """The wear after each cut: from the flank readings before that cut, and from its own one too.

    The tracker gives the likeliest next reading, and may take a high one for noise. A decision must not: flank wear
    does not heal. So whatever the tracker left out of the latest reading is added back until the next one.
    """
    before, after = calibration.correct(survey, history, curve)
    # Row -1 stands for "no reading yet".
    readings_um = np.append(history.flank_um, np.nan)
    left_out = np.append(root_of(history.flank_um) - after.value, np.nan)

    def lifted(roots: Band, latest: Array) -> WearState:
        shortfall = np.fmax(left_out[latest], root_of(readings_um[latest]) - roots.value)
        lift = np.fmax(shortfall, 0)
        value_um, low_um, high_um = (wear_of(each + lift) for each in roots)
        return WearState(Band(np.fmax(value_um, readings_um[latest]), low_um, high_um), readings_um[latest])

    latest = latest_where(~np.isnan(history.flank_um))
    return lifted(before, np.append(-1, latest[:-1])), lifted(after, latest)
