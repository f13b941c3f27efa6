"""The watched folder as on a network share, which sends no notice of a change: it is only ever listed."""

import os
import time

import pytest

from fedwear_client.sources import watcher as watching
from fedwear_client.store import slots, undo
from fedwear_client.store.cuts import CutFacts, Reading, enter_reading, note_cut
from fedwear_client.store.files import FiledRecordings
from fedwear_client.store.logbook import ClashError
from fedwear_client.store.plausibility import QuestionedError
from fedwear_client.store.tool_log import Slot
from fedwear_client.store.tools import NewTool, start_tool
from fedwear_common.data.site import Cut, Site, Source, Tool
from tests.client.store.books import recording, restarted


class Share:
    def __init__(self, book):
        self.book, self.watcher = book, watching.Watcher(book, book.folder.inbox)
        self.deliveries = self.watcher.deliveries

    def drop(self, name, text=None):
        (path := self.watcher.folder / name).parent.mkdir(exist_ok=True)
        path.write_text(text or recording())
        os.utime(path, ns=(time.time_ns(),) * 2)  # the file system's own clock is coarser than the logbook's
        return self.outcome(name)

    def outcome(self, name):
        for _ in range(2):
            while self.watcher.step():
                pass
        return self.deliveries.delivery(name)

    def assign(self, name, tool, cut=None, asking="person"):
        return self.deliveries.assign(self.watcher.file_named(name), tool, cut, asking, replace=False)

    def recorded(self, tool):
        return [cut.number for cut in self.book.tool_log(tool).tool.cuts if cut.recording]

    def names(self):
        return sorted(each.name for each in self.book.in_use.values())


@pytest.fixture
def share(book, monkeypatch):
    monkeypatch.setattr(watching, "REST_S", 0)
    monkeypatch.setattr(watching, "SCAN_S", 0)
    monkeypatch.setattr(watching, "SCAN_SHARE", 1e9)
    start_tool(book, NewTool(name="T4", cut_min=2))
    share = Share(book)
    for cut in (1, 2, 3):
        share.drop(f"T4_{cut}.csv")
    return share


@pytest.mark.parametrize("name", ["T4_143005.csv", "recording.csv", "T04_8.csv", "T04_1.csv", "T4_3 - Copy.csv"])
def test_a_file_of_unclear_place_is_held_until_it_is_assigned(share, name):
    assert share.drop(name).outcome == "waiting"
    assert (share.names(), share.recorded("T4")) == (["T4"], [1, 2, 3])
    with pytest.raises(QuestionedError):
        share.assign(name, "T4", 60)
    with pytest.raises(ClashError):
        share.assign(name, "T4", 2)
    for _ in range(2):
        assert share.assign(name, "T4").outcome == "taken"
    assert (share.recorded("T4"), share.deliveries.troubled()) == ([1, 2, 3, 4], [])


def test_a_dismissed_file_stays_dismissed_until_it_changes(share):
    assert share.drop("notes.docx", "words").outcome == "refused"
    share.deliveries.dismiss(["notes.docx"])
    again = Share(restarted(share.book))
    assert (again.outcome("notes.docx").outcome, again.deliveries.troubled()) == ("dismissed", [])
    assert again.drop("notes.docx", "other words").outcome == "refused"


@pytest.mark.parametrize("name", ["Messung_001.csv", "T4l_1.csv", "T4_5_1.csv"])
def test_a_file_that_started_a_wrong_tool_takes_that_with_it(share, name):
    share.drop(name)
    assert len(share.names()) == 2
    share.assign(name, "T4", 4)
    assert (share.names(), share.recorded("T4")) == (["T4"], [1, 2, 3, 4])
    share.deliveries.withdraw(name)
    assert share.outcome(name).outcome == "dismissed"
    assert [cut.number for cut in restarted(share.book).tool_log("T4").tool.cuts] == [1, 2, 3]


def test_a_file_that_is_renamed_rightly_can_be_moved_or_is_new_once_the_wrong_one_is_undone(share):
    wrong = share.drop("T4l_1.csv", first := recording())
    undo.undo(share.book, wrong.entry)
    assert share.drop("T4_4.csv", first).outcome == "taken"
    share.drop("T4m_1.csv", second := recording())
    assert share.drop("T4_5.csv", second).outcome == "duplicate"
    share.assign("T4_5.csv", "T4", 5)
    assert (share.names(), share.recorded("T4")) == (["T4"], [1, 2, 3, 4, 5])


def test_the_cuts_that_were_counted_on_from_a_wrong_file_close_its_gap_and_keep_their_readings(share):
    for name in ("T4/wrong.csv", "T4/right.csv"):
        share.drop(name)
    enter_reading(share.book, "T4", 5, Reading(edges=[90], unit="µm"))
    share.deliveries.withdraw("T4/wrong.csv")
    last = share.book.tool_log("T4").tool.cuts[-1]
    assert (last.number, last.cutting_time_min, last.wear_um) == (4, 8, 90)


@pytest.mark.parametrize(("name", "cut"), [("T4_6_2030-01-31.csv", 6), ("T4_5_final.csv", 5), ("T4 2030-01-31.csv", 4)])
def test_a_cut_s_number_holds_whatever_follows_it(share, name, cut):
    assert share.drop(name).message == f"Taken in as cut {cut} of T4."


