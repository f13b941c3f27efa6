"""The pipelines of the search, and the vote among them."""

from typing import get_args

import numpy as np
import pytest

from fedwear_client.life.automl.search import Examples, Learner, Recipe, fit, search
from fedwear_client.life.automl.training import vote
from fedwear_client.life.budget import Budget


@pytest.fixture(scope="module")
def examples():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(200, 6))
    roots = 12 + 2 * table[:, 4] + np.abs(table[:, 1]) + rng.normal(0, 0.1, 200)
    table[rng.random(table.shape) < 0.02] = np.nan
    return Examples(table, np.array(["age"] * 3 + ["levels"] * 3), roots, np.ones(200))


@pytest.mark.parametrize("learner", get_args(Learner))
def test_a_pipeline_as_arrays_gives_what_lightgbm_gives(examples, learner):
    fitted = fit(Recipe(learner, "all", "stepwise", features=6), examples, seed=0)
    roots = fitted.as_arrays().roots(examples.table)
    np.testing.assert_allclose(roots, fitted.roots(examples.table), rtol=1e-12)
    assert np.corrcoef(roots, examples.roots)[0, 1] > 0.8


@pytest.mark.parametrize("selector", ["correlation", "stepwise"])
def test_the_telling_column_is_selected_unless_the_recipe_reads_no_signals(examples, selector):
    assert fit(Recipe("ridge", "all", selector, features=1), examples, seed=0).pipeline.selected.tolist() == [4]
    assert not fit(Recipe("ridge", "none", selector, features=3), examples, seed=0).pipeline.is_signal.any()


def test_a_folds_estimates_do_not_rest_on_its_own_readings():
    rng, folds = np.random.default_rng(1), np.repeat(np.arange(4), 10)
    measured = rng.normal(12, 2, 40)
    roots = measured + rng.normal(size=(8, 40)) * np.array([[0.2], [2], [1], [1], [3], [3], [0.5], [4]])
    shares, estimates = vote(roots, measured, np.ones(40), folds, standing=2, tools=8)
    assert shares.sum() == pytest.approx(1)
    assert shares.argmax() == 0
    _, others = vote(roots, np.where(folds == 0, roots[1], measured), np.ones(40), folds, standing=2, tools=8)
    np.testing.assert_array_equal(others[folds == 0], estimates[folds == 0])


@pytest.mark.parametrize(("tools", "gain", "trials"), [(6, 0.0, 2), (20, 0.0, 6), (6, 0.02, 6), (6, 0.5, 20)])
def test_the_search_stops_once_its_trials_no_longer_improve_the_ensemble(examples, tools, gain, trials):
    """Here the first trials lower every tool's error by the share `gain`, and later ones add nothing."""

    def errors_by_tool(candidates):
        return np.linspace(1, 2, tools) * (1 - gain * bool(candidates))

    folds, fallback = np.arange(200) % 2, np.full(200, 12.0)
    assert len(search(examples, folds, fallback, Budget(60), errors_by_tool=errors_by_tool, seed=0)) == trials
