"""Nothing that was acknowledged is lost."""

import itertools
import os
import random
import subprocess
import threading
from contextlib import ExitStack, closing, suppress

import httpx
import pytest

from fedwear_client.node.enrolment import enrol
from fedwear_client.node.folder import Node
from fedwear_client.service.models import queue
from fedwear_client.service.shopfloor import open_shopfloor
from fedwear_client.store.snapshot import load_snapshot
from fedwear_server.hosting.administration import add_sites
from fedwear_server.hosting.folder import create_coordinator
from tests.client.service.harness import serve
from tests.lab import write_site
from tests.waiting import eventually


@pytest.fixture
def site(tmp_path):
    write_site(tmp_path / "site")
    return tmp_path / "site"


def readings(site, state):
    return {(tool.name, cut.number): cut.wear_um for tool, cut in load_snapshot(site, state).cuts()}


@pytest.mark.parametrize("kills", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_entries_outlast_kills_during_writes(site, tmp_path, kills):
    rng, acknowledged = random.Random(0), {}
    for life in range(kills):
        with serve(site, tmp_path / "state") as service, suppress(httpx.TransportError):
            service.call("POST", "/tools", {"name": f"T{life}", "cut_min": 1})
            for cut in itertools.count(1):
                service.call("PUT", f"/tools/T{life}/cuts/{cut}", {})
                service.enter(f"T{life}", cut, 10 + cut)
                acknowledged[f"T{life}", cut] = 10 + cut
                if cut == 1:
                    threading.Timer(rng.uniform(0, 0.2), service.process.kill).start()
    assert len(acknowledged) >= kills
    assert acknowledged.items() <= readings(site, tmp_path / "state").items()


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "small", folder], check=False).returncode:
        pytest.skip("needs the right to mount")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    room = os.statvfs(disk)
    (filler := disk / "filler").write_bytes(bytes(room.f_bavail * room.f_frsize))
    return filler


def test_a_full_disk_refuses_entries_and_loses_none(site, small_disk):
    with serve(site, small_disk / "state") as service:
        service.enter("site0", 1, 11)
        filler = fill(small_disk)
        assert "disk is full" in service.enter("site0", 1, 22, status=507)["message"]
        assert service.cuts("site0")[0]["reading_um"] == 11
        assert service.http.get("/api/export").is_success
        health = service.http.get("/health")
        assert (health.status_code, health.json()["cause"]) == (503, "The disk is full.")

        filler.unlink()
        assert "disk" not in service.http.get("/health").text
        service.enter("site0", 2, 33)
    kept = readings(site, small_disk / "state")
    assert (kept["site0", 1], kept["site0", 2]) == (11, 33)


def test_both_parties_of_a_federation_name_a_full_disk(site, small_disk, fedwear):
    coordinator, node = small_disk / "coordinator", small_disk / "node"
    created = create_coordinator(coordinator, "127.0.0.1", 8443)
    enrol(node, created.invitation(), site)
    add_sites(created, [Node(node).request_file])
    (serving := ExitStack()).enter_context(created.service.claimed())
    fill(small_disk)
    for party, state in (("server", coordinator), ("site", node)):
        assert "disk is full" in fedwear(party, "status", "--check", "--state", state, code=1).stderr
    with serving:
        assert "disk is full" in fedwear("server", "run", "--state", coordinator, code=2).stderr


@pytest.mark.slow
def test_a_training_that_meets_a_full_disk_is_tried_again(site, small_disk, monkeypatch):
    monkeypatch.setattr(queue, "FULL_DISK_PAUSE_S", 0.0)
    with open_shopfloor(site, small_disk / "state") as floor, closing(floor.queue):
        number = floor.queue.train(0, with_shared=False).number
        floor.queue.step()
        filler = fill(small_disk)
        with pytest.raises(OSError, match="No space"):  # the second attempt finds no room even for its order
            eventually(floor.queue.step)
        assert floor.registry.listed(number).stage == "waiting"

        filler.unlink()
        eventually(lambda: floor.queue.step() or floor.registry.listed(number).stage != "waiting")
        assert floor.registry.listed(number).stage == "ready"
