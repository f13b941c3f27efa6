"""Every expected length here is worked out from the geometry."""

from math import acos, asin, hypot, pi, sqrt

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedwear_client.machining.nc.moves import XY, Move, arc_of_radius
from fedwear_common.errors import UserError

SQUARE = "G0 X-20. Y0\n{} D1 G1 X0\nY50.\nX50.\nY0\nX0\nG40 X-20."


@pytest.mark.parametrize(
    ("blocks", "length_mm"),
    [
        ("G1 X30. Y40.\nZ-5.\nG0 Z50.\nX0", 55),
        ("G91 G1 X10.\nX10.\nG90 X10.", 30),
        ("G20 G1 X2.", 50.8),
        ("G0 G1 X2.", 2),
        ("G2 X10. Y10. I10.", 5 * pi),
        ("G3 X10. Y10. I10.", 15 * pi),
        ("G2 X10. Y10. R10.", 5 * pi),
        ("G2 X10. Y10. R-10.", 15 * pi),
        ("G3 X10. Y10. R10.", 5 * pi),
        ("G3 X20. R10.", 10 * pi),
        ("G2 I10.\nJ-5.", 30 * pi),
        ("G3 X0 Y0 Z-4. J10.", hypot(20 * pi, 4)),
        ("G18 G2 X10. Z10. K10.", 5 * pi),
        ("G18 G2 X10. Z10. I10.", 15 * pi),
        ("G19 G2 Y10. Z10. J10.", 5 * pi),
        ("G0 X5.\nG90.1 G3 X0 Y5. I0 J0", 2.5 * pi),
        ("G1 X1.\nG4 X9.\nG4 P500\nX2.", 2),
        ("G0 Z20.\nG81 Z-10. R2.\nX10.\nY10.\nG80\nX50.", 36),
        ("G0 Z20.\nG83 Z-10. R2. Q3.\nX10. Z-20.", 34),
        ("G0 Z20.\nG84 Z-10. R2.", 24),
        ("G0 Z20.\nG85 Z-10. R2.", 24),
        ("G0 Z20.\nG82 Z-10. R2. P100 K0\nX5.", 12),
        ("G0 Z20.\nG91 G81 X10. Z-12. R-18. K4", 48),
        ("G0 Z20.\nG98 G81 Z-10. R2.\nG1 Z0", 12 + 20),
        ("G0 Z20.\nG99 G81 Z-10. R2.\nG1 Z0", 12 + 2),
        ("G52 X100.\nG1 X0", 100),
        ("G92 X100.\nG1 X90.", 10),
        ("G10 L2 P1 X-300. Y0 Z0\nG10 L2 P2 X-200. Y0 Z0\nG0 X0 Y0 Z0\nG55 G1 X0", 100),
        ("G1 X1.\nG91 G10 L2 P1 X50.\nG90 X1.", 51),
        ("G55 G0 X5. Y0 Z0\nG1 X7.\nG54.1 P3 G0 X0 Y0 Z0\nG1 X1.", 3),
        ("G91 G28 Z0\nG90 G43 H1 G0 Z5.\nG1 Z-1.\nG53 G0 X-500.", 6),
        ("G5.1 Q1 R5\nG187 P1 E.01\nG0 A90.\nG1 X3. A90.", 3),
    ],
)
def test_feed_length(run, blocks, length_mm):
    (tool,) = run(blocks).tools
    assert tool.feed_length_mm == pytest.approx(length_mm)
    assert tool.cutting_time_min == pytest.approx(length_mm / 100)


@pytest.mark.parametrize(
    ("blocks", "time_min"),
    [
        ("G20 G1 X2. F10.", 0.2),
        ("G95 G1 X50. F.2", 0.25),
        ("G93 G1 X50. F4.\nX51. F2.", 0.75),
        ("G1 X100.\nX200. F400.", 1.25),
        ("G0 Z5.\nM29 S500\nG95 G84 Z-15. R5. F1.25", 40 / 625),
    ],
)
def test_cutting_time(run, blocks, time_min):
    assert run(blocks).tools[0].cutting_time_min == pytest.approx(time_min)


