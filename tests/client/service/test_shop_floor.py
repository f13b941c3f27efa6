"""Slots, mistakes and the watched folder, as an operator meets them in a real Chromium."""

import io
import zipfile

import pytest
from playwright.sync_api import expect

from tests.client.service.harness import serve
from tests.client.store.books import recording, small_site
from tests.waiting import eventually


@pytest.fixture(scope="module")
def floor(site, tmp_path_factory):
    with serve(site, tmp_path_factory.mktemp("state")) as running:
        yield running


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return small_site(tmp_path_factory.mktemp("floor") / "site")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).first.click()


def save(page, button, **fields):
    """Fill the open dialog's fields, by their names, and send it."""
    dialog = page.locator("dialog[open]")
    for name, value in fields.items():
        dialog.locator(f"[name='{name}']").fill(value)
    press(dialog, button)


def done(page, text):
    expect(page.locator("#toast.shown")).to_contain_text(text)


def confirm(page, question):
    expect(page.locator("#question")).to_contain_text(question)
    press(page.locator("#question"), "Yes, save it")


def board_of(service):
    tools = service.get("/tools")["tools"]
    return [({**tool, "changed": None}, service.cuts(tool["id"])) for tool in tools]


def test_one_t_number_on_two_machines_through_three_changes(floor, page):
    for machine, edges in (("DMU 50", "2"), ("Hermle", "")):
        page.goto(floor.url)
        press(page, "Start a tool")
        save(page, "Start tool", machine=machine, tool_number="T12", insert_edges=edges, wear_limit_um="250")
        expect(page.locator("h1")).to_have_text(f"{machine} T12")

    page.goto(f"{floor.url}slots/DMU 50 T12")
    press(page, "Add a sister tool")
    save(page, "Add sister tool", name="Sister")
    expect(page.locator("#sisters")).to_contain_text("Sister will take over")

    page.get_by_role("link", name="Tools", exact=True).click()
    page.get_by_label("Machine", exact=True).first.select_option("DMU 50")
    rows = page.locator("#board li")
    for life, coming in enumerate(("edge 2 of 2", "sister tool Sister", "edge 2 of 2")):
        for cut in range(life + 2):
            floor.call("POST", f"/slots/DMU 50 T12/cuts?key={life}.{cut}", {})
        expect(rows).to_contain_text([f"cut {life + 2}"])
        press(rows, "Change tool")
        expect(page.locator("#replace")).to_contain_text(coming)
        save(page, "Change tool")
        expect(rows).not_to_contain_text([f"cut {life + 2}"])

    rows.get_by_role("link").click()
    expect(page.locator("#facts")).to_contain_text("250 µm")
    page.get_by_role("link", name="All tools of DMU 50 T12").click()
    expect(page.locator("#lives tbody td:nth-child(2)")).to_have_text(["4", "3", "2"])
    page.get_by_role("link", name="Tools", exact=True).click()
    expect(page.locator("h1")).to_have_text("Tools on DMU 50")
    page.get_by_label("Machine", exact=True).first.select_option("")
    expect(rows.get_by_role("link")).to_have_text(["DMU 50 T12 #4", "Hermle T12"])
    assert [slot["lives"] for slot in floor.get("/slots")] == [3, 0]

    for width in (768, 390):
        page.set_viewport_size({"width": width, "height": 900})
        for address in ("?machine=DMU 50", "slots/DMU 50 T12", "tools/Sister", "history", "data"):
            assert page.goto(floor.url + address).ok
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_each_kind_of_mistake_is_undone_and_stays_so_after_a_restart(site, page, tmp_path):
    with serve(site, tmp_path / "state") as service:
        service.call("POST", "/tools", {"name": "T4", "cut_min": 2, "parameters": {"speed_m_min": 120}})
        for cut in range(1, 6):
            service.call("PUT", f"/tools/T4/cuts/{cut}", {})
        service.enter("T4", 3, 170, 150)
        before, address = board_of(service), f"{service.url}tools/T4"
        page.goto(address)
        cuts, history = page.locator("#cuts tbody tr"), page.locator("#history li")

        def undo_last(saved):
            done(page, saved)
            assert board_of(service) != before
            press(page.locator("#toast"), "Undo")
            done(page, "Undone")

        press(page, "Add a cut")
        save(page, "Save cut", cut="60")
        press(page.locator("#question"), "Go back")
        assert board_of(service) == before
        save(page, "Save cut")
        confirm(page, "would count 54 more")
        expect(cuts).to_have_count(6)
        press(cuts.first, "Correct")
        save(page, "It was never made: withdraw the cut")
        expect(history.first).to_contain_text("Cut 60 withdrawn")

        press(page, "Add a cut")
        save(page, "Save cut", cut="2", duration_min="9")
        confirm(page, "already has cut 2")
        undo_last("Cut saved")

        press(page, "Enter reading")
        save(page, "Save reading", **{"edges[]": "1,75"})
        confirm(page, "6 times the limit")
        undo_last("Reading saved")

        press(cuts.nth(2), "Correct")
        save(page, "Correct the reading, or give it to another cut")
        save(page, "Save reading", cut="4")
        done(page, "Reading saved")
        assert [cut["reading_um"] for cut in service.cuts("T4")] == [None, None, None, 170, None]
        undo_last("Reading saved")

        press(page, "Edit")
        save(page, "Save", wear_limit_um="3000", **{"parameters.speed_m_min": ""})
        confirm(page, "far from the 300 µm")
        expect(page.locator("#facts")).not_to_contain_text("120 m/min")
        press(history.first, "Undo")
        expect(page.locator("#facts")).to_contain_text("120 m/min")

        press(page, "A mistake?")
        save(page, "Its name is mistyped")
        save(page, "Rename", name="T44")
        expect(page.locator("h1")).to_have_text("T44")
        undo_last("Tool renamed")

        press(page, "Change tool")
        save(page, "Change tool")
        expect(page.locator("h1")).to_have_text("T4 #2")
        (service.inbox / "T4_6.csv").write_text(recording())
        expect(cuts).to_have_count(1)
        page.goto(address)
        press(page, "A mistake?")
        save(page, "It left for another reason")
        page.get_by_role("radio", name="Broken").check()
        save(page, "Save reason")
        expect(page.locator(".why")).to_have_text("Broken. Replaced by T4 #2.")
        undo_last("Reason saved")
        press(page, "Put back in use")
        expect(cuts).to_have_count(6)
        expect(history.first).to_contain_text("cut 1 of T4 #2 became cut 6 of T4")

        for name in ("T4l_1.csv", "recording.csv", "notes.docx"):
            (service.inbox / name).write_text(recording())
        page.goto(f"{service.url}data")
        press(page.locator("[data-file='notes.docx']"), "Dismiss")
        for name, button, cut in (("T4l_1.csv", "Move", 7), ("recording.csv", "Assign", 8)):
            press(page.locator(f"[data-file='{name}']"), button)
            save(page, "Assign file", tool="T4")
            expect(page.locator(f"[data-file='{name}']")).to_contain_text(f"T4, cut {cut}")
        expect(page.locator("#troubles")).to_be_hidden()
        for name in ("T4l_1.csv", "recording.csv", "T4_6.csv"):
            press(page.locator(f"[data-file='{name}']"), "Withdraw")
            expect(page.locator(f"[data-file='{name}']")).to_contain_text("Dismissed")

        service.call("POST", "/tools", {"name": "stray"})
        page.goto(f"{service.url}tools/stray")
        press(page, "A mistake?")
        save(page, "It should not be here: withdraw it")
        expect(page.locator("#board li")).to_have_count(1)
        assert board_of(service) == before

    with serve(site, tmp_path / "state") as service:
        (service.inbox / "last.txt").write_text("It is read after all that lay there.")
        eventually(lambda: service.get("/inbox")["troubles"])
        assert board_of(service) == before
        page.goto(f"{service.url}history")
        expect(page.locator(".undone")).to_have_count(7)


