"""Training a site's tool-life model: the wear models it starts from, the ensemble, both forecasters, validation.

Where the site has hardly any readings of its own, tools that exist only in a wear model give the wear law.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedwear_client.life.automl.ensemble import Ensemble, physical_member
from fedwear_client.life.automl.training import (
    Trained,
    as_if_unseen,
    calibrate,
    is_measured_at_removal,
    mean_error_um,
    train_ensemble,
)
from fedwear_client.life.budget import DEFAULT_S, Budget
from fedwear_client.life.explain import importance
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.histories import Spectra, completed, life_histories
from fedwear_client.life.lstm.network import Lstm, obstacle, voters_of
from fedwear_client.life.model import Learned, LifeCard, LifeModel
from fedwear_client.life.validation import Blend, HeldOutTool, validate
from fedwear_client.machining.parameters import role_of, with_programmed
from fedwear_common.arrays import Array
from fedwear_common.data.folds import folds_by_tool
from fedwear_common.data.names import counted
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.history.history import History, wear_of
from fedwear_common.models.alone import train_alone
from fedwear_common.models.estimate import FEWEST_TOOLS, Estimator
from fedwear_common.models.life.fit import LawFit, fit_law
from fedwear_common.models.life.future import UsualWork
from fedwear_common.models.life.law import JobEffect
from fedwear_common.models.linear.tool_types import prefix_of
from fedwear_common.models.model import Model
from fedwear_common.models.tracking.calibration import Calibration
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.progress import Progress, reporting, silent
from fedwear_common.task.task import Task

CUTS = 16
FEWEST_READINGS = 3


def synthetic_tools(estimator: Estimator, limit_um: float) -> list[History]:
    """A typical tool, and one for each condition varied alone, with the model's curves as their readings."""
    oldest = float(np.nan_to_num(estimator.survey.age.high, nan=CUTS))
    ages = oldest * (np.arange(1, CUTS + 1) / CUTS) ** 1.5  # closer at first, for conditions that wear fast
    if estimator.inputs.age_unit == "min":
        cuts = [Cut(number, age) for number, age in enumerate(ages.tolist(), start=1)]
    else:
        cuts = [Cut(int(number)) for number in np.unique(np.append(1, np.ceil(ages)))]
    tools = tuple(
        Tool(f"synthetic {index}", tuple(replace(cut, parameters=parameters) for cut in cuts))
        for index, parameters in enumerate(_variations(estimator))
    )

    def with_readings(history: History) -> History:
        wear_um = wear_of(estimator.predict(history).without_signals)
        is_learned = (wear_um <= estimator.survey.wear_um.high) | (np.arange(len(history)) < FEWEST_READINGS)
        return replace(history, wear_um=np.where(is_learned, wear_um, np.nan))

    return [*map(with_readings, estimator.histories(Site("synthetic", limit_um, tools)))]


def _variations(estimator: Estimator) -> Iterator[Mapping[str, float | str]]:
    inputs, numbers = estimator.inputs, estimator.survey.numbers
    yield {}
    for name, lower, upper in zip(inputs.numbers, numbers.lower.tolist(), numbers.upper.tolist(), strict=True):
        yield from ({name: value} for value in (lower, upper) if not np.isnan(value))
    for category in inputs.categories:
        yield from ({category.name: value} for value in category.values)


MOST_FOLDS = 8
FOLDS_SHARE = 0.5
FOLD_S, FOLD_S_PER_CUT = 0.1, 0.001
"""About what training the default wear model once more takes."""


