from math import cos, pi, radians, sin, tan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedwear_client.machining.stock import Cutter, Pass, ShapeError, Stock, sweep

SOLID = Stock.below(0)


def volume(cutter, points, stock=SOLID):
    return sweep(stock, [[Pass(cutter, [np.array(points, dtype=float)])]])[0].volume_mm3


@pytest.mark.parametrize(
    ("cutter", "section_mm2", "hole_mm3"),
    [
        (Cutter(10), 10 * 8, pi * 25 * 8),
        (Cutter(10, 5), 10 * 3 + pi * 25 / 2, pi * 25 * 3 + 2 / 3 * pi * 125),
        # Pappus: the corner's quarter disc, turned about the axis.
        (Cutter(10, 2), 80 - 2 * (4 - pi), pi * 25 * 6 + pi * 9 * 2 + pi * 2 * pi * (3 + 8 / (3 * pi))),
        (Cutter(10, point_angle_deg=118), 80 - 25 / tan(radians(59)), pi * 25 * (8 - 2 / 3 * 5 / tan(radians(59)))),
    ],
)
@pytest.mark.parametrize("angle", [0, 0.6])
def test_a_hole_and_a_slot_of_each_shape(cutter, section_mm2, hole_mm3, angle):
    plunge = [(0, 0, 5), (0, 0, -8)]
    assert volume(cutter, plunge) == pytest.approx(hole_mm3, rel=0.005)
    slot = [*plunge, (150 * cos(angle), 150 * sin(angle), -8)]
    assert volume(cutter, slot) == pytest.approx(hole_mm3 + 150 * section_mm2, rel=0.005)


def test_a_ramp_of_a_flat_tool_is_a_wedge_and_a_cylinder():
    for points in ([(0, 0, 0), (60, 0, -6)], [(60, 0, -6), (0, 0, 0)]):
        assert volume(Cutter(10), points) == pytest.approx(60 * 10 * 6 / 2 + pi * 25 * 6, rel=0.005)


def test_a_ramp_of_a_ball_equals_many_small_steps():
    stairs = np.linspace((0, 0, 0), (20, 0, -10), 400)
    plunges = [np.array([(x, y, 1), (x, y, z)]) for x, y, z in stairs]
    expected = sweep(SOLID, [[Pass(Cutter(10, 5), plunges)]])[0].volume_mm3
    assert volume(Cutter(10, 5), stairs[[0, -1]]) == pytest.approx(expected, rel=0.005)


def test_only_the_stock_is_cut():
    plate = Stock((0, 0, -3), (40, 40, 0))
    assert volume(Cutter(10), [(-20, 2, -9), (60, 2, -9)], plate) == pytest.approx(40 * 7 * 3, rel=0.005)
    assert volume(Cutter(10), [(-20, -9, -9), (60, -9, -9)], plate) == 0


@given(st.lists(st.tuples(st.floats(-30, 30), st.floats(-30, 30), st.floats(-9, 3)), min_size=2, max_size=4))
def test_a_second_pass_removes_nothing(points):
    path = np.array(points)
    first, second = sweep(SOLID, [[Pass(Cutter(8), [path]), Pass(Cutter(8), [path[::-1]])]])
    assert second.volume_mm3 <= 1e-3 * first.volume_mm3 + 1e-6


def test_a_tool_too_small_for_the_grid_is_refused():
    with pytest.raises(ShapeError, match="too small"):
        volume(Cutter(0.1), [(0, 0, -1), (900, 0, -1), (900, 900, -1)])
