"""A tool-life model at work: from a site's tools to their forecasts."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from fedwear_client.life.forecast import Forecast, Outlook, Projection
from fedwear_client.life.histories import Spectra, life_histories
from fedwear_client.life.model import LifeModel
from fedwear_client.life.plan import Plan, parameters_of, schedule
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import History
from fedwear_common.models.estimate import Estimator
from fedwear_common.models.life.future import FutureCuts
from fedwear_common.models.tracking.belief import WearState, wear_states
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.progress import Progress, silent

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
        return life_histories(site, spectra.evidence(site, progress), self.estimators, spectra, progress)

    def members(self, history: History) -> list[Curve]:
        """What each member of the ensemble expects of the tool."""
        return self.learned.ensemble.members(self.estimators, self.learned.law, history)

    def curve(self, history: History) -> Curve:
        """What the ensemble expects of the tool, before its readings."""
        return self.learned.ensemble.blend(self.members(history))

    def future(self, history: History) -> FutureCuts:
        """The cuts to come, as far as a plan leaves them open."""
        return self.learned.usual_work.future(history)

    def states(self, history: History) -> tuple[WearState, WearState]:
        """The wear after each cut: from the readings before it, and from its own one too."""
        return wear_states(self.learned.calibration, self.survey, history, self.curve(history))

    def forecasts(self, history: History, plan: Plan = NO_PLAN, *, with_own_reading: bool = False) -> list[Forecast]:
        """One for each cut, from the tool's recordings up to that cut and its readings before it."""
        projections = self._projections(history, plan, with_own_reading)
        return [_speaking_for(row, projections).forecast(row) for row in range(len(history))]

    def now(self, history: History, plan: Plan = NO_PLAN) -> Outlook:
        """After the last cut, with every reading."""
        return _speaking_for(-1, self._projections(history, plan, with_own_reading=True)).outlook()

    def speaker(self, history: History) -> tuple["Forecaster", History]:
        """The forecaster that speaks for the tool's last cut, and the tool in its terms."""
        if self.survey.unfamiliar(history)[-1] and self._given:
            view = _as_given(history)
            if not self._given.survey.unfamiliar(view)[-1]:
                return self._given, view
        return self, history

    def _projections(self, history: History, plan: Plan, with_own_reading: bool) -> list[Projection]:
        """The site's own first, and the given model's where the own one does not know a cut or the plan."""
        try:
            own = self._project(history, plan, with_own_reading)
        except UserError:
            if self._given is None:
                raise
            return [self._given._project(_as_given(history), plan, with_own_reading)]
        if own.unfamiliar.any() and self._given:
            with suppress(UserError):  # the plan names what only the site knows
                return [own, self._given._project(_as_given(history), plan, with_own_reading)]
        return [own]

    def _project(self, history: History, plan: Plan, with_own_reading: bool) -> Projection:
        planned, (before, after) = schedule(plan, self.inputs, self.survey, history), self.states(history)
        return Projection(
            learned=self.learned,
            estimator=self.estimators[0],
            history=history,
            state=after if with_own_reading else before,
            past_um=before.wear_um,
            planned=planned,
            future=planned.over(self.future(history)),
            highest_um=max(float(each.survey.wear_um.high) for each in self.estimators),
        )

    @cached_property
    def _given(self) -> "Forecaster | None":
        model = self.model
        if model.from_given is None:
            return None
        card = model.card.model_copy(update={"spectra": Spectra()})
        return type(self)(LifeModel(card, model.wear_models[-1:], model.from_given))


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
