"""What every model must do."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fedwear.shop import TINY, write_shop
from fedwear_common.arrays import add_up
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.site import Source
from fedwear_common.errors import UserError
from fedwear_common.models.alone import train_alone
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.estimate import estimate
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.model import load_model
from fedwear_common.task.files import load_task
from fedwear_common.task.task import Photos, Task, Training

BRIEF = Training(rounds=3, epochs=1)
SMALL = Photos(backbone="small", size=32)
PAPER = load_task("paper-sensor")
PLAIN = {
    "features": Task(),
    "sensor-cnn": Task(model="sensor-cnn", training=BRIEF),
    "force-mlp": Task(model="force-mlp", training=BRIEF),
    "image": Task(model="image", photos=SMALL, training=BRIEF),
    "fusion": Task(model="fusion", photos=SMALL, training=BRIEF),
    "paper-sensor": PAPER.model_copy(update={"training": PAPER.training.model_copy(update={"rounds": 2, "epochs": 1})}),
}
TASKS = PLAIN | {f"{name} with noise": PLAIN[name].with_noise(8) for name in PLAIN if name != "paper-sensor"}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Nine simulated tools with recordings and photos."""
    return load_site(write_shop(tmp_path_factory.mktemp("contract") / "shop", replace(TINY, photo_size=96)).dataset)


@pytest.fixture(scope="module", params=TASKS)
def model(request, recorded):
    return train_alone(TASKS[request.param], recorded)


@pytest.fixture(scope="module")
def tool(recorded):
    return max((tool for tool in recorded.tools if tool.prior_time_min == 0), key=lambda tool: len(tool.cuts))


def figures(model, site, tool):
    return np.array([(e.wear_um, e.low_um, e.high_um) for e in estimate(model, site.with_tools([tool]))])


def changed(tool, index, **changes):
    return replace(tool, cuts=(*tool.cuts[:index], replace(tool.cuts[index], **changes), *tool.cuts[index + 1 :]))


def test_every_cut_gets_an_estimate_within_its_interval(model, recorded):
    estimates = estimate(model, recorded)
    assert [(e.tool, e.cut) for e in estimates] == [(tool.name, cut.number) for tool, cut in recorded.cuts()]
    assert all(0 <= e.low_um <= e.wear_um <= e.high_um < 1e5 for e in estimates)


def test_a_reading_moves_later_estimates_but_never_its_own(model, recorded, tool):
    before, after = (figures(model, recorded, changed(tool, 2, wear_um=um)) for um in (60, 160))
    np.testing.assert_array_equal(after[:3], before[:3])
    assert after[3, 0] > before[3, 0]


def test_an_estimate_ignores_later_cuts_and_other_tools(model, recorded, tool):
    among_all = [e.wear_um for e in estimate(model, recorded) if e.tool == tool.name]
    other = recorded.tools[-1].cuts[-1]
    files = {"recording": other.recording, "photo": other.photo}
    altered = changed(tool, 3, wear_um=900, parameters=other.parameters, cutting_time_min=999, **files)
    for variant in (altered, replace(tool, cuts=tool.cuts[:3])):
        np.testing.assert_allclose(figures(model, recorded, variant)[:3, 0], among_all[:3], atol=1e-3)


def test_a_faulty_recording_counts_as_none(model, recorded, tool, tmp_path):
    source = tool.cuts[2].recording
    (pd.read_parquet(source.path).astype(float) * 1e30).to_parquet(tmp_path / "absurd.parquet")
    faulty = changed(tool, 2, recording=Source(tmp_path / "absurd.parquet", source.channels, source.sample_rate_hz))
    np.testing.assert_array_equal(
        figures(model, recorded, faulty), figures(model, recorded, changed(tool, 2, recording=None))
    )
    problems = estimate(model, recorded.with_tools([faulty]))[2].problems
    if model.task.model == "image":
        assert problems == ()
    else:
        assert "absurd" in str(problems[0])


def test_a_saved_model_gives_the_same_estimates(model, recorded, tmp_path):
    model.save(tmp_path)
    assert estimate(load_model(tmp_path), recorded) == estimate(model, recorded)


@pytest.mark.parametrize("name", PLAIN)
def test_one_seed_gives_one_model(name, recorded):
    assert train_alone(PLAIN[name], recorded).to_bytes() == train_alone(PLAIN[name], recorded).to_bytes()


@pytest.mark.parametrize("name", PLAIN)
def test_test_tools_are_not_learned_from(name, recorded):
    task = with_inputs(PLAIN[name], recorded)
    first, *others = (replace(tool, split="train") for tool in recorded.tools)
    with_it = train_alone(task, recorded.with_tools([replace(first, split="test"), *others]))
    assert with_it.to_bytes() == train_alone(task, recorded.with_tools(others)).to_bytes()


@pytest.mark.parametrize("name", PLAIN)
def test_a_site_without_readings_or_worn_tools_is_told_so(name, recorded):
    unread = recorded.with_tools(
        replace(t, cuts=tuple(replace(c, wear_um=None) for c in t.cuts), end_reason=None) for t in recorded.tools
    )
    with pytest.raises(UserError, match="no reading"):
        train_alone(PLAIN[name], unread)


@pytest.mark.parametrize("name", TASKS)
def test_contributions_are_finite_and_shaped_by_the_task_alone(name, recorded):
    trainer = trainer_for(with_inputs(TASKS[name], recorded))
    bare_cuts = tuple(replace(cut, recording=None, photo=None) for cut in recorded.tools[0].cuts)
    bare = replace(recorded.tools[0], cuts=bare_cuts)
    learners = [trainer.learner(recorded.with_tools(tools)) for tools in (recorded.tools[1:], [bare], [])]
    state, exchanges = trainer.start(), 0
    while request := state.request:
        shapes, shares = trainer.shapes(request.step), [learner.contribute(request) for learner in learners]
        for share in shares:
            assert {key: array.shape for key, array in share.items()} == shapes
            assert all(np.isfinite(array).all() for array in (*share.values(), *request.arrays.values()))
        state, exchanges = trainer.advance(state, add_up(shapes, shares)), exchanges + 1
    assert exchanges <= trainer.most_exchanges
