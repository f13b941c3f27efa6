"""A machine's job and shift, at a shop whose tools wear along straight lines and last 54 to 66 minutes."""

from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from fedwear_client.service import shift
from fedwear_client.service.shopfloor import open_shopfloor
from fedwear_client.store import slots
from fedwear_client.store.cuts import CutFacts
from fedwear_client.store.tools import Setup
from tests.client.service.harness import serve
from tests.client.store.books import worn_site

LIVES_MIN = (54, 58, 60, 60, 62, 66)


def program(**minutes):
    """Each tool, as in T1=2, cuts for so many minutes."""
    cuts = (f"{tool} M6\nS2000 M3\nG0 X0 Y0 Z0\nG1 X{100 * each:.1f} F100.\n" for tool, each in minutes.items())
    return f"G21 G90\n{''.join(cuts)}M30\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    readings_um = [[round(60 + 480 * cut / life) for cut in range(1, life // 2 + 1)] for life in LIVES_MIN]
    settings = '[costs]\nreading = "never"\n[machines.Old]\ncontrol = "increments"\n'
    return worn_site(tmp_path_factory.mktemp("site"), readings_um, settings)


@pytest.fixture(scope="module")
def service(folder, tmp_path_factory):
    with serve(folder, tmp_path_factory.mktemp("state")) as running:
        running.train()
        yield running


def equip(service, machine, **cuts):
    """Put a tool in each slot, which has made so many cuts of 2 minutes."""
    for number, made in cuts.items():
        tool = service.call("POST", "/tools", {"machine": machine, "tool_number": number, "cut_min": 2})
        if made:
            service.call("PUT", f"/tools/{tool['id']}/cuts/{made}", {"cutting_time_min": 2 * made})


def check(service, machine, text, parts, **options):
    query = {"machine": machine, "parts": parts, "filename": "job.nc"}
    return service.call("POST", "/job-check", params=query, content=text, **options)


def verdicts(answer):
    return {tool["tool_number"]: tool["verdict"] for tool in answer["tools"]}


def test_each_tool_is_judged_by_its_own_time_in_the_program(service):
    equip(service, "A", T1=0, T2=15, T3=15, T4=32, T7=32)
    answer = check(service, "a", program(T1=1, T2=0.2, T3=2, T4=1, T9=3), 15)
    assert [*verdicts(answer).items()] == [
        (9, "missing"),
        (4, "change-first"),
        (3, "change-during"),
        (1, "finishes"),
        (2, "finishes"),
    ]
    assert (answer["machine"], answer["finishes"]) == ("A", False)
    assert "uses T9, which the machine lacks" in answer["message"]

    during, on_board = answer["tools"][2], service.get("/tools/A T3")
    assert 0 < during["safe_parts"] < 15  # it has 30 minutes left, and the stop comes before that
    assert during["change_after"] == [during["safe_parts"]]
    assert f"after {during['safe_parts']} more cuts" in on_board["reason"]
    assert "A fresh tool, put in before the start, would make them all" in during["message"]


def test_a_long_job_needs_a_fresh_tool_again_and_again(service):
    equip(service, "B", T1=0)
    (tool,) = check(service, "B", program(T1=1), 1_000_000)["tools"]
    assert 30 < tool["fresh_parts"] == tool["safe_parts"] < 60
    assert tool["change_after"] == [tool["fresh_parts"] * change for change in range(1, 21)]
    assert tool["changes"] == (1_000_000 - 1) // tool["fresh_parts"]
    assert check(service, "B", program(T1=1), tool["safe_parts"])["finishes"] is True
    assert "Even a fresh tool" in check(service, "B", program(T1=200), 1)["tools"][0]["message"]


def test_a_used_sister_tool_takes_its_turn(service):
    equip(service, "C", T1=32)
    service.call("POST", "/tools", {"machine": "C", "tool_number": 1, "sister": True, "prior_time_min": 40})
    (tool,) = check(service, "C", program(T1=1), 100)["tools"]
    first, second, third = tool["change_after"][:3]
    assert (first, third - second) == (0, tool["fresh_parts"])
    assert second < 20


def test_a_reading_at_the_limit_stops_even_the_shortest_job(service):
    equip(service, "D", T1=25)
    service.enter("D T1", 25, 290)
    assert verdicts(check(service, "D", program(T1=0.01), 1)) == {1: "change-first"}


