"""The watched folder reads a name as `init` does."""

import random
from pathlib import Path

import pytest

from fedwear_client.onboarding.naming import place_files
from fedwear_client.sources.naming import Named, NameReader
from fedwear_common.data.file_names import CutKey
from fedwear_common.errors import UserError

SITE = Path("/shop/site")


def reader_after_init(names, logged=(), **options):
    keys = place_files(SITE, [SITE / f"{name}.csv" for name in names], set(logged), **options)
    return NameReader(dict(sorted(keys.items(), key=lambda each: each[1])))


@pytest.mark.parametrize(
    "placed",
    [
        "",
        "T1_001 T1_002 T2_001",
        "rec/force_T1_001 rec/force_T1_002 rec/force_T2_001",
        "W1/01 W1/02 W2/01",
        "T1_2024-03-01 T1_2024-03-02 T2_2024-03-03",
        "Messung_1 Messung_2",
        "a b c",
    ],
)
@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("T12_5.csv", Named("T12", 5)),
        ("T12/5.csv", Named("T12", 5)),
        ("T12/cut-005.csv", Named("T12", 5)),
        ("T12/t12_5.csv", Named("T12", 5)),
        ("T12_5 - Copy (2).csv", Named("T12", 5)),
        ("T12_cut5_force.csv", Named("T12", 5)),
        ("T12_2030-01-31_Schnitt5.csv", Named("T12", 5)),
        ("T12.csv", Named("T12", None)),
        ("T12/anything.csv", Named("T12", None)),
        ("T12/take_5.csv", Named("T12", None)),
        ("T12 2030-01-31 1200.csv", Named("T12", None)),
        ("T12_2_001.csv", Named("T12_2", 1)),
        ("T13/run_1.csv", Named("T13", 1)),
        ("T13_cut1_force.csv", Named("T13", 1)),
    ],
)
def test_the_documented_names_hold_however_the_site_names_its_own_files(placed, name, named):
    assert reader_after_init(placed.split()).read(Path(name), ["T1", "T2", "T12", "W1", "W2"]) == named


def test_a_name_without_a_tool_is_refused():
    with pytest.raises(UserError, match="that of no tool"):
        reader_after_init(["T1_1", "T1_2", "T2_1"]).read(Path("scan.csv"), ["T1", "T2"])


def test_tools_keep_the_names_that_the_log_gave_them():
    logged = [CutKey("case 1", 1), CutKey("case 1", 2), CutKey("case 2", 1)]
    reader, tools = reader_after_init(["c01_r01", "c01_r02", "c02_r01"], logged), ["case 1", "case 2", "case 3"]
    assert reader.read(Path("c01_r07.csv"), tools) == Named("case 1", 7)
    assert reader.read(Path("c03_r02.csv"), tools) == Named("case 3", 2)


def test_a_tool_that_has_the_whole_name_keeps_its_files():
    reader = reader_after_init(["force_T1_1", "force_T1_2", "force_T2_1"])
    assert reader.read(Path("force_T3_2.csv"), ["T1", "T2", "force_T3"]) == Named("force_T3", 2)


def test_a_serial_number_that_init_was_told_to_ignore_is_no_cut_but_a_note_has_one():
    reader = reader_after_init(["T1_1041", "T1_1042", "T2_1043"], pattern="{tool}_*")
    assert reader.read(Path("T1_1044.csv"), ["T1", "T2"]) == Named("T1", None)
    assert reader.read(Path("T1_3.json"), ["T1", "T2"], needs_cut=True) == Named("T1", 3)


def random_scheme(rng):
    """A template for names, and four tools."""
    gap = rng.choice("_ ")
    cut = rng.choice(["", "cut", "Schnitt", "run" + gap, "r"]) + rng.choice(["{cut}", "{cut:03}"])
    date = rng.choice(["2030-01-{cut:02}", "{cut:02}.02.2030_0815", "203003{cut:02}T081500"])
    counter = rng.choice([[cut], [cut], [date], [cut, date], [date, cut]])
    folders = rng.choice(["", "", "data/", "{tool}/", "line 2/{tool}/"])
    tool = [] if "{tool}" in folders and rng.random() < 0.5 else ["{tool}"]
    before, after = rng.choice([[], ["force"], ["DMU50", "raw"]]), rng.choice([[], ["force"], ["50kHz"]])
    tools = rng.choice(["T1 T2 T10 T11", "c01 c02 c03 c04", "mill drill reamer tap", "WZ-7 WZ-8 WZ-9 WZ-12"])
    return folders + gap.join([*before, *tool, *counter, *after]), tools.split()


@pytest.mark.parametrize("seed", range(10))
def test_a_delivered_file_lands_where_init_would_have_put_it(seed):
    rng = random.Random(seed)
    for _ in range(40):
        template, (*tools, new) = random_scheme(rng)
        cuts = [CutKey(tool, cut) for tool in tools for cut in range(1, rng.randint(3, 12))]
        names = [template.format(**key._asdict()) for key in cuts]
        reader = reader_after_init(names, cuts)
        for key in (CutKey(tools[0], max(cut for tool, cut in cuts if tool == tools[0]) + 1), CutKey(new, 1)):
            name = template.format(**key._asdict())
            paths = [SITE / f"{each}.csv" for each in (*names, name)]
            assert place_files(SITE, paths, set(cuts))[paths[-1]] == key, template
            for delivered in (name, name.removeprefix("data/").removeprefix("line 2/") + " - Copy"):
                named = reader.read(Path(f"{delivered}.csv"), tools)
                is_next = named.cut is None and key.tool != new
                assert (named.tool, key.cut if is_next else named.cut) == key, delivered
