"""The three levels, under the default policy and through the real door."""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from fedwear.partition import partition
from fedwear.shop import TINY, write_shop
from fedwear.simulation import federate
from fedwear_client.learning.personalisation import personalise
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.folds import as_shown
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.models.alone import train_alone
from fedwear_common.models.estimate import estimate
from fedwear_common.models.linear.everyone import Everyone
from fedwear_common.models.linear.levels import LevelsLearner
from fedwear_common.models.model import load_model
from fedwear_common.task.task import Task


def errors_um(model, site):
    estimates = estimate(model, site.with_tools(as_shown(tool, None) for tool in site.tools))
    pairs = zip(estimates, site.cuts(), strict=True)
    return [abs(each.wear_um - cut.wear_um) for each, (_, cut) in pairs if cut.wear_um is not None]


def mae_um(model, site):
    return np.mean(errors_um(model, site))


def joined(sites):
    return federate(Task(), sites, policy="default")


def site_model(outcome, site):
    return personalise(outcome.model, site, kept=outcome.kept.get(site.name)).model


def held_out(sites, names):
    """The sites without these tools, and each site's tools among them."""
    training = [site.with_tools(tool for tool in site.tools if tool.name not in names) for site in sites]
    return training, [site.with_tools(tool for tool in site.tools if tool.name in names) for site in sites]


# Real data


@pytest.mark.slow
def test_an_unlike_fourth_site_does_not_ruin_the_model(data):
    sites = partition(load_site(data / "nasa"), "site_by_condition")
    training, tested = held_out(sites, {"case10", "case12", "case16"})

    def error_um(outcome):
        pairs = zip(training, tested, strict=True)
        return np.mean([um for site, test in pairs for um in errors_um(site_model(outcome, site), test)])

    with_nuaa = joined([*training, load_site(data / "nuaa")])
    assert with_nuaa.policy == "default"
    assert error_um(with_nuaa) < min(1.05 * error_um(joined(training)), 70)


def test_one_reading_in_a_material_gives_the_sites_own_model_little_say_about_it(data):
    (*others, home), (*_, tested) = held_out(partition(load_site(data / "nasa")), {"case15"})
    assert sum(tool.readings for tool in home.tools if tool.cuts[0].parameters["material"] == "steel") == 1
    model = site_model(joined([*others, home]), home)
    like_sites, own = (mae_um(model.level(level), tested) for level in model.card.levels)
    assert mae_um(model, tested) - like_sites < 0.05 * (own - like_sites)


@pytest.mark.slow
def test_a_material_that_cannot_be_shared_is_not_lost(data):
    sites, joined_um = partition(load_site(data / "nasa"), "site_by_condition"), []
    for place, home in enumerate(sites):
        for tool in home.tools:
            training, tested = held_out(sites, {tool.name})
            outcome = joined(training)
            assert "material = steel" in outcome.model.card.sharing.at_the_sites
            joined_um += errors_um(site_model(outcome, training[place]), tested[place])
    assert np.mean(joined_um) <= 60


# Made-up sites, whose true curves are known


def shape(share_of_life):
    """Run-in, a plateau and a steep end."""
    return 0.45 * (1 - np.exp(-25 * share_of_life)) + 0.15 * share_of_life + 0.4 * share_of_life**5


def made_up(name, *, tools=4, life=20.0, limit_um=300.0, features=("load",), jobs=({},), timed=True, first=0):
    """A job may give `tool_type`, `features`, `pace` and parameters. Each tool is measured until it is worn."""

    def tool(number):
        rng, job = np.random.default_rng([number, *name.encode()]), dict(jobs[number % len(jobs)])
        own_life, sensors = life / job.pop("pace", 1) * rng.lognormal(0, 0.05), job.pop("features", features)
        tool_type, cuts = job.pop("tool_type", None), []
        for count in range(1, 12):
            worn = shape(count / 10.9)
            signals = {sensor: 1 + worn + rng.normal(0, 0.1) for sensor in sensors}
            minutes, wear_um = own_life * count / 10.9, limit_um * worn * rng.lognormal(0, 0.02)
            cuts.append(Cut(count, minutes if timed else None, wear_um, parameters=job, features=signals))
        return Tool(f"{name}{number}", tuple(cuts), tool_type=tool_type, end_reason="worn")

    return Site(name, limit_um, tuple(map(tool, range(first, first + tools))), features=features)


