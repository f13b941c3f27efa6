"""The advice at a shop that has no finished tool, or hardly any, and so lives by a model that it was given."""

import pytest

from fedwear import load_site, train, train_life
from fedwear.evaluation.policies import outcome, replayable
from fedwear_client.life.forecast import Forecaster
from fedwear_common.models.life.shape import WearShape


def test_tools_are_not_expected_to_follow_a_given_models_curve_exactly(shop):
    given, assumed = train(shop.with_tools(shop.tools[1:])), WearShape.assumed(shop.wear_limit_um)
    new_shop, with_one_tool = (
        train_life(shop.with_tools(tools), budget_s=0, source=given).learned.law.shape for tools in ((), shop.tools[:1])
    )
    assert new_shop.diffusion == pytest.approx(assumed.diffusion)
    assert with_one_tool.diffusion > assumed.diffusion / 2


def test_a_new_shop_that_measures_when_told_changes_no_tool_late(data):
    site = load_site(data / "hannover")
    own, others = site.tools[::3], [tool for place, tool in enumerate(site.tools) if place % 3]
    forecaster = Forecaster(train_life(site.with_tools(()), budget_s=0, source=train(site.with_tools(others))))
    outcomes = [outcome("board", forecaster, whole, seed=0) for whole in replayable(forecaster, site, own)]
    assert [each.late for each in outcomes] == [False] * 3
    assert min(each.life_used for each in outcomes) > 0.8
