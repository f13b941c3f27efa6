from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fedwear import predict_life, train_life
from fedwear_common.data.folds import folds_by_tool
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.history.history import histories, root_of
from fedwear_common.models.alone import train_alone
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.estimate import estimate
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.linear.basis import Basis, Designs, members_for
from fedwear_common.models.linear.committee import MEMBERS
from fedwear_common.models.linear.regression import OFFSET_VARIANCE, SLOPE_VARIANCE
from fedwear_common.models.linear.tool_types import parts_of
from fedwear_common.models.trainer import Request
from fedwear_common.task.task import Task


def with_cuts(tool, **changes):
    return replace(tool, cuts=tuple(replace(cut, **changes) for cut in tool.cuts))


def blind_estimates(model, site, tool):
    return estimate(model, site.with_tools([with_cuts(tool, wear_um=None)]))


def error_um(model, site, tools):
    pairs = (pair for tool in tools for pair in zip(blind_estimates(model, site, tool), tool.cuts, strict=True))
    return np.mean([abs(e.wear_um - cut.wear_um) for e, cut in pairs if cut.wear_um is not None])


def width(estimates):
    return np.mean([e.high_um - e.low_um for e in estimates])


@pytest.fixture(scope="module")
def model(tabled):
    return train_alone(Task(), tabled)


@pytest.fixture(scope="module")
def young(tabled):
    tool = next(tool for tool in tabled.tools if tool.prior_time_min == 0 and len(tool.cuts) > 8)
    return replace(tool, cuts=tool.cuts[:8])


def test_summed_statistics_give_generalised_least_squares_on_the_pooled_rows(recorded):
    site = recorded.with_tools(t for t in recorded.tools if t.is_new and t.cuts[0].wear_um is not None)
    fitted = train_alone(Task(), site)
    basis, designs, targets = Basis.of(fitted.task.inputs, fitted.arrays), [], []
    member = basis.members[1]
    for history in histories(fitted.task, site):
        design = Designs.of(basis, history).matrices[1][history.measured]
        root = np.sqrt(basis.survey.relative_age(history)[history.measured])
        covariance = np.eye(len(design)) + OFFSET_VARIANCE + SLOPE_VARIANCE * np.outer(root, root)
        whiten = np.linalg.inv(np.linalg.cholesky(covariance))
        designs.append(whiten @ design)
        targets.append(whiten @ (root_of(history.wear_um[history.measured]) / basis.survey.typical_root - 1))
    prior = np.diag(np.sqrt([member.priors[group][0] for group in member.groups(basis.widths)]))
    gram = trainer_for(fitted.task).learner(site).contribute(Request("fit", arrays=fitted.arrays))[member.key]
    expected, *_ = np.linalg.lstsq(np.vstack([*designs, prior]), np.concatenate([*targets, np.zeros(len(prior))]))
    np.testing.assert_allclose(member.solve(gram, basis.widths)[0], expected, atol=1e-8)


def made_up(name, wear_um, *, cut_min=1.0, features=lambda row: {}, parameters=None, **facts):
    cuts = (
        Cut(row + 1, cut_min * (row + 1), each, parameters=parameters or {}, features=features(row))
        for row, each in enumerate(wear_um)
    )
    return Tool(name, tuple(cuts), **facts)


def s_shaped(shares):
    """Run-in, a plateau and a steep end, reaching 300 µm at the end of life."""
    return (100 * (1 - np.exp(-25 * shares)) + 40 * shares + 160 * shares**6).tolist()


def left_out_error_um(site):
    folds = folds_by_tool(site, site.tools, 4)
    return np.mean([error_um(train_alone(Task(), fold.training), site, fold.tested) for fold in folds])


def test_it_follows_run_in_plateau_and_end_at_the_pace_of_each_speed():
    def tool(speed):
        life = round(30 * (200 / speed) ** 3)
        return made_up(str(speed), s_shaped(np.arange(1, life + 1) / life), parameters={"speed": float(speed)})

    site = Site("shaped", 300, tuple(map(tool, range(170, 232, 4))))
    assert left_out_error_um(site) < 10


def test_one_telling_feature_does_not_drown_among_a_hundred():
    rng, names = np.random.default_rng(0), [f"f{number}" for number in range(120)]

    def tool(number):
        wear_um = (40 + rng.uniform(8, 30) * np.arange(10)).tolist()
        table = 10 + rng.normal(size=120) + rng.normal(size=(10, 120))
        table[:, 7] = 100 + np.array(wear_um) / 3 + rng.normal(size=10)
        return made_up(str(number), wear_um, features=lambda row: dict(zip(names, table[row].tolist(), strict=True)))

    site = Site("wide", 300, tuple(map(tool, range(12))), features=tuple(names))
    assert left_out_error_um(site) < 1.2 * left_out_error_um(replace(site, features=("f7",)))


