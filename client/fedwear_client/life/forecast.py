"""A tool-life model at work: from a site's tools to forecasts of the life that they have left."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fedwear_client.life.course import Beliefs, Course, Sight
from fedwear_client.life.histories import Spectra, life_histories
from fedwear_client.life.model import Learned, LifeModel
from fedwear_client.life.plan import Plan, parameters_of, schedule
from fedwear_client.life.projection import Outlook, Projection, sight_of
from fedwear_common.arrays import Array
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import History
from fedwear_common.history.running import Resumed
from fedwear_common.models.estimate import Estimator
from fedwear_common.models.life.future import FutureCuts
from fedwear_common.models.linear.tool_types import prefix_of
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.progress import Progress, silent
from fedwear_common.task.known_models import BUILT_IN

LIMITS_UM = (10, 10_000)
NO_PLAN = Plan()
ByCut = TypeVar("ByCut", Sight, Course, FutureCuts)


class Checkpoint(NamedTuple):
    """A tool's projection, and the states with which the model can go on from before that tool's last cut."""

    projection: Projection
    states: list[object]


Checkpoints = dict["Forecaster", Checkpoint]
"""Those of one tool. Each holds for as long as the tool's cuts before the checkpoint's last one stay as they are."""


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

    def now(self, history: History, plan: Plan = NO_PLAN, checkpoints: Checkpoints | None = None) -> Outlook:
        """After the last cut, with every reading. It goes on from the tool's `checkpoints`, and moves them on."""
        return Outlook.of(self.projections(history, plan, checkpoints))

    def speaker(self, history: History) -> tuple["Forecaster", History]:
        """The forecaster that speaks for the tool's last cut, and the tool in its terms."""
        if not self._knows_last_cut(history) and self._given and self._given._knows_last_cut(_as_given(history)):
            return self._given, _as_given(history)
        return self, history

    def _knows_last_cut(self, history: History) -> bool:
        estimator, _, _ = self._terms(history)
        return not estimator.survey.unfamiliar(history)[-1]

    def projections(
        self, history: History, plan: Plan = NO_PLAN, checkpoints: Checkpoints | None = None
    ) -> list[Projection]:
        """The site's own first, and the given model's where the own one does not know a cut or the plan."""
        try:
            own = self._project(history, plan, checkpoints)
        except UserError:
            if self._given:
                with suppress(UserError):  # neither can follow the plan
                    return [self._given._project(_as_given(history), plan, checkpoints)]
            raise
        if own.unfamiliar.any() and self._given:
            with suppress(UserError):  # the plan names what only the site knows
                return [own, self._given._project(_as_given(history), plan, checkpoints)]
        return [own]

    def _project(self, history: History, plan: Plan, checkpoints: Checkpoints | None) -> Projection:
        estimator, learned, view = self._terms(history)
        planned = schedule(plan, self.inputs, estimator.survey, view)
        if checkpoints is None or not self._can_resume:
            sight, course, statuses, usual = self._by_cut(history)
            beliefs = Beliefs(course, view, learned.trust)
            return Projection(learned, estimator, view, sight, course, statuses, usual, beliefs, planned)

        earlier, states = checkpoints.get(self, (None, ()))
        kept, running = len(earlier.history) - 1 if earlier else 0, Resumed(states)
        latest = history.rows(np.arange(kept, len(history))) if kept else history
        sight, course, statuses, usual = self._by_cut(latest.scanned_by(running))
        if earlier:
            sight, course = _joined(earlier.sight, sight, kept), _joined(earlier.course, course, kept)
            statuses, usual = np.concatenate([earlier.statuses[:kept], statuses]), _joined(earlier.usual, usual, kept)
        beliefs = Beliefs(course, view, learned.trust, earlier.beliefs if earlier else None, kept)
        projection = Projection(learned, estimator, view, sight, course, statuses, usual, beliefs, planned)
        if len(history) > 1:  # until then its first cut may change, on which the states rest
            checkpoints[self] = Checkpoint(projection, running.states)
        return projection

    def _by_cut(self, history: History) -> tuple[Sight, Course, Array, FutureCuts]:
        """All that rests on neither the tool's readings nor a plan."""
        estimator, learned, view = self._terms(history)
        sight, usual = sight_of(self.estimators, history, self.curve(history)), self.future(history)
        course = Course.of(learned.law, learned.lstm if learned.trust.lstm_share else None, view, sight, usual)
        return sight, course, np.array(estimator.statuses(view)), usual

    @cached_property
    def _can_resume(self) -> bool:
        """A plug-in may look back at earlier cuts in any way, and the paper's context does so at earlier readings."""
        tasks = (each.task for each in self.model.wear_models)
        return all(task.model in BUILT_IN and task.training.context != "paper" for task in tasks)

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


def _joined(earlier: ByCut, later: ByCut, kept: int) -> ByCut:
    """The first `kept` rows of each of the earlier arrays, and then the later ones."""
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(earlier, name)[:kept], values])
        for name, values in vars(later).items()
        if isinstance(values, np.ndarray)
    }
    return replace(later, **joined)


def _as_given(history: History) -> History:
    return replace(history.others[-1], limit_um=history.limit_um)


def checked_limit(limit_um: float | None) -> float | None:
    """A limit that a user has typed. Raises UserError for one in the wrong unit."""
    if limit_um is not None and not LIMITS_UM[0] <= limit_um <= LIMITS_UM[1]:
        remedy = f"Give it in µm, from {LIMITS_UM[0]} to {LIMITS_UM[1]}: 0.3 mm is 300."
        raise UserError(Problem("--wear-limit-um", f"{limit_um:g} µm is no wear limit", remedy))
    return limit_um
