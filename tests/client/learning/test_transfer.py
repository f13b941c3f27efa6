from dataclasses import replace

import numpy as np
import pytest

from fedwear.simulation import federate
from fedwear_client.learning.personalisation import adapt, personalise
from fedwear_common.data.folds import as_shown, folds_by_tool
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.models.alone import train_alone
from fedwear_common.models.estimate import estimate
from fedwear_common.models.inputs import with_inputs
from fedwear_common.task.task import Task, Training


def mae_um(model, site):
    estimates = estimate(model, site.with_tools(as_shown(tool, None) for tool in site.tools))
    pairs = zip(estimates, site.cuts(), strict=True)
    return np.mean([abs(each.wear_um - cut.wear_um) for each, (_, cut) in pairs if cut.wear_um is not None])


def with_cuts(site, change):
    return site.with_tools(replace(tool, cuts=tuple(map(change, tool.cuts))) for tool in site.tools)


def parted(site, count):
    return site.with_tools(site.tools[:count]), site.with_tools(site.tools[count:])


@pytest.fixture(scope="module")
def others(shop, sites):
    """The model of a federation that the last site never joined."""
    return federate(with_inputs(Task(), shop), sites[:-1]).model


def test_one_measured_tool_and_a_model_beat_that_tool_alone(others, sites):
    folds = folds_by_tool(sites[-1], sites[-1].tools)
    turns = [(sites[-1].with_tools(fold.tested), fold.training) for fold in folds]  # each tool is the measured one
    adapted_um = sum(mae_um(adapt(others, measured).model, rest) for measured, rest in turns)
    assert adapted_um < 0.7 * sum(mae_um(train_alone(Task(), measured), rest) for measured, rest in turns)


def test_a_site_whose_tools_wear_faster_gets_its_own_correction(others, sites):
    harsh = with_cuts(sites[-1], lambda cut: replace(cut, wear_um=cut.wear_um and 1.8 * cut.wear_um))
    measured, rest = parted(harsh, 4)
    choice = personalise(others, measured)
    assert choice.chosen != "shared"
    assert mae_um(choice.model, rest) < 0.6 * mae_um(others, rest)
    assert f"shared {choice.errors_um['shared']:.1f} µm" in choice.reason


def test_another_unit_of_a_sites_features_changes_little(others, sites):
    amplified = with_cuts(sites[-1], lambda cut: replace(cut, features={k: 1e3 * v for k, v in cut.features.items()}))
    errors_um = [mae_um(adapt(others, parted(site, 3)[0]).model, parted(site, 3)[1]) for site in (sites[-1], amplified)]
    assert errors_um[1] < 1.25 * errors_um[0]


def test_another_unit_holds_for_a_tool_type_that_the_site_has_not_measured_yet(others, sites):
    amplified = with_cuts(sites[-1], lambda cut: replace(cut, features={k: 1e3 * v for k, v in cut.features.items()}))

    def error_um(site):
        measured, rest = (site.with_tools(site.tools[first::2]) for first in (0, 1))
        assert {tool.tool_type for tool in measured.tools}.isdisjoint(tool.tool_type for tool in rest.tools)
        return mae_um(adapt(others, measured).model, rest)

    assert error_um(amplified) < 2 * error_um(sites[-1])  # a gain read off other tools is rough


def test_a_contributors_held_out_tools_are_taken_out_of_the_shared_model(shop, sites):
    site, outcome = sites[0], federate(with_inputs(Task(), shop), sites)
    shared = outcome.model
    choice = personalise(shared, site, kept=outcome.kept[site.name])
    assert choice.tools == len(site.tools)
    assert choice.errors_um["shared"] > mae_um(shared, site)
    assert choice.model.card.readings == shared.card.readings


def test_without_a_reading_or_a_worn_tool_the_shared_model_is_used_as_it_is(shared, sites):
    choice = personalise(shared, sites[0].with_tools(as_shown(tool, None) for tool in sites[0].tools))
    assert (choice.chosen, choice.model) == ("shared", shared)


