"""The commands and routes whose work depends on the size or the number of files, or on the number of sites."""

import shutil
import time
from pathlib import Path

from benchmarks.growth.inputs import RATE_HZ, program_of, recording_of, write_controller_log, write_recorded_site
from benchmarks.growth.stopwatch import Stopwatch, visiting
from benchmarks.logs import write_log
from fedwear_client.node.folder import Node
from fedwear_client.service.serving import web_app
from fedwear_client.service.shopfloor import open_shopfloor
from fedwear_client.sources.watcher import REST_S
from fedwear_server.hosting.folder import open_coordinator
from fedwear_server.web.office import Office
from fedwear_server.web.serving import page_app


def _unread(site: Path) -> Path:
    """A copy, so that what is cached of it does not speed up the next command."""
    return shutil.copytree(site, site.with_name("copy"))


def time_programs(watch: Stopwatch, folder: Path, scale: int) -> None:
    (program := folder / "plate.nc").write_text(program_of(500 * scale))
    watch.run("nc, 500 moves", program)
    watch.run("nc, 500 moves through stock", program, "--diameter", 10, "--stock", "0,0,-50,200,200,0")


def time_long_recordings(watch: Stopwatch, folder: Path, scale: int) -> None:
    site = write_recorded_site(folder / "site", 4 * scale, cuts=2)
    recording = recording_of(4 * scale, 0)
    watch.run("operations, a recording of 4 s", site, site / "T1_1.csv")
    watch.run("check, recordings of 4 s", _unread(site))
    watch.run("train, recordings of 4 s", site, "--out", folder / "model")
    with open_shopfloor(site, folder / "state") as floor, visiting(watch, web_app(floor, None), "4 s: ") as ask:
        ask("POST /api/tools/T1/recordings?filename=a.csv", content=recording)
        ask("GET /api/tools/T1/cuts/3/recording")
        ask("GET /tools/T1/recordings/3")
        ask("DELETE /api/tools/T1/cuts/3/recording")


def time_many_recordings(watch: Stopwatch, folder: Path, scale: int) -> None:
    site = write_recorded_site(folder / "site", 0.8, cuts=4 * scale)
    watch.run("check, 12 recordings", _unread(site))
    watch.run("train, 12 recordings", site, "--out", folder / "model")
    watch.run("predict, 12 known recordings", folder / "model", site, "--out", folder / "estimates.csv")
    exports = shutil.copytree(site, folder / "exports", ignore=shutil.ignore_patterns("site.toml", "cuts.csv"))
    watch.run("init, 12 recordings", exports, "--yes", "--sample-rate-hz", RATE_HZ)
    with open_shopfloor(site, folder / "state") as floor, visiting(watch, web_app(floor, None), "12 files: ") as ask:
        ask("POST /api/tools", {"name": "T9"})
        for cut in range(12 * scale):
            (floor.watcher.folder / f"T9_{cut + 1}.csv").write_bytes(recording_of(0.8, 1000 + cut))
        floor.watcher.step()
        time.sleep(REST_S)
        with watch.timing("`serve`, taking in 12 files"):
            while floor.watcher.step():
                pass
        assert len(floor.book.tool_log("T9").tool.cuts) == 12 * scale
        ask("GET /api/inbox")
        ask("GET /data")
        ask("GET /history")
        ask("POST /api/inbox/withdrawals", {"path": "T9_2.csv"})
        ask("POST /api/inbox/assignments", {"path": "T9_2.csv", "tool": "T9", "cut": 2})


def time_logs(watch: Stopwatch, folder: Path, scale: int) -> None:
    (site := folder / "site").mkdir()
    write_log(site, 200 * scale)
    log = (site / "Wechsel.csv").read_bytes()
    watch.run("init, 200 changes", site, "--yes")
    watch.run("life counters, 200 changes", site)
    logs = write_controller_log(folder / "logs", 100 * scale)
    watch.run("import mtconnect, 100 cuts", logs, folder / "imported")
    (empty := folder / "empty").mkdir()
    with (
        open_shopfloor(empty, folder / "state") as floor,
        visiting(watch, web_app(floor, None), "200 changes: ") as ask,
    ):
        ask("POST /api/setup/files?filename=Wechsel.csv", content=log)
        revision = ask("PUT /api/setup/choices", {}).json()["revision"]
        ask("GET /setup")
        ask("PUT /api/setup/confirmation", {"revision": revision})


def time_federation(watch: Stopwatch, folder: Path, scale: int) -> None:
    state, nodes = ("--state", folder / "server"), [Node(folder / str(number)) for number in range(3 * scale)]
    watch.run("server init", "localhost", *state)
    coordinator = open_coordinator(folder / "server")
    for node in nodes:
        own = ("--name", f"site-{node.folder.name}", "--state", node.folder)
        watch.run("site enrol", coordinator.invitation_file, "--receive-only", *own)
    watch.run("server add-site, 3 sites", *(node.request_file for node in nodes), *state)
    approval = (coordinator.roster_file, "--fingerprint", coordinator.roster().fingerprint())
    watch.run("site approve, 3 sites", *approval, "--state", nodes[0].folder)
    watch.run("server status, 3 sites", *state)
    watch.run("server backup, 3 sites", "--out", folder / "backup.zip", *state)
    watch.run("server restore, 3 sites", folder / "backup.zip", "--state", folder / "restored")
    with visiting(watch, page_app(Office(coordinator), None), "Coordinator of 3 sites: ") as ask:
        for address in ("/", "/runs", "/metrics", "/api/status", "/api/roster.json"):
            ask(f"GET {address}")
    watch.run("server remove-site, 3 sites", "site-0", *state)


PARTS = (time_programs, time_long_recordings, time_many_recordings, time_logs, time_federation)