def without_readings(site, *, cuts=slice(None)):
    tools = (replace(tool, cuts=tuple(replace(cut, wear_um=None) for cut in tool.cuts[cuts])) for tool in site.tools)
    return site.with_tools(tools)


MILLS = [made_up(name) for name in "abc"]
LATHE = {"life": 3.0, "limit_um": 120.0, "features": ("sound", "heat"), "timed": False}


@pytest.fixture(scope="module")
def mills():
    return joined(MILLS)


@pytest.fixture(scope="module")
def mixed():
    return joined([*MILLS, *(made_up(name, **LATHE) for name in "xyz"), made_up("lone", features=("torque",))])


def test_each_group_of_like_sites_gets_the_model_that_it_would_get_by_itself(mills, mixed):
    groups = {group.task.inputs.features: group.task.inputs.age_unit for group in mixed.model.card.sharing.like_sites}
    assert groups == {("load",): "min", ("sound", "heat"): "cuts"}
    assert mixed.model.card.sharing.at_the_sites == ("feature torque",)
    mill, lathe = made_up("a", first=10), made_up("x", first=10, **LATHE)
    assert errors_um(mixed.model, mill) == pytest.approx(errors_um(mills.model, mill))
    assert mae_um(mixed.model, lathe) < 0.05 * lathe.wear_limit_um


def test_a_new_shop_gets_estimates_on_its_first_day(mills):
    shop = made_up("new")
    first_day = shop.with_tools(as_shown(tool, None) for tool in shop.tools)
    assert mae_um(site_model(mills, first_day), shop) < 0.05 * shop.wear_limit_um


@pytest.mark.parametrize(
    "unlike", [LATHE, {"features": ("torque",), "life": 2.0}], ids=["nothing in common", "other sensors"]
)
def test_joining_does_not_hurt_an_unlike_site_or_the_others(mills, unlike):
    site, later = made_up("d", tools=6, **unlike), made_up("d", tools=8, first=10, **unlike)
    outcome, mill = joined([*MILLS, site]), made_up("a", tools=8, first=10)
    assert mae_um(site_model(outcome, site), later) < 1.05 * mae_um(train_alone(Task(), site), later)
    assert mae_um(site_model(outcome, MILLS[0]), mill) < 1.05 * mae_um(site_model(mills, MILLS[0]), mill)


def test_another_process_under_the_same_names_joins_the_group_and_costs_it_little():
    """Its tools last ten times as long, to a quarter of the wear. The census cannot tell, so some harm is done."""
    unlike = {"life": 200.0, "limit_um": 80.0}
    site, later = made_up("d", tools=6, **unlike), made_up("d", tools=8, first=10, **unlike)
    outcome, mill = joined([*MILLS, site]), made_up("a", tools=8, first=10)
    assert outcome.model.card.sharing.like_sites[0].sites == 4
    assert mae_um(site_model(outcome, site), later) < 1.05 * mae_um(train_alone(Task(), site), later)
    assert mae_um(site_model(outcome, MILLS[0]), mill) < 1.2 * mae_um(train_alone(Task(), MILLS[0]), mill)


def test_a_rare_material_moves_down_to_its_site_and_stays_familiar_there(tmp_path):
    steel, titanium = {"material": "steel"}, {"material": "titanium", "pace": 3}
    site = made_up("a", tools=6, features=(), jobs=(steel, titanium))
    outcome = joined([site, *(made_up(name, features=(), jobs=(steel,)) for name in "bc")])
    assert outcome.model.card.sharing.at_the_sites == ("material = titanium",)

    site_model(outcome, site).save(tmp_path)
    own, later = load_model(tmp_path), made_up("a", first=10, features=(), jobs=(titanium,))
    assert mae_um(own, later) < 0.06 * site.wear_limit_um < mae_um(outcome.model, later) / 2
    assert {each.status for each in estimate(own, later)} == {"ok"}


