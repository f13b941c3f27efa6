from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.history.history import histories, root_of
from fedwear_common.models.alone import train_alone
from fedwear_common.models.estimate import estimate
from fedwear_common.models.features import Designs, FeaturesTrainer
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.linear.committee import TOOL_EFFECT
from fedwear_common.models.survey import Survey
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
    site = recorded.with_tools(tool for tool in recorded.tools if tool.prior_time_min == 0)
    fitted = train_alone(Task(), site)
    trainer, survey = FeaturesTrainer(fitted.task), Survey.from_arrays(fitted.arrays)
    designs, targets = [], []
    for history in histories(fitted.task, site):
        design = Designs.of(trainer.inputs, survey, history, trainer.members).designs[2][history.measured]
        whiten = np.linalg.inv(np.linalg.cholesky(np.eye(len(design)) + TOOL_EFFECT))
        designs.append(whiten @ design)
        targets.append(whiten @ (root_of(history.wear_um[history.measured]) / survey.typical_root - 1))
    prior = np.diag(np.sqrt(trainer.penalties[trainer.members[2].name][0]))
    expected, *_ = np.linalg.lstsq(np.vstack([*designs, prior]), np.concatenate([*targets, np.zeros(len(prior))]))
    np.testing.assert_allclose(trainer.candidates(fitted.arrays)[2][0], expected, atol=1e-8)


def test_a_sites_own_features_lower_the_error(tabled):
    trained, held = tabled.with_tools(tabled.tools[::2]), tabled.tools[1::2]
    without = train_alone(Task(), replace(trained, features=()))
    assert error_um(train_alone(Task(), trained), tabled, held) < 0.8 * error_um(without, tabled, held)


def test_a_site_without_sensors_is_trained_on_and_estimated(tabled):
    mixed = tabled.with_tools(
        with_cuts(t, features={}) if t.labels["site"] == tabled.tools[0].labels["site"] else t for t in tabled.tools
    )
    fitted, deaf = train_alone(Task(), mixed), [tool for tool in mixed.tools[:6] if tool.prior_time_min == 0]
    readings = np.array([cut.wear_um for tool in deaf for cut in tool.cuts if cut.wear_um is not None])
    assert {e.status for e in blind_estimates(fitted, mixed, deaf[0])[:4]} == {"no-signal"}
    assert error_um(fitted, mixed, deaf) < 0.7 * np.abs(readings - readings.mean()).mean()


def test_earlier_readings_narrow_the_interval(model, tabled, young):
    measured = estimate(model, tabled.with_tools([with_cuts(young, wear_um=None)]))
    told = replace(
        young, cuts=tuple(replace(cut, wear_um=e.wear_um) for cut, e in zip(young.cuts, measured, strict=True))
    )
    assert width(estimate(model, tabled.with_tools([told]))[2:]) < 0.9 * width(measured[2:])


@pytest.mark.parametrize("change", ["material", "tool type", "unknown age"])
def test_what_the_model_cannot_know_is_unfamiliar_and_less_sure(model, tabled, young, change):
    strange = {
        "material": with_cuts(young, parameters={**young.cuts[0].parameters, "material": "Inconel"}),
        "tool type": replace(young, tool_type="reamer"),
        "unknown age": replace(young, prior_time_min=None),
    }[change]
    usual, found = blind_estimates(model, tabled, young), blind_estimates(model, tabled, strange)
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
