import os
from pathlib import Path

import pytest

from fedwear_client.onboarding.naming import place_files
from fedwear_common.errors import UserError


def place(names, logged=(), folder=Path(), **options):
    paths = [folder / f"{name}.csv" for name in names.split()]
    keys = place_files(folder, paths, set(logged), **options)
    return " ".join("{}:{}".format(*keys[path]) if path in keys else "-" for path in paths)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("rec/c01_r01 rec/c01_r10 rec/c02_r02", "c01:1 c01:10 c02:2"),
        ("W1/01 W1/02 W10/01", "W1:1 W1:2 W10:1"),
        ("c1/c1/c_1_001 c1/c1/c_1_002 c4/c4/c_4_001", "c1:1 c1:2 c4:1"),
        ("cut1_tool7 cut2_tool7 cut1_tool8", "tool7:1 tool7:2 tool8:1"),
        ("A_Schnitt1_ap2 A_Schnitt2_ap3 B_Schnitt1_ap2", "A:1 A:2 B:1"),
        ("drill_1_50kHz drill_2_50kHz", "drill:1 drill:2"),
        ("T1_2024-03-02_08-00-00 T1_2024-03-01_17-30-00 T2_2024-03-05_08-00-00", "T1:2 T1:1 T2:1"),
        ("T1/01.04.2024_0800 T1/30.03.2024_0900 T1/30.03.2024_0800", "T1:3 T1:2 T1:1"),
        ("T7_20240302_080000 T7_20240301_173000", "T7:2 T7:1"),
        ("T1_1 T1_2 T1_2(2) T2_1(2) T2_2", "T1:1 T1:2 - T2:1 T2:2"),
        ("T1(1) T1(3) T2(1)", "T1:1 T1:3 T2:1"),
        ("mill/b mill/a drill/a", "mill:2 mill:1 drill:1"),
    ],
)
def test_tool_and_cut_come_from_the_names(names, expected):
    assert place(names) == expected


def test_the_log_decides_between_readings_and_gives_the_tools_their_names():
    assert place("1_7 2_7 1_8", [("007", 1), ("007", 2), ("008", 1)]) == "007:1 007:2 008:1"


def test_a_pattern_is_followed_to_the_letter():
    assert place("x/3-A-raw x/4-A-raw x/3-A-filtered", pattern="{cut}-{tool}-raw") == "A:3 A:4 -"
    with pytest.raises(UserError, match="makes both"):
        place("3-A-raw 3-A-filtered", pattern="{cut}-{tool}-*")


def test_files_can_be_ordered_by_when_they_were_saved(tmp_path):
    for name, time_s in (("A_1", 2000), ("A_2", 1000)):
        (tmp_path / f"{name}.csv").touch()
        os.utime(tmp_path / f"{name}.csv", (time_s, time_s))
    assert place("A_1 A_2", folder=tmp_path, by_time=True) == "A:2 A:1"
