"""The pipelines that the search may try, and how one is fitted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import lightgbm
import numpy as np

from fedwear_client.life.automl.ensemble import Pipeline, Trees
from fedwear_client.life.automl.table import group_of, known_median
from fedwear_common.arrays import Array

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
    booster: lightgbm.Booster | None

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
