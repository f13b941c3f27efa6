"""Writes one small example of every stored format, from simulated data, and what the release itself reads in each.

Run it once for a release, with that release installed: `python tests/released/write.py tests/released/VERSION`.
It uses only what the manual documents. The keys in the archives were made by this script, and guard nothing.
"""

import json
import re
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import httpx

import fedwear
from fedwear.shop import Design, write_shop

COMMAND = [sys.executable, "-m", "fedwear"]
LOGGED = Design(tools=5, cuts_per_life=16, sensors="features", reading_share=0.6, half_worn_share=0, faults=0)
RECORDED = Design(sites=1, tools=3, cuts_per_life=2, sample_rate_hz=400, recording_s=1, photo_size=32, faults=0)
NETWORK = 'signals.window = 256\nphotos = { backbone = "small", size = 32 }\ntraining = { rounds = 2, epochs = 1 }\n'
PLANTS = ("plant-1", "plant-2", "plant-3")
BOARD = ("/tools", "/tools/entered/cuts", "/models", "/models/1", "/models/2")


def run(line, typed=""):
    subprocess.run([*COMMAND, *line.split()], check=True, input=typed, text=True, stdout=subprocess.DEVNULL)


def write_models():
    Path("network.toml").write_text(NETWORK)
    run("task logged --epsilon 3 --out logged/task.toml")
    run("simulate logged --out models/features")
    run("simulate logged --task logged/task.toml --out models/noisy")
    run("train logged/plant-1 --from models/features --use personalised --out models/adapted")
    for name in ("sensor-cnn", "force-mlp", "image", "fusion"):
        run(f"train recorded/plant-1 --task network.toml --model {name} --out models/{name}")
    run("life train logged/plant-1 --from models/features --budget 61 --out life")


def write_results():
    run("benchmark logged --out results/benchmark")
    run("leaderboard logged --partition site --folds 2 --out results/leaderboard")
    run("life evaluate logged/plant-1 --budget 0 --out results/life")
    run("reproduce active-learning --seeds 1 --epochs 1 --out results/active-learning")
    run("reproduce federated --seeds 1 --epochs 1 --out results/federated")
    run("reproduce tool-life --seeds 1 --budget 1 --out results/tool-life")
    for path in Path("results").glob("*/*"):
        if path.name != "results.json":
            subprocess.run(["rm", "-r", path], check=True)