def test_a_model_trained_under_noise_can_be_adapted(shop, sites):
    noisy = federate(with_inputs(Task().with_noise(1), shop), sites[:-1]).model
    measured, rest = parted(sites[-1], 4)
    adapted = adapt(noisy, measured).model
    assert adapted.card.adapted_to == measured.name
    assert np.isfinite(mae_um(adapted, rest))


@pytest.mark.parametrize("freeze", [False, True])
def test_freezing_leaves_a_networks_first_layers_alone(freeze, sites):
    source = train_alone(Task(model="force-mlp", training=Training(rounds=2, epochs=1)), sites[0])
    adapted = adapt(source, parted(sites[1], 2)[0], freeze=freeze).model
    moved = [
        not np.array_equal(adapted.arrays[name], source.arrays[name])
        for name in (f"weights/layers.{index}.weight" for index in (0, 2, 4, 6))
    ]
    assert moved == [not freeze, not freeze, True, True]


@pytest.mark.parametrize(("faster", "most_um"), [(1.6, 12), (1.0, 4)], ids=["machines differ", "they do not"])
def test_a_site_learns_how_its_machines_differ_without_the_shared_model_knowing_them(faster, most_um):
    rng = np.random.default_rng(0)

    def tool(number, machine=None):
        pace_um = 15 * rng.normal(faster if machine == "old" else 1, 0.02)
        return Tool(str(number), tuple(Cut(n, float(n), 40 + pace_um * n, machine=machine) for n in range(1, 13)))

    shared = train_alone(Task(), Site("others", 300, tuple(map(tool, range(6)))))
    measured, rest = parted(Site("own", 300, tuple(tool(10 + n, ("old", "new")[n % 2]) for n in range(12))), 8)
    assert mae_um(adapt(shared, measured).model, rest) < most_um


def on_machines(name, paces_um):
    """Four tools on each machine, which wear by so many µm a cut."""

    def tool(number, machine):
        cuts = (Cut(n, float(n), 40 + number + paces_um[machine] * n, machine=machine) for n in range(1, 13))
        return Tool(f"{name} {machine} {number}", tuple(cuts))

    return Site(name, 300, tuple(tool(number, machine) for machine in paces_um for number in range(4)))


def test_adapting_again_forgets_the_machines_of_the_site_before():
    shared = train_alone(Task(), on_machines("others", {None: 15}))
    first = adapt(shared, on_machines("first", {"m1": 25, "m2": 15})).model
    second = adapt(first, on_machines("second", {"m3": 10})).model
    same_name, new_name = (mae_um(second, on_machines("second", {machine: 10})) for machine in ("m1", "m4"))
    assert same_name == pytest.approx(new_name)


def test_a_noisy_model_is_not_credited_with_machine_effects_that_it_cannot_store():
    others = on_machines("others", {None: 15})
    noisy = federate(with_inputs(Task().with_noise(8), others), [replace(others, name=name) for name in "abc"]).model
    site = on_machines("own", {"old": 25, "new": 10})
    adapted = adapt(noisy, site).model
    assert adapted.card.held_out_mae_um > 0.9 * mae_um(adapted, site)


@pytest.mark.parametrize(("factor", "adapts"), [(1.7, False), (5.0, True)], ids=["as tools scatter", "far beyond"])
def test_a_single_tool_moves_the_model_only_if_it_lies_beyond_the_scatter_of_tools(factor, adapts):
    def tool(name, pace):
        return Tool(name, tuple(Cut(n, float(n), pace * (40 + 15 * n)) for n in range(1, 13)))

    paces = np.exp(np.linspace(-0.6, 0.6, 9))
    shared = train_alone(Task(), Site("others", 2000, tuple(tool(f"{pace:.2f}", pace) for pace in paces)))
    adapted = personalise(shared, Site("here", 2000, (tool("measured", factor),))).model
    next_tool = Site("here", 2000, (as_shown(tool("next", 1), None),))
    before_um, after_um = (estimate(model, next_tool)[-1].wear_um for model in (shared, adapted))
    assert (after_um > 1.2 * before_um) == adapts
