from dataclasses import replace

import numpy as np
import pytest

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
        pytest.param([2, None, 9, None], 0, [2, 4, 9, 14], id="gaps go on at the last pace"),
        pytest.param([22, 24], 20, [22, 24], id="a log that includes the prior time"),
        pytest.param([2, 4], 20, [22, 24], id="a log that starts with monitoring"),
    ],
)
def test_age_in_minutes(times, prior, ages):
    tool = Tool("T", tuple(Cut(n + 1, time) for n, time in enumerate(times)), prior_time_min=prior)
    assert history_of(tool).age.tolist() == ages


def test_without_times_or_recordings_age_is_counted_in_cuts():
    assert history_of(Tool("T", (Cut(101), Cut(102), Cut(105)))).age.tolist() == [1, 2, 5]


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
