"""Public datasets, from the files as published."""

import shutil

import numpy as np
import pandas as pd
import pytest

from fedwear.datasets.catalogue import import_dataset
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


@pytest.mark.parametrize("kind", ["matwi", "nasa", "nuaa", "phm2010", "turning"])
def test_a_wrong_download_is_refused_and_leaves_nothing(kind, tmp_path):
    (tmp_path / "download").mkdir()
    with pytest.raises(UserError, match="download"):
        import_dataset(kind, tmp_path / "download", tmp_path / "site")
    assert [path.name for path in tmp_path.iterdir()] == ["download"]
