"""Building the wear ensemble, and its out-of-fold estimates of each training tool."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from fedwear_client.life.automl.ensemble import Ensemble, Typical, blocks_of
from fedwear_client.life.budget import Budget
from fedwear_common.arrays import Array, soft_weights
from fedwear_common.data.folds import dealt
from fedwear_common.history.history import History, root_of, row_slices, wear_of
from fedwear_common.models.estimate import Estimator
from fedwear_common.models.life.fit import relevance
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.progress import Progress

if TYPE_CHECKING:
    from fedwear_client.life.automl.search import Candidate

MOST_PIPELINES = 10
SELECTED_SHARE = 1 / 3
SHARPNESS = 1.5
"""Times the root of the number of tools: the more evidence, the more it decides."""


def vote(
    roots: Array, measured: Array, weights: Array, folds: Array, *, standing: int, tools: int
) -> tuple[Array, Array]:
    """Each candidate's weight, and the ensemble's estimate of each cut by a selection that left its fold out.

    This is line 2 of the paper's Algorithm 1. Tens of tools cannot tell the best of many pipelines from the luckiest,
    so the best few are averaged and count as one member, and members are weighted softly by their errors.

    `roots` is (candidates, cuts), each cut estimated without its tool. The first `standing` candidates are
    members by themselves, and the others are pipelines.
    """
    selected = min(int(np.ceil(SELECTED_SHARE * (len(roots) - standing))), MOST_PIPELINES)
    ballots, estimates = [], np.empty(roots.shape[1])
    for fold in np.unique(folds):
        seen = (folds != fold) & (weights > 0)
        misses, members = roots[:, seen] - measured[seen], np.eye(standing, len(roots))
        if selected:
            best = _first(np.abs(misses[standing:]) @ weights[seen], selected)
            members = np.vstack([members, np.append(np.zeros(standing), best / selected)])
        ballots.append(soft_weights(np.abs(members @ misses) @ weights[seen], SHARPNESS * np.sqrt(tools)) @ members)
        estimates[folds == fold] = ballots[-1] @ roots[:, folds == fold]
    shares = np.mean(ballots, axis=0)
    if selected:
        kept = shares[standing:] * _first(-shares[standing:], selected)
        shares[standing:] = kept * shares[standing:].sum() / max(kept.sum(), 1e-300)
    return shares, estimates


def _first(values: Array, count: int) -> Array:
    """Marks the lowest `count` of them."""
    return np.isin(np.arange(len(values)), np.argsort(values, kind="stable")[:count])


IMPORT_S = 2.0
"""The search is not begun with less time than its libraries take to load."""
MOST_WIDENING = 2.0
LEAST_EARLY_SHARE = 1 / 3


@dataclass(frozen=True)
class Trained:
    """An ensemble, the learner of each of its pipelines, how many were `tried`, and its out-of-fold curves."""

    ensemble: Ensemble
    learners: tuple[str, ...]
    tried: int
    held_out: list[Curve]


def train_ensemble(
    first: Estimator,
    histories: Sequence[History],
    standing: Sequence[Sequence[Curve]],
    fold_count: int,
    budget: Budget,
    progress: Progress,
) -> Trained:
    """Search for pipelines, and stack the best with the `standing` members if that lowers the out-of-fold error.

    Those members are each wear model and then the wear law, each given as its out-of-fold curves of all tools.
    """
    seed, typical, sizes = first.model.task.seed, Typical.of(histories), [len(history) for history in histories]
    measured = np.concatenate([root_of(history.wear_um) for history in histories])
    weights = np.concatenate([relevance(history) for history in histories])
    folds = np.repeat(dealt(len(histories), fold_count), sizes)
    full = [np.concatenate([curve.full for curve in member]) for member in standing]
    without_signals = [np.concatenate([curve.without_signals for curve in member]) for member in standing]

    def voted(candidates: Sequence["Candidate"]) -> tuple[Array, Array, Array]:
        roots = np.array([*full, *(candidate.roots for candidate in candidates)])
        return roots, *vote(roots, measured, weights, folds, standing=len(standing), tools=len(histories))

    def errors_by_tool(candidates: Sequence["Candidate"]) -> Array:
        *_, out_of_fold = voted(candidates)
        errors = np.nan_to_num(weights * np.abs(out_of_fold - measured))
        return np.array([errors[rows].sum() for rows in row_slices(sizes)])

    candidates = []
    if budget.left_s() > IMPORT_S and not is_measured_at_removal(histories):
        from fedwear_client.life.automl.search import Examples, fit, learnable, search

        blocks = [blocks_of(first.inputs, first.survey, typical, history) for history in histories]
        names = np.repeat(list(blocks[0]), [block.shape[1] for block in blocks[0].values()])
        cuts = Examples(np.vstack([np.hstack(list(each.values())) for each in blocks]), names, measured, weights)
        candidates = search(cuts, folds, full[0], budget, errors_by_tool=errors_by_tool, seed=seed, progress=progress)

    tried = len(candidates)
    if candidates and errors_by_tool(candidates).sum() >= errors_by_tool([]).sum():
        candidates = []
    roots, shares, out_of_fold = voted(candidates)
    is_member = (shares > 0) | (np.arange(len(shares)) < len(standing))
    chosen = list(compress(candidates, is_member[len(standing) :]))
    pipelines = tuple(fit(each.recipe, learnable(cuts), seed).as_arrays() for each in chosen)
    for each, pipeline in zip(chosen, pipelines, strict=True):
        without_signals.append(without_signals[0] if pipeline.is_signal.any() else each.roots)
    ensemble = Ensemble(shares[is_member], typical, pipelines)

    # The final weights have seen every fold. What that gains them is taken off the curve without signals too.
    from_signals = shares @ roots - ensemble.weights @ without_signals
    stacked = Curve(out_of_fold, out_of_fold - from_signals)
    learners = tuple(each.recipe.learner for each in chosen)
    return Trained(ensemble, learners, tried, [stacked.at(rows) for rows in row_slices(sizes)])


def is_measured_at_removal(histories: Sequence[History]) -> bool:
    """Whether hardly any tool has a reading from the first half of its life.

    Such readings all lie near the limit. A search would learn that tools are always worn out, and validate well.
    """
    first_shares = [each.age[each.measured][0] / max(each.age[-1], 1e-9) for each in histories]
    return bool(np.mean(np.array(first_shares) <= 0.5) < LEAST_EARLY_SHARE)


def as_if_unseen(estimator: Estimator, histories: Sequence[History]) -> list[Curve]:
    """A finished model's curves, with their misses widened to the error that it reports for held-out tools.

    It may have learned from these very tools, which would otherwise earn it too much weight.
    """
    curves = [estimator.predict(history) for history in histories]
    reported_um = estimator.model.card.held_out_mae_um or 0
    widening = np.clip(reported_um / (mean_error_um(histories, curves) + 1), 1, MOST_WIDENING)
    widened = []
    for history, curve in zip(histories, curves, strict=True):
        measured, cuts = history.measured, np.arange(len(history))
        extra = (widening - 1) * np.interp(cuts, cuts[measured], (curve.full - root_of(history.wear_um))[measured])
        widened.append(Curve(curve.full + extra, curve.without_signals + extra))
    return widened


def mean_error_um(histories: Sequence[History], curves: Sequence[Curve]) -> float:
    """The mean absolute error over all readings."""
    misses = [wear_of(curve.full) - history.wear_um for history, curve in zip(histories, curves, strict=True)]
    return float(np.nanmean(np.abs(np.concatenate(misses))))
