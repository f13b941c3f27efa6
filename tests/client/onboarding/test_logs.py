"""`init` on logs as shops keep them."""

import random
import zipfile
from datetime import date, time, timedelta

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io

from fedwear_client.onboarding.checkup import check_folder
from fedwear_client.onboarding.proposal import inventory_for, propose
from fedwear_client.onboarding.questions import Answers, Interview
from fedwear_common.data.folder.loading import load_site
from fedwear_common.errors import UserError


@pytest.fixture
def init(tmp_path):
    """Writes tables, in which | ends a row, and gives the site that `init --yes` makes of them."""

    def run(log=None, others=None, **flags):
        for name, text in ({"log.csv": log} if log else {}).items() | (others or {}).items():
            (tmp_path / name).write_text(text.replace("|", "\n"), "utf-8")
        answers = Answers(**flags)
        propose(tmp_path, tmp_path, inventory_for(tmp_path, tmp_path, answers), answers, Interview()).write()
        return load_site(tmp_path)

    return run


def lives(site):
    return {tool.name: (tool.cuts[-1].number, site.end_of(tool)) for tool in site.tools}


def readings(site):
    return {tool.name: {cut.number: cut.wear_um for cut in tool.cuts} for tool in site.tools}


FOUR_LIVES = {
    "M1 T12": (1410, "worn"),
    "M1 T12 #2": (900, "early"),
    "M1 T12 #3": (95, "broken"),
    "M2 T12": (900, "worn"),
}
CHANGE_LOGS = {
    "english": "Date,Machine,Tool,Part,Pieces,Reason|2026-03-02,M1,T12,Hub,1410,worn|2026-03-03,M2,T12,Hub,900,dull|"
    "2026-03-09,M1,T12,Hub,900,preventive|2026-03-16,M1,T12,Hub,95,chipped",
    "german, newest first": "Werkzeugwechsel 2026||Nr.;Datum;Maschine;WZ-Nr.;Artikel;Standmenge;Wechselgrund|"
    "4;16.03.26;M1;12;Hub;95;Bruch|3;09.03.26;m 1;12;Hub;900;vorsorglich|2;03.03.26;M2;12;Hub;900;Verschleiß|"
    "1;02.03.26;M1;12;Hub;1.410;stumpf|Summe;;;;;3.305;",
    "a pocket and a description": "Changed on,Machine no,Tool,Pocket,Part no,Parts made,Comment|"
    '3/2/2026,M1,Drill 8,12,Hub,"1,410",worn|3/3/2026,M2,Drill 8,12,Hub,900,worn out|'
    "3/9/2026,M1,Drill 8,12,Hub,900 pcs,scheduled|3/16/2026 2:30 PM,M1,Drill 8,12,Hub,95,broke",
    "a running counter": "Datum;Maschine;Werkzeug;Teil;Zählerstand;Grund|1. März 2026;M1;T12;Hub;20000;Rüsten|"
    "1. März 2026;M2;T12;Hub;500;Rüsten|2. März 2026;M1;T12;Hub;21410;Verschleiß|3. März 2026;M2;T12;Hub;1400;stumpf|"
    "9. März 2026;M1;T012;Hub;22310;geplant|16. März 2026;M1;t12;Hub;22405;Werkzeugbruch",
    "the counter at both ends": "Machine,T no,Job,Counter in,Counter out,Cause|M1,T1212,Hub,0,1410,wear|"
    ",T1212,Hub,1410,2310,planned|,T1212,Hub,2310,2405,broken|M2,T1212,Hub,7000,7900,wear",
    "a life in pieces, with dittos": "Maschine;Platz;Bauteil;Standzeit [Stk];Ursache|M1;12;Hub;1410;Verschleiß|"
    "dto.;12;dto.;900;vorbeugend|dto.;12;dto.;95;Ausbruch|M2;12;dto.;900;Maß",
    "reasons under a long heading": "Asset,Tool,Part,Qty,Reason code|M1,T12,Hub,1410,worn|M1,T12,Hub,900,early|"
    "M1,T12,Hub,95,broken|M2,T12,Hub,900,worn",
    "reasons under any heading": "Maschine;Werkzeug;Teil;Stk.;Was war los?|M1;T12;Hub;1410;Verschleiß|"
    "M1;T12;Hub;900;vorsorglich|M1;T12;Hub;95;Bruch|M2;T12;Hub;900;stumpf",
    "a block for each machine": "Machine: M1|Tool,Part,Qty,Reason|T12,Hub,1410,worn|T12,Hub,900,early|"
    "T12,Hub,95,broken||Machine: M2|Tool,Part,Qty,Reason|T12,Hub,900,worn",
}


