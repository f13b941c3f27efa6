import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from fedwear_common.data.digest import digest, site_from_json, site_to_json
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.site import Channel, Cut, Source, Tool
from fedwear_common.errors import UserError

SENSORS = 'sample_rate_hz = 100\n[channels]\nFx = { kind = "force", unit = "N" }\n'
FULL = {
    "toml": f'name = "works"\nwear_limit_um = 250\nparameters = ["ap_mm", "material"]\nfeatures = ["rms"]\n{SENSORS}',
    "cuts": "tool,cut,cutting_time_min,wear_um,wear_type,recording,start_s,photo,ap_mm,material,rms,site,hall,shift\n"
    "T10,1,2,,,,,,,1.2379,,B,west,early\n"
    "T2,5,4.5,80,Flank + Adhesion,a.csv,3,p.jpg,1.5,NA,-0.25,A,east,early\n"
    "T2,1,1,,,,,,,,,A,east,late\n",
    "tools": 'tool,tool_type,diameter_mm,teeth,crop,prior_time_min\nT2,drill,8,2,"1, 2, 30, 40",unknown\n',
}


def test_reads_every_kind_of_column(site_of, tmp_path):
    site = site_of(**FULL)
    source = Source(tmp_path / "a.csv", (Channel("Fx", "force", "N"),), 100, start_s=3)
    inputs = {"parameters": {"ap_mm": 1.5, "material": "NA"}, "features": {"rms": -0.25}}
    cuts = (Cut(1, 1), Cut(5, 4.5, 80, "flank+adhesion", source, tmp_path / "p.jpg", **inputs))
    facts = {"teeth": 2, "crop": (1, 2, 30, 40), "prior_time_min": None, "labels": {"site": "A", "hall": "east"}}
    assert site.tools[0] == Tool("T2", cuts, "drill", 8, **facts)
    assert site.tools[1].cuts[0].parameters == {"material": "1.2379"}
    assert (site.name, site.wear_limit_um, site.tools[1].prior_time_min) == ("works", 250, 0)


def test_a_snapshot_loses_nothing(site_of):
    site = site_of(**FULL)
    assert site_from_json(site_to_json(site)) == site
    with pytest.raises(UserError, match="newer"):
        site_from_json(site_to_json(site).replace(b'"format":1', b'"format":2'))


def test_the_digest_follows_values_and_content_but_not_the_place(site_of, tmp_path, tmp_path_factory):
    (tmp_path / "a.csv").write_text("Fx\n1\n")
    site = site_of(**FULL)
    first = digest(site)
    assert digest(load_site(shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy") / "other"))) == first
    assert digest(site_from_json(site_to_json(site))) == first
    assert digest(replace(site, wear_limit_um=251)) != first
    (tmp_path / "a.csv").write_text("Fx\n2\n")
    assert digest(site) != first


def test_loading_imports_no_heavy_library(site_of, tmp_path):
    site_of(**FULL)
    code = "import sys; from fedwear_common.data.folder.loading import load_site; load_site('.'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not {"numpy", "pandas", "pyarrow", "scipy", "h5py"} & set(modules.stdout.split())


def test_every_mistake_is_told_at_once(refusal):
    message = refusal("tool,cut,wear_um\nA,x,50\nA,2,much\n", "wear_limt_um = 300", tools="tool,teeth\nA,0\n")
    assert "line 1, wear_limt_um: there is no such setting. Did you mean 'wear_limit_um'?" in message
    assert all(place in message for place in ("cuts.csv, row 2", "cuts.csv, row 3", "tools.csv, row 2"))


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("wear_limit_um = 0.3", "0.3 mm is 300"),
        ("wear_limit_um = 0,3", "line 1"),
        ('sample_rate_hz = "10.000"', "plain number"),
        ("format = 2", "Upgrade fedwear"),
        (SENSORS + "wear_limit_um = 200", "line 4, channels.wear_limit_um: does not belong"),
        ('[channels]\nFx = "N"', "needs a kind"),
        ('parameters = ["wear_um"]', "has its own meaning"),
        ('parameters = ["feed"]', "no table has that column. Did you mean 'fed'?"),
        ('[columns]\nwear = "fed"', "Did you mean 'wear_um'?"),
        ('[[wear_logs]]\nfile = "logs\\neu.xlsx"', "write / in place of"),
        ('[[wear_logs]]\nfile = "log.xlsx"', "no such wear log"),
        ("", "names no channels"),
        (SENSORS + '[machines.M.channels]\nFx = { kind = "force", unit = "V" }', "force in V here, but force in N"),
    ],
)
def test_a_mistake_in_site_toml_is_named(refusal, toml, message):
    assert message in refusal("tool,cut,recording,fed\nA,1,a.csv,1\n", toml)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_site_toml_may_be_saved_by_notepad(site_of, encoding):
    site = site_of("tool,cut\nA,1\n", 'name = "Größe"\r\nwear_limit_um = "250"\r\n'.encode(encoding))
    assert (site.name, site.wear_limit_um) == ("Größe", 250)


