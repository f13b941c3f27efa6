"""What a site's models feed a tool's belief, cut by cut: exposure from the law, estimates from the ensemble, and the
LSTM's opinion on the pace.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from fedwear_client.life.lstm.network import Lstm
from fedwear_common.arrays import Array, latest_where
from fedwear_common.history.history import History, wear_of
from fedwear_common.models.life.belief import Belief, SignalEstimate
from fedwear_common.models.life.future import FutureCuts, convert
from fedwear_common.models.life.law import WearLaw
from fedwear_common.models.life.shape import WearShape

UNKNOWN_JOB_SCATTER = 0.4
"""What a job that is unlike all known ones, or whose conditions nobody gave, adds to the scatter of its life."""
UNSEEN_WEAR_SCATTER = 0.3
"""What a limit beyond all readings adds, for each unit in the logarithm of the exposure between them."""
UNFAMILIAR_SIGNALS = 2.0
"""The error of an estimate outside the model's training, over that of one inside."""


@dataclass(frozen=True)
class Trust:
    """How far the ensemble and the LSTM are believed, and the age beyond which no forecast looks."""

    estimate_sd: Array  # of the root of wear
    lstm_share: Array
    horizon: Array


@dataclass(frozen=True)
class Sight:
    """What the wear models make of each cut of a tool."""

    roots: Array  # of wear
    has_signal: Array  # whether that rests on more than age and conditions
    is_unfamiliar: Array
    is_job_unknown: Array
    highest_um: float  # the most wear that their training has seen


@dataclass(frozen=True)
class Course:
    """Each array has an entry for each cut. None of them rests on a reading of the tool."""

    shape: WearShape
    job_rows: Array
    is_job_unknown: Array
    paces: Array
    gains: Array  # of exposure
    scatters: Array
    noticed_um: Array
    outlasted: Array  # of exposure
    estimates: Array  # the root of wear; NaN without a signal
    estimate_scales: Array
    lstm_log_factors: Array

    @classmethod
    def of(cls, law: WearLaw, lstm: Lstm | None, history: History, sight: Sight, future: FutureCuts) -> "Course":
        """`future` is what the tool is expected to do anyway. No plan has a say, so none changes what is believed."""
        rows, running = law.job_rows(history), history.running
        paces = law.pace(history.conditions, rows)
        gains = paces * running.steps(history.age)
        conditions_so_far = running.total(history.conditions) / running.total(np.ones((len(history), 1)))
        unseen = np.log(
            np.maximum(law.shape.exposure_at(history.limit_um) / law.shape.exposure_at(sight.highest_um), 1)
        )
        is_job_unknown = sight.is_job_unknown & (rows < 0)
        added = np.hypot(UNKNOWN_JOB_SCATTER * is_job_unknown, UNSEEN_WEAR_SCATTER * unseen)

        log_factors = np.zeros(len(history))
        if lstm and history.age_is_known:
            limit_um = float(lstm.framing.wear_um)
            ages_left = lstm.remaining(history, future, wear_of(sight.roots), limit_um)
            future_gains = law.pace(future.conditions, rows[:, None]) * future.durations
            lives = running.total(gains) + convert(ages_left[:, None], future.durations, future_gains)[:, 0]
            log_factors = np.clip(np.log(law.shape.exposure_at(limit_um) / (lives + 1e-9)), -2, 2)
        return cls(
            shape=law.shape,
            job_rows=rows,
            is_job_unknown=is_job_unknown,
            paces=paces,
            gains=gains,
            scatters=np.hypot(law.scatter(conditions_so_far, rows), added),
            noticed_um=np.where(law.ends_are_noticed, law.jobs.limits_um[rows], np.inf),
            outlasted=law.jobs.outlasted[rows] * paces,
            estimates=np.where(sight.has_signal, sight.roots, np.nan),
            estimate_scales=np.where(sight.is_unfamiliar, UNFAMILIAR_SIGNALS, 1.0),
            lstm_log_factors=log_factors,
        )


class Beliefs:
    """A tool's belief after any of its cuts. Only its readings are stepped through, as the rest is a running sum.

    `earlier` beliefs of the same tool save that too, for the first `kept` cuts, which they must share with it.
    """

    def __init__(
        self, course: Course, history: History, trust: Trust, earlier: "Beliefs | None" = None, kept: int = 0
    ) -> None:
        self._course, self._cuts, self._trust = course, history.tool.cuts, trust
        self._exposures = np.append(0.0, np.cumsum(course.gains))
        self._estimated_rows = np.append(-1, latest_where(~np.isnan(course.estimates)))
        self._fresh = Belief(
            course.shape,
            history.limit_um,
            scatter=float(course.scatters[0]),
            unknown_start=0.0 if history.age_is_known else float(course.shape.exposure_at(history.limit_um)),
            missed=history.missed_age * float(course.paces[-1]),
        )
        self.read_rows: list[int] = np.flatnonzero(~np.isnan(history.flank_um)).tolist()
        self._after_readings: list[Belief] = []
        if earlier and earlier._fresh.missed == self._fresh.missed:
            self._after_readings = earlier._after_readings[: bisect_left(self.read_rows, kept)]
        for row in self.read_rows[len(self._after_readings) :]:
            self._after_readings.append(self.after(row))

    def before(self, row: int) -> Belief:
        """After a cut, but without that cut's own reading."""
        course, trust, readings = self._course, self._trust, bisect_left(self.read_rows, row)
        latest = self._after_readings[readings - 1] if readings else self._fresh
        return replace(
            latest,
            scatter=float(course.scatters[row]),
            log_factor=float(trust.lstm_share * course.lstm_log_factors[row]),
            noticed_um=float(course.noticed_um[row]),
            outlasted=float(course.outlasted[row]),
            exposure=float(self._exposures[row]),
            estimate=self._estimate(self._estimated_rows[row]),
        ).after_cut(float(course.gains[row]), float(course.estimates[row]), self._estimate_sd(row))

    def after(self, row: int) -> Belief:
        """After a cut and its reading."""
        return self.before(row).after_reading(self._cuts[row])

    def _estimate(self, row: int) -> SignalEstimate | None:
        if row < 0:
            return None
        exposure, root = float(self._exposures[row + 1]), float(self._course.estimates[row])
        return SignalEstimate(exposure, root, self._estimate_sd(row))

    def _estimate_sd(self, row: int) -> float:
        return float(self._trust.estimate_sd * self._course.estimate_scales[row])