def test_every_refused_file_can_be_reached(floor, page):
    for number in range(55):
        (floor.inbox / f"letter {number}.docx").write_text("words")
    eventually(lambda: floor.get("/inbox")["troubles"] == 55)
    page.goto(f"{floor.url}data")
    expect(page.locator("#arrivals")).not_to_contain_text("Nothing has arrived")
    page.get_by_role("link", name="Next").click()
    press(page, "Dismiss these 15")
    press(page, "Dismiss these 40")
    expect(page.locator("#troubles")).to_be_hidden()


@pytest.mark.slow
def test_the_export_gives_the_same_board_with_the_model_in_use(service, shop, tmp_path):
    service.train()
    for tool in service.get("/tools?show=retired")["tools"][:2]:
        service.call("DELETE", f"/tools/{tool['id']}/retirement")
    service.call("PATCH", f"/tools/{tool['id']}", {"cut_min": 4, "wear_limit_um": 350})
    for name in ("uncut", "untimed"):
        service.call("POST", "/tools", {"name": name})
    service.call("PUT", "/tools/untimed/cuts/1", {})
    zipfile.ZipFile(io.BytesIO(service.http.get("/api/export").content)).extractall(tmp_path / "site")

    def assessed(running):
        return {tool["id"]: running.get(f"/tools/{tool['id']}") for tool in running.get("/tools")["tools"]}

    with serve(tmp_path / "site", tmp_path / "state") as again:
        assert again.finished(1)["stage"] == "in use"
        assert assessed(again) == assessed(service)
    assert any(tool["wear_um"] for tool in assessed(service).values())
