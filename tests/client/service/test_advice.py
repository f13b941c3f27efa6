"""What the board says of a tool with a reading, on a shop whose tools wear along straight lines."""

import pytest

from fedwear import suggest, train_life
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.suggestions import rank
from fedwear_client.service import assessor
from fedwear_client.service.models.registry import InUse
from fedwear_client.service.shopfloor import open_shopfloor
from fedwear_client.store.entries import CutEntry
from fedwear_client.store.snapshot import load_snapshot
from tests.client.service.harness import eventually, serve

PACES_UM = (10, 6, 14, 8, 18, 7)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("site"), ["tool,cut,cutting_time_min,wear_um"]
    for tool, pace_um in enumerate(PACES_UM):
        rows += [f"H{tool},{cut},{2 * cut},{60 + pace_um * cut}" for cut in range(1, 250 // pace_um + 1)]
    (folder / "cuts.csv").write_text("\n".join(rows))
    (folder / "tools.csv").write_text("\n".join(["tool,end_reason", *(f"H{n},worn" for n in range(len(PACES_UM)))]))
    (folder / "site.toml").write_text("wear_limit_um = 300\n")
    return folder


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


def test_a_site_that_starts_empty_recognises_running_cut_numbers(tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "site.toml").write_text("wear_limit_um = 300\n")
    (site / "cuts.csv").write_text("tool,cut,wear_um\n")
    with serve(site, tmp_path / "state") as service:
        start(service, "T1", [5001, 5002])
        assert [cut["cutting_time_min"] for cut in service.cuts("T1")] == [2, 4]
    assert [cut.cutting_time_min for _, cut in load_snapshot(site, tmp_path / "state").cuts()] == [2, 4]
