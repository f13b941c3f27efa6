"""Forecasts of the life that a tool has left."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fedwear_client.life.forecasting import physical
from fedwear_client.life.forecasting.course import Course, FutureCuts
from fedwear_client.life.lives import Interval, flank_wear_um
from fedwear_client.life.model import LifeModel
from fedwear_client.life.plan import Plan, parameters_of, schedule
from fedwear_client.life.record import Record, records_of, rows_of
from fedwear_common.arrays import Array
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.estimate import Estimator, Status
from fedwear_common.models.survey import RANGE_MARGIN
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.progress import Progress, silent

Verdict = Literal["yes", "probably", "probably not", "no"]
_VERDICTS: tuple[Verdict, ...] = ("no", "probably not", "probably", "yes")
LIMITS_UM = (10, 10_000)
CURVE_POINTS = 41


@dataclass(frozen=True)
class Forecast:
    """The life left after a cut. `minutes` is None where the model counts in cuts.

    Under the status `beyond-horizon`, values are lower bounds. `finishes` answers for a plan that has an end.
    """

    tool: str
    cut: int
    limit_um: float
    wear_um: Interval
    minutes: Interval | None
    cuts: Interval
    status: Status | Literal["beyond-horizon"]
    finishes: Verdict | None
    problems: tuple[Problem, ...]
    notes: tuple[str, ...] = ()  # on how the plan was read

    @property
    def left(self) -> Interval:
        """In the model's unit."""
        return self.minutes or self.cuts


@dataclass(frozen=True)
class Outlook:
    """A tool now, and the wear that is to come, over its total age. Ages and `plan_length` are in the model's unit."""

    forecast: Forecast
    plan_length: float | None
    age: tuple[float, ...]
    wear_um: tuple[float, ...]
    low_um: tuple[float, ...]
    high_um: tuple[float, ...]


@dataclass(frozen=True)
class WearState:
    """What is believed of a tool after each of its cuts."""

    wear_um: Array  # (3, cuts): the estimate, and the ends of its interval
    reading_um: Array  # (cuts,): the latest reading that counts, NaN before the first