@pytest.mark.parametrize(
    ("blocks", "length_mm"),
    [
        (SQUARE.format("G41"), 15 + 55 + 60 + 60 + 55 + hypot(20, 5)),
        (SQUARE.format("G42"), 25 + 45 + 40 + 40 + 45 + hypot(20, 5)),
        ("G41 D1 G1 X20.\nG3 I-20.\nG40 G1 X0", 15 + 30 * pi + 15),
        ("G42 D1 G1 X20.\nZ-2.\nG3 I-20.\nG40 G1 X0", 25 + 2 + 50 * pi + 25),
        # Around the end of a rib: on by one radius, across, and back.
        ("G0 X-9. Y5.\nG41 D1 G1 X0 Y0\nX30.\nX0\nG40 X-9. Y-5.", 9 + 35 + 10 + 35 + 9),
        # A line meets an arc in an inside corner: y = 5 crosses the circle of radius 15.
        ("G0 X-9. Y5.\nG41 D1 G1 X0 Y0\nX20.\nG3 X0 Y20. I-20.\nG40 G1 Y0", 24 + sqrt(200) + 15 * acos(1 / 3)),
        # The tip of a lens: two circles of radius 15, whose centres are 20 apart.
        (
            "G41 D1 G1 X10.\nG3 X0 Y[SQRT[300]] I-20.\nX-10. Y0 R20.\nG40 G1 X0",
            10 + 30 * asin(sqrt(125) / 15),
        ),
    ],
)
def test_cutter_compensation_moves_the_centre(run, blocks, length_mm):
    assert run(blocks, radius_offsets=["D1=5"]).tools[0].feed_length_mm == pytest.approx(length_mm)


def test_a_program_may_set_its_own_offsets(run):
    summary = run("G10 L12 P1 R6.\nG10 L13 P1 R-1.\nG41 D1 G1 X20.\nG3 I-20.\nG40 G1 X0")
    assert summary.tools[0].feed_length_mm == pytest.approx(30 + 30 * pi)
    assert not summary.notes


def test_an_unknown_offset_gives_the_programmed_path_and_says_so(run):
    summary = run(SQUARE.format("G41"))
    assert summary.tools[0].feed_length_mm == pytest.approx(240)
    assert "line 7" in str(summary.notes[0])
    assert "--radius-offset 1=" in str(summary.notes[0])


def test_an_offset_that_does_not_fit_is_refused(run):
    with pytest.raises(UserError, match=r"line 7: a radius offset of 25 mm does not fit"):
        run("G41 D1 G1 X20.\nG3 I-20.\nG40 G1 X0", radius_offsets=["1=25"])


def test_a_readied_tool_cuts_only_after_m6(run):
    tools = run("T2\nG1 X10.\nM6\nT1\nX30.\nM6\nX70.").tools
    assert [(tool.tool, tool.feed_length_mm) for tool in tools] == [(1, 50), (2, 20)]


def test_cutting_parameters_are_those_of_most_of_the_time(run):
    layers = "\n".join(f"G1 Z-{depth} F60.\nX100. F800.\nY20.\nX0\nY0" for depth in (1.5, 3.0, 4.5))
    (tool,) = run("S4000\n" + layers, diameters=["T1=10"], teeth=["4"]).tools
    assert tool.feed_per_tooth_mm == pytest.approx(0.05)
    assert tool.cutting_speed_m_min == pytest.approx(40 * pi)
    assert (tool.depth_of_cut_mm, tool.lowest_z_mm, tool.removed_volume_mm3) == (1.5, -4.5, None)


def test_levels_in_different_places_are_no_depth_of_cut(run):
    assert run("G1 X10.\nG0 X90.\nZ-50.\nG1 X100.").tools[0].depth_of_cut_mm is None


def test_a_later_tool_removes_only_what_is_left(run):
    blocks = "(T1 D=10.)\n(T2 D=16.)\n(STOCK X10 Y-50 Z-9 TO X90 Y50 Z0)\nG1 Z-2.\nX100.\nT2 M6\nX0"
    first, second = run(blocks).tools
    assert first.removed_volume_mm3 == pytest.approx(80 * 10 * 2, rel=0.005)
    assert second.removed_volume_mm3 == pytest.approx(80 * 6 * 2, rel=0.005)
    assert first.depth_of_cut_mm == 2


def test_volume_is_unknown_after_a_tool_of_unknown_size(run):
    summary = run("G1 Z-2.\nT2 M6\nX10.\nT3 M6\nX20.", diameters=["1=4", "3=4"], stock="0")
    assert [tool.removed_volume_mm3 for tool in summary.tools] == [pytest.approx(8 * pi, rel=0.01), None, None]
    assert "T2" in str(summary.notes[-1])


def test_each_work_offset_holds_its_own_stock(run):
    (tool,) = run("G1 Z-2.\nG55 G0 X0 Y0 Z1.\nG1 Z-2.", diameters=["4"], stock="0").tools
    assert tool.removed_volume_mm3 == pytest.approx(16 * pi, rel=0.01)


@given(st.floats(-50, 50), st.floats(1, 50), st.floats(1.001, 20), st.booleans())
def test_the_short_and_the_long_arc_make_a_circle(x, y, stretch, clockwise):
    radius = stretch * hypot(x, y) / 2
    arcs = [arc_of_radius(sign * radius, 0, complex(x, y), XY, clockwise=clockwise) for sign in (1, -1)]
    short, long = (Move(1, (0, 0, 0), (x, y, 0), arc) for arc in arcs)
    assert short.length_mm < long.length_mm
    assert short.length_mm + long.length_mm == pytest.approx(2 * pi * radius)
    assert long.points()[-1] == pytest.approx((x, y, 0), abs=1e-6)
