"""Public datasets, from the files as published."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fedwear.datasets.catalogue import KINDS, import_dataset
from fedwear.datasets.vicomtech import COLUMNS
from fedwear.shop.matwi import QUIRKS, write_matwi
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.recordings import read_recording
from fedwear_common.errors import UserError
from fedwear_common.signals.crops import has_sound_photo


def by_cut(site):
    return {(tool.name, cut.number): cut for tool, cut in site.cuts()}


def signals(cut):
    return dict(zip((each.name for each in cut.recording.channels), read_recording(cut.recording).samples, strict=True))


@pytest.mark.parametrize("kind", ["nasa", "nuaa"])
def test_the_publishers_files_give_the_values_of_the_prepared_folder(data, kind, tmp_path):
    imported = by_cut(import_dataset(kind, data / "native" / kind, tmp_path / "site").site)
    prepared = by_cut(load_site(data / kind))
    shared = imported.keys() & prepared.keys()
    assert any(imported[key].recording for key in shared)
    for key in shared:
        own, known = imported[key], prepared[key]
        assert (own.wear_um, own.parameters) == (pytest.approx(known.wear_um), known.parameters)
        if own.recording:
            assert own.cutting_time_min == pytest.approx(known.cutting_time_min, abs=0.01)
            for name, samples in signals(known).items():
                np.testing.assert_allclose(signals(own)[name][: len(samples)], samples, rtol=1e-5, atol=1e-6)


def facts(site):
    """Each tool without its cuts. A prepared folder's other columns are labels of a tool that has a single cut."""
    return [replace(tool, cuts=(), labels={"site": tool.labels["site"]}) for tool in site.tools]


@pytest.mark.slow
def test_vicomtechs_table_gives_the_prepared_folder_which_is_rounded_to_seven_digits(data, tmp_path):
    imported = import_dataset("vicomtech", data / "native/vicomtech", tmp_path / "site").site
    prepared = load_site(data / "vicomtech")
    assert replace(imported, tools=()) == replace(prepared, tools=())
    assert facts(imported) == facts(prepared)
    for (_, own), (_, known) in zip(imported.cuts(), prepared.cuts(), strict=True):
        assert (own.number, own.parameters) == (known.number, known.parameters)
        assert (own.cutting_time_min, own.wear_um) == pytest.approx((known.cutting_time_min, known.wear_um))
        assert own.features == pytest.approx(known.features)


@pytest.mark.parametrize("table", ["excel/tool_life_metadata.xlsx", "wear_logs/semicolon_decimal_comma_metadata.csv"])
def test_each_form_of_piecuchs_table_gives_the_prepared_folder(data, table, tmp_path):
    imported = import_dataset("piecuch", data / "formats" / table, tmp_path / "site").site
    prepared = load_site(data / "piecuch-lives")
    assert replace(imported, tools=()) == replace(prepared, tools=())
    assert facts(imported) == facts(prepared)
    assert by_cut(imported) == by_cut(prepared)


def write_vicomtech(path, wear_um):
    rows = [{"tool": tool, "Vb": value} for tool, values in wear_um.items() for value in values]
    features = pd.DataFrame(np.arange(len(rows))[:, None] + np.arange(len(COLUMNS)) / 1000, columns=COLUMNS)
    features.join(pd.DataFrame(rows)).to_csv(path, index=False)


def test_vicomtech_keeps_only_the_corners_of_its_wear_as_readings(tmp_path):
    rounded, jumping = [0, 3.333, 6.667, 10, 11, 12], [40, 42, 44, 90, 91, 92]
    write_vicomtech(tmp_path / "Dataset_Machine_tool_wear.csv", {9: jumping, 3: rounded})
    imported = import_dataset("vicomtech", tmp_path, tmp_path / "site")
    new, worn = imported.site.tools
    assert [cut.wear_um for cut in new.cuts] == [None, None, None, 10, None, 12]
    assert [cut.wear_um for cut in worn.cuts] == [40, None, None, 90, None, 92]
    assert (new.name, new.prior_time_min, worn.name, worn.prior_time_min) == ("T03", 0, "T09", None)
    assert (new.cuts[-1].cutting_time_min, new.cuts[-1].features["AE_C_0_1"]) == pytest.approx((0.1, 11.004))
    assert imported.notes[-1].endswith(": T09.")


def test_a_gap_in_vicomtechs_wear_is_refused_since_it_would_hide_a_corner(tmp_path):
    write_vicomtech(tmp_path / "renamed.csv", {3: [0, None, 2]})
    with pytest.raises(UserError, match="a number is missing"):
        import_dataset("vicomtech", tmp_path / "renamed.csv", tmp_path / "site")


PIECUCH = (
    "ToolIndex;CycleToFailure;MillingToolType;ADOC [mm];RDOC [mm];HardnessMean [HRC];ToolHolderLength [mm];"
    "ToolDiameter [mm]\n"
)


def test_piecuchs_cuts_follow_the_cycles_left_despite_gaps_disorder_and_a_repeated_count(tmp_path):
    cycles = [(2, 0, 40), (2, 5, 35), (2, 1, 38), (2, 1, 39), (101, 3, 30), (101, 2, 31)]
    rows = "".join(f"{tool};{left};2;5;4,5;{hardness};80;10\n" for tool, left, hardness in cycles)
    (tmp_path / "metadata.csv").write_text(PIECUCH + rows)
    imported = import_dataset("piecuch", tmp_path, tmp_path / "site")
    whole, cut_short = imported.site.tools
    assert [(cut.number, cut.parameters["hardness_hrc"]) for cut in whole.cuts] == [(1, 35), (4, 38), (5, 39), (6, 40)]
    assert whole.cuts[0].parameters == {"ap_mm": 5, "ae_mm": 4.5, "hardness_hrc": 35, "holder_mm": 80, "maker": "type2"}
    assert (whole.end_reason, whole.readings, cut_short.end_reason) == ("broken", 0, None)
    assert "T002" in imported.notes[0]


