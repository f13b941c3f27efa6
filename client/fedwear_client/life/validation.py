"""Weighing the forecasters and sizing their intervals, on tools that neither they nor the wear estimates have seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedwear_client.life.forecasting import physical
from fedwear_client.life.forecasting.course import Course, UsualWork
from fedwear_client.life.forecasting.curve import WearLaw
from fedwear_client.life.forecasting.kin import JobEffect
from fedwear_client.life.lives import flank_wear_um, life_of
from fedwear_client.life.lstm.network import Lstm
from fedwear_client.life.record import Record
from fedwear_common.arrays import Array
from fedwear_common.models.linear.committee import soft_weights
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.calibration import COVERAGE, GAP, Calibration
from fedwear_common.models.tracking.tracker import Curve

LIMIT_SHARES = (0.8, 1.0, 1.2)
"""A model serves any limit, and a tool that was changed early has reached the lower ones."""
SHARPNESS = 2.5
LEAST_LSTM_SHARE = 0.1
CUSHION = 0.25
"""Misses are ratios after adding this share of the tool's whole life, as they do not vanish with the life left."""
PRIOR_REACH = 0.7
STRANGE = 1.5
"""The interval of an unfamiliar cut, over that of a familiar one."""


@dataclass(frozen=True)
class Blend:
    """How forecasts are made. The first axis of each array is: before a tool's first reading, and after."""

    settings: Array  # (2, settings of the physical forecaster)
    lstm_share: Array  # (2,)
    reach: Array  # (2, 2): down to the interval's low end, and up to its high end
    horizon: Array

    @classmethod
    def assumed(cls, horizon: float) -> "Blend":
        reach = np.array([[-PRIOR_REACH, PRIOR_REACH]] * 2)
        return cls(np.array([physical.ASSUMED] * 2), np.zeros(2), reach, np.array(horizon))

    def left(self, by_setting: Array, by_lstm: Array | None, corrected: Array) -> Array:
        left = (np.minimum(by_setting, 2 * self.horizon) * self.settings[corrected * 1]).sum(axis=1)
        return left if by_lstm is None else left + self.lstm_share[corrected * 1] * (by_lstm - left)

    def interval(self, left: Array, age: Array, corrected: Array, strange: Array) -> Array:
        """(3, cuts): `left`, and the ends of its interval."""
        cushion, reach = self.cushion(left, age), self.reach[corrected * 1].T * np.where(strange, STRANGE, 1)
        return np.array([left, *np.maximum((left + cushion) * np.exp(reach) - cushion, 0)])

    def cushion(self, left: Array, age: Array) -> Array:
        return CUSHION * (left + age) + 1e-4 * self.horizon


@dataclass(frozen=True)
class HeldOut:
    """A tool, and what was fitted without it."""

    record: Record
    estimates: Curve
    curve: WearLaw
    kin: JobEffect
    lstm: Lstm | None = None


@dataclass(frozen=True)
class HeldOutForecasts:
    """One held-out tool's forecasts for one limit and one plan of measuring, on its cuts before that limit."""

    tool: int
    is_at_own_limit: bool
    has_readings: bool
    age: Array
    actual: Array
    by_setting: Array
    by_lstm: Array | None
    corrected: Array


def trials_of(
    tools: Sequence[HeldOut], survey: Survey, calibration: Calibration, habit: UsualWork
) -> Iterator[HeldOutForecasts]:
    if not tools:
        return
    # Judging only by tools that reach a limit which most are changed before would favour the short-lived.
    reached = np.median([np.nanmax(flank_wear_um(tool.record), initial=0) / tool.record.limit_um for tool in tools])
    for number, tool in enumerate(tools):
        record, history = tool.record, tool.record.history
        course, order = Course.of(survey, history), np.cumsum(history.measured) - 1
        ahead, shares = habit.ahead(course), min(float(reached), 1.0) * np.array(LIMIT_SHARES)
        lives = {share: life_of(record, share * record.limit_um) for share in shares if share > 0}
        for shown in (order < -1, order % GAP == 0, order % GAP == GAP // 2):
            shown = shown & history.measured
            hidden = replace(history, wear_um=np.where(shown, history.wear_um, np.nan))
            wear_um, corrected = calibration.correct(survey, hidden, tool.estimates)[0], np.cumsum(shown) > shown
            for share, life in lives.items():
                if life is not None and (scored := (history.age < life) & (corrected == shown.any())).any():
                    limit_um, age = share * record.limit_um, history.age[scored]
                    yield HeldOutForecasts(
                        tool=number,
                        is_at_own_limit=share == 1,
                        has_readings=bool(shown.any()),
                        age=age,
                        actual=life - age,
                        by_setting=physical.remaining(tool.curve, tool.kin, course, ahead, wear_um, limit_um)[scored],
                        by_lstm=tool.lstm.remaining(course, ahead, wear_um, limit_um)[scored] if tool.lstm else None,
                        corrected=corrected[scored],
                    )


def choose_blend(trials: Sequence[HeldOutForecasts], horizon: float) -> Blend:
    assumed = Blend.assumed(horizon)
    cases = ([trial for trial in trials if trial.has_readings == case] for case in (False, True))
    settings, shares, reaches = zip(*(_choose(case, assumed) for case in cases), strict=True)
    return Blend(np.array(settings), np.array(shares), np.array(reaches), assumed.horizon)


def held_out_error(trials: Sequence[HeldOutForecasts], blend: Blend) -> float | None:
    """The mean over tools of the error at their own limit, without any of their readings."""
    errors = [
        np.abs(blend.left(trial.by_setting, trial.by_lstm, trial.corrected) - trial.actual).mean()
        for trial in trials
        if trial.is_at_own_limit and not trial.has_readings
    ]
    return float(np.mean(errors)) if errors else None


def _choose(trials: Sequence[HeldOutForecasts], assumed: Blend) -> tuple[Array, float, Array]:
    tools = len({trial.tool for trial in trials})
    if tools < 3:
        return assumed.settings[0], 0.0, assumed.reach[0]
    sharpness = SHARPNESS * np.sqrt(tools)
    weights = np.concatenate([np.full(len(trial.age), 1 / len(trial.age)) for trial in trials])
    age, actual = np.concatenate([trial.age for trial in trials]), np.concatenate([trial.actual for trial in trials])

    by_setting = np.minimum(np.vstack([trial.by_setting for trial in trials]), 2 * assumed.horizon)
    settings = soft_weights(weights @ np.abs(by_setting - actual[:, None]), sharpness)
    left, share = by_setting @ settings, 0.0
    if by_lstm := [trial.by_lstm for trial in trials if trial.by_lstm is not None]:
        both = np.column_stack([left, np.concatenate(by_lstm)])
        share = soft_weights(weights @ np.abs(both - actual[:, None]), sharpness)[1]
        share *= share >= LEAST_LSTM_SHARE
        left = both @ [1 - share, share]

    cushion = assumed.cushion(left, age)
    misses, tail = np.log((actual + cushion) / (left + cushion)), (1 - COVERAGE) / 2
    low, high = np.quantile(misses, [tail, 1 - tail], weights=weights, method="inverted_cdf")
    # The next tool may be stranger than any seen so far, and the prior stands for it.
    return settings, share, (tools * np.array([min(low, 0), max(high, 0)]) + assumed.reach[0]) / (tools + 1)
