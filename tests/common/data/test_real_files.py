"""Files from real instruments and shops. Expected values are read off the files, or come from another library."""

import csv
import shutil

import numpy as np
import pandas as pd
import pytest
from nptdms import TdmsFile

from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.recordings import describe, read_recording
from fedwear_common.data.site import Channel, Source
from fedwear_common.models.alone import train_alone
from fedwear_common.models.estimate import estimate
from fedwear_common.task.task import Task


def read(path):
    layout, rate_hz = describe(path)
    channels = tuple(Channel(layout.column(index), "other") for index in layout.measured)
    return read_recording(Source(path, channels, rate_hz)), [layout.signals[index].unit for index in layout.measured]


@pytest.mark.parametrize(
    ("name", "rate_hz", "units", "count", "last"),
    [
        ("short", 25600, ["Newtons", "m/s^2"], 10, [0.680572, 1.212775]),
        ("no_decimal_separator", 4000, ["g"] * 3, 4, [0.059248, -0.021172, -0.009433]),
        ("with_empty_fields", 1000, [None] * 3, 7, [-0.020074, 7.254639, -0.020074]),
    ],
)
def test_lvm(data, name, rate_hz, units, count, last):
    recording, stated = read(data / f"formats/lvm/{name}.lvm")
    assert (recording.sample_rate_hz, stated, recording.samples.shape[1]) == (rate_hz, units, count)
    assert recording.samples[:, -1].tolist() == last


@pytest.mark.parametrize(("name", "rate_hz"), [("raw1", 50000), ("raw_timestamps", 1000)])
def test_tdms(data, name, rate_hz):
    recording, _ = read(path := data / f"formats/tdms/{name}.tdms")
    assert recording.sample_rate_hz == rate_hz
    np.testing.assert_array_equal(recording.samples, TdmsFile.read(path).as_dataframe().to_numpy().T)


def test_the_qit_cemc_log_needs_only_a_mapping(data, site_of):
    path = data / "formats/wear_logs/qit_cemc_tool_wear.csv"
    columns = 'tool = { value = "mill" }\ncut = "Cycle"\nwear_um = { column = "Side teeth / Vbmax", edges = "worst" }'
    site = site_of(toml=f"[[wear_logs]]\nfile = '{path}'\n[wear_logs.columns]\n{columns}")
    with path.open(encoding="utf-8-sig", newline="") as file:
        expected = [1000 * max(map(float, row[1:13:3])) for row in list(csv.reader(file))[4:]]
    assert [cut.wear_um for _, cut in site.cuts()] == pytest.approx(expected)
    assert len(expected) == 68


@pytest.mark.parametrize("name", ["wear_logs/semicolon_decimal_comma_metadata.csv", "excel/tool_life_metadata.xlsx"])
def test_a_polish_log_as_csv_and_as_workbook(data, site_of, name):
    features = ["HardnessMean", "RDOC", "CycleToFailureNormalized"]
    columns = 'columns = { tool = "ToolIndex", cut = { value = "{count}" }, diameter_mm = "ToolDiameter" }'
    site = site_of(toml=f"features = {features}\n[[wear_logs]]\nfile = '{data / 'formats' / name}'\n{columns}")
    table = pd.read_csv(data / "formats/wear_logs/semicolon_decimal_comma_metadata.csv", sep=";", decimal=",")
    expected = table.sort_values("ToolIndex", kind="stable")[["HardnessMean [HRC]", "RDOC [mm]", features[2]]]
    np.testing.assert_allclose([list(cut.features.values()) for _, cut in site.cuts()], expected, atol=1e-8)


def german(table, folder):
    table = table.assign(wear_um=table.wear_um / 1000, recording=table.recording.str.replace("/", "\\").str.upper())
    text = table.rename(columns={"wear_um": "Wear [mm]"}).to_csv(sep=";", decimal=",", index=False)
    (folder / "cuts.csv").write_text(f"Verschleiß\n\n{text};;;\n", "cp1252", newline="\r\n")


def unicode_text(table, folder):
    table.sample(frac=1, random_state=0).to_csv(folder / "cuts.csv", sep="\t", encoding="utf-16", index=False)


def own_workbook(table, folder):
    seconds = 60 * table.groupby("tool").cutting_time_min.diff().fillna(table.cutting_time_min)
    own = {
        "Fräser": table.tool,
        "Dauer [s]": seconds,
        "VB1 [in]": table.wear_um / 25400,
        "VB2 [in]": table.wear_um / 5e4,
    }
    rest = table.drop(columns=["tool", "cutting_time_min", "wear_um"]).astype({"cut": str})
    rest.assign(**own).to_excel(folder / "log.xlsx", startrow=2, index=False)
    with (folder / "site.toml").open("a", encoding="utf-8") as file:
        file.write('[[wear_logs]]\nfile = "log.xlsx"\n[wear_logs.columns]\ntool = "Fräser"\n')
        file.write('cutting_time_min = { column = "Dauer", per_cut = true }\n')
        file.write('wear_um = { column = ["VB1", "VB2"], edges = "worst" }\n')


def text_recordings(table, folder):
    for path in table.recording:
        samples = pd.read_parquet(folder / path).astype(float).rename_axis("Zeit [ms]")
        samples.set_axis(4 * samples.index).to_csv(
            folder / path.replace("recordings/", "").replace("parquet", "csv"), sep=";", decimal=","
        )
    paths = table.recording.str.replace("recordings/", "").str.replace("parquet", "csv")
    table.assign(recording=paths).to_csv(folder / "cuts.csv", index=False)


def estimates(site):
    return [(each.tool, each.cut, each.wear_um, each.low_um) for each in estimate(train_alone(Task(), site), site)]


@pytest.mark.parametrize("save", [german, unicode_text, own_workbook, text_recordings])
@pytest.mark.parametrize("with_model", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_nasa_is_the_same_however_it_is_saved(data, tmp_path, save, with_model):
    table = pd.read_csv(data / "nasa/cuts.csv")
    shutil.copyfile(data / "nasa/site.toml", tmp_path / "site.toml")
    (tmp_path / "recordings").symlink_to(data / "nasa/recordings")
    save(table if with_model else table[table.tool.isin(["case06", "case16"])], tmp_path)
    site, clean = load_site(tmp_path), load_site(data / "nasa")
    if with_model:
        assert estimates(site) == estimates(clean)
        return
    clean = clean.with_tools(tool for tool in clean.tools if tool.name in ("case06", "case16"))
    for (_, cut), (_, original) in zip(site.cuts(), clean.cuts(), strict=True):
        assert vars(cut) | {"recording": None} == vars(original) | {"recording": None}
        np.testing.assert_array_equal(read_recording(cut.recording).samples, read_recording(original.recording).samples)
