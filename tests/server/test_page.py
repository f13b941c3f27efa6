"""The coordinator's page, its API and its metrics."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from fedwear_client.node.enrolment import enrol
from fedwear_client.node.folder import Node
from fedwear_common.task.task import Task
from fedwear_common.web.keys import Keys, load_keys
from fedwear_server.hosting.folder import create_coordinator
from fedwear_server.hosting.inbox import applicants
from fedwear_server.hosting.schedule import schedule_of, set_schedule
from fedwear_server.runs import list_runs
from fedwear_server.web.office import Office
from fedwear_server.web.serving import page_app
from tests.lab import write_site
from tests.server.desk import running_desk

KEYS = Keys(viewer="v" * 20, editor="e" * 20)
VIEWER, EDITOR = ({"Authorization": f"Bearer {key}"} for key in (KEYS.viewer, KEYS.editor))
MARKUP = "<b>Werk</b> & 'Süd'"


@pytest.fixture
def desk(tmp_path):
    with running_desk(tmp_path) as running:
        yield running


@pytest.fixture
def http(desk):
    return TestClient(page_app(Office(desk.coordinator), KEYS), headers=EDITOR, follow_redirects=False)


def join_request(desk, name, coordinator=None):
    folder = desk.folder / "newcomer"
    write_site(folder / "data", materials=("inconel",))
    enrol(folder / "state", (coordinator or desk.coordinator).invitation(), folder / "data", name=name)
    return Node(folder / "state").request_file


def test_only_logging_in_and_health_are_open_and_a_viewer_changes_nothing(desk):
    app = page_app(Office(desk.coordinator), KEYS)
    http = TestClient(app, follow_redirects=False)
    routes = {(method.upper(), path) for path, methods in app.openapi()["paths"].items() for method in methods}

    def answered(headers):
        codes = {each: http.request(each[0], re.sub(r"{\w+}", "1", each[1]), headers=headers) for each in routes}
        return {route for route, answer in codes.items() if answer.status_code not in (303, 401, 403)}

    session = {("PUT", "/api/session"), ("DELETE", "/api/session")}
    assert answered({}) == {("GET", "/health"), ("GET", "/login"), *session}
    assert answered(VIEWER) == {route for route in routes if route[0] == "GET"} | session
    assert answered(EDITOR | {"Origin": "http://localhost:9"}) == set()
    assert "lab" not in re.findall(r"\w+", http.get("/login").text)


def test_a_file_that_is_no_join_request_for_this_coordinator_is_refused(desk, http, tmp_path):
    foreign = join_request(desk, "d", create_coordinator(tmp_path / "other", "127.0.0.1", 8443)).read_bytes()
    for content, status, cause in (
        (b"{}", 422, "d.json: not a join request"),
        (foreign, 422, "d.json: answers another coordinator's invitation"),
        (bytes(2_000_000), 413, "larger than"),
    ):
        answer = http.post("/api/join-requests?filename=d.json", content=content)
        assert (answer.status_code, cause in answer.json()["message"]) == (status, True)
    assert applicants(desk.coordinator) == []


def test_a_request_is_accepted_only_as_it_was_shown_and_between_runs(desk, http):
    desk.coordinator.inbox_folder.mkdir()
    dropped = desk.coordinator.inbox_folder / "d.json"
    request = json.loads(join_request(desk, "d").read_bytes())
    dropped.write_text(json.dumps(request))
    [shown] = applicants(desk.coordinator)
    request["member"]["name"] = "e"
    dropped.write_text(json.dumps(request))
    assert "no longer" in http.post(f"/api/join-requests/{shown.id}/acceptance").text
    desk.queue()
    assert "under way" in http.post(f"/api/join-requests/{applicants(desk.coordinator)[0].id}/acceptance").text
    assert desk.coordinator.roster().names == ("a", "b", "c")
    dropped.write_text("half")
    assert "Not a join request" in http.get("/").text


def test_new_times_keep_the_task_and_a_second_click_starts_no_second_run(desk, http):
    task = Task(name="ours", inputs=desk.task.inputs)
    set_schedule(desk.coordinator, "daily", task=task, quorum=2)
    assert http.put("/api/schedule", json={"when": "Sat 6:00"}).status_code == 204
    schedule = schedule_of(desk.coordinator)
    assert (schedule.cron, schedule.task, schedule.quorum) == ("0 6 * * sat", task, 2)
    assert [http.post("/api/runs").status_code for _ in range(2)] == [202, 422]
    assert [(run.order.terms.task, run.order.quorum) for run in list_runs(desk.folder)] == [(task, 2)]


def test_a_reason_shows_its_commands_as_code_and_its_markup_as_text(desk, http):
    desk.queue().cancel(f"`{MARKUP}` says so")
    for address in ("/", "/runs"):
        assert "<code>&lt;b&gt;Werk&lt;/b&gt; &amp; &#39;Süd&#39;</code> says so" in http.get(address).text


def test_metrics_and_health_follow_the_coordinator(desk, http):
    def metrics():
        families = text_string_to_metric_families(http.get("/metrics").text)
        samples = (each for family in families for each in family.samples)
        return {
            " ".join([each.name.removeprefix("fedwear_server_"), *each.labels.values()]): each.value for each in samples
        }

    desk.see("ab")
    finished = desk.queue()
    finished.update(phase="finished")
    desk.queue().cancel()
    expected = {"site_online a": 1, "site_online c": 0, "runs failed": 1, "last_run_failed": 1, "problems": 0}
    assert metrics().items() >= expected.items()
    assert metrics()["last_model_timestamp_seconds"] == pytest.approx(finished.order.created.timestamp(), abs=1)
    assert http.get("/health").json() == {"status": "ok"}
    desk.coordinator.presence_file.unlink()
    assert (http.get("/health").status_code, metrics()["problems"]) == (503, 1)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_an_editor_runs_the_federation_in_a_browser_while_a_viewer_watches(desk, request):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    set_schedule(desk.coordinator, "monthly", task=desk.task)
    command = [sys.executable, "-m", "fedwear", "server", "page", "--state", desk.folder, "--port", "0"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    request.addfinalizer(lambda: (process.terminate(), process.communicate()))
    url = re.search(r"http://\S+", process.stdout.readline())[0]
    keys, errors = load_keys(Office(desk.coordinator).keys), []

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        viewer, editor = (browser.new_context().new_page() for _ in range(2))
        for page, key in ((viewer, keys.viewer), (editor, keys.editor)):
            page.set_default_timeout(60_000)
            page.on("pageerror", errors.append)
            page.on("dialog", lambda dialog: dialog.accept())
            page.goto(url)
            page.get_by_label("Key").fill(key)
            page.get_by_role("button", name="Log in").click()
            expect(page.locator("#tiles")).to_contain_text("3 of 3")
        assert viewer.get_by_role("button").all_inner_texts() == ["Log out"]

        editor.get_by_role("button", name="Start a run").click()
        expect(viewer.locator("#run")).to_contain_text("0 of at most 4 exchanges")
        editor.get_by_role("button", name="Cancel the run").click()
        expect(viewer.locator("#run")).to_contain_text("cancelled by the coordinator")
        editor.get_by_role("button", name="Start a run").click()
        expect(editor.locator("#run")).to_contain_text("Queued")
        desk.serve()
        expect(viewer.locator("#sharing")).to_contain_text("3 like sites shared a model of")
        expect(viewer.locator("#sites").get_by_text("delivered")).to_have_count(3)

        editor.get_by_role("button", name="Change the times").click()
        for when, answer in (("whenever", editor.locator("#set-schedule .error")), ("Sat 6:00", None)):
            editor.get_by_label("Times").fill(when)
            editor.get_by_role("button", name="Save", exact=True).click()
            if answer:
                expect(answer).to_contain_text("names no time")
        expect(viewer.locator("#schedule")).to_contain_text("at 06:00 on Saturday")

        editor.get_by_role("button", name="Add a site").click()
        editor.get_by_label("Its join request").set_input_files(join_request(desk, MARKUP))
        editor.get_by_role("button", name="Upload").click()
        expect(editor.locator(".applicant")).to_contain_text("inconel")
        viewer.reload()
        assert "inconel" not in viewer.content()
        editor.get_by_role("button", name="Accept").click()
        expect(viewer.locator("#sites")).to_contain_text(MARKUP)
        with viewer.expect_download() as download:
            viewer.get_by_role("link", name="roster.json").click()
        assert download.value.path().read_bytes() == desk.coordinator.roster_file.read_bytes()

        viewer.get_by_role("link", name="Runs", exact=True).click()
        expect(viewer.locator("#runs td .tag")).to_have_text(["Finished", "Failed"])
    assert errors == []
    assert MARKUP in desk.coordinator.roster().names