@pytest.mark.parametrize("log", CHANGE_LOGS.values(), ids=CHANGE_LOGS)
def test_each_change_is_a_life_in_its_slot(init, log):
    site = init(log)
    assert lives(site) == FOUR_LIVES
    assert [(tool.machine, tool.tool_number) for tool in site.tools] == [("M1", 12)] * 3 + [("M2", 12)]
    assert (site.cut_unit, len({tool.tool_type for tool in site.tools})) == ("parts", 1)
    assert all(cut.parameters == {"part": "Hub"} for _, cut in site.cuts())


def test_a_file_for_each_machine_and_a_second_export_add_up(init):
    head = "Date,Tool,Pieces,Reason|"
    first = f"{head}2026-03-02,T12,1410,worn|2026-03-09,T12,900,early|2026-03-16,T12,95,broken"
    assert lives(init(others={"log M1.csv": first, "log M2.csv": f"{head}2026-03-03,T12,900,worn"})) == FOUR_LIVES


def test_a_change_that_two_exports_list_counts_once(init):
    march = "Date,Tool,Pieces,Reason|2026-03-02,T5,410,worn"
    site = init(others={"2026-03.csv": march, "2026-04.csv": f"{march}|2026-04-02,T5,380,worn"})
    assert lives(site) == {"T5": (410, "worn"), "T5 #2": (380, "worn")}


def test_a_row_that_is_added_later_renames_no_life(init, tmp_path):
    before = init(CHANGE_LOGS["english"])
    with (tmp_path / "log.csv").open("a") as log:
        log.write("\n2026-03-20,M2,T12,Hub,870,worn\n2026-03-21,M2,T12,Hub,,")
    after = load_site(tmp_path)
    assert after.tools[:4] == before.tools
    assert (after.tools[4].name, after.tools[4].labels["date"], len(after.tools)) == ("M2 T12 #2", "2026-03-20", 5)
    assert "row 7: this life's length is unknown" in str(*check_folder(tmp_path).notes)


def test_a_life_may_be_minutes_and_have_its_wear_at_removal(init):
    site = init("Werkzeug;Standzeit [h];VB [mm];Grund|T3;0,75;0,31;Verschleiß|T3;0,5;0,2;Auftragsende|T3;1;0,3;stumpf")
    assert [(cut.cutting_time_min, cut.wear_um) for _, cut in site.cuts()] == [(45, 310), (30, 200), (60, 300)]
    assert site.cut_unit == "cuts"


def test_minutes_by_station_are_a_log_and_no_recording(init):
    site = init("Date,Station,Tool life (min),Reason|2 Mar 2026,T0101,42.5,wear|5 Mar 2026,T0101,12,broke")
    assert [(tool.cuts[0].cutting_time_min, site.end_of(tool)) for tool in site.tools] == [
        (42.5, "worn"),
        (12, "broken"),
    ]


def test_ticked_reasons_do_not_all_count_as_worn(init):
    with pytest.raises(UserError, match="a column for each reason"):
        init("Tool,Pieces,Worn,Broken,Scheduled|T1,400,x,,|T1,90,,x,|T1,300,,,x")


def test_a_life_without_a_unit_is_asked_about(init):
    log = "Tool,Tool life,Reason|T3,410,worn|T3,380,worn"
    with pytest.raises(UserError, match="s, min, h or parts"):
        init(log)
    site = init(log, time_unit="parts")
    assert (lives(site), site.cut_unit) == ({"T3": (410, "worn"), "T3 #2": (380, "worn")}, "parts")


