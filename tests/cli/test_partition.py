from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import dirichlet

from fedwear.api import simulate
from fedwear.dealing import Deal
from fedwear.partition import partition, spelled_out
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.errors import UserError


def tool(name, site=None, split=None, materials=("steel",)):
    cuts = tuple(Cut(number, parameters={"material": each}) for number, each in enumerate(materials))
    return Tool(name, cuts, split=split, labels={"site": site} if site else {})


def owners(*tools, column="site"):
    sites = partition(Site("set", 300, tools), column)
    return [(site.name, [each.name for each in site.tools]) for site in sites]


def test_sites_come_in_natural_order():
    found = owners(tool("a", "plant 10"), tool("b", "plant 2"), tool("c", "plant 10"))
    assert found == [("plant 2", ["b"]), ("plant 10", ["a", "c"])]


def test_validation_tools_without_a_site_are_dealt_in_turn_and_test_tools_to_nobody():
    spare = [tool(name, split="validation") for name in "xyz"]
    found = owners(tool("a", "B", "train"), tool("b", "A", "train"), *spare, tool("t", split="test"))
    assert found == [("A", ["b", "x", "z"]), ("B", ["a", "y"])]


def test_a_parameter_can_name_the_sites_in_any_letter_case():
    found = owners(tool("a"), tool("b", materials=["iron"]), column="Material")
    assert found == [("iron", ["b"]), ("steel", ["a"])]


def test_a_value_of_zero_names_a_site_too():
    found = owners(tool("a", materials=[0.0]), tool("b", materials=[1.0]), column="material")
    assert found == [("0", ["a"]), ("1", ["b"])]


def test_every_training_tool_without_one_owner_is_named():
    with pytest.raises(UserError) as caught:
        owners(tool("a"), tool("b", materials=["iron", "steel"]), tool("c", materials=[]), column="material")
    assert [problem.place[-6:] for problem in caught.value.problems] == ["tool b", "tool c"]


def test_an_unknown_column_is_answered_with_those_that_would_do():
    with pytest.raises(UserError, match=r"no column 'plant'.*material, site"):
        owners(tool("a", "A"), column="plant")


def measured(name, **parameters):
    return Tool(name, (Cut(1, wear_um=50.0, parameters=parameters),))


def laboratory(tools, materials=3):
    """Every tool has a feed of its own."""
    made = (measured(f"T{n}", feed=0.1 + n / 1000, material=f"M{n % materials}") for n in range(tools))
    return Site("lab", 300, tuple(made), parameters=("feed", "material"))


def names_by_site(dataset, spelling):
    return [{tool.name for tool in site.tools} for site in partition(dataset, spelling)]


@st.composite
def deals(draw):
    """A dataset with tools of every role, and a deal that it allows."""
    teaching = laboratory(draw(st.integers(2, 30)))
    roles = draw(st.lists(st.sampled_from([None, "validation", "test"]), max_size=8))
    others = [replace(measured(f"X{n}"), split=role) if role else tool(f"X{n}") for n, role in enumerate(roles)]
    sites, seed = draw(st.integers(1, len(teaching.tools))), draw(st.integers(0, 2**32 - 1))
    skew = draw(st.sampled_from(["even", "sizes", "conditions"]))
    alpha = "" if skew == "even" else f",alpha={draw(st.floats(1e-3, 1e6))}"
    return teaching.with_tools([*teaching.tools, *others]), sites, f"{skew}:{sites}{alpha},seed={seed}"


@given(deals())
def test_a_deal_gives_each_tool_whole_to_one_site_and_every_site_a_measured_one(case):
    dataset, count, spelling = case
    sites = partition(dataset, spelling)
    assert len(sites) == count
    dealt = sorted((tool for site in sites for tool in site.tools), key=lambda tool: tool.name)
    assert dealt == sorted((tool for tool in dataset.tools if tool.split != "test"), key=lambda tool: tool.name)
    sizes = [sum(tool.name.startswith("T") for tool in site.tools) for site in sites]
    assert min(sizes) >= 1
    assert spelling.startswith("sizes") or max(sizes) - min(sizes) <= 1


