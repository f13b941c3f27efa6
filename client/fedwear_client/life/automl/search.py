"""Line 1 of the paper's Algorithm 1: a time-bounded search over pipelines, each scored on unseen tools."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
import optuna

from fedwear_client.life.automl.recipe import Examples, Learner, Recipe, Selector, Signals, fit
from fedwear_client.life.budget import Budget
from fedwear_client.life.studies import new_study, trials_within
from fedwear_common.arrays import Array, thinned
from fedwear_common.progress import Progress, silent

TRIALS_PER_SECOND = 1.0
PATIENCE_SHARE = 1 / 3
"""The search has converged when this share of its planned trials in a row bring nothing, or else `LEAST_PATIENCE`."""
LEAST_PATIENCE = 12
MOST_TRIALS = 600
BUDGET_SHARE = 0.5
MOST_ROWS = 4000

# One of each kind first, so that a short search is a fair one.
_STARTS = (
    {"learner": "ridge with boosted trees", "signals": "growth", "selector": "stepwise", "features": 6},
    {"learner": "ridge", "signals": "all", "selector": "stepwise", "features": 8},
    {"learner": "extra trees", "signals": "growth", "selector": "correlation", "features": 24},
    {"learner": "boosted trees", "signals": "none", "selector": "stepwise", "features": 3},
    {"learner": "random forest", "signals": "all", "selector": "stepwise", "features": 12},
)


@dataclass(frozen=True)
class Candidate:
    """A recipe that the search has tried.

    `roots` holds, for every cut of the training tools, the estimate of a fit that left its tool out.
    """

    recipe: Recipe
    roots: Array


def search(
    cuts: Examples, folds: Array, fallback: Array, budget: Budget, *, seed: int, progress: Progress = silent
) -> list[Candidate]:
    """`cuts` have no weight where they have no reading. `fallback` stands in where a pipeline has no opinion."""
    planned = min(int(np.ceil(budget.seconds * TRIALS_PER_SECOND)), MOST_TRIALS)
    study, candidates = new_study(seed, startup_trials=2 * len(_STARTS)), []
    for start in _STARTS:
        study.enqueue_trial(start | {"penalty": 1.0, "leaves": 8})
    for trial in trials_within(study, planned, budget, BUDGET_SHARE):
        recipe, roots = _suggest(trial), fallback.copy()
        for fold in np.unique(folds):
            held = folds == fold
            estimates = fit(recipe, learnable(cuts, ~held), seed).roots(cuts.table[held])
            roots[held] = np.where(np.isnan(estimates), fallback[held], estimates)
        study.tell(trial, float(np.nansum(cuts.weights * np.abs(roots - cuts.roots))))
        candidates.append(Candidate(recipe, roots))
        progress("Searching wear models", len(candidates), planned)
        if trial.number - study.best_trial.number >= max(PATIENCE_SHARE * planned, LEAST_PATIENCE):
            break
    return candidates


def learnable(cuts: Examples, among: Array | Sequence[bool] | bool = True) -> Examples:
    """Those with a reading, evenly thinned if they are very many."""
    rows = np.flatnonzero((cuts.weights > 0) & among)
    return cuts.rows(rows[thinned(len(rows), MOST_ROWS)])


def _suggest(trial: optuna.Trial) -> Recipe:
    learner: Learner = trial.suggest_categorical("learner", get_args(Learner))
    return Recipe(
        learner=learner,
        signals=trial.suggest_categorical("signals", get_args(Signals)),
        selector=trial.suggest_categorical("selector", get_args(Selector)),
        features=trial.suggest_int("features", 2, 32, log=True),
        penalty=trial.suggest_float("penalty", 0.03, 30, log=True) if "ridge" in learner else 1.0,
        leaves=trial.suggest_int("leaves", 3, 32, log=True) if learner != "ridge" else 8,
    )