def test_each_machine_has_its_own_channels_and_rate(site_of):
    toml = SENSORS + '[machines.DMU]\nsample_rate_hz = 400\nchannels.Fx = { kind = "force", unit = "kN", column = 2 }'
    first, second = site_of("tool,cut,recording,machine\nA,1,a.csv,dmu\nA,2,b.csv,old\n", toml).tools[0].cuts
    assert (first.machine, first.recording.sample_rate_hz, second.recording.sample_rate_hz) == ("DMU", 400, 100)
    assert first.recording.channels == (Channel("Fx", "force", "kN", "2"),)


def test_without_a_rate_or_unit_the_files_give_their_units_too(site_of):
    cuts, head = "tool,cut,recording\nA,1,a.csv\nA,2,b.csv\nA,3,b.csv\n", "t,Fx [%s]\n0,1\n0.01,2\n"
    site = site_of(cuts, 'channels.Fx.kind = "force"', a=head % "kN", b=head % "N")
    assert [cut.recording.channels[0].unit for _, cut in site.cuts()] == ["kN", "N", "N"]
    assert site.channels == (Channel("Fx", "force", "N"),)


def test_without_a_rate_each_file_gives_its_own_and_a_broken_one_stops_nothing(site_of, refusal):
    toml, cuts = SENSORS.partition("\n")[2], "tool,cut,recording\nA,1,a.csv\nA,2,b.csv\nA,3,gone.csv\n"
    site = site_of(cuts, toml, a="t,Fx\n0,1\n0.01,2\n", b="t,Fx\n0,1\n0.005,2\n")
    assert [cut.recording.sample_rate_hz for _, cut in site.cuts()] == [100, 200, 100]
    assert "gives no sample_rate_hz" in refusal(cuts, toml, a="Fx\n1\n", b="Fx\n1\n")


@pytest.mark.parametrize(
    "written", ["Rec\\Cut 1.CSV", "./rec/cut 1.csv", "D:\\Jobs\\rec\\cut 1.csv", "\\\\nas\\rec\\cut 1.csv"]
)
def test_a_windows_path_finds_its_file(site_of, tmp_path, written):
    (tmp_path / "rec").mkdir()
    (tmp_path / "rec/cut 1.csv").touch()
    site = site_of(f"tool,cut,recording\nA,1,{written}\n", SENSORS)
    assert site.tools[0].cuts[0].recording.path == tmp_path / "rec/cut 1.csv"


OWN_LOG = """\
Verschleißprotokoll;;;;;;

Werkzeug;Schnitt;Dauer;VB [in];;Werkstoff;Tiefe [µm]
;;;1;2;;
007;1;0:01:30;0,002;0,004;STAHL;1500
;2;90;0,006;-;Guss;1500
"""
MAPPING = """\
parameters = ["material", "ap_mm"]
categories.material = { Stahl = "steel" }
[[wear_logs]]
file = "log.csv"
[wear_logs.columns]
tool = { column = "Werkzeug", fill_down = true }
cut = "Schnitt"
cutting_time_min = { column = "Dauer", unit = "s", per_cut = true }
wear_um = { column = "VB", edges = "%s" }
material = "Werkstoff"
ap_mm = "Tiefe"
photo = { value = "photos/{Schnitt:03}.jpg" }
"""


@pytest.mark.parametrize(("edges", "first_um"), [("worst", 101.6), ("mean", 76.2)])
def test_a_shops_own_log_is_read_in_place_and_joined_with_the_cuts(site_of, edges, first_um):
    cuts = site_of("tool,cut\n007,3\n007,1\n", MAPPING % edges, log=OWN_LOG.encode("cp1252")).tools[0].cuts
    assert [cut.wear_um for cut in cuts] == [pytest.approx(first_um), 152.4, None]
    assert [cut.cutting_time_min for cut in cuts] == [1.5, 3, None]
    assert [cut.parameters.get("material") for cut in cuts] == ["steel", "Guss", None]
    assert (cuts[0].parameters["ap_mm"], cuts[1].photo.name) == (1.5, "002.jpg")


def test_tables_that_disagree_are_refused(refusal):
    assert "'007' looks like '7'" in refusal("tool,cut\n7,1\n", MAPPING % "worst", log=OWN_LOG)
    assert "has wear_um 101.6 here, but 90" in refusal("tool,cut,wear_um\n007,1,90\n", MAPPING % "worst", log=OWN_LOG)


def test_a_parameter_can_be_scaled_and_a_slip_in_it_is_no_category(site_of, refusal):
    toml = 'parameters = ["feed"]\n[columns]\nfeed = { column = "f", factor = 25.4 }'
    assert site_of("tool,cut,f\nA,1,0.01\n", toml).tools[0].cuts[0].parameters == {"feed": 0.254}
    assert "row 3, column C (f): 'O.2' is not a number" in refusal("tool,cut,f\nA,1,0.1\nA,2,O.2\nA,3,0.1\n", toml)
