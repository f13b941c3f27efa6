"""Weighing the forecasters and sizing their intervals, on tools that neither they nor the wear estimates have seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fedwear_client.life.lstm.network import Lstm
from fedwear_common.arrays import Array, soft_weights
from fedwear_common.history.history import History
from fedwear_common.intervals import COVERAGE, Band
from fedwear_common.models.estimate import FEWEST_TOOLS
from fedwear_common.models.life.future import UsualWork
from fedwear_common.models.life.law import ASSUMED, JobEffect, WearLaw
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.belief import wear_states
from fedwear_common.models.tracking.calibration import GAP, Calibration
from fedwear_common.models.tracking.tracker import Curve

HORIZON_LIVES = 3
LIMIT_SHARES = (0.8, 1.0, 1.2)
"""A model serves any limit, and a tool that was changed early has reached the lower ones."""
SHARPNESS = 2.5
LEAST_LSTM_SHARE = 0.1
OFFSET_SHARE = 0.25
"""Misses are ratios after adding this share of the tool's whole life, as they do not vanish with the life left."""
PRIOR_QUANTILES = np.array([-0.7, 0.7])
UNFAMILIAR = 1.5
"""The interval of an unfamiliar cut, over that of a familiar one."""


@dataclass(frozen=True)
class Blend:
    """How the forecasters' lives left become one, with its interval.

    The interval holds the 5% and 95% quantiles of log((actual + offset) / (forecast + offset)) on held-out tools. The
    first axis of each array is: before a tool's first reading, and after.
    """

    settings: Array  # (2, settings of the physical forecaster)
    lstm_share: Array  # (2,)
    quantiles: Array  # (2, 2)
    horizon: Array  # no forecast looks further

    @classmethod
    def assumed(cls, histories: Sequence[History]) -> "Blend":
        """Without any validation."""
        horizon = HORIZON_LIVES * max(1e-3, *(history.age[-1] for history in histories))
        return cls(np.array([ASSUMED] * 2), np.zeros(2), np.array([PRIOR_QUANTILES] * 2), np.array(horizon))

    def left(self, by_setting: Array, by_lstm: Array | None, corrected: Array) -> Array:
        """The weighted mean of the forecasters, for each cut."""
        case = corrected.astype(int)
        left = (np.minimum(by_setting, 2 * self.horizon) * self.settings[case]).sum(axis=1)
        return left if by_lstm is None else left + self.lstm_share[case] * (by_lstm - left)

    def interval(self, left: Array, age: Array, corrected: Array, unfamiliar: Array) -> Band:
        """`left` with the ends of its interval."""
        offset = self.offset(left, age)
        quantiles = self.quantiles[corrected.astype(int)].T * np.where(unfamiliar, UNFAMILIAR, 1)
        return Band(left, *np.maximum((left + offset) * np.exp(quantiles) - offset, 0))

    def offset(self, left: Array, age: Array) -> Array:
        """What is added to a life left before misses are taken as ratios."""
        return OFFSET_SHARE * (left + age) + 1e-4 * self.horizon


@dataclass(frozen=True)
class HeldOutForecasts:
    """One held-out tool's forecasts for one limit and one plan of measuring, on its cuts before that limit."""

    tool: str
    is_at_own_limit: bool
    has_readings: bool
    age: Array
    actual: Array
    by_setting: Array
    by_lstm: Array | None

    def error(self, blend: Blend) -> float:
        """The blend's mean absolute error."""
        corrected = np.full(len(self.age), self.has_readings)
        return float(np.abs(blend.left(self.by_setting, self.by_lstm, corrected) - self.actual).mean())