def test_far_beyond_the_oldest_tool_wear_rises_but_does_not_run_away():
    site = Site("young", 300, tuple(made_up(str(n), [50.0 + n + 20 * cut for cut in range(5)]) for n in range(6)))
    wear_um = [each.wear_um for each in blind_estimates(train_alone(Task(), site), site, made_up("old", [None] * 80))]
    assert wear_um == sorted(wear_um)
    assert wear_um[4] < wear_um[-1] < 2.5 * wear_um[4]


@pytest.mark.parametrize("rows", [slice(None), slice(-1, None)], ids=["every cut is logged", "only the last is"])
def test_readings_at_removal_alone_do_not_make_a_new_tool_worn(rows):
    tools = (made_up(str(cuts), [None] * (cuts - 1) + [300.0], cut_min=4) for cuts in (8, 9, 10, 11, 12, 14))
    site = Site("at removal", 300, tuple(replace(tool, cuts=tool.cuts[rows]) for tool in tools))
    new = site.with_tools([made_up("new", [None], cut_min=4)])
    assert estimate(train_alone(Task(), site), new)[0].wear_um < 120
    (forecast,) = predict_life(train_life(site, budget_s=4), new)
    assert forecast.minutes.value == pytest.approx(64 / 6 * 4 - 4, rel=0.15)


def test_no_tool_type_of_a_mixed_magazine_does_worse_than_alone(tmp_path):
    rng = np.random.default_rng(0)

    def tool(number, kind, life_min, limit_um, load):
        wear_um = np.array(s_shaped(np.arange(1, 13) / 12 * rng.uniform(0.8, 1.05))) * limit_um / 300
        loads = (load * (1 + wear_um / limit_um + rng.normal(0, 0.03, 12))).tolist()
        facts = {"tool_type": kind, "wear_limit_um": limit_um, "features": lambda row: {"load": loads[row]}}
        return made_up(f"{kind} {number}", wear_um.tolist(), cut_min=life_min / 12, **facts)

    kinds = (("drill", 5, 100, 2), ("face mill", 60, 600, 90), ("insert", 500, 300, 15))
    site = Site("magazine", 300, tuple(tool(n, *kind) for kind in kinds for n in range(6)), features=("load",))
    (fold,) = folds_by_tool(site, site.tools[::3], 1)
    mixed = train_alone(Task(), fold.training)
    train_life(fold.training, budget_s=0).save(tmp_path)
    for kind, *_ in kinds:
        tested = [tool for tool in fold.tested if tool.tool_type == kind]
        own = site.with_tools(t for t in fold.training.tools if t.tool_type == kind)
        alone, lives = train_alone(Task(), own), (tmp_path, train_life(own, budget_s=0))
        young = site.with_tools(replace(tool, cuts=with_cuts(tool, wear_um=None).cuts[:6]) for tool in tested)
        in_mix, by_itself = ([each.minutes.value for each in predict_life(life, young)] for life in lives)
        assert in_mix == pytest.approx(by_itself, rel=0.1)
        assert error_um(mixed, site, tested) <= 1.001 * error_um(alone, site, tested)
        assert {each.status for tool in tested for each in blind_estimates(mixed, site, tool)} == {"ok"}


def test_tool_types_that_wear_alike_share_the_common_model():
    def tool(speed):
        wear_um = s_shaped(np.arange(1, 13) / 12 * (speed / 230) ** 2)
        return made_up(str(speed), wear_um, parameters={"speed": float(speed)}, tool_type=f"type {speed % 7}")

    site = Site("alike", 300, tuple(map(tool, range(160, 230, 5))))
    assert len(parts_of(train_alone(Task(), site))) < 3


def test_a_tool_type_that_nobody_trains_on_is_not_told_apart_in_any_sum():
    """The census counts no validation tools, so it cannot see that such a type is at a single site."""
    drills = (made_up(str(n), [50.0 + n, 80.0, 110.0], tool_type="drill") for n in range(3))
    site = Site("shop", 300, (*drills, made_up("tap", [70.0, 150.0], tool_type="tap", split="validation")))
    trainer = trainer_for(with_inputs(Task(), site))
    learner, state, sent = trainer.learner(site), trainer.start(), {}
    while state.request:
        sent |= (contribution := learner.contribute(state.request))
        state = trainer.advance(state, contribution)
    assert sent["held out by type"][:, :2].tolist() == [[3, 9], [0, 0]]
    assert not any(values.any() for name, values in sent.items() if name.startswith("tool type 1/"))


def test_a_sites_own_features_lower_the_error(tabled):
    trained, held = tabled.with_tools(tabled.tools[::2]), tabled.tools[1::2]
    without = train_alone(Task(), replace(trained, features=()))
    assert error_um(train_alone(Task(), trained), tabled, held) < 0.8 * error_um(without, tabled, held)


