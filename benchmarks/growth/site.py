"""The commands and routes whose work depends on a site's tools and cuts."""

import gc
import time
from contextlib import ExitStack
from pathlib import Path

import fedwear
from benchmarks.growth.inputs import program_of, site_of
from benchmarks.growth.stopwatch import Stopwatch, Visitor, visiting
from fedwear_client.service.serving import web_app
from fedwear_client.service.shopfloor import Shopfloor, open_shopfloor
from fedwear_client.store.tool_log import Slot
from fedwear_common.data.folder.writing import write_site

STUDIED_TOOLS, SERVED_TOOLS, CUTS = 12, 30, 20
SLOT = Slot("M1", 1)
TOOL = "M1 T1 #3"

PAGES = (
    *("/", "/?show=retired", "/?search=T1", "/?machine=M1", "/tools/{tool}", "/tools/{tool}/reasons", "/slots/{slot}"),
    *("/history", "/counters", "/shift", "/job", "/machines", "/alarms", "/models", "/data", "/federation", "/docs"),
    *("/health", "/metrics"),
)
READINGS = (
    *("/tools", "/tools/{tool}", "/tools/{tool}/cuts", "/tools/{tool}/reasons", "/suggestions", "/slots"),
    *("/slots/{slot}", "/entries", "/changes-due", "/counters", "/inbox", "/machines", "/alarms", "/notifications"),
    *("/models", "/models/1", "/models/adoption", "/export"),
)


def time_commands(watch: Stopwatch, folder: Path, tools: int, cuts: int) -> None:
    site, model, life = folder / "site", folder / "model", folder / "life"
    write_site(site_of(tools, cuts), site)
    with watch.timing("`load_site`"):
        fedwear.load_site(site)
    watch.run("check", site)
    watch.run("task", site, "--out", folder / "task.toml")
    watch.run("compose", site, "--out", folder / "compose")
    watch.run("train", site, "--out", model)
    watch.run("train, adapting a model", site, "--from", model, "--out", folder / "adapted")
    watch.run("train, choosing readings", site, "--strategy", "active", "--out", folder / "active")
    watch.run("simulate", site, "--out", folder / "federated")
    watch.run("predict", model, site, "--out", folder / "estimates.csv")
    watch.run("life train, without a search", site, "--budget", 0, "--out", life)
    watch.run("life predict", life, site, "--out", folder / "forecasts.csv")
    watch.run("life explain", life, site, TOOL)
    watch.run("life counters", site)
    watch.run("suggest", life, site)
    with watch.timing("`load_model`"):
        fedwear.load_model(model)
    with watch.timing("`load_life_model`"):
        fedwear.load_life_model(life)


def prepare_service(site: Path, state: Path) -> None:
    """Write a site of the usual size, and train its service's model, which then serves every size."""
    write_site(site_of(SERVED_TOOLS, CUTS), site)
    with open_shopfloor(site, state) as floor:
        floor.queue.train(0, with_shared=False)
        while not floor.registry.in_use:
            floor.queue.step()
            assert floor.registry.listed(1).stage != "failed"
            time.sleep(0.1)
        floor.queue.close()


def time_service(watch: Stopwatch, site: Path, state: Path) -> None:
    """The background tasks do not run, so each is timed by itself."""
    with ExitStack() as stack:
        with watch.timing("`serve`, until it listens"):
            floor = stack.enter_context(open_shopfloor(site, state))
        _time_tasks(watch, floor)
        gc.freeze()  # as the service does
        stack.callback(gc.unfreeze)
        with visiting(watch, web_app(floor, None), tool=floor.book.tool_log(TOOL).id, slot=SLOT.id) as ask:
            for address in (*PAGES, *(f"/api{each}" for each in READINGS)):
                ask(f"GET {address}")
            for turn in range(3):
                _time_entries(ask, turn)
        watch.run("site backup", "--state", state, "--out", state.parent / "backup.zip")
        watch.run("site restore", state.parent / "backup.zip", "--state", state.parent / "restored")


def _time_tasks(watch: Stopwatch, floor: Shopfloor) -> None:
    with watch.timing("`serve`, assessing every tool"):
        while floor.assessor.catch_up():
            pass
    with watch.timing("`serve`, choosing tools to measure"):
        floor.measure_next.refresh()
    with watch.timing("`serve`, working out counters"):
        floor.counters.latest()
        floor.counters.refresh()


def _time_entries(ask: Visitor, turn: int) -> None:
    """Every kind of entry. The tool is left as it was."""
    program, ask.places["turn"] = program_of(100), turn
    ask("POST /api/tools/{tool}/job", {"cuts": 3})
    ask("POST /api/tools/{tool}/job/program?filename=a.nc", content=program)
    ask("POST /api/job-check?filename=a.nc&machine=M1", content=program)
    ask("POST /job/answer?filename=a.nc&machine=M1", content=program)
    ask.places["cut"] = ask("POST /api/slots/{slot}/cuts?key={turn}", {}).json()["latest_cut"]
    ask("PUT /api/tools/{tool}/cuts/{cut}", {"duration_min": 2})
    ask("PUT /api/tools/{tool}/cuts/{cut}/reading", {"edges": [200], "unit": "µm"})
    ask("DELETE /api/tools/{tool}/cuts/{cut}/reading")
    ask("PATCH /api/tools/{tool}", {"wear_limit_um": 310 + turn})
    ask.places["other"] = other = ask("POST /api/tools", {"name": f"fresh {turn}"}).json()["id"]
    ask("POST /api/tools/{tool}/cuts/{cut}/move", {"to": other})
    ask("POST /api/tools/{other}/merger", {"into": TOOL})
    ask("DELETE /api/tools/{tool}/cuts/{cut}")
    ask("PUT /api/tools/{tool}/retirement", {"reason": "worn"})
    ask("DELETE /api/tools/{tool}/retirement")
    for request, body in (
        ("POST /api/slots/{slot}/changes?key={turn}", {}),
        ("POST /api/retirements", {"tools": [TOOL], "reason": "worn"}),
        ("DELETE /api/tools/{tool}", None),
    ):
        ask.places["entry"] = ask(request, body).headers["Fedwear-Entry"]
        ask("DELETE /api/entries/{entry}")
