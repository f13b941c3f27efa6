from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fedwear import UserError, evaluate_life, load_site
from fedwear.evaluation.run import evaluations, folds_of
from fedwear.evaluation.scores import scores_of
from fedwear.shop.pockets import NOISE_COLUMN, PocketDesign, write_pocket_shop
from fedwear_common.task.task import Task


def test_a_forecast_that_is_too_long_changes_late_and_a_short_one_wastes_life():
    age = np.arange(1.0, 10)
    known = {"tool": "T", "seed": 0, "age": age, "actual": 9.5 - age, "next_duration": 1.0}
    empty = dict.fromkeys(("low", "high", "wear_um", "measured_um"), np.nan)
    rows = (pd.DataFrame({"method": str(miss), **known, **empty, "left": 9.5 - age + miss}) for miss in (2, -2))
    long, short = scores_of(pd.concat(rows, ignore_index=True))
    assert (long.mae, long.changes.late, long.changes.wasted) == (2, 1, 0)
    assert (short.rmse, short.changes.late, short.changes.wasted) == (2, 0, pytest.approx(2.5 / 9.5))


def test_the_report_and_its_table_agree(shop, tmp_path):
    results = evaluate_life(shop.with_tools(shop.tools[:6]), out=tmp_path, budget_s=0).results
    table = pd.read_csv(tmp_path / "predictions.csv")
    errors = (table["remaining_min"] - table["actual_min"]).abs().groupby([table["method"], table["tool"]]).mean()
    assert {"default", "taylor", "counter"} <= set(table["method"])
    for score in results.scores:
        assert score.mae == pytest.approx(errors[score.method].mean(), abs=1e-3)
    assert "Simulated" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_site_without_a_worn_tool_has_nothing_to_score(shop):
    with pytest.raises(UserError, match="no life is known"):
        evaluate_life(shop.with_tools(replace(tool, wear_limit_um=5000) for tool in shop.tools))


@pytest.mark.parametrize(("name", "most_min"), [("nasa", (4.4, 4.0)), ("nuaa", (11, 9.5))])
def test_real_errors_are_within_their_targets_even_without_a_search(data, name, most_min):
    site = load_site(data / name)
    done = evaluations(site, folds_of(site), [None, 4], budget_s=0, seeds=1, task=Task())
    for evaluation, limit in zip(done, most_min, strict=True):
        scores = {score.method: score for score in evaluation.results.scores}
        assert scores["default"].mae < min(limit, scores["counter"].mae)


def test_in_the_die_shop_the_search_beats_spectra_and_ignores_planted_noise(tmp_path):
    design = PocketDesign(reference_tools=False, life_scale=0.6, recording_s=0.5)
    write_pocket_shop(tmp_path, design)
    site = load_site(tmp_path)
    site = site.with_tools(replace(tool, split="test" if n < 2 else None) for n, tool in enumerate(site.tools))
    results = evaluate_life(site, budget_s=25).results
    scores = {score.method: score for score in results.scores}
    assert scores["default"].wear_um.mae < 0.5 * scores["spectra-forest"].wear_um.mae
    assert results.group_importance[0].name == "cumulative"
    assert next(each.share for each in results.importance if each.name == NOISE_COLUMN) < 0.02