def test_a_counter_that_was_reset_costs_one_life(init):
    counts = (100, 500, 900, 1300, 50, 450)
    site = init("Tool,Machine counter|" + "|".join(f"T1,{count}" for count in counts))
    assert list(lives(site).values()) == [(400, "worn")] * 4


@pytest.mark.parametrize(
    ("heading", "counts", "lasted"),
    [
        ("Counter", (380, 400, 410), [380, 400, 410]),
        ("Part count", (10380, 10800, 11190), [420, 390]),
        ("Pieces", (10380, 10800, 11190), [10380, 10800, 11190]),
    ],
)
def test_heading_and_values_tell_a_machines_counter_from_a_tools_own(init, heading, counts, lasted):
    site = init(f"Tool,{heading},Reason|" + "|".join(f"T1,{count},worn" for count in counts))
    assert [pieces for pieces, _ in lives(site).values()] == lasted


def test_a_tool_may_still_be_running_and_minutes_are_never_counted_as_parts(init):
    site = init("Tool,Pieces,Minutes,Reason|T1,410,,worn|T3,,45,worn|T1,380,,worn|T1,150,,running")
    assert lives(site) == {"T1": (410, "worn"), "T1 #2": (380, "worn"), "T1 #3": (150, None)}


def test_readings_on_a_machines_counter_count_from_the_last_change(init):
    site = init("Tool,Counter,VB [µm],Status|T7,9100,80,ok|T7,9300,200,ok|T7,9420,310,worn|T7,9550,100,ok")
    assert (site.tools[0].prior_time_min, readings(site)["T7 #2"]) == (None, {130: 100})


def test_a_shops_own_reasons_are_asked_about_and_later_ones_are_named(init, tmp_path):
    site = init("Tool,Pieces,Reason|T1,410,A|T1,90,B|T1,300,", reasons={"a": "worn"})
    assert [end for _, end in lives(site).values()] == ["worn", "early", "early"]
    with (tmp_path / "log.csv").open("a") as log:
        log.write("\nT1,400,C")
    assert "not understood, and count as early: 'C'" in str(*check_folder(tmp_path).notes)


def test_changes_without_a_length_are_refused(init):
    with pytest.raises(UserError, match="no column says how long"):
        init("Date,Tool,Reason|2026-03-02,T1,worn|2026-03-09,T1,worn")


def test_dates_whose_order_depends_on_how_they_are_read_are_refused(init):
    with pytest.raises(UserError, match="either way round"):
        init("Date,Tool,Pieces|03/04/2026,T1,410|01/05/2026,T1,380|06/02/2026,T1,390|02/03/2026,T1,400")


@pytest.mark.parametrize("seed", range(8))
def test_shuffled_changes_on_running_counters_give_the_lives_that_were_drawn(init, seed):
    rng, rows, expected = random.Random(seed), [], {}
    spelling = rng.choice(["%Y-%m-%d", "%d.%m.%Y", "%d-%b-%y", "%B %d %Y", "%Y%m%d"])
    for slot in ("M1 T1", "M1 T2", "M2 T1"):
        day, count = date(2026, 1, 1), rng.randrange(10_000)
        for nth in range(6):
            pieces, end = rng.randint(50, 500), rng.choice(["worn", "broken", "early"])
            day, count = day + timedelta(rng.randint(1, 20)), count + pieces
            rows.append(f"{day:{spelling}};{slot.replace(' ', ';')};{count};{end}")
            if nth:
                expected[f"{slot} #{nth}".removesuffix(" #1")] = (pieces, end)
    rng.shuffle(rows)
    assert lives(init("|".join(["Date;Machine;Tool;Pieces;Reason", *rows]))) == expected


