"""Training a site's tool-life model: wear models, the ensemble, both forecasters, and their validation."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedwear_client.life.budget import DEFAULT_S, Budget
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.forecasting.course import Course, Habit
from fedwear_client.life.forecasting.curve_fit import fit_curve
from fedwear_client.life.forecasting.lstm import Lstm, obstacle, voter_of
from fedwear_client.life.forecasting.validation import HeldOut, choose_blend, held_out_error, trials_of
from fedwear_client.life.imagined import imagined_records
from fedwear_client.life.importance import importance
from fedwear_client.life.lives import flank_wear_um, life_of
from fedwear_client.life.model import Learned, LifeCard, LifeModel
from fedwear_client.life.parameters import with_programmed
from fedwear_client.life.record import Record, Spectra, completed, records_of
from fedwear_client.life.wear.ensemble import Ensemble, physical_member
from fedwear_client.life.wear.table import Typical
from fedwear_client.life.wear.training import Trained, as_if_unseen, calibrate, mean_error_um, train_ensemble
from fedwear_common.data.site import Site, Tool
from fedwear_common.models.alone import train_alone
from fedwear_common.models.estimate import FEWEST_TOOLS, Estimator
from fedwear_common.models.model import Model
from fedwear_common.models.tracker import Curve
from fedwear_common.progress import Progress, silent
from fedwear_common.protocol.contribution import Array
from fedwear_common.protocol.task import Task

MOST_FOLDS = 8
FOLDS_SHARE = 0.5
HORIZON_LIVES = 3
MOST_VALIDATED = 60


@dataclass(frozen=True)
class _Start:
    """The wear models and the tools as they see them. `own` is the first, if it was trained here in `own_s`."""

    site: Site
    estimators: Sequence[Estimator]
    records: Sequence[Record]
    spectra: Spectra
    own_s: float | None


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
    start = _start(site, task or Task(), wear_model, budget, progress)
    records, first = start.records, start.estimators[0]
    is_few = len(records) < FEWEST_TOOLS
    shown = [*records, *(imagined_records(first, site.wear_limit_um) if is_few and start.own_s is None else ())]
    fit = fit_curve(first.model.task.given_inputs, first.survey, shown)
    habit = Habit.learn([Course.of(first.survey, record.history) for record in records or shown])

    if is_few or start.own_s is None:
        held_out = [] if is_few else as_if_unseen(first, records, 0)
        alone = Ensemble(np.eye(len(start.estimators) + 1)[0], Typical.of(shown))
        wear, calibration = Trained(alone, (), 0, held_out), first.calibration
    else:
        folds = _folds(len(records), start.own_s, budget)
        standing = [
            _left_out(start, folds, progress),
            *(as_if_unseen(each, records, number) for number, each in enumerate(start.estimators) if number),
            [physical_member(curve, first.survey, record) for curve, record in zip(fit.without, records, strict=True)],
        ]
        wear = train_ensemble(first, records, standing, folds, budget, progress)
        calibration = calibrate(first.survey, records, wear.held_out)

    lstm, no_lstm = _lstm(records, first, budget, progress)
    tools = [
        HeldOut(record, estimates, curve, lstm.voter(voter_of(number)) if lstm else None)
        for number, (record, estimates, curve) in enumerate(zip(records, wear.held_out, fit.without, strict=False))
    ]
    trials = list(trials_of(tools[:: len(tools) // MOST_VALIDATED + 1], first.survey, calibration, habit))
    blend = choose_blend(trials, horizon=HORIZON_LIVES * max(1e-3, *(record.history.age[-1] for record in shown)))

    names = [f"{each.model.task.model} model" for each in start.estimators] + ["physical curve", *wear.pipeline_names]
    if wear_model is not None:
        names[len(start.estimators) - 1] = f"given {wear_model.task.model} model"
    card = LifeCard(
        site=site.name,
        simulated=site.simulated,
        tools=len(records),
        readings=sum(record.tool.readings for record in records),
        budget_s=budget.seconds,
        pipelines_tried=wear.tried,
        members=tuple(
            (name, round(share, 3)) for name, share in zip(names, wear.ensemble.weights, strict=True) if share
        ),
        held_out_mae=held_out_error(trials, blend),
        held_out_wear_mae_um=mean_error_um(records, wear.held_out) if wear.held_out else None,
        no_lstm=no_lstm or None,
        notes=tuple(_notes(start, no_lstm, blend.lstm_share, budget)),
        spectra=start.spectra,
        wear_models=tuple(each.model.card for each in start.estimators),
    )
    learned = Learned(wear.ensemble, calibration, fit.curve, habit, blend, lstm)
    model = LifeModel(card, tuple(each.model for each in start.estimators), learned)
    if not (with_importance and records):
        return model
    features, groups = importance(Forecaster(model), records)
    return replace(model, card=card.model_copy(update={"importance": features, "group_importance": groups}))


def teaching_site(site: Site) -> Site:
    """The tools to learn from. Each takes its turn at validating, whatever its split."""
    return site.with_tools(replace(tool, split=None) for tool in site.tools if _teaches(tool))


def _start(site: Site, task: Task, given: Model | None, budget: Budget, progress: Progress) -> _Start:
    site = teaching_site(site)
    trains_own = given is None or (budget.seconds > 0 and len(site.tools) >= FEWEST_TOOLS)
    spectra = Spectra.of(site) if trains_own and budget.seconds > 0 else Spectra()
    evidence, models, own_s = spectra.evidence(site, progress), [given] if given else [], None
    if trains_own:
        uses = (each.programmed for each in evidence.values() if each.programmed)
        site = completed(site, evidence, with_programmed(site.parameters, uses))
        if task.model != "features":  # too slow to train again for each fold, so it joins as a finished model
            models.insert(0, train_alone(task, site, progress=progress))
            task = Task(seed=task.seed)
        models.insert(0, train_alone(task, site, progress=progress))
    estimators = [Estimator(model) for model in models]
    started = time.monotonic()
    records = records_of(site, evidence, estimators, spectra, progress)
    if trains_own:
        own_s = time.monotonic() - started
    return _Start(site, estimators, records, spectra, own_s)


def _teaches(tool: Tool) -> bool:
    return tool.split != "test" and any(cut.wear_um is not None and cut.wear_type != "adhesion" for cut in tool.cuts)


def _folds(tools: int, own_s: float, budget: Budget) -> Array:
    affordable = budget.left_s(FOLDS_SHARE) // (3 * own_s + 1e-3)
    return np.arange(tools) % int(np.clip(affordable, FEWEST_TOOLS, MOST_FOLDS))


def _left_out(start: _Start, folds: Array, progress: Progress) -> list[Curve]:
    """The own wear model's estimates of each tool, trained again without that tool's fold."""
    estimators = []
    for fold in range(folds.max() + 1):
        others = start.site.with_tools(each.tool for each, own in zip(start.records, folds, strict=True) if own != fold)
        estimators.append(Estimator(train_alone(start.estimators[0].model.task, others)))
        progress("Validating the wear model", fold + 1, folds.max() + 1)
    return [estimators[fold].predict(record.history) for record, fold in zip(start.records, folds, strict=True)]


def _lstm(records: Sequence[Record], first: Estimator, budget: Budget, progress: Progress) -> tuple[Lstm | None, str]:
    """The LSTM, or else why there is none."""
    if reason := obstacle(records, budget):
        return None, reason
    from fedwear_client.life.forecasting.lstm_training import train_lstm

    lstm = train_lstm(records, first.survey, budget, seed=first.model.task.seed, progress=progress)
    return lstm, "" if lstm else "the budget ran out before it had learned"


def _notes(start: _Start, no_lstm: str, lstm_share: Array, budget: Budget) -> Iterator[str]:
    records = start.records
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