def test_the_sites_model_records_what_joining_gained(mills):
    site = MILLS[0]
    card = site_model(mills, site).card
    turns = (held_out([site], {tool.name}) for tool in site.tools)
    alone_um = [um for (rest,), (test,) in turns for um in errors_um(train_alone(Task(), rest), test)]
    assert (card.gain.tools, card.gain.alone_um) == (4, pytest.approx(np.mean(alone_um), abs=0.01))
    assert card.gain.joined_um == card.held_out_mae_um > mae_um(site_model(mills, site), site)


def test_everyone_learns_the_shape_of_wear_and_the_scatter_of_lives():
    everyone = Everyone.from_arrays(joined([made_up(name, tools=30, features=()) for name in "abc"]).model.arrays)
    shares = np.array([0.15, 0.5, 0.8])
    assert everyone.shape(shares) == pytest.approx(shape(shares), abs=0.04)
    blurred_scatter = np.hypot(0.05, 0.03)
    assert blurred_scatter < everyone.life_scatter < 0.11  # the assumed 0.25 still has a say


@pytest.mark.parametrize("cuts", [slice(None), slice(-1, None)], ids=["every cut is logged", "only the change is"])
def test_a_site_with_only_tool_changes_borrows_the_shape_of_wear(mills, cuts):
    options = {"life": 300.0, "features": ()}
    site, later = without_readings(made_up("d", tools=6, **options), cuts=cuts), made_up("d", first=10, **options)
    alone = train_alone(Task(), site)
    assert (alone.card.tools, alone.card.readings, alone.card.held_out_mae_um) == (6, 0, None)
    assert mae_um(site_model(mills, site), later) < 0.6 * mae_um(alone, later) < 0.1 * site.wear_limit_um


def test_sites_with_only_tool_changes_federate_their_lives():
    def shop(name, **options):
        jobs = [{"speed": speed, "pace": (speed / 200) ** 3} for speed in (150.0, 200.0, 260.0)]
        return made_up(name, tools=6, features=(), jobs=jobs, **options)

    outcome = joined([without_readings(shop(name), cuts=slice(-1, None)) for name in "abc"])
    assert (outcome.policy, outcome.model.card.sharing.everyone) == ("default", ("lives",))
    at_the_end = shop("new").with_tools(replace(tool, cuts=tool.cuts[-1:]) for tool in shop("new").tools)
    assert mae_um(outcome.model, at_the_end) < 0.15 * 300


def test_a_broken_tool_says_nothing_of_wear_where_others_were_worn():
    site = without_readings(made_up("a", features=()))
    broken = replace(site.tools[0], name="broken", cuts=site.tools[0].cuts[:1], end_reason="broken")
    assert train_alone(Task(), site.with_tools([*site.tools, broken])).card.tools == len(site.tools)
    assert train_alone(Task(), site.with_tools(replace(t, end_reason="broken") for t in site.tools)).card.tools == 4


# What the sums and the model show


@pytest.fixture
def shares(monkeypatch):
    """Each array that was contributed, before its mask, site by site."""
    sent, contribute = defaultdict(list), LevelsLearner.contribute

    def recording(self, request):
        share = contribute(self, request)
        for name, values in share.items():
            sent[request.step, name].append(values)
        return share

    monkeypatch.setattr(LevelsLearner, "contribute", recording)
    return sent


def assert_no_entry_rests_on_few(shares):
    for name, by_site in shares.items():
        holders = np.count_nonzero(np.abs(by_site) > 1e-12, axis=0)
        assert not ((holders > 0) & (holders < 3)).any(), name


def job(tool_type, material, coolant="wet", **more):
    return {"tool_type": tool_type, "material": material, "coolant": coolant, **more}


