"""Training a site's tool-life model: wear models, the ensemble, both forecasters, and their validation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fedwear_client.life.automl.ensemble import Ensemble, physical_member
from fedwear_client.life.automl.table import Typical
from fedwear_client.life.automl.training import Trained, as_if_unseen, calibrate, mean_error_um, train_ensemble
from fedwear_client.life.budget import DEFAULT_S, Budget
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.forecasting.course import Course, UsualWork
from fedwear_client.life.forecasting.curve_fit import CurveFit, fit_curve
from fedwear_client.life.forecasting.kin import JobEffect
from fedwear_client.life.importance import importance
from fedwear_client.life.lives import flank_wear_um, life_of
from fedwear_client.life.lstm.network import Lstm, obstacle, voter_of
from fedwear_client.life.model import Learned, LifeCard, LifeModel
from fedwear_client.life.record import Record
from fedwear_client.life.start import Start
from fedwear_client.life.synthetic_tools import synthetic_tools
from fedwear_client.life.validation import HeldOut, choose_blend, held_out_error, trials_of
from fedwear_common.arrays import Array
from fedwear_common.data.site import Site
from fedwear_common.models.estimate import FEWEST_TOOLS
from fedwear_common.models.model import Model
from fedwear_common.models.tracking.calibration import Calibration
from fedwear_common.progress import Progress, silent
from fedwear_common.task.task import Task

HORIZON_LIVES = 3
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
    """Learn from every tool with a reading outside the `test` split.

    `task` is that of the wear model trained here, and `wear_model` a finished one that joins it. With that and a
    budget of 0, or under three tools, it alone estimates the wear.
    """
    budget = budget_s if isinstance(budget_s, Budget) else Budget(budget_s)
    start = Start.of(site, task or Task(), wear_model, budget, progress)
    records, survey = start.records, start.first.survey
    needs_more = len(records) < FEWEST_TOOLS and start.own_s is None
    shown = [*records, *(synthetic_tools(start.first, site.wear_limit_um) if needs_more else ())]
    fit = fit_curve(start.first.model.task.given_inputs, survey, shown)
    courses = [(Course.of(survey, record.history), record) for record in records or shown]
    habit = UsualWork.learn([course for course, _ in courses])
    wear, calibration = _wear(start, shown, fit, budget, progress)
    lstm, no_lstm = _lstm(start, budget, progress)

    def held_out(number: int) -> HeldOut:
        curve, voter = fit.without[number], lstm.voter(voter_of(number)) if lstm else None
        kin = JobEffect.learn(curve, courses[:number] + courses[number + 1 :])
        return HeldOut(records[number], wear.held_out[number], curve, kin, voter)

    validated = range(0, len(wear.held_out), len(records) // MOST_VALIDATED + 1)
    trials = list(trials_of([*map(held_out, validated)], survey, calibration, habit))
    blend = choose_blend(trials, horizon=HORIZON_LIVES * max(1e-3, *(record.history.age[-1] for record in shown)))
    learned = Learned(wear.ensemble, calibration, fit.curve, JobEffect.learn(fit.curve, courses), habit, blend, lstm)
    card = LifeCard(
        site=site.name,
        simulated=site.simulated,
        tools=len(records),
        readings=sum(record.tool.readings for record in records),
        budget_s=budget.seconds,
        pipelines_tried=wear.tried,
        members=_members(start, wear),
        held_out_mae=held_out_error(trials, blend),
        held_out_wear_mae_um=mean_error_um(records, wear.held_out) if wear.held_out else None,
        no_lstm=no_lstm or None,
        notes=tuple(_notes(records, no_lstm, blend.lstm_share, budget)),
        spectra=start.spectra,
        wear_models=tuple(each.model.card for each in start.estimators),
    )
    model = LifeModel(card, tuple(each.model for each in start.estimators), learned)
    if not (with_importance and records):
        return model
    features, groups = importance(Forecaster(model), records, budget)
    return replace(model, card=card.model_copy(update={"importance": features, "group_importance": groups}))


def _wear(
    start: Start, shown: Sequence[Record], fit: CurveFit, budget: Budget, progress: Progress
) -> tuple[Trained, Calibration]:
    records, first = start.records, start.first
    if (is_few := len(records) < FEWEST_TOOLS) or start.own_s is None:
        alone = Ensemble(np.eye(len(start.estimators) + 1)[0], Typical.of(shown))
        return Trained(alone, (), 0, [] if is_few else as_if_unseen(first, records, 0)), first.calibration
    folds = start.folds(budget)
    standing = [
        start.left_out(folds, progress),
        *(as_if_unseen(each, records, number) for number, each in enumerate(start.estimators) if number),
        [physical_member(curve, first.survey, record) for curve, record in zip(fit.without, records, strict=True)],
    ]
    wear = train_ensemble(first, records, standing, folds, budget, progress)
    return wear, calibrate(first.survey, records, wear.held_out)


def _lstm(start: Start, budget: Budget, progress: Progress) -> tuple[Lstm | None, str]:
    """The LSTM, or else why there is none."""
    if reason := obstacle(start.records, budget):
        return None, reason
    from fedwear_client.life.lstm.training import train_lstm

    lstm = train_lstm(start.records, start.first.survey, budget, seed=start.first.model.task.seed, progress=progress)
    return lstm, "" if lstm else "the budget ran out before it had learned"


def _members(start: Start, wear: Trained) -> tuple[tuple[str, float], ...]:
    """Each kind of member with its weight, the heaviest first."""
    counts = Counter(wear.learners)
    pipelines = [f"{name} ({counts[name]} pipeline{'s' * (counts[name] > 1)})" for name in wear.learners]
    names = np.array([*start.names, "physical curve", *pipelines])
    shares = {name: round(float(wear.ensemble.weights[names == name].sum()), 3) for name in names.tolist()}
    return tuple(sorted(((name, share) for name, share in shares.items() if share), key=lambda member: -member[1]))


def _notes(records: Sequence[Record], no_lstm: str, lstm_share: Array, budget: Budget) -> Iterator[str]:
    if no_lstm:
        yield f"Forecasts come from the physical wear curve. There is no LSTM: {no_lstm}."
    elif lstm_share.any():
        yield f"Validation gave the LSTM {lstm_share.mean():.0%} of each forecast, and the physical curve the rest."
    else:
        yield "Forecasts come from the physical wear curve, which beat the LSTM on held-out tools."
    if len(records) < FEWEST_TOOLS:
        yield f"With under {FEWEST_TOOLS} measured tools at this site nothing was validated, and intervals are assumed."
    elif (worn := sum(life_of(record) is not None for record in records)) < FEWEST_TOOLS:
        highest_um = max(np.nanmax(flank_wear_um(record)) for record in records)
        yield f"Tools that reached the limit: {worn}. Beyond {highest_um:.0f} µm, wear is extrapolated."
    if budget.seconds and budget.left_s() < 0:
        yield "Reading the data and the first fits used up the budget. Recordings are now cached, so train again."
