"""Building the wear ensemble, and its estimates of each training tool without that tool."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, pairwise

import numpy as np

from fedwear_client.life.automl.ensemble import Ensemble
from fedwear_client.life.automl.table import Typical, blocks_of
from fedwear_client.life.automl.voting import vote
from fedwear_client.life.budget import Budget
from fedwear_client.life.forecasting.curve_fit import relevance
from fedwear_client.life.record import Record
from fedwear_common.arrays import Array, add_up
from fedwear_common.history.wear_scale import root_of, wear_of
from fedwear_common.models.estimate import Estimator
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking import calibration
from fedwear_common.models.tracking.calibration import Calibration, scatter_of, score_settings
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.progress import Progress

IMPORT_S = 2.0
"""The search is not begun with less time than its libraries take to load."""
MOST_WIDENING = 2.0


@dataclass(frozen=True)
class Trained:
    ensemble: Ensemble
    learners: tuple[str, ...]
    tried: int
    held_out: list[Curve]


def train_ensemble(
    first: Estimator,
    records: Sequence[Record],
    standing: Sequence[Sequence[Curve]],
    folds: Array,
    budget: Budget,
    progress: Progress,
) -> Trained:
    """`standing` holds, for each wear model and then the physical curve, its held-out estimates of each tool."""
    seed, typical = first.model.task.seed, Typical.of(records)
    sizes = [len(record.history.age) for record in records]
    measured = np.concatenate([root_of(record.history.wear_um) for record in records])
    weights, folds = np.concatenate([relevance(record) for record in records]), np.repeat(folds, sizes)
    full = [np.concatenate([curve.full for curve in member]) for member in standing]
    blind = [np.concatenate([curve.blind for curve in member]) for member in standing]

    candidates = []
    if budget.left_s() > IMPORT_S:
        from fedwear_client.life.automl.recipe import Examples, fit
        from fedwear_client.life.automl.search import learnable, search

        blocks = [blocks_of(first.model.task.given_inputs, first.survey, typical, record) for record in records]
        names = np.repeat(list(blocks[0]), [block.shape[1] for block in blocks[0].values()])
        cuts = Examples(np.vstack([np.hstack(list(each.values())) for each in blocks]), names, measured, weights)
        candidates = search(cuts, folds, full[0], budget, seed=seed, progress=progress)

    roots = np.array([*full, *(candidate.roots for candidate in candidates)])
    shares, estimates = vote(roots, measured, weights, folds, standing=len(standing), tools=len(records))
    is_member = (shares > 0) | (np.arange(len(shares)) < len(standing))
    chosen = list(compress(candidates, is_member[len(standing) :]))
    pipelines = tuple(fit(each.recipe, learnable(cuts), seed).as_arrays() for each in chosen)
    for each, pipeline in zip(chosen, pipelines, strict=True):
        blind.append(blind[0] if pipeline.is_signal.any() else each.roots)

    ensemble = Ensemble(shares[is_member], typical, pipelines)
    both = Curve(estimates, ensemble.weights @ blind + estimates - shares @ roots)
    held_out = [both.at(np.arange(start, stop)) for start, stop in pairwise(accumulate(sizes, initial=0))]
    return Trained(ensemble, tuple(each.recipe.learner for each in chosen), len(candidates), held_out)


def as_if_unseen(estimator: Estimator, records: Sequence[Record], number: int) -> list[Curve]:
    """A finished model's estimates. It may have learned from these very tools, so their misses are widened to the
    error that it reports for held-out ones."""
    curves = [estimator.predict(record.histories[number]) for record in records]
    widening = np.clip(
        (estimator.model.card.held_out_mae_um or 0) / (mean_error_um(records, curves) + 1), 1, MOST_WIDENING
    )
    widened = []
    for record, curve in zip(records, curves, strict=True):
        measured, cuts = record.history.measured, np.arange(len(curve.full))
        miss = np.interp(cuts, cuts[measured], (curve.full - root_of(record.history.wear_um))[measured])
        widened.append(Curve(curve.full + (widening - 1) * miss, curve.blind + (widening - 1) * miss))
    return widened


def mean_error_um(records: Sequence[Record], curves: Sequence[Curve]) -> float:
    misses = [wear_of(curve.full) - record.history.wear_um for record, curve in zip(records, curves, strict=True)]
    return float(np.nanmean(np.abs(np.concatenate(misses))))


def calibrate(survey: Survey, records: Sequence[Record], held_out: Sequence[Curve]) -> Calibration:
    """The tracker's settings for the ensemble, chosen as they are for any wear model."""
    tools = [
        (record.history, curve.at(record.history.measured)) for record, curve in zip(records, held_out, strict=True)
    ]
    squared_error = sum(np.mean((curve.full - root_of(each.wear_um[each.measured])) ** 2) for each, curve in tools)
    scatter = scatter_of(survey, tools=len(tools), squared_error=float(squared_error))
    scores = (score_settings(survey, history, curve, scatter) for history, curve in tools)
    return Calibration.of(scatter, add_up(calibration.SHAPES, scores))
