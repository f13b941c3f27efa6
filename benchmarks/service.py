"""How fast the site service answers, on simulated data. Usage: python -m benchmarks.service

Pages are asked for one after another, at a site with 1,000 tools in use and 100,000 cuts. A recording's time runs from
its arrival in the watched folder until the API shows its estimate.
"""

import shutil
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.matwi_sized import matwi_sized_site
from benchmarks.table import header, row
from fedwear import train
from fedwear.shop import Design, shop_in_memory
from fedwear_common.data.folder.writing import write_site
from tests.client.service.harness import Service, eventually, serve

TOOLS, CUTS, REQUESTS = 1000, 100, 200


def report(work: str, times_s: list[float]) -> None:
    row(work, len(times_s), *(f"{1000 * each:.0f} ms" for each in np.quantile(times_s, [0.5, 0.95])))


def time_pages(service: Service, when: str) -> None:
    tools = [f"/tools/{each['id']}" for each in service.get(f"/tools?limit={TOOLS}")["tools"][:: TOOLS // REQUESTS]]
    for name, pages in (("Board", ["/"] * REQUESTS), ("Tool page", tools)):
        report(f"{name}{when}", [service.http.get(page).raise_for_status().elapsed.total_seconds() for page in pages])


def large_site(folder: Path) -> None:
    shop = shop_in_memory(Design(sites=1, tools=100, cuts_per_life=2 * CUTS, sensors="features", reading_share=0.1))
    lasting = islice(cycle(tool for tool in shop.tools if len(tool.cuts) >= CUTS), TOOLS)
    tools = (replace(tool, name=f"T{n}", cuts=tool.cuts[:CUTS], end_reason=None) for n, tool in enumerate(lasting))
    write_site(shop.with_tools(tools), folder / "site")
    write_site(shop, folder / "teacher")
    train(folder / "teacher").save(folder / "model")
    with serve(folder / "site", folder / "state", "--from", folder / "model") as service:
        eventually(lambda: service.get("/models/1")["stage"] == "in use", 1800)
        eventually(lambda: time.sleep(1) or not service.get("/tools?limit=1")["unassessed"], 1800)
        time_pages(service, "")
        number = service.call("POST", "/models", {"budget_s": 600})["number"]
        eventually(lambda: service.get(f"/models/{number}")["share"])
        time_pages(service, ", while training")
        assert service.get(f"/models/{number}")["stage"] == "training"


def arrivals(folder: Path) -> None:
    site, times_s = matwi_sized_site(folder / "source"), []
    *known, fresh = sorted(site.tools, key=lambda tool: len(tool.cuts))
    write_site(site.with_tools(known), folder / "site", link=True)
    with serve(folder / "site", folder / "state") as service:
        service.train()
        service.call("POST", "/tools", {"name": "fresh", "parameters": dict(fresh.cuts[0].parameters)})
        for number, cut in enumerate(fresh.cuts, start=1):
            shutil.copyfile(cut.recording.path, service.inbox / f"fresh_{number}.csv")
            began_s = time.perf_counter()
            eventually(lambda n=number: sum(bool(each["estimate_um"]) for each in service.cuts("fresh")) == n)
            times_s.append(time.perf_counter() - began_s)
    report("A MATWI-sized recording, to its estimate", times_s)


if __name__ == "__main__":
    header("Work", "Count", "Median", "95th percentile")
    for part in (large_site, arrivals):
        with tempfile.TemporaryDirectory() as name:
            part(Path(name))