class Forecaster:
    """A model made ready to forecast many tools."""

    def __init__(self, model: LifeModel) -> None:
        self.model, self.learned = model, model.learned
        self.estimators = [Estimator(each) for each in model.wear_models]
        self.survey, self.inputs = self.estimators[0].survey, model.wear_models[0].task.given_inputs
        self.parameters = parameters_of(self.inputs)

    def records(self, site: Site, progress: Progress = silent) -> list[Record]:
        """The site's tools as this model sees them. Only this step reads recordings and programs."""
        spectra = self.model.card.spectra
        return records_of(site, spectra.evidence(site, progress), self.estimators, spectra, progress)

    def forecasts(self, record: Record, *, limit_um: float | None = None, plan: Plan | None = None) -> list[Forecast]:
        """One for each cut, from the tool's recordings up to that cut and its readings before it."""
        return self._forecast(record, self.state(record), limit_um, plan)[0]

    def now(self, record: Record, *, limit_um: float | None = None, plan: Plan | None = None) -> Outlook:
        """After the last cut, with every reading."""
        forecasts, ahead = self._forecast(record, self.state(record, now=True), limit_um, plan)
        last, ahead = forecasts[-1], FutureCuts(ahead.durations[-1:], ahead.conditions[-1:])
        wear, left = last.wear_um, last.left
        plan_length = float(ahead.durations.sum()) if last.finishes else None
        ages = np.linspace(0, max(1.1 * left.high, float(ahead.durations[0, 0])), CURVE_POINTS)
        starts, ends = np.array([wear.value, wear.low, wear.high]), np.array([left.value, left.high, left.low])
        # Where a path does not end at the limit, 0 lets it run at the expected pace.
        ends *= last.status != "beyond-horizon"
        paths = physical.future_wear_um(self.learned.curve, ahead, starts, ends, last.limit_um, ages)
        paths = np.minimum(paths, max(1.5 * last.limit_um, wear.high))
        curves = (record.history.age[-1] + ages, paths[0], paths.min(axis=0), paths.max(axis=0))
        return Outlook(last, plan_length, *(tuple(each.tolist()) for each in curves))

    def members(self, record: Record) -> list[Curve]:
        return self.learned.ensemble.members(self.estimators, self.learned.curve, record)

    def state(self, record: Record, *, now: bool = False) -> WearState:
        """If `now`, the last cut's own reading counts too."""
        return self.corrected(record, self.learned.ensemble.blend(self.members(record)), now=now)

    def corrected(self, record: Record, estimates: Curve, *, now: bool = False) -> WearState:
        """Any estimates of a tool, corrected by its readings."""
        cuts = np.arange(len(record.history.age))
        # The last cut is repeated, so that there is a row which its reading comes before.
        rows, kept = np.append(cuts, cuts[-1]), np.append(cuts[:-1], cuts[-1] + now)
        wear_um = self.learned.calibration.correct(self.survey, rows_of(record.history, rows), estimates.at(rows))
        readings_um = np.append(np.nan, flank_wear_um(record))
        latest = np.maximum.accumulate(np.where(np.isnan(readings_um), 0, np.arange(len(readings_um))))
        return WearState(wear_um[:, kept], readings_um[latest][kept])

    def left(self, record: Record, state: WearState, ahead: FutureCuts, *, is_strange: bool = False) -> Array:
        """(3, cuts): the age left until the record's limit, by the blend of both forecasters, and its interval."""
        learned, history, limit_um = self.learned, record.history, record.limit_um
        course, wear_um, corrected = Course.of(self.survey, history), state.wear_um[0], ~np.isnan(state.reading_um)
        blend, lstm = learned.blend, learned.lstm if learned.blend.lstm_share.any() else None
        left = blend.left(
            physical.remaining(learned.curve, learned.kin, course, ahead, wear_um, limit_um),
            lstm.remaining(course, ahead, wear_um, limit_um) if lstm else None,
            corrected,
        )
        left = blend.interval(left, history.age, corrected, self.survey.unfamiliar(history) | is_strange)
        left[:, (state.wear_um[1] >= limit_um) | (state.reading_um >= limit_um)] = 0
        return np.where(left[0] >= blend.horizon, np.minimum(left, blend.horizon), left)

    def _forecast(
        self, record: Record, state: WearState, limit_um: float | None, plan: Plan | None
    ) -> tuple[list[Forecast], FutureCuts]:
        limit_um, history = checked_limit(limit_um) or record.limit_um, record.history
        planned = schedule(plan or Plan(), self.inputs, self.survey, history)
        ahead = planned.over(self.learned.habit.ahead(Course.of(self.survey, history)))
        is_strange = planned.is_unfamiliar or bool(limit_um > self.survey.wear_um.high * (1 + RANGE_MARGIN))
        strange = self.survey.unfamiliar(history) | is_strange

        left = self.left(replace(record, limit_um=limit_um), state, ahead, is_strange=is_strange)
        beyond = left[0] >= self.learned.blend.horizon
        verdicts = (left >= ahead.durations.sum(axis=1)).sum(axis=0)
        verdicts = np.where(beyond, np.maximum(verdicts, 1), verdicts)

        forecasts, in_cuts = [], ahead.operations_in(left.T)
        for row, estimate in enumerate(self.estimators[0].estimates(history)):
            status = "unfamiliar" if strange[row] and estimate.status != "too-few-readings" else estimate.status
            forecasts.append(
                Forecast(
                    tool=estimate.tool,
                    cut=estimate.cut,
                    limit_um=limit_um,
                    wear_um=Interval(*state.wear_um[:, row].tolist()),
                    minutes=Interval(*left[:, row].tolist()) if self.inputs.age_unit == "min" else None,
                    cuts=Interval(*in_cuts[row].tolist()),
                    status="beyond-horizon" if beyond[row] else status,
                    finishes=_VERDICTS[verdicts[row]] if planned.is_job else None,
                    problems=tuple(dict.fromkeys((*estimate.problems, *record.cut_problems[row]))),
                    notes=planned.notes,
                )
            )
        return forecasts, ahead


def checked_limit(limit_um: float | None) -> float | None:
    if limit_um is not None and not LIMITS_UM[0] <= limit_um <= LIMITS_UM[1]:
        remedy = f"Give it in µm, from {LIMITS_UM[0]} to {LIMITS_UM[1]}: 0.3 mm is 300."
        raise UserError(Problem("--limit-um", f"{limit_um:g} µm is no wear limit", remedy))
    return limit_um