def test_no_entry_of_any_sum_rests_on_fewer_than_three_sites(shares):
    """Every value is at three sites, but some combinations are at one: drills in iron, and taps with a sensor."""
    usual = [job("mill", "steel"), job("mill", "iron"), job("drill", "steel")]
    silent_tap = job("tap", "steel", features=())
    sites = [
        made_up("a", tools=10, jobs=[*usual, job("tap", "steel"), job("drill", "iron")]),
        made_up("b", tools=8, jobs=[*usual, silent_tap], life=60.0),
        made_up("c", tools=8, jobs=[*usual, silent_tap]),
        made_up("d", features=("torque",)),
    ]
    inputs = joined(sites).model.task.inputs
    assert inputs.keys() == (
        *("coolant = wet", "material = iron", "material = steel", "tool_type = drill", "tool_type = mill"),
        "feature load",
    )
    assert_no_entry_rests_on_few(shares)


def one_cut_at_another_feed():
    *others, site = (made_up(name, jobs=({"feed": 0.2},)) for name in "abc")
    first = site.tools[0]
    odd = replace(first, cuts=(*first.cuts[:-1], replace(first.cuts[-1], parameters={"feed": 0.3})))
    return [*others, site.with_tools([odd, *site.tools[1:]])]


@pytest.mark.parametrize(
    "sites",
    [
        one_cut_at_another_feed(),
        [made_up(name, jobs=({"coolant_bar": bar},)) for name, bar in zip("abc", (0.0, 0.0, 70.0), strict=True)],
        [*map(without_readings, MILLS[:2]), MILLS[2]],
    ],
    ids=["one cut at another feed", "a setting is zero elsewhere", "only one site measures"],
)
def test_what_one_site_alone_does_gets_no_entry_of_its_own(shares, sites):
    assert joined(sites).policy == "default"
    assert_no_entry_rests_on_few(shares)


def test_a_site_with_another_gain_still_adds_its_signals_and_keeps_them(shares, tmp_path):
    *others, site = map(load_site, write_shop(tmp_path, replace(TINY, tools=3)).sites)
    for _, cut in site.cuts():
        (1000 * pd.read_parquet(cut.recording.path).astype(float)).to_parquet(cut.recording.path)
    outcome = joined([*others, site])
    assert outcome.model.task.inputs.channels
    assert_no_entry_rests_on_few({name: by_site for name, by_site in shares.items() if "signals" in name[1]})
    assert "no-signal" not in {each.status for each in estimate(site_model(outcome, site), site)}


def test_two_members_sums_do_not_differ_by_the_one_cut_that_lacks_a_signal(shares):
    first, *others = MILLS[0].tools
    silent = replace(first, cuts=(*first.cuts[:5], replace(first.cuts[5], features={}), *first.cuts[6:]))
    joined([MILLS[0].with_tools([silent, *others]), *MILLS[1:]])
    grams = [shares["fit", f"like sites 1/gram/{member}"] for member in ("paced", "paced levels", "paced growth")]
    for one, other in combinations(grams, 2):
        by_site = [np.abs(a[:3, :3] - b[:3, :3]).sum() for a, b in zip(one, other, strict=True)]
        assert min(by_site) > 1e-3


def test_the_weight_of_a_sites_setting_in_the_survey_is_not_its_number_of_readings(shares):
    joined(MILLS)
    counts = np.array(shares["survey", "like sites 1/counts"])[:, 1]
    factors = np.array(shares["survey", "like sites 1/wear"])[:, 0] / counts
    assert 0.9 < factors.min() < factors.max() < 1.1
    assert np.abs(factors - 1).min() > 1e-3


def test_a_delivered_model_holds_no_sums_and_no_sites_extreme(shares):
    feeds = {"a": 0.1, "b": 0.15, "c": 0.4}
    model = joined([made_up(name, jobs=({"feed": feed},)) for name, feed in feeds.items()]).model
    sums = [np.sum(by_site, axis=0) for by_site in shares.values() if by_site[0].size]
    for name, values in model.arrays.items():
        assert not any(total.shape == values.shape and np.allclose(total, values) for total in sums), name
        assert values.ndim < 2 or name.startswith(("survey/", "tracker/")), name
    blurred = [np.exp(numbers[4, 0] / numbers[0, 0]) for numbers in shares["survey", "like sites 1/numbers"]]
    assert np.abs(np.log(np.divide.outer(model.card.training_range["feed"], blurred))).min() > 0.05