def test_a_dry_run_shows_every_mistake(fedwear, tmp_path):
    (tmp_path / "log.csv").write_text("Tool,Cut,VB [µm]\nA,1,50\nA,2,70\nA,2,75\nA,3,x\n", "utf-8")
    told = fedwear("init", tmp_path, "--yes", "--dry-run", code=2).stderr
    assert "listed twice" in told
    assert "'x' is not a number" in told
    assert not (tmp_path / "site.toml").exists()


TWO_LIVES = {"T7": {1: 80, 2: 190, 3: 310}, "T7 #2": {1: 70, 2: 180}}


@pytest.mark.parametrize(
    "log",
    [
        "Tool,VB [mm]|T7,0.08|T7,0.19|T7,0.31|T7,0.07|T7,0.18",
        "Datum;Werkzeug;VB [µm]|5.3.26;T7;180|4.3.26;T7;70|3.3.26;T7;310|2.3.26;T7;190|1.3.26;T7;80",
        "Tool,Cut,VB [µm]|T7,1,80|,2,190|,3,310|T7,1,70|,2,180",
        "Tool,Cut,VB [µm]|T7,1,80|T7,2,190|T7,3,310|T7,4,70|T7,5,180",
    ],
)
def test_a_reused_pocket_holds_several_lives(init, log):
    site = init(log)
    assert readings(site) == TWO_LIVES
    assert [(site.end_of(tool), tool.tool_number) for tool in site.tools] == [("worn", 7), (None, 7)]


@pytest.mark.parametrize("wear_um", [(45, 60, 300, 60, 75), (60, 140, 220, 23, 260), (48, 230, 290, 280, 165, 186)])
def test_a_spike_a_slip_or_scatter_starts_no_life(init, wear_um):
    assert len(init("Tool,VB [µm]|" + "|".join(f"T7,{each}" for each in wear_um)).tools) == 1


def test_one_t_number_on_two_machines_is_two_tools_unless_its_cuts_go_on(init, tmp_path):
    log = "Machine,Tool,Cut,VB [µm]|M1,T7,1,80|M2,T7,{},90|M1,T7,2,120|M2,T7,{},130"
    assert list(readings(init(log.format(1, 2)))) == ["M1 T7", "M2 T7"]
    (tmp_path / "site.toml").unlink()
    assert list(readings(init("Machine,Tool,Cut,VB [µm]|M1,T7,1,80|M1,T7,2,90|M2,T7,3,120"))) == ["T7"]


def test_recordings_follow_their_rows_into_the_lives(init, tmp_path):
    files = {f"T7_{cut}.csv": "t,Fx|0,1|0.01,2|0.02,4" for cut in range(1, 6)}
    site = init("Tool,Cut,VB [µm]|T7,1,80|T7,2,190|T7,3,310|T7,4,70|T7,5,180", files)
    assert readings(site) == TWO_LIVES
    assert [cut.recording.path.name for _, cut in site.cuts()] == list(files)


def test_check_names_wear_that_falls_back_later(init, tmp_path):
    init("Tool,VB [µm]|A,80|A,190|A,310")
    with (tmp_path / "log.csv").open("a") as log:
        log.write("\nA,60")
    assert "falls back from 310 to 60 µm at cut 4" in str(*check_folder(tmp_path).notes)


@pytest.mark.parametrize(
    "log",
    [
        "Werkzeug;Stückzahl;VB [mm]|A;900;0,1|A;1.000;0,2|A;1.100;0,3|B;400;0,05|B;420;0,06",
        "Tool,No.,Parts made,VB [µm]|A,1,900,100|A,2,100,200|A,3,100,300|B,1,400,50|B,2,20,60",
    ],
)
def test_age_is_counted_in_pieces_where_the_shop_does(init, log):
    site = init(log)
    assert readings(site) == {"A": {900: 100, 1000: 200, 1100: 300}, "B": {400: 50, 420: 60}}
    assert (site.cut_unit, site.numbering) == ("parts", "per-tool")


