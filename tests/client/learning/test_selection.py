"""What every rule for choosing readings must do."""

from dataclasses import replace

import numpy as np
import pytest

from fedwear_client.learning import variance
from fedwear_client.learning.selection import choose, select
from fedwear_client.learning.strategy import LocalStrategy, Pool
from fedwear_client.learning.training import train_locally
from fedwear_client.learning.uncertainty import with_all_uncertain, with_most_uncertain
from fedwear_common.errors import UserError
from fedwear_common.models.alone import train_alone
from fedwear_common.task.task import Task, Training

BRIEF = Task(model="force-mlp", training=Training(rounds=3, epochs=1))
BUDGETED = {
    "random": LocalStrategy(strategy="random"),
    "variance": LocalStrategy(strategy="active"),
    "uncertainty": LocalStrategy(strategy="active", rule="uncertainty"),
}
RULES = BUDGETED | {"paper": LocalStrategy(strategy="active", rule="paper")}


def chosen(site, strategy):
    return choose(Pool(site), strategy, train=lambda data: train_alone(BRIEF, data))


@pytest.mark.parametrize("name", BUDGETED)
def test_it_spends_its_budget_and_leaves_no_tool_out(name, sites):
    pool, mask = Pool(sites[0]), chosen(sites[0], RULES[name])
    assert mask.sum() == round(0.3 * len(pool))
    assert set(pool.owners[mask]) == set(pool.owners)


@pytest.mark.parametrize("name", BUDGETED)
def test_a_reading_that_is_not_chosen_has_no_say(name, sites):
    site, mask = sites[0], chosen(sites[0], RULES[name])
    kept = iter(mask)

    def falsified(tool):
        return replace(
            tool, cuts=tuple(c if c.wear_um is None or next(kept) else replace(c, wear_um=5) for c in tool.cuts)
        )

    np.testing.assert_array_equal(chosen(site.with_tools(map(falsified, site.tools)), RULES[name]), mask)


@pytest.mark.parametrize("name", RULES)
def test_a_model_counts_the_readings_that_it_really_used(name, sites):
    card = train_locally(BRIEF, sites[0], RULES[name]).model.card
    assert card.readings == chosen(sites[0], RULES[name]).sum()


def test_a_long_pool_is_chosen_in_blocks_within_the_same_budget(shop, monkeypatch):
    monkeypatch.setattr(variance, "MOST_AT_ONCE", 25)
    pool, mask = Pool(shop), chosen(shop, RULES["variance"])
    assert mask.sum() == round(0.3 * len(pool))
    assert set(pool.owners[mask]) == set(pool.owners)


def test_a_readings_gain_is_the_variance_that_it_removes():
    factors = np.random.default_rng(0).normal(size=(6, 4))
    covariance = factors @ factors.T
    precision = np.linalg.pinv(np.eye(4) + np.outer(factors[2], factors[2]) / variance.NOISE)
    np.testing.assert_allclose(variance.after_reading(covariance, 2), factors @ precision @ factors.T)
    assert variance.gains(covariance)[2] == pytest.approx(np.trace(covariance - factors @ precision @ factors.T))


def test_the_papers_rule_takes_every_doubt_over_five_percent_and_ours_the_largest():
    probabilities = np.array([[0.96, 0.04], [0.94, 0.06], [0.5, 0.5], [1, 0]])
    start = np.array([False, False, False, True])
    assert with_all_uncertain(start, probabilities).tolist() == [False, True, True, True]
    assert with_most_uncertain(start, probabilities, 2).tolist() == [False, False, True, True]


@pytest.mark.parametrize("name", ["random", "variance"])
def test_under_noise_no_tool_has_a_say_in_anothers_readings(name, sites):
    site = sites[0]
    without_first = select(site.with_tools(site.tools[1:]), RULES[name], within_tools=True)
    assert select(site, RULES[name], within_tools=True).tools[1:] == without_first.tools


def test_selection_is_refused_where_noise_protects_single_cuts(sites):
    with pytest.raises(UserError, match="single cuts"):
        train_locally(BRIEF.with_noise(8), sites[0], RULES["variance"])