@dataclass(frozen=True)
class HeldOutTool:
    """A tool, and what was fitted without it."""

    history: History
    curve: Curve
    law: WearLaw
    jobs: JobEffect
    lstm: Lstm | None

    def forecasts(
        self, survey: Survey, calibration: Calibration, usual_work: UsualWork, limit_shares: Array
    ) -> Iterator[HeldOutForecasts]:
        """Without its readings, and with every fourth from two starts; for each limit that it reached."""
        history, future = self.history, usual_work.future(self.history)
        order = np.cumsum(history.measured) - 1
        for shown in (np.zeros(len(history), bool), order % GAP == 0, order % GAP == GAP // 2):
            hidden = replace(history, wear_um=np.where(shown, history.wear_um, np.nan))
            state, _ = wear_states(calibration, survey, hidden, self.curve)
            wear_um, has_readings = state.wear_um.value, bool(hidden.measured.any())
            for share in limit_shares[limit_shares > 0]:
                limit_um = share * history.limit_um
                life = history.life(limit_um) or 0.0
                scored = (history.age < life) & (state.corrected == has_readings)
                if scored.any():
                    yield HeldOutForecasts(
                        tool=history.tool.name,
                        is_at_own_limit=share == 1,
                        has_readings=has_readings,
                        age=history.age[scored],
                        actual=life - history.age[scored],
                        by_setting=self.law.remaining(self.jobs, history, future, wear_um, limit_um)[scored],
                        by_lstm=self.lstm.remaining(history, future, wear_um, limit_um)[scored] if self.lstm else None,
                    )


def validate(
    tools: Sequence[HeldOutTool], survey: Survey, calibration: Calibration, usual_work: UsualWork, assumed: Blend
) -> tuple[Blend, float | None]:
    """The blend that suits these tools, and its mean error at their own limits without any of their readings."""
    if not tools:
        return assumed, None
    # Judging only by tools that reach a limit which most are changed before would favour the short-lived.
    reached = np.median([np.nanmax(tool.history.flank_um, initial=0) / tool.history.limit_um for tool in tools])
    shares = min(float(reached), 1.0) * np.array(LIMIT_SHARES)
    trials = [trial for tool in tools for trial in tool.forecasts(survey, calibration, usual_work, shares)]
    cases = [_choose([each for each in trials if each.has_readings == case], assumed) for case in (False, True)]
    settings, lstm_shares, quantiles = (np.array(each) for each in zip(*cases, strict=True))
    blend = Blend(settings, lstm_shares, quantiles, assumed.horizon)
    errors = [trial.error(blend) for trial in trials if trial.is_at_own_limit and not trial.has_readings]
    return blend, float(np.mean(errors)) if errors else None


class _Case(NamedTuple):
    """One row of a blend's arrays."""

    settings: Array
    lstm_share: float
    quantiles: Array


def _choose(trials: Sequence[HeldOutForecasts], assumed: Blend) -> _Case:
    tools = len({trial.tool for trial in trials})
    if tools < FEWEST_TOOLS:
        return _Case(ASSUMED, 0.0, PRIOR_QUANTILES)
    weights = np.concatenate([np.full(len(trial.age), 1 / len(trial.age)) for trial in trials])
    age, actual = np.concatenate([trial.age for trial in trials]), np.concatenate([trial.actual for trial in trials])

    def weighed(lefts: Array) -> Array:
        return soft_weights(weights @ np.abs(lefts - actual[:, None]), SHARPNESS * np.sqrt(tools))

    by_setting = np.minimum(np.vstack([trial.by_setting for trial in trials]), 2 * assumed.horizon)
    settings = weighed(by_setting)
    left, lstm_share = by_setting @ settings, 0.0
    by_lstm = [trial.by_lstm for trial in trials if trial.by_lstm is not None]
    if by_lstm:
        both = np.column_stack([left, np.concatenate(by_lstm)])
        _, earned = weighed(both)
        if earned >= LEAST_LSTM_SHARE:
            left, lstm_share = both @ [1 - earned, earned], earned

    offset, tail = assumed.offset(left, age), (1 - COVERAGE) / 2
    misses = np.log((actual + offset) / (left + offset))
    low, high = np.quantile(misses, [tail, 1 - tail], weights=weights, method="inverted_cdf")
    # The next tool may be odder than any seen so far, and the prior stands for it.
    return _Case(settings, lstm_share, (tools * np.array([min(low, 0), max(high, 0)]) + PRIOR_QUANTILES) / (tools + 1))
