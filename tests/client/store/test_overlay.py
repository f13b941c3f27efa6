"""A tool that goes on from its latest cut is the one that all of its lines give."""

import random
from dataclasses import fields

import pytest

from fedwear_client.store.entries import CutEntry, StoredRecording, ToolEntry, id_of
from fedwear_client.store.overlay import Groundwork, Overlays
from tests.client.store.books import open_book, restarted, small_site


def any_facts(rng, number):
    recording = StoredRecording(file=f"{rng.random()}".replace(".", ""), origin="a.csv", units=("N", "N"))
    return rng.choice(
        [
            {},
            {"guessed_min": 3.0},
            {"duration_min": rng.uniform(0.5, 4), "cutting_time_min": None},
            {"cutting_time_min": number * rng.uniform(1.5, 3)},
            {"wear_um": rng.uniform(50, 300)},
            {"parameters": {"speed_m_min": rng.uniform(80, 120)}, "machine": rng.choice(["M1", "M2"])},
            {"recording": rng.choice([recording, None])},
        ]
    )


@pytest.mark.parametrize("name", ["old", "new", "used", "unknown"])
def test_after_any_entries_a_tool_is_as_from_scratch(tmp_path, name):
    rng, book = random.Random(name), open_book(small_site(tmp_path / "site"), tmp_path / "state")
    book.tell(ToolEntry(tool="old", end_reason=None))
    for life in range(2 if name == "old" else 6):
        tool = name if name == "old" else f"{name} {life}"
        book.tell(ToolEntry(tool=tool, prior_time_min={"used": 4.0, "unknown": None}.get(name, 0.0)))
        for _ in range(20):
            number = max(book.tool_log(tool).next_number + rng.choice([0, 0, 0, 0, 2, -1, -1, -1, -3]), 1)
            is_setup = rng.random() < 0.03
            book.tell(
                ToolEntry(tool=tool, cut_min=2)
                if is_setup
                else CutEntry(tool=tool, cut=number, **any_facts(rng, number))
            )

            found = book.tool_log(tool)
            groundwork = Groundwork(book.filed_tool(found), book.sensors, book.filed.numbering, None)
            expected = Overlays().tool_log(id_of(tool), groundwork, found.lines)
            for field in fields(found):
                assert getattr(found, field.name) == getattr(expected, field.name), field.name

    again = restarted(book)
    told = (getattr(line.entry, "recording", None) for each in book.tool_logs.values() for line in each.lines)
    for digest in [each.file for each in told if each]:
        own, wanted = (each.register.recorded(digest) for each in (book, again))
        assert (own and (own[0].id, own[1])) == (wanted and (wanted[0].id, wanted[1]))