def write_federation():
    """Two runs by real processes. Masked replies cannot be compressed, so the one with large replies is unmasked."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    run(f"server init 127.0.0.1 --port {port} --state coordinator")
    for plant in PLANTS:
        run(f"site enrol coordinator/invitation.json logged/{plant} --state states/{plant}")
        run(f"server add-site states/{plant}/join-request.json --state coordinator")
        policy = Path(f"states/{plant}/policy.toml")
        rules = policy.read_text().replace("allow_unmasked = false", "allow_unmasked = true")
        policy.write_text(rules.replace('"plain"', '"transfer"') if plant == PLANTS[0] else rules)
    Path("unmasked.toml").write_text("privacy.masked = false\n")
    with ExitStack() as stack:
        run("server start --state coordinator")
        stack.callback(run, "server stop --state coordinator")
        for plant in PLANTS:
            run(f"site approve coordinator/roster.json --state states/{plant}", typed="y\n")
            run(f"site start --state states/{plant}")
            stack.callback(run, f"site stop --state states/{plant}")
        run("server run --task logged/task.toml --state coordinator")
        run("server run --task unmasked.toml --state coordinator")
    run("server schedule monthly --state coordinator")


def write_backups():
    Path("backups").mkdir()
    run("server backup --state coordinator --out backups/coordinator.zip")
    run("site backup --state states/plant-2 --out backups/site.zip")


@contextmanager
def listening(line):
    """Yields the address that the command prints."""
    with subprocess.Popen([*COMMAND, *line.split(), "--port", "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://[\d.]+:\d+", process.stdout.readline())[0]
        finally:
            process.terminate()


@contextmanager
def service_of(site, state):
    with (
        listening(f"serve {site} --state {state}") as url,
        httpx.Client(base_url=f"{url}/api", timeout=60, trust_env=False) as http,
    ):
        yield http


def write_connected():
    """A site whose cuts, tool changes and an alarm came from a controller. Returns what its service then shows."""
    with listening("simulate-machine --pace 20") as url:
        run(f"connect {url} connected/site --seconds 1")
        with service_of("connected/site", "connected/state") as http:
            while not http.get("/alarms").json():
                time.sleep(0.5)
    with service_of("connected/site", "connected/state") as http:
        return {path: http.get(path).json() for path in ("/slots", "/alarms", "/entries")}


def write_logbook():
    """Every kind of entry, a federated model in use, and an own one beside it. Returns what the service then shows."""
    with service_of("logged/plant-1", "states/plant-1") as http:
        return use_service(lambda method, path, body=None: http.request(method, path, json=body))


def use_service(request):
    def call(method, path, body=None):
        answer = request(method, path, body).raise_for_status()
        return answer.json() if answer.content else None

    def wait_for(number):
        while request("GET", f"/models/{number}").json().get("stage") in (None, "waiting", "training"):
            time.sleep(0.2)

    wait_for(1)
    call("PUT", "/models/in-use", {"number": 1})
    like = fedwear.load_site("logged/plant-1").tools[0].cuts
    call("POST", "/tools", {"name": "before", "cut_min": 2.5, "parameters": dict(like[0].parameters)})
    call("PUT", "/tools/before/cuts/1", {})
    call("POST", "/tools", {"name": "entered", "replaces": "before", "wear_limit_um": 280})
    for number, facts in ((1, {}), (2, {"duration_min": 3}), (4, {"cutting_time_min": 11}), (5, {})):
        call("PUT", f"/tools/entered/cuts/{number}", facts | {"features": dict(like[number].features)})
    call("PUT", "/tools/entered/cuts/2/reading", {"edges": ["0,5"], "unit": "mm"})
    call("PUT", "/tools/entered/cuts/2/reading", {"edges": ["0,05", "0,06"], "unit": "mm", "wear_type": "flank"})
    wait_for(call("POST", "/models", {"budget_s": 0, "with_shared": False})["number"])
    return {path: call("GET", path) for path in BOARD}


def unmeasured(folder):
    site = fedwear.load_site(folder)
    return site.with_tools(replace(t, cuts=tuple(replace(c, wear_um=None) for c in t.cuts)) for t in site.tools)


def as_read():
    estimates = {}
    for folder in sorted(Path("models").iterdir()):
        site = "logged/plant-1" if fedwear.load_model(folder).task.model == "features" else "recorded/plant-1"
        found = fedwear.predict(folder, site)
        estimates[folder.name] = {"site": site, "rows": [(e.wear_um, e.low_um, e.high_um, e.status) for e in found]}
    forecasts = [asdict(each) for each in fedwear.predict_life("life", unmeasured("logged/plant-1"))]
    return {"estimates": estimates, "forecasts": forecasts}


def without_leftovers(member):
    """These tell of the machine, and are made anew at each start."""
    if Path(member.name).name in ("log.txt", "lock", "nginx.conf"):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(out):
    out.mkdir()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_shop(Path("logged"), LOGGED)
        write_shop(Path("recorded"), RECORDED)
        write_models()
        write_federation()
        Path("expected").mkdir()
        shown = {"service": write_logbook(), "connected": write_connected()}
        Path("expected/figures.json").write_text(json.dumps(as_read() | shown))
        write_backups()
        write_results()
        for folder in filter(Path.is_dir, Path().iterdir()):
            with tarfile.open(out / f"{folder}.tar.xz", "w:xz") as packed:
                packed.add(folder, filter=without_leftovers)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
