"""A tool-life model at work: from a site's tools to forecasts of the life that they have left."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from fedwear_client.life.histories import Spectra, life_histories
from fedwear_client.life.model import Learned, LifeModel
from fedwear_client.life.plan import Plan, Schedule, parameters_of, schedule
from fedwear_common.arrays import Array
from fedwear_common.data.names import listing
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import History
from fedwear_common.intervals import Band, Interval
from fedwear_common.models.estimate import Estimator, Status
from fedwear_common.models.life.future import FutureCuts
from fedwear_common.models.linear.tool_types import prefix_of
from fedwear_common.models.survey import RANGE_MARGIN
from fedwear_common.models.tracking.belief import WearState, wear_states
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.progress import Progress, silent
from fedwear_common.signals.faults import Fault

Verdict = Literal["yes", "probably", "probably not", "no"]
CURVE_POINTS = 41
_DEAD = (Fault.MISSING, Fault.EMPTY, Fault.FLAT, Fault.DEAD)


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
    caveat: str = ""  # why its numbers cannot be relied on, if so

    @property
    def left(self) -> Interval:
        """In the model's unit."""
        return self.minutes or self.cuts


@dataclass(frozen=True, eq=False)
class Outlook:
    """A tool now, with the wear behind it and the wear to come. Ages and `plan_length` are in the model's unit."""

    forecast: Forecast
    plan_length: float | None
    past_um: Band  # for each cut, from the readings before it
    future_age: Array
    future_um: Band


