"""Which tools a model is tried on, and the verdict that follows from its scores."""

import numpy as np
import pytest
from scipy.stats import ttest_rel

from fedwear.shop import Design, shop_in_memory
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.training import train_life
from fedwear_client.service.models.comparison import ToolScore, ToolScores, Trial, compare
from fedwear_client.service.models.folder import ModelFolder, TrainingRecord, TrialOrder, trial_file
from fedwear_client.service.models.trial import LARGE_SITE, run_trial, score, tools_to_try, trial_folds
from fedwear_client.store.folder import ServiceFolder
from fedwear_common.data.folds import folds_by_tool
from fedwear_common.data.site import Cut, Site, Tool


def scores(wear_um, flattered=(), **others):
    tools = (
        ToolScore(tool=f"T{n}", readings=3, limit_um=300, wear_error_um=error, is_flattered=n in flattered)
        for n, error in enumerate(wear_um)
    )
    changes = [dict(zip(others, values, strict=True)) for values in zip(*others.values(), strict=True)]
    tools = [each.model_copy(update=changes[n] if changes else {}) for n, each in enumerate(tools)]
    return ToolScores(unit="min", tools=tuple(tools))


@pytest.mark.parametrize("seed", range(20))
def test_a_model_is_called_better_or_worse_only_where_a_paired_t_test_agrees(seed):
    random = np.random.default_rng(seed)
    old = random.uniform(20, 60, 8)
    new = old + random.normal(random.uniform(-8, 8), 6, 8)
    test = ttest_rel(new, old)
    expected = "alike" if test.pvalue > 0.1 else "better" if test.statistic < 0 else "worse"
    assert compare({1: scores(old), 2: scores(new)}, 2, in_use=1).outcome == expected


def test_the_verdict_is_one_sentence_on_the_tools_that_neither_has_seen():
    both = {1: scores([1, 1, 40, 42, 44], flattered={0, 1}), 2: scores([90, 90, 20, 21, 22])}
    comparison = compare(both, 2, in_use=1)
    assert comparison.verdict == "Model 2 is better than model 1: it misses the wear by 21 against 42 µm."
    assert [(each.name, each.tools) for each in comparison.standings] == [("Model 2", 3), ("Model 1, in use", 3)]
    assert compare(both, 1, in_use=2).outcome == "worse"


def test_there_is_no_verdict_on_tools_that_a_model_has_learned():
    comparison = compare({1: scores([1, 1, 2], flattered={0, 1, 2}), 2: scores([20, 21, 22])}, 2, in_use=1)
    assert (comparison.outcome, comparison.standings[1].flattered) == ("unknown", 3)
    assert "model 1 may have learned" in comparison.verdict


def test_a_counter_is_set_from_the_tools_of_the_same_job():
    lives = [10, 10, 10, 100, 100, 100]
    ages = [tuple(np.linspace(0, life, 11)[1:]) for life in lives]
    own = scores([None] * 6, life=lives, life_error=[2] * 6, ages=ages, groups=[(life,) for life in lives])
    comparison = compare({1: own}, 1, in_use=None)
    assert (comparison.standings[1].life_error, comparison.outcome) == (0, "worse")


def test_a_tool_is_tried_under_the_fold_that_never_saw_it_also_once_renamed(tmp_path):
    site = shop_in_memory(Design(sites=1, tools=4, cuts_per_life=5, sensors="none", half_worn_share=0))
    folder = ServiceFolder(tmp_path)
    files, folds = ModelFolder(folder.model(1)), folds_by_tool(site, site.tools, 2)
    models = [train_life(fold.training, budget_s=0, with_importance=False) for fold in folds]
    for index, model in enumerate(models):
        model.save(files.fold(index))
    models[0].save(files.folder)
    first_names = {tool.name: f"once {tool.name}" for tool in site.tools}
    left_out = [tuple(first_names[tool.name] for tool in fold.tested) for fold in folds]
    record = TrainingRecord(learned=tuple(first_names.values()), folds=tuple(left_out))

    run_trial(folder, site, TrialOrder(site_folder=tmp_path, models=(), data="", first_names=first_names), {1: record})
    tried = {each.tool: each for each in Trial.model_validate_json(trial_file(folder).read_bytes()).scores[1].tools}
    for fold, model in zip(folds, models, strict=True):
        assert all(tried[tool.name] == score(Forecaster(model), site, tool) for tool in fold.tested)


def test_a_large_site_trains_one_fold_and_tries_no_tool_of_it_however_the_site_grows(tmp_path):
    def site_of(count):
        return Site("large", 300, tuple(Tool(f"T{n}", (Cut(1, 10.0, 310),)) for n in range(count)))

    order = TrialOrder(site_folder=tmp_path, models=(), data="", first_names={})
    assert len(trial_folds(site_of(LARGE_SITE - 1), order)) == 3
    (fold,) = trial_folds(site_of(LARGE_SITE), order)
    learned = {tool.name for tool in fold.training.tools}
    assert len(learned) == pytest.approx(2 / 3 * LARGE_SITE, rel=0.15)
    for count in (LARGE_SITE, 3 * LARGE_SITE):
        tried = {tool.name for tool in tools_to_try(site_of(count), order)}
        assert len(tried) >= 30
        assert not tried & learned
