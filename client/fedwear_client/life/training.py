"""Training a site's tool-life model: the wear law, the ensemble, the LSTM, and their validation.

Where a given wear model speaks alone, tools that exist only in that model give the prior of the law.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fedwear_client.life.automl.ensemble import Ensemble, physical_member
from fedwear_client.life.automl.training import (
    Trained,
    as_if_unseen,
    is_measured_at_removal,
    mean_error_um,
    train_ensemble,
)
from fedwear_client.life.budget import DEFAULT_S, Budget
from fedwear_client.life.course import Course, Trust
from fedwear_client.life.explain import importance
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.lstm.network import Lstm, obstacle, voters_of
from fedwear_client.life.model import Learned, LifeCard, LifeModel
from fedwear_client.life.projection import sight_of
from fedwear_client.life.start import Start, synthetic_tools
from fedwear_client.life.validation import HeldOutTool, estimate_sd, trend_helps, validate
from fedwear_client.machining.parameters import physics_of
from fedwear_common.arrays import thinned
from fedwear_common.data.names import counted
from fedwear_common.data.site import Site
from fedwear_common.history.history import History
from fedwear_common.models.estimate import FEWEST_TOOLS, Estimator
from fedwear_common.models.life.fit import LawFit, fit_law, tells_wear
from fedwear_common.models.life.future import UsualWork
from fedwear_common.models.life.shape import WearShape
from fedwear_common.models.linear.everyone import Everyone
from fedwear_common.models.linear.levels import nearest_group
from fedwear_common.models.linear.tool_types import prefix_of
from fedwear_common.models.model import Model
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.progress import Progress, silent
from fedwear_common.task.task import Task

MOST_VALIDATED = 60
NEARLY_KNOWN = 0.2
"""A life that was extrapolated with a smaller standard deviation of its logarithm takes part in validation."""
HORIZON_LIVES = 3
LEAST_GIVEN_SCATTER = 0.12
"""However well other shops' lives agree, this one's have yet to show it."""


def train_life(
    site: Site,
    *,
    budget_s: float | Budget = DEFAULT_S,
    wear_model: Model | None = None,
    task: Task | None = None,
    with_importance: bool = True,
    progress: Progress = silent,
) -> LifeModel:
    """Learn from the flank readings and the changes of every tool outside the `test` split.

    `task` is that of the wear model trained here, and `wear_model` a finished one that joins it. With that and a
    budget of 0, or under three tools, it alone estimates the wear.
    """
    budget = budget_s if isinstance(budget_s, Budget) else Budget(budget_s)
    wear_model = wear_model and nearest_group(wear_model, site)
    start = Start.of(site, task or Task(), wear_model, budget, progress)
    lesson = Lesson.of(start, start.first, start.histories)
    wear = _wear(start, lesson, budget, progress)
    curves = {history.tool.name: curve for history, curve in zip(start.judges, wear.held_out, strict=False)}
    validated = lesson.validated(wear.ensemble, curves, None)
    lstm, no_lstm = _lstm(start, validated, budget, progress)
    learned, held_out_mae, _ = lesson.validated(wear.ensemble, curves, lstm) if lstm else validated

    wear_models, measured = tuple(each.model for each in start.estimators.values()), start.measured
    is_wear_validated = len(measured) >= FEWEST_TOOLS
    card = LifeCard(
        site=site.name,
        simulated=site.simulated,
        tools=len(start.histories),
        readings=sum(history.tool.readings for history in measured),
        lives=sum(history.known_life() is not None for history in start.histories),
        budget_s=budget.seconds,
        pipelines_tried=wear.tried,
        members=_members(start, wear),
        held_out_mae=held_out_mae,
        held_out_wear_mae_um=mean_error_um(start.judges, wear.held_out) if is_wear_validated else None,
        no_lstm=no_lstm or None,
        notes=tuple(_notes(start, learned, no_lstm, budget)),
        spectra=start.spectra,
        wear_models=tuple(each.card for each in wear_models),
    )
    model = LifeModel(card, wear_models, learned, by_type=dict(_by_type(start, curves)))
    if wear_model and start.trains_own and wear_model.task.given_inputs.age_unit == card.unit:
        plain = train_life(site, budget_s=0, wear_model=wear_model, with_importance=False, progress=progress)
        model = replace(model, from_given=plain.learned, given_by_type=plain.by_type)
    if not (with_importance and measured):
        return model
    features, groups = importance(Forecaster(model), measured, budget)
    return replace(model, card=card.model_copy(update={"importance": features, "group_importance": groups}))


class Validated(NamedTuple):
    """All that is learned, its mean error in the life left, and the held-out tools that showed it."""

    learned: Learned
    error: float | None
    tools: Sequence[HeldOutTool]


@dataclass(frozen=True)
class Lesson:
    """Some of the site's tools in the terms of one wear model, and the law that they teach."""

    start: Start
    estimator: Estimator
    tools: Sequence[History]
    synthetic: Sequence[History]
    fit: LawFit

    @classmethod
    def of(cls, start: Start, estimator: Estimator, tools: Sequence[History]) -> "Lesson":
        """Where a given model speaks alone, its synthetic tools and its level of everyone give the prior."""
        roles = [physics_of(name) for name in estimator.inputs.numbers]
        if start.trains_own:
            return cls(start, estimator, tools, (), fit_law(tools, roles))
        synthetic = synthetic_tools(estimator, start.site.wear_limit_um)
        everyone = Everyone.from_arrays(start.first.model.arrays)
        given = replace(fit_law(synthetic, roles).law, shape=_usual_shape(everyone, start.site.wear_limit_um))
        fit = fit_law(tools, roles, given=given, scatter=max(everyone.life_scatter, LEAST_GIVEN_SCATTER))
        return cls(start, estimator, tools, synthetic, fit)

    def validated(self, ensemble: Ensemble, curves: Mapping[str, Curve], lstm: Lstm | None) -> Validated:
        """On the tools that have held-out `curves`, by name."""
        law, usual_work = self.fit.law, UsualWork.learn(self.tools or self.synthetic)
        judges = [each.tool.name for each in self.start.judges]
        voters = dict(zip(judges, voters_of(len(judges)), strict=True))
        places = [place for place, each in enumerate(self.tools) if each.tool.name in curves]
        estimates, held_out = [], []
        for place in places[thinned(len(places), MOST_VALIDATED)]:
            history, life, pace = self.tools[place], self.fit.lives[place], self.fit.held_out[place]
            sight = sight_of([*self.start.estimators.values()], history, curves[history.tool.name])
            voter = lstm.voter(voters[history.tool.name]) if lstm else None
            course = Course.of(law, voter, history, sight, usual_work.future(history))
            estimates.append((history, course.estimates))
            if life and pace and not life.is_censored and life.variance < NEARLY_KNOWN**2 and history.age[0] < life.age:
                held_out.append(HeldOutTool.of(history, life.age, course, pace))

        horizon = HORIZON_LIVES * max(1e-3, *(each.age[-1] for each in (*self.tools, *self.synthetic)))
        sd = estimate_sd(estimates, self.estimator.calibration.scatter)
        trust, error = validate(held_out, Trust(np.array(sd), np.array(0.0), np.array(horizon)), has_lstm=bool(lstm))
        return Validated(Learned(ensemble, usual_work, law, lstm, trust), error, held_out)


