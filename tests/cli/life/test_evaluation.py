from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fedwear import UserError, evaluate_life, load_site, suggest, train_life
from fedwear.evaluation.scores import Repeat, life_score
from fedwear.shop.pockets import NOISE_COLUMN, PocketDesign, write_pocket_shop
from fedwear_client.life.scores import Replay
from fedwear_common.data.folds import as_shown
from fedwear_common.intervals import Interval


def test_a_forecast_that_is_too_long_changes_late_and_a_short_one_wastes_life():
    age = np.arange(1.0, 11)
    replays = (Replay.of_counter(age, 9.5, Interval(*[9.5 + miss] * 3)) for miss in (2, -0.75))
    long, short = (life_score("counter", {Repeat("T", 0): each}) for each in replays)
    assert (long.mae, long.changes.late, long.changes.wasted) == (2, 1, 0)
    assert (short.mae, short.changes.late, short.changes.wasted) == pytest.approx(((8 * 0.75 + 0.5) / 9, 0, 1.5 / 9.5))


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


def test_a_fixed_split_takes_no_number_of_folds(shop):
    site = shop.with_tools(replace(tool, split="test" if n < 4 else "train") for n, tool in enumerate(shop.tools))
    with pytest.raises(UserError, match="Leave out --folds"):
        evaluate_life(site, folds=2, budget_s=0)


@pytest.mark.parametrize(("name", "most_min"), [("nasa", 3.8), ("nuaa", 8), ("piecuch-lives", 30)])
def test_on_real_tools_the_forecast_and_the_board_beat_the_counters_even_without_a_search(data, name, most_min):
    results = evaluate_life(data / name, budget_s=0).results
    assert results.score("default").mae < min(most_min, results.score("counter").mae)
    board, _, counter = results.policies
    assert board.late <= 2
    assert board.readings == 0 or board.life_used > counter.life_used


@pytest.mark.slow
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


def test_the_evaluation_changes_a_tool_where_the_board_does(shop):
    tool = next(tool for tool in shop.tools if tool.reaches(shop.wear_limit_um))
    site = shop.with_tools(replace(each, split="test" if each is tool else None) for each in shop.tools)
    evaluation = evaluate_life(site, budget_s=0)
    scored, model = evaluation.forecasts.query("method == 'default'"), train_life(site, budget_s=0)

    def action_after(count):
        so_far = as_shown(replace(tool, cuts=tool.cuts[:count]), None)
        return suggest(model, site.with_tools([so_far]))[0].action

    actions = [action_after(count + 1) for count in range(len(scored))]
    score, life = evaluation.results.score("default"), scored["age"].iloc[0] + scored["actual"].iloc[0]
    first_warning = next(row for row, action in enumerate(actions) if action != "continue")
    assert score.cautious_changes.wasted == pytest.approx(scored["actual"].iloc[first_warning] / life)
    assert score.changes.wasted == pytest.approx(scored["actual"].iloc[actions.index("change")] / life)
