"""What the board says of a tool with a reading, on a shop whose tools wear along straight lines."""

from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd
import pytest

from fedwear import evaluate_life, load_site, suggest, train_life
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.suggestions import rank
from fedwear_client.service import assessor
from fedwear_client.service.alarms.register import Alarm, CutKind
from fedwear_client.service.models.registry import InUse
from fedwear_client.service.questions import Job, ask_job
from fedwear_client.service.shopfloor import open_shopfloor
from fedwear_client.store.entries import CutEntry
from fedwear_client.store.snapshot import load_snapshot
from fedwear_common.data.site import Cut, Tool
from tests.client.service.harness import eventually, serve
from tests.client.store.books import worn_site

PACES_UM = (10, 6, 14, 8, 18, 7)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    readings_um = [[60 + pace_um * cut for cut in range(1, 250 // pace_um + 1)] for pace_um in PACES_UM]
    return worn_site(tmp_path_factory.mktemp("site"), readings_um)


@pytest.fixture(scope="module")
def board(folder, tmp_path_factory):
    with serve(folder, tmp_path_factory.mktemp("state")) as service:
        service.train()
        yield service


def start(service, name, cuts):
    service.call("POST", "/tools", {"name": name, "cut_min": 2})
    for cut in cuts:
        service.call("PUT", f"/tools/{name}/cuts/{cut}", {})
    return service.get(f"/tools/{name}")


@pytest.mark.parametrize("cuts", [2, 8])
def test_a_flank_reading_just_under_the_limit_means_change_then_and_later(board, cuts):
    start(board, name := f"chipped-{cuts}", range(1, cuts + 1))
    board.enter(name, 1, 70)
    board.enter(name, cuts, 299)
    state = board.get(f"/tools/{name}")
    assert state["action"] == "change"
    assert state["wear_um"]["value"] >= 299
    board.call("PUT", f"/tools/{name}/cuts/{cuts + 1}", {})
    assert board.get(f"/tools/{name}")["action"] == "change"


def test_a_forecast_starts_from_a_reading_that_jumped(board):
    start(board, "jumped", range(1, 5))
    for cut, wear_um in enumerate((70, 80, 90, 270), start=1):
        board.enter("jumped", cut, wear_um)
    state = board.get("/tools/jumped")
    assert state["wear_um"]["value"] == pytest.approx(270, abs=5)
    assert state["cuts_left"]["value"] < 30 / min(PACES_UM)


def test_a_guessed_time_does_not_hide_that_a_reading_is_doubted(board):
    board.call("POST", "/tools", {"name": "untimed"})
    for cut in (1, 2):
        board.call("PUT", f"/tools/untimed/cuts/{cut}", {})
    board.enter("untimed", 1, 200)
    reason = board.enter("untimed", 2, 20)["reason"]
    assert "The reading of 20 µm cannot be right" in reason
    assert "How long its cuts take is not known" in reason


def test_without_a_model_a_reading_just_under_the_limit_means_change(service):
    start(service, "unmodelled", [1])
    service.enter("unmodelled", 1, 299)
    assert service.get("/tools/unmodelled")["action"] == "change"


@pytest.mark.parametrize("cuts", [4, 8, 12, 16])
def test_a_good_reading_means_continue(board, cuts):
    start(board, name := f"sound-{cuts}", range(1, cuts + 1))
    board.enter(name, cuts, 60 + 8 * cuts)
    assert board.get(f"/tools/{name}")["action"] == "continue"


def test_a_built_up_edge_leaves_the_flank_estimate_as_it_was(board):
    before = start(board, "sticky", range(1, 5))
    board.call("PUT", "/tools/sticky/cuts/4/reading", {"edges": [400], "unit": "µm", "wear_type": "adhesion"})
    after = board.get("/tools/sticky")
    assert [after[key] for key in ("action", "wear_um", "cuts_left")] == [
        before[key] for key in ("action", "wear_um", "cuts_left")
    ]


def test_a_tool_first_logged_at_its_fifth_cut_has_made_five(board):
    late, whole = start(board, "late", [5]), start(board, "whole", range(1, 6))
    assert board.cuts("late")[0]["cutting_time_min"] == 10
    assert late["wear_um"]["value"] == pytest.approx(whole["wear_um"]["value"])
    assert late["cuts_left"]["value"] == pytest.approx(whole["cuts_left"]["value"], rel=0.05)


def test_suggest_lists_what_the_board_lists(board, folder, monkeypatch):
    for cuts in (3, 14, 17):
        start(board, f"unmeasured-{cuts}", range(1, cuts + 1))
    monkeypatch.setenv("FEDWEAR_SITE_STATE", str(board.state))
    found = suggest(board.state / "service/models/1", folder)
    assert {each.tool: each.action for each in found} == {t["name"]: t["action"] for t in board.get("/tools")["tools"]}
    open_ = [(each.tool, each.reason) for each in found if each.priority and each.action != "change"]
    assert len(open_) > 1
    eventually(lambda: [(each["tool"], each["reason"]) for each in board.get("/suggestions")] == open_, 20)


def test_the_tools_to_measure_stay_listed_while_they_are_ranked_again(folder, tmp_path, monkeypatch):
    with open_shopfloor(folder, tmp_path) as floor:
        floor.registry.in_use = InUse(1, Forecaster(train_life(folder, budget_s=0)))

        def cut_with(name):
            floor.book.tell(CutEntry(tool=name, cut=1, duration_min=2))
            floor.assessor.catch_up()
            floor.measure_next.refresh()

        def watched(*arguments):
            meanwhile.extend(each.tool for each in floor.measure_next.suggestions())
            return rank(*arguments)

        meanwhile = []
        cut_with("first")
        monkeypatch.setattr(assessor, "rank", watched)
        cut_with("second")
    assert meanwhile == ["first"]


def test_no_job_is_promised_of_a_tool_with_an_open_alarm(folder, tmp_path):
    with open_shopfloor(folder, tmp_path) as floor:
        floor.registry.in_use = InUse(1, Forecaster(train_life(folder, budget_s=0)))
        floor.book.tell(CutEntry(tool="young", cut=1, duration_min=2))
        sound = floor.assessor.assess(floor.book.named("young"))

        def finishes(kind):
            like = CutKind("M1", "T1", "", "load")
            alarm = Alarm(1, "open", datetime.now(UTC), sound.tool_log.id, 1, kind, 0.5, like, None, ())
            return ask_job(floor.book, replace(sound, alarm=kind and alarm), Job()).finishes

        assert [finishes(kind) for kind in (None, "overload", "lost load")] == ["yes", "probably", "no"]


def test_a_site_that_starts_empty_recognises_running_cut_numbers(tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "site.toml").write_text("wear_limit_um = 300\n")
    (site / "cuts.csv").write_text("tool,cut,wear_um\n")
    with serve(site, tmp_path / "state") as service:
        start(service, "T1", [5001, 5002])
        assert [cut["cutting_time_min"] for cut in service.cuts("T1")] == [2, 4]
    assert [cut.cutting_time_min for _, cut in load_snapshot(site, tmp_path / "state").cuts()] == [2, 4]


def test_a_tool_replayed_through_the_service_gets_the_decisions_of_the_evaluation(board, folder, tmp_path):
    site = load_site(folder)
    wears_um = [round(55 + 7 * cut + 0.004 * cut**3, 1) for cut in range(1, 30)]
    tested = Tool("tested", tuple(Cut(n, 2.0 * n, w) for n, w in enumerate(wears_um, start=1)), split="test")
    evaluate_life(site.with_tools([*site.tools, tested]), out=tmp_path, budget_s=0)
    decisions = pd.read_csv(tmp_path / "decisions.csv", index_col="policy")

    for policy in ("board", "board-unmeasured"):
        start(board, policy, [])
        readings = 0
        for cut in tested.cuts:
            board.call("PUT", f"/tools/{policy}/cuts/{cut.number}", {})
            if policy == "board" and board.get(f"/tools/{policy}")["action"] == "measure":
                board.enter(policy, cut.number, cut.wear_um)
                readings += 1
            if board.get(f"/tools/{policy}")["action"] == "change":
                break
        assert decisions.loc[policy].tolist() == ["tested", cut.number, readings]
    assert decisions.changed_after_cut["board"] > decisions.changed_after_cut["board-unmeasured"]


def test_the_forecast_and_the_job_follow_an_edited_setup(board):
    before = start(board, "slower", range(1, 4))
    after = board.call("PATCH", "/tools/slower", {"cut_min": 20})
    assert after["minutes_left"] == pytest.approx(before["minutes_left"])
    assert after["cuts_left"]["value"] == pytest.approx(before["cuts_left"]["value"] / 10)
    assert board.call("POST", "/tools/slower/job", {"cuts": 10})["finishes"] == "no"


def test_a_fresh_tool_answers_from_its_setup_and_a_retired_one_says_that_it_is(board):
    fresh = start(board, "fresh", [])
    assert (fresh["action"], fresh["due"]) == ("continue", "measure")
    assert 13 < fresh["cuts_left"]["value"] < 40
    assert [board.call("POST", "/tools/fresh/job", {"cuts": n})["finishes"] for n in (2, 500)] == ["yes", "no"]
    assert "retired" in str(board.call("POST", "/tools/H0/job", {"cuts": 1}, status=409))


def test_a_tool_that_was_measured_as_worn_has_one_wear_and_one_verdict(board):
    start(board, "worn", range(1, 15))
    board.enter("worn", 12, 320)
    state = board.get("/tools/worn")
    assert (state["action"], state["cuts_left"]["value"]) == ("change", 0)
    assert board.get("/tools/worn/reasons")["wear_um"] == board.cuts("worn")[-1]["estimate_um"]["value"]
    assert board.get("/tools/worn/reasons")["wear_um"] == state["wear_um"]["value"] >= 320
    assert board.call("POST", "/tools/worn/job", {"cut_min": 0.01})["finishes"] == "no"


def test_the_page_shows_the_counter_that_the_api_gives(board):
    (counter,) = board.get("/counters")["counters"]
    assert counter["worn"] >= len(PACES_UM)
    assert f"change at {counter['change_at']:g} min" in board.http.get("/counters").text