def test_what_sensors_measured_is_a_feature_and_what_tells_the_wear_is_not(init):
    head = "Tool;Teil-Nr.;Spindellast [%];Strom [A];AE RMS;Temp;Ra;Remaining life;Mean wear rate;VB [µm]"
    site = init(f"{head}|A;1;43%;2,5;7;31;0,4;9;1;50|A;2;46%;2,75;8;35;0,5;8;2;70")
    assert site.tools[0].cuts[1].features == {"Spindellast": 46, "Strom": 2.75, "AE_RMS": 8, "Temp": 35}
    assert (site.parameters, site.cut_unit) == ((), "parts")


@pytest.mark.parametrize(
    ("head", "cells", "parameters", "features"),
    [
        ("f,Fx,Fz", "0.1,8{},21{}", {"feed_mm_rev": 0.1}, ("Fx", "Fz")),
        ("Fz", "21{}", {}, ("Fz",)),
        ("fz,Fx,Fz", "0.05,8{},21{}", {"fz_mm": 0.05}, ("Fx", "Fz")),
        ("Fz,F", "0.05,400", {"fz_mm": 0.05, "feed_mm_min": 400}, ()),
        ("ae,AE", "4,0.3{}", {"ae_mm": 4}, ("AE",)),
    ],
)
def test_a_force_is_no_feed(init, head, cells, parameters, features):
    site = init(f"Tool,VB [µm],{head}|" + "|".join(f"A,{n}0,{cells.format(n, n)}" for n in (4, 5, 6)))
    assert (site.tools[0].cuts[0].parameters, site.features) == (parameters, features)


@pytest.mark.parametrize(
    "log",
    [
        "No.,Edge-1,Edge-2,A|1,50,60,|2,110,120,||No.,Edge-1,Edge-2,B|1,40,70,|2,130,150,",
        "No.,Edge-1,Edge-2,Edge-3,A|1,50,60,9,A|2,110,120,9,A|No.,Edge-2,Edge-1,B|1,70,40,B|2,150,130,B",
        "Wear log||Tool A|Cut,VB|1,60|2,120||Tool B|Cut,VB|1,70|2,150",
        "Werkzeug;A|Schnitt;VB|1;60|2;120|Werkzeug;B|Schnitt;VB|1;70|2;150",
        "Cut,VB|Tool: A|1,60|2,120|Tool: B|1,70|2,150",
        "Tool,Cut,Edge,VB|A,1,1,50|A,1,2,60|A,2,1,120|A,2,2,90|B,1,1,70|B,1,2,40|B,2,1,130|B,2,2,150",
    ],
)
def test_blocks_and_repeated_rows_read_like_one_table(init, log):
    assert readings(init(log)) == {"A": {1: 60, 2: 120}, "B": {1: 70, 2: 150}}


def test_a_row_that_lacks_the_worn_edges_is_no_reading(init):
    assert readings(init("Tool,VB1,VB2|A,60,200|A,70,250|A,75,")) == {"A": {1: 200, 2: 250, 3: None}}


def test_of_interpolated_wear_only_the_bends_are_readings(init):
    wear_um = np.interp(range(80), [0, 30, 57, 79], [20, 90, 130, 310])
    site = init("Tool,VB [µm]|" + "|".join(f"A,{each:.4f}" for each in wear_um))
    assert {cut: each for cut, each in readings(site)["A"].items() if each} == {1: 20, 31: 90, 58: 130, 80: 310}


@pytest.mark.parametrize("dates", [("Feb_2019", "Aug_2019"), ("2019-Mai", "2019-Okt"), ("03Dec2019", "14Jan2020")])
def test_months_in_names_are_dates_and_the_tool_is_asked_about(init, tmp_path, dates):
    names = [f"M01_{day}_OP07_{number:03}.h5" for day in dates for number in (0, 1)]
    for name in names:
        with h5py.File(tmp_path / name, "w") as file:
            file["Fx"] = np.arange(9.0)
    with pytest.raises(UserError, match="same tool at every date"):
        init(sample_rate_hz="100")
    assert [len(tool.cuts) for tool in init(sample_rate_hz="100", dates="new-tool").tools] == [2, 2]
    for name in ("site.toml", "cuts.csv"):
        (tmp_path / name).unlink()
    (tool,) = init(sample_rate_hz="100", dates="same-tool").tools
    assert (tool.name, [cut.recording.path.name for cut in tool.cuts]) == ("M01_OP07", names)


