"""Line 1 of the paper's Algorithm 1: a time-bounded search over pipelines, each fitted and scored on unseen tools."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import optuna

from fedwear_client.life.automl.ensemble import Pipeline, Trees, group_of, known_median
from fedwear_client.life.budget import Budget, is_promising
from fedwear_client.life.studies import new_study, trials_within
from fedwear_common.arrays import Array, thinned
from fedwear_common.progress import Progress, silent

if TYPE_CHECKING:
    import lightgbm

Learner = Literal["ridge", "extra trees", "random forest", "boosted trees", "ridge with boosted trees"]
Selector = Literal["correlation", "stepwise"]
Signals = Literal["none", "growth", "levels", "all"]

TREES = 40
_BOOSTED = {"boosting": "gbdt", "learning_rate": 0.12, "feature_fraction": 0.7}
_FOREST = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7, "feature_fraction_bynode": 0.6}
_TREE_SETTINGS: dict[Learner, dict[str, object]] = {
    "extra trees": _FOREST | {"extra_trees": True},
    "random forest": _FOREST,
    "boosted trees": _BOOSTED,
    "ridge with boosted trees": _BOOSTED | {"learning_rate": 0.05, "extra_trees": True},
}


@dataclass(frozen=True)
class Examples:
    """Cuts with a reading. `blocks` names the block of each column."""

    table: Array
    blocks: Array
    roots: Array
    weights: Array

    def rows(self, index: Array) -> "Examples":
        """Only these cuts."""
        return Examples(self.table[index], self.blocks, self.roots[index], self.weights[index])


@dataclass(frozen=True)
class Recipe:
    """The settings of one pipeline: which columns it may read, how many it selects, and its learner."""

    learner: Learner
    signals: Signals
    selector: Selector
    features: int
    penalty: float = 1.0
    leaves: int = 8

    def allows(self, block: str) -> bool:
        """Whether the pipeline may read this block of columns."""
        if group_of(block) != "instantaneous":
            return True
        return self.signals in ("all", "growth" if "growth" in block else "levels")


@dataclass(frozen=True)
class Fitted:
    """A pipeline whose trees are still LightGBM's, as copying them out takes longer than growing them."""

    pipeline: Pipeline
    booster: "lightgbm.Booster | None"

    def roots(self, table: Array) -> Array:
        """The root of wear for each row."""
        trees = self.booster.predict(self.pipeline.inputs(table), num_threads=1) if self.booster else 0
        return self.pipeline.roots(table) + trees

    def as_arrays(self) -> Pipeline:
        """The same pipeline, without LightGBM."""
        return replace(self.pipeline, trees=_trees_of(self.booster.dump_model())) if self.booster else self.pipeline


def fit(recipe: Recipe, examples: Examples, seed: int) -> Fitted:
    """Select columns, fit the ridge part, and grow trees on what it leaves."""
    weights, medians = examples.weights, np.nan_to_num(known_median(examples.table))
    inputs = np.nan_to_num(examples.table - medians)
    means, mean_root = np.average(inputs, axis=0, weights=weights), np.average(examples.roots, weights=weights)
    spreads = np.sqrt(np.average((inputs - means) ** 2, axis=0, weights=weights))
    scales = np.where(spreads > 1e-9, 1 / np.maximum(spreads, 1e-9), 0) * [*map(recipe.allows, examples.blocks)]
    scaled, target = (inputs - means) * scales * np.sqrt(weights)[:, None], (examples.roots - mean_root) * weights**0.5

    selected = _select(recipe, scaled, target)
    slopes, chosen = np.zeros(len(selected)), scaled[:, selected]
    if "ridge" in recipe.learner:
        system = chosen.T @ chosen + recipe.penalty * np.eye(len(selected))
        slopes = np.linalg.solve(system, chosen.T @ target) * scales[selected]
    is_signal = np.array([group_of(block) == "instantaneous" for block in examples.blocks[selected]])
    pipeline = Pipeline(selected, is_signal, medians[selected], slopes, np.array(mean_root - means[selected] @ slopes))
    if recipe.learner == "ridge":
        return Fitted(pipeline, None)

    import lightgbm

    settings = _TREE_SETTINGS[recipe.learner] | {"num_leaves": recipe.leaves, "min_data_in_leaf": 3, "max_bin": 63}
    settings |= {"min_data_in_bin": 1, "feature_pre_filter": False, "force_col_wise": True}
    settings |= {"seed": seed % 2**31, "deterministic": True, "num_threads": 1, "verbosity": -1}
    data = lightgbm.Dataset(inputs[:, selected], examples.roots - pipeline.linear(examples.table), weight=weights)
    try:
        return Fitted(pipeline, lightgbm.train(settings, data, TREES, keep_training_booster=True))
    except lightgbm.basic.LightGBMError:  # too few examples to draw a bag from
        return Fitted(pipeline, None)