@dataclass(frozen=True)
class Projection:
    """One model's view of every cut of a tool, under one plan: from the wear after each cut to the life left."""

    learned: Learned
    estimator: Estimator  # the wear model that sets the terms
    history: History
    state: WearState
    past_um: Band  # the wear from the readings before each cut, whichever `state` is
    planned: Schedule
    future: FutureCuts
    highest_um: float  # the most wear that any of the model's training has seen

    @cached_property
    def unfamiliar(self) -> Array:
        """Whether the cut or the plan lies outside the model's training."""
        return self.estimator.survey.unfamiliar(self.history) | self.planned.is_unfamiliar

    @property
    def is_limit_unseen(self) -> bool:
        """Whether the limit lies beyond all readings, as in a shop that has always changed early."""
        return self.history.limit_um > self.highest_um * (1 + RANGE_MARGIN)

    @cached_property
    def left(self) -> Band:
        """The age left until the limit, by the blend of both forecasters."""
        learned, history, state, blend = self.learned, self.history, self.state, self.learned.blend
        question = (history, self.future, state.wear_um.value, history.limit_um)
        by_lstm = learned.lstm.remaining(*question) if learned.lstm and blend.lstm_share.any() else None
        value = blend.left(learned.law.remaining(learned.jobs, *question), by_lstm, state.corrected)
        left = blend.interval(value, history.age, state.corrected, self.unfamiliar | self.is_limit_unseen)
        is_worn = (state.wear_um.low >= history.limit_um) | (state.reading_um >= history.limit_um)
        ceiling = np.select([is_worn, value >= blend.horizon], [0, blend.horizon], np.inf)
        return Band(*(np.minimum(each, ceiling) for each in left))

    @cached_property
    def _cuts_left(self) -> Band:
        return Band(*self.future.operations_in(np.transpose(self.left)).T)

    @cached_property
    def _statuses(self) -> list[Status]:
        return self.estimator.statuses(self.history, also_unfamiliar=self.unfamiliar | self.is_limit_unseen)

    def forecast(self, row: int) -> Forecast:
        """That of one cut."""
        history, is_beyond = self.history, self._is_beyond_horizon(row)
        problems = (*self.estimator.problems(history, row), *history.program_problems[row])
        return Forecast(
            tool=history.tool.name,
            cut=history.tool.cuts[row].number,
            limit_um=history.limit_um,
            wear_um=self.state.wear_um.at(row),
            minutes=self.left.at(row) if self.estimator.inputs.age_unit == "min" else None,
            cuts=self._cuts_left.at(row),
            status="beyond-horizon" if is_beyond else self._statuses[row],
            finishes=self._verdict(row) if self.planned.is_job else None,
            problems=tuple(dict.fromkeys(problems)),
            notes=self.planned.notes,
            caveat=self._caveat(row),
        )

    def outlook(self) -> Outlook:
        """The tool after its last cut."""
        now = self.forecast(len(self.history) - 1)
        future = FutureCuts(self.future.durations[-1:], self.future.conditions[-1:])
        wear, left = now.wear_um, now.left
        ages = np.linspace(0, max(1.1 * left.high, float(future.durations[0, 0])), CURVE_POINTS)
        starts_um, lefts = np.array([wear.value, wear.low, wear.high]), np.array([left.value, left.high, left.low])
        if now.status == "beyond-horizon":  # no path ends at the limit, so all run at the expected pace
            lefts = np.zeros(3)
        paths_um = self.learned.law.paths_um(future, starts_um, lefts, now.limit_um, ages)
        paths_um = np.minimum(paths_um, max(1.5 * now.limit_um, wear.high))
        future_um = Band(paths_um[0], paths_um.min(axis=0), paths_um.max(axis=0))
        plan_length = float(future.durations.sum()) if self.planned.is_job else None
        return Outlook(now, plan_length, self.past_um, self.history.age[-1] + ages, future_um)

    def _is_beyond_horizon(self, row: int) -> bool:
        return bool(self.left.value[row] >= self.learned.blend.horizon)

    def _verdict(self, row: int) -> Verdict:
        length, left = self.future.durations[row].sum(), self.left.at(row)
        if length <= left.low:
            return "yes"
        if length <= left.value:
            return "probably"
        return "probably not" if length <= left.high or self._is_beyond_horizon(row) else "no"

    def _caveat(self, row: int) -> str:
        history, status = self.history, self._statuses[row]
        faults = zip(self.estimator.inputs.channels, history.faults[row], strict=True)
        dead = [channel.name for channel, fault in faults if fault in _DEAD]
        given = np.concatenate([history.numbers[row], history.categories[row]])
        if status == "no-signal":
            return "Its latest cut has no usable recording."
        if dead:
            return f"No signal from {listing(dead)}: check the sensor and its cable."
        if given.size and np.isnan(given).all():
            return "Its cutting conditions are not known: enter them in its setup."
        if not history.age_is_known:
            return "How long it had cut before monitoring began is not known."
        if status == "too-few-readings":
            return "The model has learned from fewer than three tools."
        if self.unfamiliar[row]:
            return "Its conditions, age or signals are unlike any that the model has learned from."
        if self.is_limit_unseen and self.state.wear_um.high[row] > self.highest_um:
            return "It may be more worn than any tool measured yet."
        return ""


LIMITS_UM = (10, 10_000)
NO_PLAN = Plan()