def test_a_point_groups_thousands_in_a_table_with_decimal_commas(tmp_path):
    (tmp_path / "metadata.csv").write_text(PIECUCH + "2;1.200;2;5;4,5;36;80;10\n2;0;2;5;4,5;36;80;10\n")
    (tool,) = import_dataset("piecuch", tmp_path, tmp_path / "site").site.tools
    assert [cut.number for cut in tool.cuts] == [1, 1201]

    (tmp_path / "metadata.csv").write_text(PIECUCH + "2;1.200;2;5;4,5;36.5;80;10\n")
    with pytest.raises(UserError, match="ambiguous"):
        import_dataset("piecuch", tmp_path, tmp_path / "mixed")


def test_a_row_of_totals_is_not_taken_for_a_tool(tmp_path):
    (tmp_path / "metadata.csv").write_text(PIECUCH + "2;1;2;5;8;36;80;10\n2;0;2;5;8;36;80;10\n4;1;4;10;16;72;160;20\n")
    with pytest.raises(UserError, match=r"row 4.*no tool type 4"):
        import_dataset("piecuch", tmp_path, tmp_path / "site")


@pytest.mark.parametrize(("kind", "cause"), [("piecuch", "has no rows"), ("vicomtech", "and 136 more")])
def test_an_empty_table_or_another_datasets_is_refused(kind, cause, tmp_path):
    (tmp_path / "table.csv").write_text(PIECUCH.replace("ToolIndex", "tool;ToolIndex"))
    with pytest.raises(UserError, match=cause):
        import_dataset(kind, tmp_path / "table.csv", tmp_path / "site")


@pytest.fixture(scope="module")
def matwi(tmp_path_factory):
    write_matwi(download := tmp_path_factory.mktemp("download"), sets=range(1, 18))
    return download, import_dataset("matwi", download, tmp_path_factory.mktemp("site")).site


def test_matwi_gets_the_papers_split_and_sites(matwi):
    tools = {tool.name: tool for tool in matwi[1].tools}
    assert [name for name in tools if tools[name].split == "test"][:3] == ["set04", "set09", "set13"]
    assert [name for name in tools if tools[name].split == "validation"] == ["set03", "set06", "set12"]
    assert [name for name in tools if tools[name].labels.get("site") == "A"] == ["set01", "set05", "set07"]
    assert list(tools)[-2:] == ["set17a", "set17b"]
    assert all(tool.crop for tool in tools.values())


def test_matwis_quirks_lose_nothing_else(matwi):
    download, site = matwi
    cuts = {name: by_cut(site)[f"set{number:02}", row] for name, (number, row) in QUIRKS.items()}
    assert [name for name, cut in cuts.items() if cut.photo is None] == ["no photo", "photo listed twice"]
    assert [name for name, cut in cuts.items() if cut.recording is None] == ["no recording"]
    assert [name for name, cut in cuts.items() if cut.wear_um is None] == ["no reading"]
    unsound = [cut for tool, cut in site.cuts() if cut.photo and not has_sound_photo(tool, cut, 64)]
    assert unsound == [cuts["black"], cuts["blurred"]]
    assert sum(cut.wear_um or 0 for _, cut in site.cuts()) == pytest.approx(
        pd.read_csv(download / "labels.csv")["wear"].sum()
    )


def test_large_files_are_linked(matwi):
    assert all(cut.recording.path.stat().st_nlink == 2 for _, cut in matwi[1].cuts() if cut.recording)


def test_archives_within_an_archive_give_the_same_as_folders(matwi, tmp_path):
    write_matwi(tmp_path / "files", sets=[1, 4])
    for name in ("Set1", "Set4"):
        shutil.make_archive(tmp_path / "files" / name, "zip", tmp_path / "files", name)
        shutil.rmtree(tmp_path / "files" / name)
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "files")
    imported = import_dataset("matwi", archive, tmp_path / "site")
    assert [tool.name for tool in imported.site.tools] == ["set01", "set04"]
    assert "Left out sets 2, 3, 5" in imported.notes[0]
    for key, cut in by_cut(imported.site).items():
        known = by_cut(matwi[1])[key]
        assert (cut.wear_um, cut.photo and cut.photo.read_bytes()) == (
            known.wear_um,
            known.photo and known.photo.read_bytes(),
        )


def test_phm2010_takes_the_worst_flute_and_keeps_cutters_without_readings(tmp_path):
    samples = np.random.default_rng(0).normal(size=(100, 7)).round(3)
    for cutter in (1, 2):
        (folder := tmp_path / "download" / f"c{cutter}" / f"c{cutter}").mkdir(parents=True)
        for cut in (1, 2):
            np.savetxt(folder / f"c_{cutter}_{cut:03}.csv", samples * cut, delimiter=",")
    (tmp_path / "download/c1/c1_wear.csv").write_text("cut,flute_1,flute_2,flute_3\n1,32.3,48.9,37.7\n2,50,49,38\n")
    cuts = by_cut(import_dataset("phm2010", tmp_path / "download", tmp_path / "site").site)
    assert [cut.wear_um for cut in cuts.values()] == [48.9, 50, None, None]
    np.testing.assert_allclose(read_recording(cuts["c2", 2].recording).samples.T, 2 * samples, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_wrong_download_is_refused_and_leaves_nothing(kind, tmp_path):
    (tmp_path / "download").mkdir()
    with pytest.raises(UserError, match="download"):
        import_dataset(kind, tmp_path / "download", tmp_path / "site")
    assert [path.name for path in tmp_path.iterdir()] == ["download"]
