from dataclasses import replace

import numpy as np
import pytest

from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.folder.writing import write_site
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.history.history import histories
from fedwear_common.models.inputs import held_inputs, obstacles, with_inputs
from fedwear_common.task.task import Task


def history_of(tool):
    site = Site("site", 300, (tool,))
    return histories(with_inputs(Task(), site), site)[0]


@pytest.mark.parametrize(
    ("times", "prior", "ages"),
    [
        pytest.param([2, None, 9, None], 0, [2, 4, 9, 12.5], id="gaps go on at the recent pace"),
        pytest.param([3, 6, None, 7], 0, [3, 6, 7, 7], id="no guess passes a later total"),
        pytest.param([22, 24], 20, [22, 24], id="a log that includes the prior time"),
        pytest.param([2, 4], 20, [22, 24], id="a log that starts with monitoring"),
    ],
)
def test_age_in_minutes(times, prior, ages):
    tool = Tool("T", tuple(Cut(n + 1, time) for n, time in enumerate(times)), prior_time_min=prior)
    assert history_of(tool).age.tolist() == ages


def numbered(*tools, **settings):
    """The ages of tools that have these cuts, and no times."""
    site = Site("site", 300, tuple(Tool(f"T{n}", tuple(map(Cut, cuts))) for n, cuts in enumerate(tools)), **settings)
    return [history.age.tolist() for history in histories(with_inputs(Task(), site), site)]


@pytest.mark.parametrize(
    ("tools", "ages"),
    [
        pytest.param([[5]], [[5]], id="first logged at its fifth cut"),
        pytest.param([[0, 1, 4]], [[1, 2, 5]], id="counted from 0"),
        pytest.param([[5, 10, 15], [10, 20]], [[5, 10, 15], [10, 20]], id="every fifth cut is logged"),
        pytest.param([[43], [51], [38]], [[43], [51], [38]], id="logged at removal"),
        pytest.param([[30, 40], [45, 50], [33, 38]], [[30, 40], [45, 50], [33, 38]], id="logged near the end"),
        pytest.param([[1, 3], [4, 6], [7, 8]], [[1, 3], [1, 3], [1, 2]], id="numbers that run on"),
        pytest.param([[101, 102, 105]], [[1, 2, 5]], id="serial numbers"),
    ],
)
def test_without_times_or_recordings_age_is_counted_in_cuts(tools, ages):
    assert numbered(*tools) == ages


def test_a_site_may_say_what_its_numbers_count_and_keeps_that_when_written(tmp_path):
    assert numbered([5, 6], cut_numbers="running") == [[1, 2]]
    assert numbered([101, 102], cut_numbers="per-tool") == [[101, 102]]
    whole = Site("site", 300, (Tool("A", (Cut(1), Cut(3))), Tool("B", (Cut(4), Cut(6)))))
    write_site(whole.with_tools(whole.tools[1:]), tmp_path)
    assert load_site(tmp_path).numbering == "running"


def test_a_cut_that_is_not_listed_lasted_as_long_as_the_one_after_it(recorded):
    tool = next(tool for tool in recorded.tools if tool.is_new)
    cuts = [replace(tool.cuts[0], number=number, cutting_time_min=None) for number in (1, 2, 10)]
    site = recorded.with_tools([replace(tool, cuts=tuple(cuts))])
    (history,) = histories(with_inputs(Task(), site), site)
    np.testing.assert_allclose(history.age / history.age[0], [1, 2, 10])
    np.testing.assert_allclose(history.durations, history.age[0])


def test_without_logged_times_age_adds_up_the_active_cuts(recorded):
    tool = next(tool for tool in recorded.tools if tool.prior_time_min == 0)
    site = recorded.with_tools([replace(tool, cuts=tuple(replace(cut, cutting_time_min=None) for cut in tool.cuts))])
    steps_s = 60 * np.diff(histories(with_inputs(Task(), site), site)[0].age, prepend=0)
    assert ((steps_s > 1) & (steps_s <= 4.001)).all()


def test_a_site_is_told_every_obstacle(recorded):
    inputs = with_inputs(Task(), recorded).given_inputs
    first, *others = inputs.channels
    wanted = {"sample_rate_hz": 50_000, "channels": (first.model_copy(update={"unit": "Hz"}), *others)}
    site = recorded.with_tools([*recorded.tools, Tool("untimed", (Cut(1),))])
    text = "\n".join(map(str, obstacles(Task(inputs=inputs.model_copy(update=wanted)), site)))
    assert all(words in text for words in ("50000 Hz", "does not convert", "tool untimed"))


def test_a_site_holds_only_what_its_measured_cuts_have():
    measured, unmeasured = (
        Cut(1, wear_um=50, parameters={"material": "steel"}),
        Cut(2, parameters={"material": "brass"}),
    )
    site = Site("site", 300, (Tool("T", (measured, unmeasured)),))
    assert held_inputs(with_inputs(Task(), site).given_inputs, site) == {"material = steel"}
