"""What a new cut costs late in a long life, on simulated data. Usage: python -m benchmarks.new_cut

Two tools have made 500 and 5,000 cuts, all of them entered at the service. Further cuts are sent to its API for each in
turn, and timed until the answer holds the forecast.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.table import header, row
from fedwear.shop import TINY, write_shop
from fedwear_client.store.entries import CutEntry, ToolEntry
from fedwear_client.store.recordings import check_recording, take_recording
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.recordings import read_recording
from fedwear_common.data.site import Cut, Tool
from tests.client.service.harness import Service, serve
from tests.client.store.books import open_book

LIVES, TURNS = (500, 5000), 30
RANDOM = np.random.default_rng(0)


class LongLife:
    """A tool that repeats the first cut of a `pattern` tool, in steps so short that it is about half worn."""

    def __init__(self, pattern: Tool, cuts: int) -> None:
        self.name, self.pattern, self.cuts = f"after {cuts}", pattern, cuts
        self.cut_min = pattern.cuts[-1].cutting_time_min / 2 / cuts

    @property
    def like(self) -> Cut:
        return self.pattern.cuts[0]

    def facts(self) -> dict[str, Any]:
        features = {name: value * RANDOM.normal(1, 0.02) for name, value in self.like.features.items()}
        return {"duration_min": self.cut_min, "features": features}

    def recording(self) -> bytes:
        samples = read_recording(self.like.recording).samples.T * RANDOM.normal(1, 0.02)
        names = ",".join(channel.name for channel in self.like.recording.channels)
        return "\n".join([names, *(",".join(f"{value:.5g}" for value in each) for each in samples)]).encode()

    def enter_past(self, site: Path, state: Path, *, with_readings: bool) -> None:
        book, told = open_book(site, state), {}
        facts = {name: getattr(self.pattern, name) for name in ("tool_type", "diameter_mm", "teeth")}
        book.tell(ToolEntry(tool=self.name, parameters=dict(self.like.parameters), cut_min=self.cut_min, **facts))
        if self.like.recording:
            (draft := book.folder.scratch / "first.csv").write_bytes(self.recording())
            take_recording(book, self.name, 1, check_recording(book, draft, None, draft.name))
            told = {"recording": book.tool_log(self.name).lines[-1].entry.recording}
        readings = {number: {"wear_um": 60 + 90 * number / self.cuts} for number in range(self.cuts + 1)}
        book.tell(
            *(
                CutEntry(
                    tool=self.name, cut=number, **self.facts(), **told, **readings[number] if with_readings else {}
                )
                for number in range(1, self.cuts + 1)
            )
        )
        book.engine.dispose()

    def next_cut_s(self, service: Service, *, with_reading: bool) -> float:
        self.cuts += 1
        tool, content = f"/tools/{self.name}", self.like.recording and self.recording()
        began_s = time.perf_counter()
        state = service.call("PUT", f"{tool}/cuts/{self.cuts}", self.facts())
        if content:
            service.call("POST", f"{tool}/recordings?filename=next.csv&cut={self.cuts}", content=content)
            state = service.get(tool)
        if with_reading:
            state = service.enter(self.name, self.cuts, 150)
        assert (state["is_current"], state["latest_cut"], bool(state["minutes_left"])) == (True, self.cuts, True), state
        return time.perf_counter() - began_s


def medians_ms(folder: Path, sensors: str, *, with_readings: bool) -> list[float]:
    site = write_shop(folder, replace(TINY, sites=1, tools=6, sensors=sensors, recording_s=1.0)).dataset
    pattern = next(tool for tool in load_site(site).tools if tool.is_new)
    tools = [LongLife(pattern, cuts) for cuts in LIVES]
    for tool in tools:
        tool.enter_past(site, folder / "state", with_readings=with_readings)
    with serve(site, folder / "state") as service:
        service.train()
        times_s = [[tool.next_cut_s(service, with_reading=with_readings) for tool in tools] for _ in range(TURNS)]
    return (1000 * np.median(times_s, axis=0)).tolist()


CASES = {
    "Its time alone": ("none", False),
    "Five features": ("features", False),
    "Five features, and a reading after every cut": ("features", True),
    "A recording": ("recordings", False),
}

if __name__ == "__main__":
    header("What a cut brings", *(f"After {cuts:,} cuts, ms" for cuts in LIVES), "Ratio")
    for case, (sensors, with_readings) in CASES.items():
        with tempfile.TemporaryDirectory() as name:
            short_ms, long_ms = medians_ms(Path(name), sensors, with_readings=with_readings)
        row(case, short_ms, long_ms, f"{long_ms / short_ms:.2f}")