def _select(recipe: Recipe, scaled: Array, target: Array) -> Array:
    """The best columns, by their correlation with the target or with what the columns before leave of it."""
    count = int(np.clip(recipe.features, 1, max(scaled.any(axis=0).sum(), 1)))
    if recipe.selector == "correlation":
        return np.argsort(-np.abs(target @ scaled), kind="stable")[:count]
    selected: list[int] = []
    rest = scaled.copy()
    for _ in range(count):
        # The extra 1 keeps a near copy of a chosen column from looking new.
        scores = (target @ rest) ** 2 / ((rest**2).sum(axis=0) + 1)
        scores[selected] = -1
        best = int(np.argmax(scores))
        selected.append(best)
        rest -= np.outer(rest[:, best], rest[:, best] @ rest) / (rest[:, best] @ rest[:, best] + 1e-9)
    return np.array(selected)


def _trees_of(dump: dict[str, Any]) -> Trees:
    def walk(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
        yield node
        for side in ("left_child", "right_child") if "left_child" in node else ():
            yield from walk(node[side])

    tops = [tree["tree_structure"] for tree in dump["tree_info"]]
    nodes = [node for top in tops for node in walk(top)]
    places = {id(node): place for place, node in enumerate(nodes)}
    share = 1 / len(tops) if dump["average_output"] else 1.0
    return Trees(
        roots=np.array([places[id(top)] for top in tops]),
        columns=np.array([node.get("split_feature", 0) for node in nodes]),
        thresholds=np.array([node.get("threshold", 0.0) for node in nodes], dtype=float),
        children=np.array([[places[id(n.get(side, n))] for side in ("left_child", "right_child")] for n in nodes]),
        values=share * np.array([node.get("leaf_value", 0.0) for node in nodes], dtype=float),
    )


TRIALS_PER_SECOND = 1.0
PATIENCE_SHARE = 1 / 3
"""The search has converged when this share of its planned trials in a row bring nothing, or else `LEAST_PATIENCE`."""
LEAST_PATIENCE = 12
RANDOM_TRIALS = 10
MOST_TRIALS = 600
BUDGET_SHARE = 0.5
MOST_ROWS = 4000

# One of each kind first, so that a short search is a fair one. They also show whether a longer one is worth while.
_RIDGE_STARTS = (
    {"learner": "ridge", "signals": "all", "selector": "stepwise", "features": 8},
    {"learner": "ridge", "signals": "growth", "selector": "stepwise", "features": 6},
)
_STARTS = (
    *_RIDGE_STARTS,
    {"learner": "ridge with boosted trees", "signals": "growth", "selector": "stepwise", "features": 6},
    {"learner": "extra trees", "signals": "growth", "selector": "correlation", "features": 24},
    {"learner": "boosted trees", "signals": "none", "selector": "stepwise", "features": 3},
    {"learner": "random forest", "signals": "all", "selector": "stepwise", "features": 12},
)
CHECKS = (len(_STARTS), 20, 40)
TOOLS_FOR_TREES = 20
"""With so many tools, trees are tried even where ridge regression gains nothing. With fewer, such a gain is luck."""


@dataclass(frozen=True)
class Candidate:
    """A recipe that the search has tried.

    `roots` holds, for every cut of the training tools, the estimate of a fit that left its tool out.
    """

    recipe: Recipe
    roots: Array


ErrorsByTool = Callable[[Sequence[Candidate]], Array]
"""Those of the ensemble with these candidates."""


def search(
    cuts: Examples,
    folds: Array,
    fallback: Array,
    budget: Budget,
    *,
    errors_by_tool: ErrorsByTool,
    seed: int,
    progress: Progress = silent,
) -> list[Candidate]:
    """`cuts` have no weight where they have no reading. `fallback` stands in where a pipeline has no opinion.

    Unless the budget is generous, the search stops early where it does not improve the ensemble.
    """
    planned = min(int(np.ceil(budget.seconds * TRIALS_PER_SECOND)), MOST_TRIALS)
    study, candidates = new_study(seed, startup_trials=RANDOM_TRIALS), []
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
        if not (budget.is_generous or _is_worth_going_on(candidates, errors_by_tool)):
            break
    progress("Searching wear models", len(candidates), len(candidates))
    return candidates


def _is_worth_going_on(candidates: Sequence[Candidate], errors_by_tool: ErrorsByTool) -> bool:
    """At each of the `CHECKS`, the trials since the one before must have improved the ensemble."""
    if len(candidates) == len(_RIDGE_STARTS):
        errors = errors_by_tool(candidates)
        return len(errors) >= TOOLS_FOR_TREES or errors.sum() < errors_by_tool([]).sum()
    if len(candidates) not in CHECKS:
        return True
    earlier = max((count for count in CHECKS if count < len(candidates)), default=0)
    return is_promising(errors_by_tool(candidates), errors_by_tool(candidates[:earlier]))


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