def _usual_shape(everyone: Everyone, limit_um: float) -> WearShape:
    """The mean of the textbook's curve and everyone's, from which single tools stray as far as is assumed.

    A wear model's own curves will not do. They are means over tools that end at different ages, so they flatten near
    the limit and no tool strays from them. A belief built on them trusts each reading to leave more life than it does.
    """
    assumed = WearShape.assumed(limit_um)
    return replace(assumed, wears_um=(assumed.wears_um + limit_um * everyone.shape(assumed.exposures, limit_um)) / 2)


def _by_type(start: Start, curves: Mapping[str, Curve]) -> Iterator[tuple[str, Learned]]:
    """A wear law for each tool type that has a wear model of its own.

    With too few of its tools here, the site's own model leaves the type to the common law.
    """
    for prefix, estimator in start.first.parts.items():
        tools = [estimator.survey.centre(h) for h in start.histories if prefix_of(estimator.inputs, h.tool) == prefix]
        if sum(tells_wear(start.site, each.tool) for each in tools) >= FEWEST_TOOLS or not start.trains_own:
            lesson = Lesson.of(start, estimator, tools)
            yield prefix, lesson.validated(Ensemble.of_first([*tools, *lesson.synthetic]), curves, None).learned


def _wear(start: Start, lesson: Lesson, budget: Budget, progress: Progress) -> Trained:
    """The ensemble, with its held-out curves of the `judges`. Without enough readings the first model speaks alone."""
    tools, first, folds = start.judges, start.first, start.affordable_folds(budget)
    alone = Ensemble.of_first([*lesson.tools, *lesson.synthetic])
    if len(tools) < FEWEST_TOOLS:
        return Trained(alone, (), 0, [])
    if len(start.measured) < FEWEST_TOOLS:
        is_worth_folds = start.trains_own and any(first.has_signal(each).any() for each in tools)
        return Trained(
            alone, (), 0, start.out_of_fold(folds, progress) if is_worth_folds else [*map(first.predict, tools)]
        )
    if not start.trains_own:
        return Trained(alone, (), 0, as_if_unseen(first, tools))
    _, *finished = start.estimators.values()
    factors = {h.tool.name: pace.factor for h, pace in zip(lesson.tools, lesson.fit.held_out, strict=True) if pace}
    standing = [
        start.out_of_fold(folds, progress),
        *(as_if_unseen(each, [tool.others[number] for tool in tools]) for number, each in enumerate(finished)),
        [physical_member(lesson.fit.law, first.survey, each, factors.get(each.tool.name, 1.0)) for each in tools],
    ]
    return train_ensemble(first, tools, standing, folds, budget, progress)