class Forecaster:
    """A model made ready to forecast many tools.

    What the site trained speaks for the jobs that the site has seen. For any other cut or plan, a wear model that was
    given to it, such as a federation's, speaks alone if it knows that job.
    """

    def __init__(self, model: LifeModel) -> None:
        self.model, self.learned = model, model.learned
        self.estimators = [Estimator(each) for each in model.wear_models]
        self.survey, self.inputs = self.estimators[0].survey, self.estimators[0].inputs
        given = parameters_of(self.estimators[-1].inputs) if model.from_given else ()
        self.parameters = tuple(dict.fromkeys((*parameters_of(self.inputs), *given)))

    def histories(self, site: Site, progress: Progress = silent) -> list[History]:
        """The site's tools as this model sees them. Only this step reads recordings and programs."""
        spectra = self.model.card.spectra
        is_first_format = self.model.wear_models[0].card.format == 1
        evidence = spectra.evidence(site, progress, "paper" if is_first_format else "levels")
        return life_histories(site, evidence, self.estimators, spectra, progress)

    def members(self, history: History) -> list[Curve]:
        """What each member of the ensemble expects of the tool."""
        return self.learned.ensemble.members(self.estimators, self.learned.law, history)

    def curve(self, history: History) -> Curve:
        """What the ensemble expects of the tool, before its readings."""
        return self.learned.ensemble.blend(self.members(history))

    def future(self, history: History) -> FutureCuts:
        """The cuts to come, as far as a plan leaves them open."""
        _, learned, view = self._terms(history)
        return learned.usual_work.future(view)

    def states(self, history: History) -> tuple[WearState, WearState]:
        """The wear after each cut: from the readings before it, and from its own one too."""
        estimator, learned, view = self._terms(history)
        return wear_states(learned.calibration, estimator.survey, view, self.curve(history))

    def forecasts(self, history: History, plan: Plan = NO_PLAN, *, with_own_reading: bool = False) -> list[Forecast]:
        """One for each cut, from the tool's recordings up to that cut and its readings before it."""
        projections = self._projections(history, plan, with_own_reading)
        return [_speaking_for(row, projections).forecast(row) for row in range(len(history))]

    def now(self, history: History, plan: Plan = NO_PLAN) -> Outlook:
        """After the last cut, with every reading."""
        return _speaking_for(-1, self._projections(history, plan, with_own_reading=True)).outlook()

    def speaker(self, history: History) -> tuple["Forecaster", History]:
        """The forecaster that speaks for the tool's last cut, and the tool in its terms."""
        if not self._knows_last_cut(history) and self._given and self._given._knows_last_cut(_as_given(history)):
            return self._given, _as_given(history)
        return self, history

    def _knows_last_cut(self, history: History) -> bool:
        estimator, _, _ = self._terms(history)
        return not estimator.survey.unfamiliar(history)[-1]

    def _projections(self, history: History, plan: Plan, with_own_reading: bool) -> list[Projection]:
        """The site's own first, and the given model's where the own one does not know a cut or the plan."""
        try:
            own = self._project(history, plan, with_own_reading)
        except UserError:
            if self._given:
                with suppress(UserError):  # neither can follow the plan
                    return [self._given._project(_as_given(history), plan, with_own_reading)]
            raise
        if own.unfamiliar.any() and self._given:
            with suppress(UserError):  # the plan names what only the site knows
                return [own, self._given._project(_as_given(history), plan, with_own_reading)]
        return [own]

    def _project(self, history: History, plan: Plan, with_own_reading: bool) -> Projection:
        estimator, learned, view = self._terms(history)
        planned, (before, after) = schedule(plan, self.inputs, estimator.survey, view), self.states(history)
        return Projection(
            learned=learned,
            estimator=estimator,
            history=view,
            state=after if with_own_reading else before,
            past_um=before.wear_um,
            planned=planned,
            future=planned.over(self.future(history)),
            highest_um=max(float(each.speaker(history.tool).survey.wear_um.high) for each in self.estimators),
        )

    def _terms(self, history: History) -> tuple[Estimator, Learned, History]:
        """The wear model that sets the terms for this tool, what was learned in them, and the tool in them."""
        first, own = self.estimators[0], self.model.by_type.get(prefix_of(self.inputs, history.tool) or "")
        if own is None:
            return first, self.learned, history
        of_type = first.speaker(history.tool)
        return of_type, own, of_type.survey.centre(history)

    @cached_property
    def _given(self) -> "Forecaster | None":
        model = self.model
        if model.from_given is None:
            return None
        card = model.card.model_copy(update={"spectra": Spectra()})
        return type(self)(LifeModel(card, model.wear_models[-1:], model.from_given, by_type=model.given_by_type))


def _as_given(history: History) -> History:
    return replace(history.others[-1], limit_um=history.limit_um)


def _speaking_for(row: int, projections: list[Projection]) -> Projection:
    return next((each for each in projections if not each.unfamiliar[row]), projections[0])


def checked_limit(limit_um: float | None) -> float | None:
    """A limit that a user has typed. Raises UserError for one in the wrong unit."""
    if limit_um is not None and not LIMITS_UM[0] <= limit_um <= LIMITS_UM[1]:
        remedy = f"Give it in µm, from {LIMITS_UM[0]} to {LIMITS_UM[1]}: 0.3 mm is 300."
        raise UserError(Problem("--limit-um", f"{limit_um:g} µm is no wear limit", remedy))
    return limit_um
