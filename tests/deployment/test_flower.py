"""The modules that use Flower's private API, against the real SuperLink, nginx and SuperNode."""

import hashlib
import inspect
import os
import pkgutil
import socket
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.app.message.arraychunk import ArrayChunk
from flwr.proto.fleet_pb2 import PullMessagesRequest
from flwr.supercore.inflatable.inflatable_object import get_object_tree
from flwr.supernode.fleet_http_client import FleetHttpClient

from fedwear_client.node.enrolment import enrol
from fedwear_client.node.folder import Node
from fedwear_client.node.preflight import check_connection
from fedwear_common.deployment.frames import ENCLOSED_BYTES, content_of, frame_in
from fedwear_common.deployment.service import flower_environment
from fedwear_server.hosting import proxy
from fedwear_server.hosting.child import Child
from fedwear_server.hosting.flower import SpoolingStore
from fedwear_server.hosting.folder import create_coordinator
from fedwear_server.hosting.link_control import LinkControl
from fedwear_server.hosting.superlink import free_port, start_superlink
from tests.deployment.line import BITS_64K, Line
from tests.waiting import PATIENCE_S, eventually

RELIED_ON = {
    "flwr.supernode.start_client_internal": "d6342f743fdf",
    "flwr.supernode.fleet_http_connection": "8b90826f407a",
    "flwr.supernode.nodestate.in_memory_nodestate": "b2d93c03aae0",
    "flwr.supercore.inflatable.inflatable_utils": "077b26d921aa",
    "flwr.supercore.object_store.in_memory_object_store": "6bc131d53142",
    "flwr.supernode.fleet_http_client": "9b09bd3e5237",
    "flwr.supercore.corestate.in_memory_corestate": "9ff18a3169d5",
    "flwr.server.superlink.linkstate.in_memory_linkstate": "b97b47b96135",
    "flwr.app.message.array": "20266ae1d4c0",
    "flwr.superlink.grid.http_grid": "0c33918af501",
    "flwr.superlink.runtime.run_serverapp": "57f08c24d5d4",
    "flwr.superlink.routers.fleet.router": "98ce9e07f1cb",
    "flwr.superlink.routers.fleet.node_auth": "8646e6bfd8e5",
    "flwr.superlink.servicer.fleet.fleet_handlers": "117665fa865c",
    "flwr.superlink.main": "500f01979e16",
    "flwr.superlink.routers.control.middlewares": "ab2711d4806d",
    "flwr.superlink.routers.fleet.middlewares": "7c8ac1dc22ae",
    "flwr.superlink.servicer.runtime.runtime_handlers": "3facf815e936",
    "flwr.supercore.protobuf.routing": "73d2f1560bfd",
}


@pytest.mark.parametrize("module", RELIED_ON)
def test_the_flower_code_that_is_relied_on_is_unchanged(module):
    source = inspect.getsource(pkgutil.resolve_name(f"{module}:"))
    assert hashlib.sha256(source.encode()).hexdigest()[:12] == RELIED_ON[module], (
        "Read what changed, check both flower.py, link_control.py and frames.py against it, and update the digest."
    )


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    """A grid to one echoing node, through nginx."""
    folder, port = tmp_path_factory.mktemp("link"), free_port()
    coordinator, node = create_coordinator(folder / "coordinator", "127.0.0.1", free_port()), Node(folder / "site")
    member = enrol(node.folder, coordinator.invitation(), None, name="echo", role="receiver").member
    with ExitStack() as stack:

        def start_node():
            command = [sys.executable, Path(__file__).with_name("echo_node.py"), node.folder]
            check_connection(node)
            child = stack.enter_context(closing(Child(command, flower_environment(node.folder))))
            eventually(control.online)
            return child

        stack.enter_context(closing(start_superlink(coordinator, port)))
        control = stack.enter_context(closing(LinkControl(port, coordinator)))
        proxy.configure(coordinator.proxy_folder, coordinator.invitation().address, port)
        stack.enter_context(closing(proxy.Proxy(coordinator.proxy_folder))).tend()
        eventually(lambda: control.answers() and proxy.is_listening(coordinator.invitation().address))
        control.admit_only({member.name: member.node_key.encode()})
        grid, _ = stack.enter_context(control.open_run())
        yield SimpleNamespace(
            grid=grid,
            node=start_node(),
            start_node=start_node,
            authority=coordinator.authority_file.read_bytes(),
            spool=coordinator.spool_folder,
            port=coordinator.invitation().address.port,
        )


