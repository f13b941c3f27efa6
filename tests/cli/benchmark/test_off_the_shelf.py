"""The scikit-learn rival, on tools whose wear follows a known rule."""

from dataclasses import replace

import numpy as np
import pytest

from fedwear.benchmark.run import run_benchmark
from fedwear_common.data.site import Cut, Site, Tool

FEATURES = ("force", *(f"noise_{number}" for number in range(20)))
ESTIMATE = ["wear_um", "low_um", "high_um"]


def shop(force_of, tools=12, tested=4):
    """Tools of ten cuts, each with a pace of wear that only `force_of(wear_um, tool)` can tell."""
    rng = np.random.default_rng(0)

    def cut(number, pace_um, tool):
        values = [force_of(number * pace_um, tool), *rng.normal(size=len(FEATURES) - 1)]
        return Cut(number, wear_um=number * pace_um, features=dict(zip(FEATURES, values, strict=True)))

    made = (
        Tool(
            f"T{tool:02}",
            tuple(cut(number, pace_um, tool) for number in range(1, 11)),
            split="test" if tool < tested else "train",
            labels={"site": "A"},
        )
        for tool, pace_um in enumerate(rng.uniform(10, 40, tools))
    )
    return Site("shop", 300, tuple(made), features=FEATURES)


def rival(site, readings_every=None):
    estimates = run_benchmark(site, methods=["mean"], readings_every=readings_every).estimates
    return estimates[estimates["method"] == "off-the-shelf"].set_index(["tool", "cut"])


def error_um(rows):
    return (rows["wear_um"] - rows["measured_um"]).abs().mean()


def changing_first_tool(site, change):
    first, *others = site.tools
    return site.with_tools([replace(first, cuts=tuple(map(change, first.cuts))), *others])


WITHOUT_SIGNAL = shop(lambda wear_um, tool: 0.0)


@pytest.mark.parametrize(
    "force_of",
    [lambda wear_um, tool: wear_um, lambda wear_um, tool: wear_um + 1000 * (tool % 3)],
    ids=["level", "change under each tool's own offset"],
)
def test_it_finds_the_one_signal_that_tells_wear(force_of):
    assert error_um(rival(shop(force_of))) < error_um(rival(WITHOUT_SIGNAL)) / 3


def test_trees_take_over_where_no_straight_line_fits():
    def by_sign_too(wear_um, tool):
        return wear_um * (-1) ** tool

    assert error_um(rival(shop(by_sign_too, tools=24))) < error_um(rival(shop(lambda wear_um, tool: 0.0, 24))) / 2


def test_conditions_may_set_the_pace_of_wear_beyond_those_of_the_training_tools():
    def tool(feed):
        cuts = (Cut(age, wear_um=(8 + feed * age**0.5) ** 2 - 50, parameters={"feed": feed}) for age in range(1, 11))
        return Tool(f"T{feed}", tuple(cuts), split="test" if feed == 8 else "train", labels={"site": "A"})

    rows = rival(Site("shop", 300, tuple(map(tool, range(1, 9))), parameters=("feed",)))
    assert list(rows["wear_um"]) == pytest.approx(list(rows["measured_um"]), rel=0.02)


def test_an_estimate_rests_on_no_later_cut_and_no_other_test_tool():
    def wild_from_sixth(cut):
        return replace(cut, wear_um=900.0, features=dict.fromkeys(FEATURES, 1e6)) if cut.number >= 6 else cut

    site = shop(lambda wear_um, tool: wear_um)
    before, after = (rival(each, 1)[ESTIMATE] for each in (site, changing_first_tool(site, wild_from_sixth)))
    changed = before.index[(before != after).any(axis=1)]
    assert list(changed) == [("T00", number) for number in range(6, 11)]


def test_a_revealed_reading_shifts_the_later_cuts_by_its_residual():
    def raise_sixth(cut):
        return replace(cut, wear_um=cut.wear_um + 100) if cut.number == 6 else cut

    sites = WITHOUT_SIGNAL, changing_first_tool(WITHOUT_SIGNAL, raise_sixth)
    before, after = (np.sqrt(rival(site, 5).loc["T00", ["wear_um", "measured_um"]] + 50) for site in sites)
    moved = after - before
    assert list(moved["wear_um"]) == pytest.approx([0] * 6 + [moved["measured_um"][6]] * 4, abs=1e-3)


def test_the_interval_holds_about_nine_in_ten_readings_of_new_tools():
    rows = rival(shop(lambda wear_um, tool: 0.0, tools=160, tested=100))
    assert rows["measured_um"].between(rows["low_um"], rows["high_um"]).mean() == pytest.approx(0.9, abs=0.06)
