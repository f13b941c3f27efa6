"""A tool that is followed cut by cut has the forecast that its whole life gives."""

import random
from dataclasses import astuple, replace

import numpy as np
import pytest

from fedwear import adapt, train, train_life
from fedwear.shop import TINY, Design, shop_in_memory, write_shop
from fedwear_client.life.following import OVERLAP, FollowedTool
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.lstm.network import HIDDEN, Framing, Lstm
from fedwear_client.life.plan import Operation, Plan
from fedwear_common.data.folder.loading import load_site
from fedwear_common.history.history import History


def with_lstm(model):
    """An untrained one will do, as long as it looks back and has a say."""
    rng, conditions = np.random.default_rng(0), len(model.learned.law.coefficients) - 1
    framing = Framing(*map(np.array, (4, 3, 300.0, 30.0, 10, 1.0)), condition_scales=np.ones(conditions))
    weights = (rng.normal(0, 0.3, shape) for shape in ((2, 5 + conditions + HIDDEN, 4 * HIDDEN), (2, HIDDEN, 1)))
    trust = replace(model.learned.trust, lstm_share=np.array(0.5))
    return replace(model, learned=replace(model.learned, lstm=Lstm(framing, *weights, np.array(12)), trust=trust))


@pytest.fixture(scope="module")
def shop():
    return shop_in_memory(Design(sites=1, tools=6, cuts_per_life=30, sensors="features", half_worn_share=0))


@pytest.fixture(scope="module")
def forecaster(shop):
    return Forecaster(with_lstm(train_life(shop, budget_s=0)))


def assert_as_from_scratch(followed, plan=Plan()):  # noqa: B008
    whole = FollowedTool.of(followed.forecaster, followed.site, followed.tool)
    own, expected = followed.now(plan), followed.forecaster.now(whole.history, plan)
    for name in ("age", "durations", "wear_um", "conditions", "features", "signals", "spectra", "volume_cm3"):
        np.testing.assert_allclose(getattr(followed.history, name), getattr(whole.history, name), rtol=1e-9)
    for name in ("gains", "scatters", "estimates", "lstm_log_factors"):
        found, wanted = (getattr(each.projection.course, name) for each in (own, expected))
        np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-10, err_msg=name)
    intervals = ("wear_um", "minutes", "cuts")
    for name in intervals:
        assert astuple(getattr(own.forecast, name)) == pytest.approx(astuple(getattr(expected.forecast, name)))
    assert replace(own.forecast, **dict.fromkeys(intervals)) == replace(expected.forecast, **dict.fromkeys(intervals))


def varied(cut, rng):
    """With other conditions, a signal that is missing, or an odd reading."""
    return replace(
        cut,
        parameters={**cut.parameters, "speed_m_min": cut.parameters["speed_m_min"] * rng.choice([1, 1, 0.9, 1.6])},
        features={name: value * rng.uniform(0.8, 1.2) for name, value in cut.features.items() if rng.random() < 0.8},
        wear_um=rng.choice([None, None, None, 20.0, rng.uniform(80, 250)]),
    )


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 8))])
def test_after_any_cuts_readings_and_corrections_the_forecast_is_that_of_the_whole_life(shop, forecaster, seed):
    rng, pattern = random.Random(seed), max(shop.tools, key=lambda tool: len(tool.cuts))
    prior_min = [0.0, None, 5.0][seed % 3]
    cuts, followed = [varied(cut, rng) for cut in pattern.cuts[:OVERLAP]], None
    while len(cuts) < 26:
        match rng.choice(["cut"] * 5 + ["cuts", "latest", "latest", "earlier", "withdrawn", "untimed"]):
            case "cut":
                cuts.append(varied(pattern.cuts[len(cuts)], rng))
            case "cuts":
                cuts += (varied(cut, rng) for cut in pattern.cuts[len(cuts) : len(cuts) + 3])
            case "latest":
                cuts[-1] = varied(pattern.cuts[len(cuts) - 1], rng)
            case "earlier":
                row = rng.randrange(len(cuts))
                cuts[row] = varied(pattern.cuts[row], rng)
            case "withdrawn":
                cuts.pop()
            case "untimed":
                cuts[-1] = replace(cuts[-1], cutting_time_min=None)
        missed_min = rng.choice([0.0, 0.0, 0.0, 1.0])
        tool = replace(pattern, cuts=tuple(cuts), end_reason=None, prior_time_min=prior_min, missed_min=missed_min)
        followed = FollowedTool.of(forecaster, shop, tool, followed)
        assert_as_from_scratch(followed, rng.choice([Plan(), Plan((Operation(2.0), Operation(1.0)))]))


def follow(forecaster, site, tool):
    followed = None
    for count in range(OVERLAP, len(tool.cuts) + 1):
        followed = FollowedTool.of(forecaster, site, replace(tool, cuts=tool.cuts[:count]), followed)
        followed.now()
    return followed


def test_a_new_cut_is_all_that_the_models_read(shop, forecaster, monkeypatch):
    lengths, curve = [], forecaster.curve

    def counting(history: History):
        lengths.append(len(history))
        return curve(history)

    monkeypatch.setattr(forecaster, "curve", counting)
    follow(forecaster, shop, replace(shop.tools[0], cuts=shop.tools[0].cuts[: OVERLAP + 6]))
    assert lengths == [OVERLAP, OVERLAP + 1, 2, 2, 2, 2, 2]  # the latest cut before it may have changed too


def test_another_model_starts_from_the_first_cut(shop, forecaster):
    earlier, other = follow(forecaster, shop, shop.tools[0]), Forecaster(train_life(shop, budget_s=0))
    assert_as_from_scratch(FollowedTool.of(other, shop, earlier.tool, earlier))


@pytest.mark.slow
def test_a_recording_that_could_not_be_read_counts_from_the_first_cut_after_it_is_mended(tmp_path):
    site = load_site(write_shop(tmp_path, replace(TINY, sites=1, tools=3, cuts_per_life=14, faults=0)).dataset)
    forecaster, tool = Forecaster(train_life(site, budget_s=0)), max(site.tools, key=lambda each: len(each.cuts))
    path = tool.cuts[0].recording.path
    path.rename(away := tmp_path / "away")
    earlier = follow(forecaster, site, replace(tool, cuts=tool.cuts[: OVERLAP + 2]))
    assert [*earlier.history.unreadable] == [0]

    away.rename(path)
    followed = FollowedTool.of(forecaster, site, replace(tool, cuts=tool.cuts[: OVERLAP + 3]), earlier)
    assert not followed.history.unreadable
    assert_as_from_scratch(followed)


@pytest.mark.slow
@pytest.mark.parametrize("is_timed", [True, False])
def test_so_it_is_with_recordings_under_an_adapted_model_and_a_searched_ensemble(tmp_path, is_timed):
    design = replace(TINY, sites=2, tools=4, cuts_per_life=14, recording_s=1.0, faults=3)
    site = load_site(write_shop(tmp_path, design).dataset)
    if not is_timed:
        untimed = (replace(t, cuts=tuple(replace(c, cutting_time_min=None) for c in t.cuts)) for t in site.tools)
        site = site.with_tools(untimed)
    given = adapt(train(site.with_tools(site.tools[:4])), site.with_tools(site.tools[4:]))
    for budget_s in (0, 8):
        model = train_life(site.with_tools(site.tools[4:]), budget_s=budget_s, source=given.model)
        for tool in (tool for tool in site.tools if len(tool.cuts) > OVERLAP + 2):
            assert_as_from_scratch(follow(Forecaster(model), site, tool))