def test_a_program_is_read_for_its_machine_and_its_doubts_are_told(service):
    text = program(T1=8).replace("X800.0", "X800")
    for machine, minutes, notes in (("New", 8, 1), ("Old", 0.008, 0)):
        equip(service, machine, T1=0)
        answer = check(service, machine, text, 1)
        assert answer["tools"][0]["minutes_per_part"] == pytest.approx(minutes)
        assert [note["place"] for note in answer["notes"]] == ["job.nc, line 5"] * notes

        own = service.call("POST", f"/tools/{machine} T1/job/program?filename=job.nc", content=text)
        assert own["length"] == pytest.approx(minutes)
        assert (". job.nc, line 5: lengths without" in own["message"]) == bool(notes)


def test_what_is_wrong_with_the_question_is_said(service):
    equip(service, "E", T1=0)
    assert "no tool with a T number is in use on 'Z'" in check(service, "Z", program(T1=1), 1, status=404)["message"]
    assert "before it names a tool" in check(service, "E", "G21\nG1 Y5. F9.\nM30", 1, status=422)["message"]
    assert "job.nc, line 1: G68" in check(service, "E", "G68 R9.\nM30", 1, status=422)["message"]
    assert check(service, "E", program(T9=1), 1)["finishes"] is None
    refused = service.call("POST", "/tools/E T1/job/program?filename=a.nc", content=program(T9=1), status=422)
    assert "not with T1" in refused["message"]


def test_a_shift_holds_the_tools_that_fall_due_in_it(service):
    equip(service, "F", T1=0, T2=13, T3=32)

    def due(query):
        changes = service.get(f"/changes-due?machine=F&{query}")
        return changes, [tool["tool_number"] for tool in changes["due"]]

    changes, numbers = due("hours=1.5")  # a part takes 6 minutes, so this is 15 parts
    assert numbers == [3, 2]
    later = changes["due"][1]
    wait = datetime.fromisoformat(later["time"]) - datetime.fromisoformat(changes["start"])
    assert (wait, later["pace_from"]) == (timedelta(minutes=6 * later["in_cuts"]), "cutting")
    service.call("GET", "/changes-due?hours=nan", status=422)
    assert due("hours=8")[1] == [3, 2, 1]
    assert due(f"hours=8&parts={later['in_cuts']}")[1] == [3]


def test_the_pace_of_a_shift_is_that_of_the_slots_entries(folder, tmp_path, monkeypatch):
    with open_shopfloor(folder, tmp_path) as floor:
        start, slot = shift.now(), slots.slot_at(floor.book, "G", 1)
        for cut, minute in enumerate((0, 15, 30, 400, 415)):  # with one long pause
            monkeypatch.setattr("fedwear_client.store.logbook.now", lambda at=minute: start + timedelta(minutes=at))
            added = slots.add_cut(floor.book, slot, CutFacts(), f"cut {cut}", Setup(cut_min=2))
        assert shift.pace_of(floor.book, added.tool_log, 2, start + timedelta(hours=7)) == (15, "entries")
        assert shift.pace_of(floor.book, added.tool_log, 2, start + timedelta(days=9)) == (2, "cutting")


def test_one_program_before_and_after_a_tool_change(service, page, tmp_path):
    equip(service, "Hermle", T1=0, T5=32)
    equip(service, "DMU", T5=32)
    (tmp_path / "six.nc").write_text(program(T1=1, T5=2))
    page.goto(f"{service.url}?machine=Hermle")
    page.get_by_role("link", name="Check a job").click()
    page.get_by_label("NC program").set_input_files(tmp_path / "six.nc")
    page.get_by_label("Parts to make").fill("10")
    page.get_by_role("button", name="Check the job").click()
    outcome, row = page.locator(".outcome"), page.locator("[data-number='5']")
    expect(outcome).to_contain_text("Before the start, see to T5")

    row.get_by_role("button", name="Change tool").click()
    page.locator("dialog[open]").get_by_role("button", name="Change tool").click()
    expect(outcome).to_have_text("Yes. Every tool lasts for 10 parts.")
    expect(row).to_contain_text("Hermle T5 #2")

    page.get_by_label("Machine").select_option("DMU")
    expect(outcome).to_have_count(0)
    page.get_by_role("button", name="Check the job").click()
    expect(outcome).to_contain_text("The program uses T1, which the machine lacks")

    page.goto(f"{service.url}shift?machine=DMU")
    page.get_by_role("button", name="Show").click()
    page.emulate_media(media="print")
    expect(page.locator(".due tbody tr")).to_contain_text(["Now"])
    expect(page.locator(".due td.tick")).to_be_visible()
    expect(page.locator("header")).to_be_hidden()