def test_a_fresh_insert_s_files_go_to_the_successor_when_the_change_is_entered_late(share):
    assert [share.drop(f"T4_{cut}.csv").outcome for cut in (1, 2)] == ["waiting"] * 2
    start_tool(share.book, NewTool(replaces="T4"))
    assert share.outcome("T4_2.csv").message == "Taken in as cut 2 of T4 #2."
    assert (share.recorded("T4"), share.recorded("T4 #2")) == ([1, 2, 3], [1, 2])


def test_a_recorder_that_counts_on_through_a_change_does_not_age_the_fresh_tool(share):
    start_tool(share.book, NewTool(replaces="T4"))
    for cut in (4, 5):
        share.drop(f"T4_{cut}.csv")
    assert share.recorded("T4 #2") == [1, 2]


@pytest.mark.parametrize(("part", "warning"), [({"samples": 200}, "lasts 0.2 s"), ({"channels": ["fx"]}, "lacks fy")])
@pytest.mark.parametrize(("name", "whole"), [("T4_4.csv", "T4_4 (2).csv"), ("T4/next.csv", "T4/next.csv")])
def test_a_part_of_a_recording_is_warned_of_and_the_whole_replaces_it(share, part, warning, name, whole):
    assert warning in share.drop(name, recording(**part)).message
    assert [each.outcome for each in share.deliveries.troubled()] == ["incomplete"]
    assert share.drop(whole, text := recording()).message == "Completes cut 4 of T4."
    assert share.book.tool_log("T4").tool.cuts[-1].recording.path.read_text() == text
    assert share.deliveries.troubled() == []


def test_one_of_the_site_s_own_recordings_is_a_duplicate_under_any_name(share):
    folder = share.book.site_folder
    (folder / "a.csv").write_text(text := recording())
    (folder / "cuts.csv").write_text("tool,cut,recording,speed_m_min,material\nold,1,a.csv,100,steel\n")
    share.book.follow_folder()
    assert share.drop("T4_4.csv", text).message == "Already known as cut 1 of old."


def test_a_name_with_machine_and_t_number_finds_the_tool_in_that_slot(share):
    dmu, hermle = Slot("DMU 50", 12), Slot("Hermle", 12)
    slots.filled(share.book, dmu)
    assert share.drop("T12_1.csv").message == "Taken in as cut 1 of DMU 50 T12."
    slots.filled(share.book, hermle)
    assert "on several machines" in share.drop("T12_2.csv").message
    slots.change_in(share.book, dmu, "worn")
    for name, said in {
        "DMU50_T12_1.csv": "1 of DMU 50 T12 #2",
        "dmu 50/T012_cut2_force.csv": "2 of DMU 50 T12 #2",
        "Hermle/T12 2030-01-31.csv": "1 of Hermle T12",
        "Hermle-T7-1.csv": "1 of Hermle T7",
    }.items():
        assert share.drop(name).message == f"Taken in as cut {said}."
    assert share.book.tool_log("Hermle T7").slot == Slot("Hermle", 7)


def test_a_tool_with_a_name_of_its_own_keeps_its_files_in_a_slot(share):
    for name, machine in (("M1_T12_B", "M1"), ("T12", "M2")):
        start_tool(share.book, NewTool(name=name, machine=machine, tool_number=12))
    for name in ("M1_T12_B_2.csv", "M1/T12_3.csv", "M2/T12_1.csv"):
        share.drop(name)
    assert (share.recorded("M1_T12_B"), share.recorded("T12")) == ([2, 3], [1])


def test_a_file_that_is_moved_leaves_the_cut_that_someone_else_has_entered(share):
    note_cut(share.book, "T4", 4, CutFacts(duration_min=3))
    share.drop("T4_4.csv")
    start_tool(share.book, NewTool(name="T5"))
    share.assign("T4_4.csv", "T5")
    assert (share.book.tool_log("T4").next_number, share.recorded("T4"), share.recorded("T5")) == (5, [1, 2, 3], [1])


def test_a_note_s_mistake_is_told_in_plain_words(share):
    assert share.drop("T4_4.json", '{"minutes": 2}').message.startswith("Minutes: there is no such field.")


def test_a_copy_is_found_among_the_folders_recordings_of_one_size(tmp_path):
    contents = [bytes([1]) * 9000, bytes([2]) * 9000, b"other header" + bytes([1]) * 8988]
    for number, content in enumerate(contents):
        (tmp_path / f"{number}.wav").write_bytes(content)
    cuts = (Cut(number, recording=Source(tmp_path / f"{number % 3}.wav", (), 1000)) for number in range(4))
    filed = FiledRecordings(Site("shop", 300, (Tool("T1", tuple(cuts)),)))
    for content, numbers in ((contents[0], [0, 3]), (contents[2], [2]), (bytes([3]) * 9000, []), (b"short", [])):
        (tmp_path / "new.wav").write_bytes(content)
        assert [key.cut for key in filed.cuts_with(tmp_path / "new.wav")] == numbers
