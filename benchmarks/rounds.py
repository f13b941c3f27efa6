"""Time per round with real processes on loopback. Usage: python -m benchmarks.rounds stock | ten | deploy DATASET

`stock` runs the same ServerApp and ClientApps on fedwear's processes, and on Flower's as they come. `ten` grows the
federation. The sites are the simulated shop's smallest, so that the time is the runtime's and not the training's.
A round is the time from one checkpoint to the next; each figure is the median over a run's rounds but the first.

`deploy` times `fedwear server run` with three enrolled sites of a dataset, under their default policies, until the
default model is at each. It adds the time in which the sites then personalise it, and that of starting every process.
Flower's own processes, already connected, are timed over 30 rounds of empty messages.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from benchmarks.table import header, row
from fedwear import api
from fedwear.partition import partition
from fedwear.shop import TINY, write_shop
from fedwear_client.federation.site_model import REASON
from fedwear_client.federation.state import PERSONAL
from fedwear_client.node.folder import Node
from fedwear_common.deployment.service import flower_environment
from fedwear_common.models.inputs import with_inputs
from fedwear_common.task.task import Task, Training
from fedwear_server.hosting.child import Child
from fedwear_server.hosting.link_control import MANIFEST, LinkControl
from fedwear_server.hosting.superlink import free_port
from fedwear_server.runs import Run, create_run
from tests.deployment.harness import Federation, eventually, largest_difference_um

TASKS = (Task(), Task(model="sensor-cnn", training=Training(rounds=5, epochs=1)))

SHIM = """
from pathlib import Path
from flwr.clientapp import ClientApp
from fedwear_server.app import server_app

server = server_app(Path({folder!r}), forever=False)
client = ClientApp()

@client.train()
def train(message, context):
    from fedwear_client.federation.app import client_app
    return client_app(Path(context.node_config["state"]), Path(context.node_config["data"]))(message, context)
"""


EMPTY = """
from pathlib import Path
from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

server = ServerApp()
client = ClientApp()

@server.main()
def main(grid, context):
    for _ in range(30):
        replies = grid.send_and_receive([Message(RecordDict(), node, "train") for node in grid.get_node_ids()])
        assert [reply.has_error() for reply in replies] == [False] * 3
    Path({folder!r}, "done").touch()

@client.train()
def train(message, context):
    return Message(RecordDict(), reply_to=message)
