"""The watched folder."""

import shutil
from pathlib import PurePath

import pandas as pd
import pytest

from fedwear_client.sources.naming import Named, read_name
from fedwear_common.data.folder.loading import load_site
from fedwear_common.errors import UserError
from tests.client.service.harness import serve
from tests.waiting import eventually


@pytest.fixture(scope="module")
def recordings(shop):
    return [cut.recording.path for _, cut in load_site(shop.dataset).cuts()]


def outcome(service, name):
    return eventually(lambda: next((e for e in service.get("/inbox")["latest"] if e["path"] == name), None))


@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("T12_5.csv", Named("T12", 5)),
        ("T12/cut-005.csv", Named("T12", 5)),
        ("T12_5 - Copy (2).csv", Named("T12", 5)),
        ("T12 2030-01-31 1200.csv", Named("T12", None)),
        ("T12_2_001.csv", Named("T12_2", 1)),
    ],
)
def test_a_name_says_tool_and_cut(name, named):
    assert read_name(PurePath(name), lambda tool: tool == "T12") == named


def test_a_name_without_a_tool_is_refused():
    with pytest.raises(UserError, match="that of no tool"):
        read_name(PurePath("scan.csv"), lambda tool: tool == "T12")


def test_a_file_counts_once_if_delivered_twice_or_seen_after_a_restart(shop, recordings, tmp_path):
    with serve(shop.dataset, tmp_path) as service:
        service.call("POST", "/tools", {"name": "T"})
        shutil.copy(recordings[0], service.inbox / "T first.parquet")
        assert outcome(service, "T first.parquet")["outcome"] == "taken"
        shutil.copy(recordings[0], service.inbox / "T again.parquet")
        assert outcome(service, "T again.parquet")["outcome"] == "duplicate"
    shutil.copy(recordings[1], tmp_path / "inbox" / "T meanwhile.parquet")
    (tmp_path / "inbox" / "T first.parquet").touch()
    with serve(shop.dataset, tmp_path) as service:
        assert outcome(service, "T meanwhile.parquet")["outcome"] == "taken"
        eventually(lambda: outcome(service, "T first.parquet")["outcome"] == "duplicate")
        assert [cut["cut"] for cut in service.cuts("T")] == [1, 2]


def test_a_copy_that_stalls_is_one_cut_with_the_whole_recording(service, recordings):
    text = pd.read_parquet(recordings[2]).to_csv(index=False).encode()
    service.call("POST", "/tools", {"name": "slow"})
    with (service.inbox / "slow now.csv").open("wb", buffering=0) as file:
        file.write(text[: text.index(b"\n", len(text) // 2) + 1])
        outcome(service, "slow now.csv")
        file.write(text[file.tell() :])
    eventually(lambda: "Completes" in outcome(service, "slow now.csv")["message"])
    assert len(service.cuts("slow")) == 1
    assert text in [path.read_bytes() for path in (service.state / "service" / "files").glob("*.csv")]


def test_a_bad_file_is_listed_with_its_reason_and_left_in_place(service):
    (path := service.inbox / "bad_1.parquet").write_bytes(b"no recording")
    assert outcome(service, path.name)["outcome"] == "refused"
    assert "arquet" in service.get("/inbox")["troubled"][0]["message"]
    assert "could not be taken in" in service.http.get("/").text
    assert path.read_bytes() == b"no recording"
    assert not service.cuts("bad")


def test_a_file_waits_for_its_tool(service, recordings):
    shutil.copy(recordings[3], service.inbox / "late_7.parquet")
    assert outcome(service, "late_7.parquet")["outcome"] == "waiting"
    service.call("POST", "/tools", {"name": "late"})
    assert eventually(lambda: service.cuts("late"))[0]["cut"] == 7