def test_formulas_that_were_never_calculated_are_refused(init, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Tool", "Cut", "VB [µm]"], ["A", 1, 50], ["A", 2, "=AVERAGE(62,72)"]):
        book.active.append(row)
    book.save(tmp_path / ".draft")
    with zipfile.ZipFile(tmp_path / ".draft") as draft, zipfile.ZipFile(tmp_path / "log.xlsx", "w") as saved:
        for name in draft.namelist():
            saved.writestr(name, draft.read(name).replace(b"<v></v>", b"<v>0</v>").replace(b"<v />", b"<v>0</v>"))
    assert b"</f><v>0</v>" in zipfile.ZipFile(tmp_path / "log.xlsx").read("xl/worksheets/sheet1.xml")
    with pytest.raises(UserError, match="C3 was saved without its result"):
        init()


def test_a_matlab_file_with_a_struct_for_each_cut_becomes_a_log_and_recordings(init, tmp_path):
    runs = np.zeros(3, [(name, object) for name in ("case", "run", "VB", "force")])
    for index, wear_mm in enumerate((0.1, np.nan, 0.3)):
        runs[index] = (4, index + 1, wear_mm, np.arange(50.0) + index)
    scipy.io.savemat(tmp_path / "trial.mat", {"trial": runs})
    (tmp_path / "LICENSE.txt").write_text("Licensed under version 4.0, 2024\n")
    site = init(sample_rate_hz="250")
    assert readings(site) == {"4": {1: 100, 2: None, 3: 300}}
    assert all(cut.recording.path.is_file() for _, cut in site.cuts())


@pytest.mark.parametrize(
    ("name", "flags", "tools", "cuts", "measured", "features"),
    [
        ("nasa", {"sample_rate_hz": "250", "time_unit": "min"}, 1, 2, 1, 0),
        ("nuaa", {"sample_rate_hz": "300"}, 13, 199, 198, 0),
        ("turning", {}, 17, 155, 155, 4),
        ("vicomtech", {}, 13, 2054, 70, 147),
    ],
)
def test_publishers_own_files(data, tmp_path, name, flags, tools, cuts, measured, features):
    folder, answers = data / "native" / name, Answers(**flags)
    propose(folder, tmp_path, inventory_for(folder, tmp_path, answers), answers, Interview()).write()
    site = load_site(tmp_path)
    counts = (len(site.tools), len(list(site.cuts())), sum(tool.readings for tool in site.tools), len(site.features))
    assert counts == (tools, cuts, measured, features)


@pytest.mark.parametrize(
    ("heading", "unit", "minutes"),
    [("Standzeit [h:mm]", None, [90, 75]), ("Minutes", None, [1.5, 1.25]), ("Dauer", "h", [90, 75])],
)
def test_lives_may_be_written_like_a_clock(init, heading, unit, minutes):
    site = init(f"Tool,Time,{heading},Reason|T3,08:15,1:30,worn|T3,14:40,1:15,worn", time_unit=unit)
    assert [tool.cuts[-1].cutting_time_min for tool in site.tools] == minutes


def test_a_life_like_a_clock_without_a_unit_is_asked_about(init):
    with pytest.raises(UserError, match=r"is 1:30 hours and minutes \(h\), or minutes and seconds \(min\)"):
        init("Tool,Tool life,Reason|T3,1:30,worn|T3,1:15,worn")


@pytest.mark.parametrize("heading", ["Minutes", "Tool life [min]"])
def test_minutes_that_a_workbook_took_for_hours_are_refused(init, tmp_path, heading):
    book = openpyxl.Workbook()
    for row in (["Tool", heading, "Reason"], ["T3", time(1, 30), "worn"], ["T3", time(1, 15), "worn"]):
        book.active.append(row)
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(UserError, match="may have taken 1:30 for 90 minutes"):
        init()