"""


def round_s(run: Run) -> float:
    reached: dict[int, float] = {}
    while not (status := run.status()).is_over:
        reached.setdefault(status.exchanges, time.monotonic())
        time.sleep(0.02)
    if status.phase != "finished":
        raise RuntimeError("\n".join(status.lines()))
    return statistics.median(after - before for before, after in pairwise(t for n, t in reached.items() if n))


@contextmanager
def federation_of(count: int) -> Iterator[tuple[Federation, list[Task]]]:
    with tempfile.TemporaryDirectory() as folder, Federation(folder) as federation:
        os.environ["FEDWEAR_CACHE"] = str(Path(folder, "cache"))
        shop = write_shop(Path(folder, "shop"), replace(TINY, sites=count))
        for site in shop.sites:
            federation.enrol(site, policy="one-owner")  # it repeats runs, and trains a network
        federation.start()
        yield federation, [with_inputs(task, api.as_site(shop.dataset)) for task in TASKS]


def queue(federation: Federation, task: Task) -> Run:
    return create_run(federation.server.state, task, federation.coordinator.roster())


@contextmanager
def stock_flower(federation: Federation, apps: str = SHIM) -> Iterator[list[str | Path]]:
    """Flower's own SuperLink and SuperNodes, with the federation's keys. Yields the command that starts a run."""
    coordinator, port, home = federation.coordinator, free_port(), federation.folder / "stock"
    authority, identity = coordinator.authority_file, coordinator.folder / "superlink.pem"
    os.environ.update(flower_environment(home), PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    (home / "flower").mkdir(parents=True)
    (home / "flower" / "config.toml").write_text(
        f"[superlink.stock]\naddress = '127.0.0.1:{port}'\nroot-certificates = '{authority}'\n"
    )
    (home / "app").mkdir()
    (home / "app" / "pyproject.toml").write_text(MANIFEST)
    (home / "app" / "apps.py").write_text(apps.format(folder=str(coordinator.folder)))

    with ExitStack() as stack:
        link = ["flower-superlink", "--host", "127.0.0.1", "--port", port, "--ssl-ca-certfile", authority]
        link += ["--ssl-certfile", identity, "--ssl-keyfile", identity, "--enable-supernode-auth"]
        stack.enter_context(closing(Child([*link, "--disable-runtime-dependency-installation"])))
        control = stack.enter_context(closing(LinkControl(port, coordinator)))
        eventually(control.answers)
        control.admit_only({member.name: member.node_key.encode() for member in coordinator.roster().members})
        for name, site in federation.sites.items():
            key = Node(site.state).key().private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
            (home / name).write_bytes(key)
            node = ["flower-supernode", "--superlink", f"127.0.0.1:{port}", "--root-certificates", authority]
            node += ["--auth-supernode-private-key", home / name, "--host", "127.0.0.1", "--port", free_port()]
            node += ["--node-config", f"state='{site.state}' data='{site.data}'"]
            stack.enter_context(closing(Child(node, flower_environment(site.state))))
        eventually(lambda: control.online() == set(federation.sites))
        yield ["flwr", "run", home / "app", "stock"]


def against_stock() -> None:
    with federation_of(3) as (federation, tasks):
        ours = [(round_s(run := queue(federation, task)), run) for task in tasks]
        federation.stop()
        print("| Model | fedwear, s | Stock Flower, s | Ratio | Models differ by, µm |\n|---|---|---|---|---|")
        site = api.as_site(next(iter(federation.sites.values())).data)
        with stock_flower(federation) as start_run:
            runs = [queue(federation, task) for task in tasks]
            subprocess.run(start_run, check=True, capture_output=True)
            for task, (our_s, our_run), (stock_s, run) in zip(
                tasks, ours, [(round_s(run), run) for run in runs], strict=True
            ):
                difference_um = largest_difference_um(our_run.model(), run.model(), site)
                print(f"| {task.model} | {our_s:.2f} | {stock_s:.2f} | {our_s / stock_s:.2f} | {difference_um:.2g} |")


def up_to_ten_sites() -> None:
    print("| Sites | " + " | ".join(f"{task.model}, s" for task in TASKS) + " |\n|---|---|---|")
    for count in (3, 10):
        with federation_of(count) as (federation, tasks):
            print(f"| {count} | " + " | ".join(f"{round_s(queue(federation, task)):.2f}" for task in tasks) + " |")


def to_a_deployed_model(dataset: str) -> None:
    with tempfile.TemporaryDirectory() as folder, Federation(folder) as federation:
        os.environ["FEDWEAR_CACHE"] = str(Path(folder, "cache"))
        for site in partition(api.as_site(dataset)):
            federation.enrol(site)
        began_s = time.monotonic()
        federation.start()
        started_s = time.monotonic()
        federation.train()
        assert all(list(site.state.glob("models/*/card.json")) for site in federation.sites.values())
        whole_s, run_s = time.monotonic() - began_s, time.monotonic() - started_s
        eventually(lambda: all(any(site.state.glob(f"{PERSONAL}/*/{REASON}")) for site in federation.sites.values()))
        personalised_s = time.monotonic() - started_s
        federation.stop()
        with stock_flower(federation, EMPTY) as start_run:
            began_s = time.monotonic()
            subprocess.run(start_run, check=True, capture_output=True)
            eventually((federation.coordinator.folder / "done").exists, 1200)
            stock_s = time.monotonic() - began_s
    header("Work", "Time", "Times faster")
    row("Stock Flower, 30 empty rounds", f"{stock_s:.0f} s", "")
    row("fedwear, default policies, from a cold cache", f"{run_s:.1f} s", stock_s / run_s)
    row("The same, until each site has personalised the model", f"{personalised_s:.1f} s", stock_s / personalised_s)
    row("The run, and starting every process", f"{whole_s:.1f} s", stock_s / whole_s)


if __name__ == "__main__":
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or stock Flower would compile its imports for every message
    sys.stdout = os.fdopen(os.dup(1), "w")  # the table alone: what Flower's processes print goes to stderr
    os.dup2(2, 1)
    {"stock": against_stock, "ten": up_to_ten_sites, "deploy": to_a_deployed_model}[sys.argv[1]](*sys.argv[2:])