@settings(max_examples=20)
@given(deals(), st.randoms(use_true_random=True))
def test_the_recorded_spelling_repeats_a_deal_whatever_the_order_of_the_tools(case, random):
    dataset, _, spelling = case
    training = [tool for tool in dataset.tools if not tool.split]
    shuffled = dataset.with_tools(random.sample(training, len(training)))
    expected = names_by_site(dataset.with_tools(training), spelling)
    assert names_by_site(shuffled, spelled_out(dataset, spelling)) == expected


def test_a_seed_deals_the_same_in_every_release_and_another_seed_differently():
    assert names_by_site(laboratory(6), "sizes:3,seed=1") == [{"T0", "T4", "T5"}, {"T2", "T3"}, {"T1"}]
    assert len({str(sorted(names_by_site(laboratory(30), f"even:3,seed={seed}")[0])) for seed in range(5)}) == 5


@pytest.mark.parametrize("alpha", [0.2, 5])
def test_the_shares_of_sizes_have_the_variance_of_a_dirichlet_draw(alpha):
    dataset, sites = laboratory(104), 4
    draws = (Deal(skew="sizes", sites=sites, alpha=alpha, seed=seed) for seed in range(200))
    counts = [Counter(deal.owners(dataset).values()) for deal in draws]
    shares = (np.array([list(each.values()) for each in counts]) - 1) / 100
    assert shares.var() == pytest.approx(dirichlet([alpha] * sites).var()[0], rel=0.15)


def test_a_smaller_alpha_gives_each_site_fewer_materials():
    def purity(spelling):
        sites = [site for seed in range(10) for site in partition(laboratory(60), f"{spelling},seed={seed}")]
        materials = [Counter(tool.cuts[0].parameters["material"] for tool in site.tools) for site in sites]
        return np.mean([max(each.values()) / each.total() for each in materials])

    assert purity("conditions:3,alpha=0.001") == 1
    assert 1 > purity("conditions:3") > purity("conditions:3,alpha=1000") + 0.15
    assert purity("conditions:3,alpha=1000") == pytest.approx(purity("even:3"), abs=0.05)


def test_a_skew_over_one_number_gives_each_site_a_range_of_it():
    found = names_by_site(laboratory(6), "conditions:2,by=Feed,alpha=0.001")
    assert sorted(map(sorted, found)) == [["T0", "T1", "T2"], ["T3", "T4", "T5"]]


def test_a_column_keeps_its_name_though_it_reads_like_a_deal():
    dataset = Site("set", 300, (Tool("a", (), labels={"conditions": "wet"}),))
    assert [site.name for site in partition(dataset, "conditions")] == ["wet"]
    assert spelled_out(dataset, "conditions") == "conditions"


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        ("even", "number of sites has to follow"),
        ("even:2.5", "number of sites has to follow"),
        ("even:0", "sites: .* greater than or equal to 1"),
        ("even:7", "has 6 training tools .* fewer sites"),
        ("even:3,alpha=1", "no setting 'alpha'"),
        ("sizes:3,alpha=0", "alpha: .* greater than"),
        ("sizes:3,alpha=nan", "alpha: "),
        ("sizes:3,seed=-1", "seed: "),
        ("sizes:3,seed=1,seed=2", "given twice"),
        ("conditions:3,by=speed", "do not differ in 'speed'. Add by=NAME with one of feed, material"),
        ("dirichlet:3", "no column 'dirichlet:3'.* even:N, sizes:N or conditions:N"),
    ],
)
def test_a_deal_that_cannot_be_made_says_why(spelling, cause):
    with pytest.raises(UserError, match=cause):
        partition(laboratory(6), spelling)


def test_several_folders_cannot_be_dealt_again():
    with pytest.raises(UserError, match="a site each"):
        simulate([laboratory(3), laboratory(4)], partition="even:3")