def test_a_site_without_sensors_is_trained_on_and_estimated(tabled):
    mixed = tabled.with_tools(
        with_cuts(t, features={}) if t.labels["site"] == tabled.tools[0].labels["site"] else t for t in tabled.tools
    )
    fitted, unheard = train_alone(Task(), mixed), [tool for tool in mixed.tools[:6] if tool.prior_time_min == 0]
    readings = np.array([cut.wear_um for tool in unheard for cut in tool.cuts if cut.wear_um is not None])
    assert {e.status for e in blind_estimates(fitted, mixed, unheard[0])[:4]} == {"no-signal"}
    assert error_um(fitted, mixed, unheard) < 0.7 * np.abs(readings - readings.mean()).mean()


def test_earlier_readings_narrow_the_interval(model, tabled, young):
    measured = estimate(model, tabled.with_tools([with_cuts(young, wear_um=None)]))
    told = replace(
        young, cuts=tuple(replace(cut, wear_um=e.wear_um) for cut, e in zip(young.cuts, measured, strict=True))
    )
    assert width(estimate(model, tabled.with_tools([told]))[2:]) < 0.9 * width(measured[2:])


@pytest.mark.parametrize("change", ["material", "tool type", "unknown age"])
def test_what_the_model_cannot_know_is_unfamiliar_and_less_sure(model, tabled, young, change):
    odd = {
        "material": with_cuts(young, parameters={**young.cuts[0].parameters, "material": "Inconel"}),
        "tool type": replace(young, tool_type="reamer"),
        "unknown age": replace(young, prior_time_min=None),
    }[change]
    usual, found = blind_estimates(model, tabled, young), blind_estimates(model, tabled, odd)
    assert ({e.status for e in usual}, {e.status for e in found}) == ({"ok"}, {"unfamiliar"})
    assert width(found) > 1.4 * width(usual)


def test_tool_types_get_curves_of_their_own():
    def tool(number, kind, pace):
        cuts = tuple(Cut(n, cutting_time_min=n, wear_um=40 + pace * n + number) for n in range(1, 11))
        return Tool(f"{kind} {number}", cuts, tool_type=kind)

    site = Site("two types", 300, tuple(tool(n, *kind) for n in range(4) for kind in (("drill", 30), ("mill", 8))))
    fitted = train_alone(Task(), site)
    last = [blind_estimates(fitted, site, each)[-1].wear_um for each in site.tools[:2]]
    assert last == pytest.approx([340, 120], rel=0.1)


@pytest.mark.parametrize("tools", [1, 2])
def test_under_three_tools_every_estimate_says_so(tabled, tools):
    estimates = estimate(train_alone(Task(), tabled.with_tools(tabled.tools[:tools])), tabled)
    assert {e.status for e in estimates} == {"too-few-readings"}
    assert all(e.low_um <= e.wear_um < e.high_um for e in estimates)


def test_a_single_reading_is_enough_to_train():
    site = Site("one", 300, (Tool("T", (Cut(1, wear_um=0.0), Cut(2))),))
    assert all(0 <= e.wear_um < 50 < e.high_um + 50 for e in estimate(train_alone(Task(), site), site))


def rescaled(site, folder, gain, cuts):
    tool = site.tools[0]
    changed = list(tool.cuts)
    for index in cuts:
        source = tool.cuts[index].recording
        (pd.read_parquet(source.path).astype(float) * gain).to_parquet(path := folder / f"{gain}-{index}.parquet")
        changed[index] = replace(tool.cuts[index], recording=replace(source, path=path) if gain else None)
    return site.with_tools([replace(tool, cuts=tuple(changed)), *site.tools[1:]])


@pytest.mark.parametrize("gain", [1e30, 1e4, 1e-4])
def test_a_faulty_recording_trains_the_model_that_its_absence_would(recorded, tmp_path, gain):
    task = with_inputs(Task(), recorded)
    models = [train_alone(task, rescaled(recorded, tmp_path, each, cuts=[2])) for each in (gain, 0)]
    found, expected = ([e.wear_um for e in estimate(each, recorded)] for each in models)
    np.testing.assert_allclose(found, expected, atol=0.1)


def test_recordings_on_another_scale_are_named(recorded, tmp_path):
    site = rescaled(recorded, tmp_path, 1000, cuts=[0, 1])
    first = estimate(train_alone(Task(), recorded), site)[0]
    assert first.status != "ok"
    assert "unit in site.toml" in str(first.problems[0])


def test_a_stored_model_speaks_with_the_members_that_it_was_trained_with(tabled, monkeypatch):
    fewer = tuple(member for member in MEMBERS if member.name != "steep paced growth")
    with monkeypatch.context() as earlier:
        earlier.setattr(members_for, "__defaults__", (fewer,))
        stored = train_alone(Task(), tabled.with_tools(tabled.tools[:4]))
        expected = blind_estimates(stored, tabled, tabled.tools[-1])
    assert len(stored.arrays["members"]) == len(members_for(stored.task.given_inputs)) - 1
    assert blind_estimates(stored, tabled, tabled.tools[-1]) == expected