@dataclass(frozen=True)
class Start:
    """The tools to learn from, and the wear models by name: those trained here first, and then a given one."""

    site: Site
    estimators: dict[str, Estimator]
    histories: Sequence[History]
    spectra: Spectra
    trains_own: bool

    @classmethod
    def of(cls, site: Site, task: Task, given: Model | None, budget: Budget, progress: Progress) -> "Start":
        """With a given model, the site trains its own only if it has a budget and enough tools."""
        site = teaching_site(site)
        trains_own = given is None or (budget.seconds > 0 and len(site.tools) >= FEWEST_TOOLS)
        spectra = Spectra.of(site) if trains_own else Spectra()
        evidence, estimators = spectra.evidence(site, progress), {}
        if trains_own:
            uses = (each.programmed for each in evidence.values() if each.programmed)
            site = completed(site, evidence, with_programmed(site.parameters, uses))
            # Any other model is too slow to train again for each fold, so it joins the default as a finished one.
            tasks = {"features": Task(seed=task.seed)} | {task.model: task}
            estimators = {f"{n} model": Estimator(train_alone(t, site, progress=progress)) for n, t in tasks.items()}
        if given:
            estimators[f"given {given.task.model} model"] = Estimator(given)
        histories = life_histories(site, evidence, list(estimators.values()), spectra, progress)
        return cls(site, estimators, histories, spectra, trains_own)

    @property
    def first(self) -> Estimator:
        """The wear model that sets the terms for everything else: the unit of age, the parameters and their scaling."""
        return next(iter(self.estimators.values()))

    def affordable_folds(self, budget: Budget) -> int:
        """It follows from the budget and the data, never from the clock, so that a busy machine trains the same."""
        fold_s = FOLD_S + FOLD_S_PER_CUT * sum(map(len, self.histories))
        return int(np.clip(FOLDS_SHARE * budget.seconds // fold_s, FEWEST_TOOLS, MOST_FOLDS))

    def out_of_fold(self, count: int, progress: Progress) -> list[Curve]:
        """The first wear model's curve for each tool, trained again without that tool's fold."""
        folds = folds_by_tool(self.site, self.site.tools, count)
        estimators: dict[str, Estimator] = {}
        for fold in reporting(folds, "Validating the wear model", progress):
            estimator = Estimator(train_alone(self.first.model.task, fold.training))
            estimators |= {tool.name: estimator for tool in fold.tested}
        return [estimators[history.tool.name].predict(history) for history in self.histories]


def teaching_site(site: Site) -> Site:
    """The tools to learn from. Each takes its turn at validating, whatever its split."""
    return site.with_tools(replace(t, split=None) for t in site.tools if t.split != "test" and t.latest_measured)


MOST_VALIDATED = 60


def train_life(
    site: Site,
    *,
    budget_s: float | Budget = DEFAULT_S,
    wear_model: Model | None = None,
    task: Task | None = None,
    with_importance: bool = True,
    progress: Progress = silent,
) -> LifeModel:
    """Learn from every tool with a flank reading outside the `test` split.

    `task` is that of the wear model trained here, and `wear_model` a finished one that joins it. With that and a
    budget of 0, or under three tools, it alone estimates the wear.
    """
    budget = budget_s if isinstance(budget_s, Budget) else Budget(budget_s)
    start = Start.of(site, task or Task(), wear_model, budget, progress)
    tools, taught = start.histories, list(start.histories)
    if len(tools) < FEWEST_TOOLS and not start.trains_own:
        taught += synthetic_tools(start.first, site.wear_limit_um)
    fit = _fit_law(start.first, taught)
    wear, calibration = _wear(start, taught, fit, budget, progress)
    lstm, no_lstm = _lstm(start, budget, progress)
    learned, held_out_mae = _validated(start.first, tools, taught, fit, wear, calibration, lstm)

    wear_models = tuple(each.model for each in start.estimators.values())
    card = LifeCard(
        site=site.name,
        simulated=site.simulated,
        tools=len(tools),
        readings=sum(history.tool.readings for history in tools),
        budget_s=budget.seconds,
        pipelines_tried=wear.tried,
        members=_members(start, wear),
        held_out_mae=held_out_mae,
        held_out_wear_mae_um=mean_error_um(tools, wear.held_out) if wear.held_out else None,
        no_lstm=no_lstm or None,
        notes=tuple(_notes(tools, no_lstm, learned.blend.lstm_share, budget)),
        spectra=start.spectra,
        wear_models=tuple(each.card for each in wear_models),
    )
    model = LifeModel(card, wear_models, learned, by_type=dict(_by_type(start, wear)))
    if wear_model and start.trains_own and wear_model.task.given_inputs.age_unit == card.unit:
        plain = train_life(site, budget_s=0, wear_model=wear_model, with_importance=False, progress=progress)
        model = replace(model, from_given=plain.learned, given_by_type=plain.by_type)
    if not (with_importance and tools):
        return model
    features, groups = importance(Forecaster(model), tools, budget)
    return replace(model, card=card.model_copy(update={"importance": features, "group_importance": groups}))


def _fit_law(estimator: Estimator, tools: Sequence[History]) -> LawFit:
    return fit_law(estimator.survey, tools, [role_of(name) for name in estimator.inputs.numbers])


def _validated(
    estimator: Estimator,
    tools: Sequence[History],
    taught: Sequence[History],
    fit: LawFit,
    wear: Trained,
    calibration: Calibration,
    lstm: Lstm | None,
) -> tuple[Learned, float | None]:
    """The forecasters, weighed on the held-out `tools`, and their error there. `taught` may add synthetic tools."""
    real, voters = list(tools or taught), voters_of(len(tools))
    usual_work = UsualWork.learn(real)

    def held_out(number: int) -> HeldOutTool:
        law, voter = fit.without[number], lstm.voter(voters[number]) if lstm else None
        jobs = JobEffect.learn(law, real[:number] + real[number + 1 :])
        return HeldOutTool(tools[number], wear.held_out[number], law, jobs, voter)

    validated = [*map(held_out, range(0, len(wear.held_out), len(tools) // MOST_VALIDATED + 1))]
    blend, error = validate(validated, estimator.survey, calibration, usual_work, Blend.assumed(taught))
    return Learned(wear.ensemble, calibration, usual_work, fit.law, JobEffect.learn(fit.law, real), lstm, blend), error


def _by_type(start: Start, wear: Trained) -> Iterator[tuple[str, Learned]]:
    """A wear law and intervals for each tool type that has a wear model of its own.

    With too few of its tools here, a given model adds synthetic ones, and the site's own leaves it to the common law.
    """
    for prefix, estimator in start.first.parts.items():
        places = [n for n, each in enumerate(start.histories) if prefix_of(estimator.inputs, each.tool) == prefix]
        tools = [estimator.survey.centre(start.histories[place]) for place in places]
        if len(tools) >= FEWEST_TOOLS:
            taught, curves = tools, [wear.held_out[place] for place in places]
        elif start.trains_own:
            continue
        else:
            taught, curves = tools + synthetic_tools(estimator, start.site.wear_limit_um), []
        own = Trained(Ensemble.of_first(taught), (), 0, curves)
        calibration = calibrate(estimator.survey, tools, curves) if start.trains_own else estimator.calibration
        yield prefix, _validated(estimator, tools, taught, _fit_law(estimator, taught), own, calibration, None)[0]


def _wear(
    start: Start, taught: Sequence[History], fit: LawFit, budget: Budget, progress: Progress
) -> tuple[Trained, Calibration]:
    tools, first = start.histories, start.first
    if len(tools) < FEWEST_TOOLS:
        return Trained(Ensemble.of_first(taught), (), 0, []), first.calibration
    if not start.trains_own:
        return Trained(Ensemble.of_first(taught), (), 0, as_if_unseen(first, tools)), first.calibration
    folds, (_, *finished) = start.affordable_folds(budget), start.estimators.values()
    standing = [
        start.out_of_fold(folds, progress),
        *(as_if_unseen(each, [tool.others[number] for tool in tools]) for number, each in enumerate(finished)),
        [physical_member(law, first.survey, tool) for law, tool in zip(fit.without, tools, strict=True)],
    ]
    wear = train_ensemble(first, tools, standing, folds, budget, progress)
    return wear, calibrate(first.survey, tools, wear.held_out)


def _lstm(start: Start, budget: Budget, progress: Progress) -> tuple[Lstm | None, str]:
    """The LSTM, or else why there is none."""
    reason = obstacle(start.histories, budget)
    if reason:
        return None, reason
    from fedwear_client.life.lstm.training import train_lstm

    lstm = train_lstm(start.histories, budget, seed=start.first.model.task.seed, progress=progress)
    return lstm, "" if lstm else "the budget ran out before it had learned"


def _members(start: Start, wear: Trained) -> tuple[tuple[str, float], ...]:
    """Each kind of member with its weight, the heaviest first."""
    counts = Counter(wear.learners)
    pipelines = [f"{name} ({counted(counts[name], 'pipeline')})" for name in wear.learners]
    names = np.array([*start.estimators, "physical curve", *pipelines])
    shares = {name: round(float(wear.ensemble.weights[names == name].sum()), 3) for name in names.tolist()}
    return tuple(sorted(((name, share) for name, share in shares.items() if share), key=lambda member: -member[1]))


def _notes(tools: Sequence[History], no_lstm: str, lstm_share: Array, budget: Budget) -> Iterator[str]:
    if no_lstm:
        yield f"Forecasts come from the physical wear curve. There is no LSTM: {no_lstm}."
    elif lstm_share.any():
        yield f"Validation gave the LSTM {lstm_share.mean():.0%} of each forecast, and the physical curve the rest."
    else:
        yield "Forecasts come from the physical wear curve, which beat the LSTM on held-out tools."
    worn = sum(history.life() is not None for history in tools)
    if len(tools) < FEWEST_TOOLS:
        yield f"With under {FEWEST_TOOLS} measured tools at this site nothing was validated, and intervals are assumed."
    elif worn < FEWEST_TOOLS:
        highest_um = max(np.nanmax(history.flank_um) for history in tools)
        yield f"Tools that reached the limit: {worn}. Beyond {highest_um:.0f} µm, wear is extrapolated."
    if tools and is_measured_at_removal(tools):
        yield "Tools were measured only late in life, so their earlier wear is assumed. Measure a few halfway."
    if budget.seconds and budget.left_s() < 0:
        yield "Reading the data and the first fits used up the budget. Recordings are now cached, so train again."
