"""The wear law, on tools that follow a known one."""

import numpy as np
import pytest

from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.history.history import histories
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.life.fit import Role, fit_law
from fedwear_common.models.life.future import FutureCuts, UsualWork
from fedwear_common.models.life.law import ASSUMED, JobEffect
from fedwear_common.models.survey import Survey, survey
from fedwear_common.task.task import Task

EXPONENT = 2.5
SPEEDS = (150, 170, 190, 210, 230, 250)


def life_min(speed):
    return 30 * (200 / speed) ** EXPONENT


def fitted(worn_share):
    """Tools that are changed at this share of their life."""

    def tool(speed):
        shares = np.linspace(0, worn_share, 13)[1:].tolist()
        rows = ((share * life_min(speed), 20 + 120 * share**0.5 + 140 * share + 20 * share**4) for share in shares)
        return Tool(str(speed), tuple(Cut(n, *row, parameters={"speed": speed}) for n, row in enumerate(rows, start=1)))

    site = Site("site", 300, tuple(map(tool, SPEEDS)))
    task = with_inputs(Task(), site)
    tools = histories(task, site)
    surveyed = Survey.of(task.inputs, survey(task.inputs, tools))
    tools = [surveyed.screen(each) for each in tools]
    return tools, surveyed, fit_law(surveyed, tools, [Role("speed", 3.5, 2.4)])


@pytest.mark.parametrize(("worn_share", "tolerance"), [(1.1, 0.05), (0.8, 0.12)], ids=["worn", "censored"])
def test_it_finds_taylors_exponent_and_each_tools_life(worn_share, tolerance):
    tools, _, fit = fitted(worn_share)
    assert fit.law.exponents == pytest.approx([EXPONENT], abs=0.1)
    for tool, speed in zip(tools, SPEEDS, strict=True):
        future = UsualWork.learn(tools).future(tool)
        left = fit.law.remaining(JobEffect.learn(fit.law, tools), tool, future, tool.wear_um, 300) @ ASSUMED
        assert tool.age[3] + left[3] == pytest.approx(life_min(speed), rel=tolerance)


def test_taking_a_tool_out_of_the_sums_is_nearly_a_fit_without_it():
    tools, surveyed, fit = fitted(1.1)
    again = fit_law(surveyed, tools[1:], [Role("speed", 3.5, 2.4)]).law
    np.testing.assert_allclose(fit.without[0].wear_um(np.array([0.5, 2])), again.wear_um(np.array([0.5, 2])), rtol=0.01)


def test_twice_the_pace_halves_the_life_left():
    (tool, *_), _, fit = fitted(1.1)
    jobs, usual = JobEffect.learn(fit.law, []), FutureCuts(tool.durations[:, None], tool.conditions[:, None])
    faster = FutureCuts(usual.durations, usual.conditions + np.log(2) / fit.law.exponents)
    slow, fast = (fit.law.remaining(jobs, tool, future, tool.wear_um, 300) for future in (usual, faster))
    np.testing.assert_allclose(fast, slow / 2)