def _lstm(start: Start, without: Validated, budget: Budget, progress: Progress) -> tuple[Lstm | None, str]:
    """The LSTM, or else why there is none."""
    reason = obstacle(start.measured, budget)
    if reason:
        return None, reason
    if not (budget.is_generous or trend_helps(without.tools, without.learned.trust)):
        return (
            None,
            f"the trend of the estimates did not help on held-out tools. A budget over {DEFAULT_S:g} s trains one",
        )
    from fedwear_client.life.lstm.training import train_lstm

    lstm = train_lstm(start.judges, budget, seed=start.first.model.task.seed, progress=progress)
    return lstm, "" if lstm else "the budget ran out before it had learned"


def _members(start: Start, wear: Trained) -> tuple[tuple[str, float], ...]:
    """Each kind of member with its weight, the heaviest first."""
    counts = Counter(wear.learners)
    pipelines = [f"{name} ({counted(counts[name], 'pipeline')})" for name in wear.learners]
    names = np.array([*start.estimators, "physical curve", *pipelines])
    shares = {name: round(float(wear.ensemble.weights[names == name].sum()), 3) for name in names.tolist()}
    return tuple(sorted(((name, share) for name, share in shares.items() if share), key=lambda member: -member[1]))


def _notes(start: Start, learned: Learned, no_lstm: str, budget: Budget) -> Iterator[str]:
    measured, lstm_share = start.measured, float(learned.trust.lstm_share)
    if start.histories and not measured:
        yield "No tool was measured, so lives come from the tool changes, and wear from its usual shape."
    elif no_lstm:
        yield f"A job's pace comes from the wear law. There is no LSTM: {no_lstm}."
    elif lstm_share:
        yield f"Validation gave the LSTM {lstm_share:.0%} of the say on a tool's pace, and the wear law the rest."
    else:
        yield "A job's pace comes from the wear law, which beat the LSTM on held-out tools."
    ended = sum(history.known_life() is not None for history in start.histories)
    if len(start.judges) < FEWEST_TOOLS:
        yield f"With under {FEWEST_TOOLS} measured or worn tools here, nothing was validated and intervals are assumed."
    elif ended < FEWEST_TOOLS and measured:
        highest_um = max(np.nanmax(history.flank_um) for history in measured)
        yield f"Tools that reached the limit: {ended}. Beyond {highest_um:.0f} µm, wear is extrapolated."
    if measured and is_measured_at_removal(measured):
        yield "Tools were measured only late in life, so their earlier wear is assumed. Measure a few halfway."
    for name, is_undecided in zip(start.first.inputs.numbers, learned.law.is_undecided, strict=False):
        if is_undecided:
            yield f"The data cannot tell how {name} changes life: more of it seemed to lengthen life, against physics."
    if budget.seconds and budget.left_s() < 0:
        yield "Reading the data and the first fits used up the budget. Recordings are now cached, so train again."
