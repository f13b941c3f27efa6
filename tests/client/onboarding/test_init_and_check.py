import numpy as np
import openpyxl
import pytest

from fedwear_client.onboarding.checkup import check_folder
from fedwear_client.onboarding.proposal import inventory_for, propose
from fedwear_client.onboarding.questions import Answers, Interview
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.site import Channel
from fedwear_common.errors import UserError

CUTS = [(tool, cut) for tool in (7, 12) for cut in (1, 2, 10)]


def record(path, header="", separator=",", mark=".", rate_hz=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = [*([np.arange(200) / rate_hz] if rate_hz else []), *np.random.default_rng(0).normal(50, 10, (2, 200))]
    rows = (separator.join(f"{value:.4f}".replace(".", mark) for value in row) for row in zip(*columns, strict=True))
    path.write_text(header + "\n".join(rows), "cp1252")


@pytest.fixture
def german_shop(tmp_path):
    folder = tmp_path / "Halle 2"
    for tool, cut in CUTS:
        record(folder / f"Messung/WKZ{tool}_Schnitt{cut}.csv", "Zeit;Fx;Spindel\ns;N;m/s²\n", ";", ",", 500)
    book = openpyxl.Workbook()
    book.active.append(["Verschleißprotokoll"])
    book.active.append(["Werkzeug", "Schnitt-Nr.", "Schnittzeit [s]", "VB 1 [mm]", "VB 2 [mm]", "Werkstoff", "Rest"])
    for tool, cut in CUTS:
        book.active.append([f"{tool:03}", cut, 90, 0.05 + cut / 100, 0.04, "<b>Guß</b>", 10 - cut])
    book.save(folder / "Verschleiß.xlsx")
    return folder


@pytest.fixture
def silent_shop(tmp_path):
    """Its files say as little about themselves as files can."""
    for tool, cut in CUTS:
        record(tmp_path / f"T{tool}/{cut}.txt")
    rows = "".join(f"T{tool},{cut},{0.01 + cut / 1000},{3 * cut}\n" for tool, cut in CUTS)
    (tmp_path / "log.csv").write_text(f"Tool,Pass,VB,Cutting time\n{rows}")
    return tmp_path


def set_up(folder, prompt=None, out=None, **flags):
    answers = Answers(**flags)
    proposal = propose(folder, out or folder, inventory_for(folder, out or folder, answers), answers, Interview(prompt))
    proposal.write()
    site = load_site(out or folder)
    assert site == proposal.findings.site
    return site


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_german_shop_needs_no_answer_and_loses_no_file(fedwear, german_shop, tmp_path):
    before = contents(german_shop)
    told = fedwear("init", german_shop, "--plot", tmp_path / "look.html", input="").stdout
    assert "2 tools, 6 cuts, 6 readings, 6 recordings" in told
    site = load_site(german_shop)
    assert site.channels == (Channel("Fx", "force", "N"), Channel("Spindel", "vibration", "m/s²"))
    assert site.parameters == ("material",)
    last = site.tools[0].cuts[-1]
    assert (site.tools[0].name, last.number, last.wear_um, last.cutting_time_min) == ("007", 10, 150, 4.5)
    assert (last.recording.path.name, last.recording.sample_rate_hz) == ("WKZ7_Schnitt10.csv", 500)
    page = (tmp_path / "look.html").read_text("utf-8")
    assert "Spindel (vibration)" in page
    assert "&lt;b&gt;Guß" in page

    after = contents(german_shop)
    assert before.items() < after.items()
    assert "never overwritten" in fedwear("init", german_shop, code=2).stderr
    assert contents(german_shop) == after


def test_asks_only_what_it_cannot_know_and_again_after_a_bad_answer(silent_shop):
    script = [("µm, mm or in", "in"), ("s, min or h", "min"), ("column '1'", "Fx:force:N"), ("column '2'", "skip")]
    script += [("sample rate", "10.000"), ("thousands", "10000"), ("worn out", "200")]

    def person(question, default):
        topic, answer = script.pop(0)
        assert topic in question
        return answer

    site = set_up(silent_shop, person)
    cut = site.tools[1].cuts[1]
    assert (script, site.wear_limit_um, site.channels) == ([], 200, (Channel("Fx", "force", "N", "1"),))
    assert (cut.wear_um, cut.cutting_time_min, cut.recording.sample_rate_hz) == (304.8, 6, 10000)


def test_unattended_it_names_every_flag_it_needs_and_takes_them(fedwear, silent_shop):
    before = contents(silent_shop)
    message = fedwear("init", silent_shop, "--yes", code=2).stderr
    assert [line.split(":")[0] for line in message.splitlines()] == ["--wear-unit", "--time-unit", "--sample-rate-hz"]
    flags = ["--wear-unit", "in", "--time-unit", "s", "--sample-rate-hz", "50", "--channel", "2=ae:acoustic"]
    told = fedwear("init", silent_shop, "--yes", "--dry-run", *flags).stdout
    assert 'ae = { kind = "acoustic", column = 2 }' in told
    assert contents(silent_shop) == before


def test_a_shops_own_cuts_csv_stays_and_the_site_may_lie_elsewhere(silent_shop, tmp_path_factory):
    own = (silent_shop / "log.csv").rename(silent_shop / "cuts.csv").read_bytes()
    flags = {"wear_unit": "in", "time_unit": "s", "sample_rate_hz": "50"}
    elsewhere = set_up(silent_shop, out=tmp_path_factory.mktemp("out") / "site", **flags)
    assert set_up(silent_shop, **flags) == elsewhere
    assert all(cut.wear_um and cut.recording.path.exists() for _, cut in elsewhere.cuts())
    assert (silent_shop / "cuts.csv").read_bytes() == own


def test_a_log_that_names_its_files_needs_no_list_of_cuts(tmp_path):
    for name in ("left", "right"):
        record(tmp_path / f"data/{name}.csv", "t,Fx,Fy\n", rate_hz=100)
    (tmp_path / "log.csv").write_text("Tool;File;Wear (µm)\nA;right.csv;50\n;left.csv;70\n")
    cuts = set_up(tmp_path).tools[0].cuts
    assert [(cut.recording.path, cut.wear_um) for cut in cuts] == [
        (tmp_path / "data/right.csv", 50),
        (tmp_path / "data/left.csv", 70),
    ]
    assert not (tmp_path / "cuts.csv").exists()


@pytest.mark.parametrize(
    ("log", "message"),
    [("Tool,Cut,VB [µm]\nmill,1,50\ndrill,1,60\n", "--pattern"), ("Tool,VB [µm]\nT7,50\nT7,60\n", "one to one")],
)
def test_readings_are_never_put_beside_recordings_by_guess(silent_shop, log, message):
    (silent_shop / "log.csv").write_text(log)
    with pytest.raises(UserError, match=message):
        set_up(silent_shop, sample_rate_hz="50")


def test_check_names_faults_and_still_passes(fedwear, german_shop):
    set_up(german_shop)
    (german_shop / "tools.csv").write_text("tool,prior_time_min\n012,unknown\n")
    (german_shop / "Messung/WKZ7_Schnitt1.csv").unlink()
    (german_shop / "Messung/WKZ7_Schnitt2.csv").write_text("Fx;Spindel\n" + "".join(f"{n % 7};0\n" for n in range(99)))
    told = " ".join(fedwear("check", german_shop).stdout.split())
    assert "Taken as new 007 Already used 012 (used, time unknown)" in told
    assert "WKZ7_Schnitt1.csv: there is no such file" in told
    assert "WKZ7_Schnitt2.csv: channel Spindel is flat" in told


def test_check_tells_mistakes_conflicts_and_faults_at_once(fedwear, german_shop):
    set_up(german_shop)
    (german_shop / "tools.csv").write_text("tool,teeth\n012,two\n")
    (german_shop / "Messung/WKZ7_Schnitt1.csv").write_bytes(b"")
    record(german_shop / "Messung/WKZ7_Schnitt2.csv", "Fx [kN],Spindel\n")
    record(german_shop / "Messung/WKZ12_Schnitt2.csv", "t [s],Fx,Spindel\n", rate_hz=250)
    done = fedwear("check", german_shop, code=2)
    assert "WKZ7_Schnitt1.csv: is empty" in done.stdout
    assert all(each in done.stderr for each in ("tools.csv, row 2", "Fx is in kN", "gives 250 Hz"))


def test_check_refuses_files_in_different_units_where_site_toml_gives_none(tmp_path):
    record(tmp_path / "a.csv", "Fx [N],Fy\n")
    record(tmp_path / "b.csv", "Fx [kN],Fy\n")
    (tmp_path / "site.toml").write_text('sample_rate_hz = 100\nchannels.Fx.kind = "force"')
    (tmp_path / "cuts.csv").write_text("tool,cut,recording\nA,1,a.csv\nA,2,b.csv\n")
    assert "in N in a.csv and in kN in b.csv" in str(*check_folder(tmp_path).mistakes)


def test_check_doubts_what_may_be_a_slip(tmp_path):
    record(tmp_path / "a.csv", "Fx,Fy\n")
    (tmp_path / "site.toml").write_text('sample_rate_hz = 100\nchannels.Fx.kind = "force"')
    (tmp_path / "cuts.csv").write_text("tool,cut,recording,wear_um,weartyp\nA,1,a.csv,280,\nA,2,a.csv,,\n")
    checkup = check_folder(tmp_path)
    notes = " ".join(map(str, checkup.notes))
    assert not checkup.mistakes
    assert all(each in notes for each in ("Did you mean 'wear_type'", "both cut 1", "taken as new, but has 280"))