def send(grid, content):
    (node_id,) = grid.get_node_ids()
    return list(grid.push_messages([Message(content, node_id, "train")]))


def reply_to(grid, ids):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (replies := grid.pull_messages(ids)) and time.monotonic() < deadline_s:
        time.sleep(0.1)
    (reply,) = replies
    return reply


@pytest.mark.slow
def test_a_model_of_100_mb_passes_nginx_both_ways(link):
    weights = os.urandom(100 * 2**20)
    content = RecordDict({"model": ArrayRecord({"weights": Array("uint8", (len(weights),), "bytes", weights)})})
    ids = send(link.grid, content)
    assert sum(part.stat().st_size for part in link.spool.iterdir()) >= len(weights)
    assert reply_to(link.grid, ids).content["model"]["weights"].data == weights
    eventually(lambda: not any(link.spool.iterdir()))


@pytest.mark.parametrize(("size", "is_enclosed"), [(ENCLOSED_BYTES - 100, True), (ENCLOSED_BYTES + 1, False)])
def test_only_a_large_frame_takes_requests_for_its_parts(link, monkeypatch, size, is_enclosed):
    frame, routes = os.urandom(size), set()
    hooks = link.grid._runtime_client._client.event_hooks
    monkeypatch.setitem(hooks, "request", [lambda request: routes.add(Path(request.url.path).name)])

    assert frame_in(reply_to(link.grid, send(link.grid, content_of(frame)))) == frame
    assert routes & {"push-object", "pull-object"} == (set() if is_enclosed else {"push-object", "pull-object"})


def test_a_poll_without_the_signature_of_a_site_is_refused(link):
    (node_id,) = link.grid.get_node_ids()
    client = FleetHttpClient.from_server_address(f"127.0.0.1:{link.port}", False, link.authority, [])
    with client, pytest.raises(httpx.HTTPStatusError, match="401"):
        client.PullMessages(PullMessagesRequest(node={"node_id": node_id}))


def test_the_superlink_is_not_given_the_port_that_nginx_will_open(monkeypatch):
    public, other = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
    public_port, other_port = (probe.getsockname()[1] for probe in (public, other))
    offers = iter([public, other])
    monkeypatch.setattr(socket, "create_server", lambda _: next(offers))
    assert free_port(other_than=public_port) == other_port


def test_a_part_stays_in_memory_where_the_disk_is_full(tmp_path):
    store, part = SpoolingStore(tmp_path / "spool"), ArrayChunk(memoryview(os.urandom(2**21)))
    (tmp_path / "spool" / part.object_id).symlink_to("/dev/full")
    store.preregister(1, get_object_tree(part))
    store.put(part.object_id, part.deflate())
    assert store.get(part.object_id) == part.deflate()


def test_the_text_of_an_exception_stays_at_the_site(link):
    assert reply_to(link.grid, send(link.grid, RecordDict())).error.reason == "See the site's log."


def test_a_message_that_died_with_its_site_is_reported_although_the_site_is_back(link):
    ids = send(link.grid, RecordDict({"die": ConfigRecord()}))
    eventually(lambda: link.node.exit_code is not None)
    link.node = link.start_node()

    assert reply_to(link.grid, ids).error.reason == "The site restarted."
    assert "hello" in reply_to(link.grid, send(link.grid, RecordDict({"hello": ConfigRecord()}))).content


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_reply_of_689_kb_crosses_64_kbit_a_second_at_its_first_attempt(link, monkeypatch):
    frame = os.urandom(689_000)
    with closing(Line(link.port)) as line:
        link.node.close()
        monkeypatch.setenv("HTTPS_PROXY", line.url)
        link.node = link.start_node()
        line.bytes_per_s = BITS_64K
        ids = send(link.grid, RecordDict({"a": ArrayRecord({"a": Array("uint8", (len(frame),), "bytes", frame)})}))
        (reply,) = eventually(lambda: link.grid.pull_messages(ids), 600)
    assert reply.content["a"]["a"].data == frame
    assert len(frame) < line.carried["up"] < 1.5 * len(frame)
