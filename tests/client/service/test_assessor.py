"""What the service keeps in memory about its tools."""

import shutil
from dataclasses import replace

import pytest

from fedwear import train_life
from fedwear.shop import TINY, write_shop
from fedwear_client.life.following import OVERLAP
from fedwear_client.life.forecast import Forecaster
from fedwear_client.service import assessor, file_stamps
from fedwear_client.service.models.registry import InUse
from fedwear_client.service.shopfloor import open_shopfloor
from fedwear_client.store import cuts, slots, tools, undo
from fedwear_client.store.tool_log import Slot
from tests.client.store.books import small_site


def test_only_the_latest_retired_tools_keep_their_assessments(tmp_path, monkeypatch):
    monkeypatch.setattr(assessor, "KEPT_RETIRED", 2)
    with open_shopfloor(small_site(tmp_path / "site"), tmp_path / "state") as floor:
        lives = []
        for _ in range(5):
            lives.append(slots.change_in(floor.book, Slot("M1", 1), "worn"))
            floor.assessor.catch_up()
        assert [floor.assessor.latest(each) is not None for each in lives] == [False, False, True, True, True]


def test_the_tool_that_retired_longest_ago_is_forgotten_first(tmp_path, monkeypatch):
    monkeypatch.setattr(assessor, "KEPT_RETIRED", 1)
    with open_shopfloor(small_site(tmp_path / "site"), tmp_path / "state") as floor:
        lives = []
        for number in (1, 2):
            lives.append(slots.change_in(floor.book, Slot("M1", number), "worn"))
            floor.assessor.catch_up()
        for each in reversed(lives):
            tools.retire(floor.book, [each.id], "worn")
        floor.assessor.catch_up()
        assert [floor.assessor.latest(each) is not None for each in lives] == [True, False]


def test_an_overwritten_recording_counts_as_after_a_restart_and_a_new_cut_looks_at_no_file(tmp_path, monkeypatch):
    site = write_shop(tmp_path / "shop", replace(TINY, sites=1, cuts_per_life=14)).dataset
    model = InUse(1, Forecaster(train_life(site, budget_s=0)))
    with open_shopfloor(site, tmp_path / "state") as floor:
        floor.registry.in_use = model
        tool_log = max(floor.book.tool_logs.values(), key=lambda each: len(each.tool.cuts))
        first, *_, last = (cut.recording.path for cut in tool_log.tool.cuts)
        assert len(tool_log.tool.cuts) > OVERLAP + 1
        before = floor.assessor.assess(tool_log)

        first.rename(away := tmp_path / "away")
        floor.assessor.follow_files()
        assert floor.assessor.latest(tool_log) is before

        first.symlink_to("x" * 300)  # looking at it now fails with an error, as on a share whose host is down
        floor.assessor.follow_files()
        assert floor.assessor.latest(tool_log) is before
        first.unlink()

        shutil.copyfile(last, away.rename(first))
        floor.assessor.follow_files()
        after = floor.assessor.latest(tool_log)
        restarted = assessor.Assessor(floor.book, floor.registry, floor.alarms).assess(tool_log)
        assert after.seen.outlook.forecast == restarted.seen.outlook.forecast != before.seen.outlook.forecast

        undo.reinstate(floor.book, tool_log.id)
        monkeypatch.setattr(file_stamps, "cache_key", pytest.fail)
        floor.assessor.assess(cuts.note_cut(floor.book, tool_log.id, tool_log.next_number, cuts.CutFacts()))


def test_an_overwritten_nc_program_counts_as_after_a_restart(tmp_path):
    def write_program(name, minutes):
        (tmp_path / name).write_text(f"G21 G17\nT1 M6\nS2000 M3\nG0 X0 Y0 Z0\nG1 X{100 * minutes}. F100.\nM30\n")

    rows = [f"H{tool},{cut},{50 * cut + tool},usual.nc" for tool in range(3) for cut in range(1, 7)]
    (tmp_path / "cuts.csv").write_text("\n".join(["tool,cut,wear_um,program", *rows, "now,1,,first.nc"]))
    (tmp_path / "site.toml").write_text("wear_limit_um = 300")
    write_program("usual.nc", minutes=2)
    write_program("first.nc", minutes=2)
    with open_shopfloor(tmp_path, tmp_path / "state") as floor:
        floor.registry.in_use = InUse(1, Forecaster(train_life(tmp_path, budget_s=0)))
        tool_log = next(each for each in floor.book.tool_logs.values() if each.name == "now")
        assert floor.assessor.assess(tool_log).seen.history.age == pytest.approx([2], abs=0.05)

        write_program("first.nc", minutes=5)
        floor.assessor.follow_files()
        assert floor.assessor.latest(tool_log).seen.history.age == pytest.approx([5], abs=0.05)
