"""A tool-life model at work: from a site's tools to forecasts of the life that they have left."""

from collections import deque
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from fedwear_client.life.course import Course
from fedwear_client.life.histories import Spectra, life_histories
from fedwear_client.life.model import Learned, LifeModel
from fedwear_client.life.plan import Plan, parameters_of, schedule
from fedwear_client.life.projection import Forecast, Outlook, Projection, read_off, sight_of, speaking_for
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import History
from fedwear_common.models.estimate import Estimator
from fedwear_common.models.life.future import FutureCuts
from fedwear_common.models.linear.tool_types import prefix_of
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

    def fresh(self, site: Site, tool: Tool, setup: Cut) -> History:
        """A tool that has not cut yet, and will make cuts like `setup`, whose time, if known, is one cut's."""
        start_min, usual_min = tool.prior_time_min or 0.0, float(self.learned.usual_work.average[0])
        first = replace(setup, number=1, cutting_time_min=start_min + (setup.cutting_time_min or usual_min))
        (history,) = self.histories(replace(site, tools=(replace(tool, cuts=(first,)),), cut_numbers="per-tool"))
        age = np.array([start_min if self.inputs.age_unit == "min" else 0.0])
        return replace(history, age=age, others=tuple(replace(other, age=age) for other in history.others))

    def forecasts(self, history: History, plan: Plan = NO_PLAN, *, with_own_reading: bool = False) -> list[Forecast]:
        """One for each cut, from the tool's recordings up to that cut and its readings before it."""
        return [*read_off(self.projections(history, plan), with_own_reading=with_own_reading)]

    def now(self, history: History, plan: Plan = NO_PLAN) -> Outlook:
        """After the last cut, with every reading."""
        projections = self.projections(history, plan)
        projection = projections[speaking_for(-1, projections)]
        *earlier, belief = deque((after for _, after in projection.beliefs()), maxlen=2)
        return Outlook(projection.forecast(len(history) - 1, belief, next(iter(earlier), None)), projection)

    def speaker(self, history: History) -> tuple["Forecaster", History]:
        """The forecaster that speaks for the tool's last cut, and the tool in its terms."""
        if not self._knows_last_cut(history) and self._given and self._given._knows_last_cut(_as_given(history)):
            return self._given, _as_given(history)
        return self, history

    def _knows_last_cut(self, history: History) -> bool:
        estimator, _, _ = self._terms(history)
        return not estimator.survey.unfamiliar(history)[-1]

    def projections(self, history: History, plan: Plan = NO_PLAN) -> list[Projection]:
        """The site's own first, and the given model's where the own one does not know a cut or the plan."""
        try:
            own = self._project(history, plan)
        except UserError:
            if self._given:
                with suppress(UserError):  # neither can follow the plan
                    return [self._given._project(_as_given(history), plan)]
            raise
        if own.unfamiliar.any() and self._given:
            with suppress(UserError):  # the plan names what only the site knows
                return [own, self._given._project(_as_given(history), plan)]
        return [own]

    def _project(self, history: History, plan: Plan) -> Projection:
        estimator, learned, view = self._terms(history)
        planned, usual = schedule(plan, self.inputs, estimator.survey, view), self.future(history)
        sight = sight_of(self.estimators, history, self.curve(history))
        course = Course.of(learned.law, learned.lstm if learned.trust.lstm_share else None, view, sight, usual)
        return Projection(learned, estimator, view, sight, course, planned, planned.over(usual))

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


def checked_limit(limit_um: float | None) -> float | None:
    """A limit that a user has typed. Raises UserError for one in the wrong unit."""
    if limit_um is not None and not LIMITS_UM[0] <= limit_um <= LIMITS_UM[1]:
        remedy = f"Give it in µm, from {LIMITS_UM[0]} to {LIMITS_UM[1]}: 0.3 mm is 300."
        raise UserError(Problem("--wear-limit-um", f"{limit_um:g} µm is no wear limit", remedy))
    return limit_um
