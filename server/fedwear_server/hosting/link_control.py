"""The coordinator's client of its SuperLink: which sites it admits, and the grid of a run.

It uses Flower's private API. A test fails when the Flower code that it relies on changes.
"""

import functools
import io
import json
import time
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import httpx
from flwr.app import Array, Context, Error, Message
from flwr.app.message.arraychunk import ArrayChunk
from flwr.common.constant import ErrorCode, Status
from flwr.common.serde import context_from_proto, run_from_proto
from flwr.proto import control_pb2 as control
from flwr.proto import runtime_pb2 as runtime
from flwr.proto.fab_pb2 import Fab
from flwr.serverapp import Grid
from flwr.supercore.constant import NodeStatus, TaskType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.inflatable.inflatable_object import get_object_body, get_object_children_ids_from_object_content
from flwr.supercore.inflatable.inflatable_utils import pull_objects
from flwr.supercore.protobuf.client import ProtobufClient
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.grid import HttpGrid, http_grid

from fedwear_common.deployment.frames import EnclosureReader, announcement_of
from fedwear_server.hosting.folder import Coordinator

MANIFEST = """
[project]
name = "fedwear"
version = "1.0.0"

[tool.flwr.app]
publisher = "fedwear"
components = { serverapp = "apps:server", clientapp = "apps:client" }
"""

RESTART_CHECK_S = 1.0
TOKEN_HEADER = "Fedwear-Link-Token"

_Client = TypeVar("_Client", bound=ProtobufClient)


class LinkControl:
    """The SuperLink's control and runtime routes, on loopback. Calls raise httpx.HTTPError, and are not retried."""

    def __init__(self, port: int, coordinator: Coordinator) -> None:
        self._address, self._authority = f"127.0.0.1:{port}", coordinator.authority_file.read_bytes()
        self._token = coordinator.link_token_file.read_text(encoding="ascii")
        self._client = ControlHttpClient.from_server_address(self._address, False, self._authority, [])
        self._with_token(self._client)

    def _with_token(self, client: _Client) -> _Client:
        client._client.headers[TOKEN_HEADER] = self._token
        return client

    def close(self) -> None:
        self._client.close()

    def answers(self) -> bool:
        """Whether the SuperLink has started."""
        try:
            self.online()
        except httpx.TransportError:
            return False
        return True

    def online(self) -> frozenset[str]:
        """The names of the sites that are connected."""
        nodes = self._client.ListNodes(control.ListNodesRequest()).nodes_info
        return frozenset(node.name for node in nodes if node.status == NodeStatus.ONLINE)

    def admit_only(self, keys: Mapping[str, bytes]) -> None:
        """Register these sites' public node keys (PEM), and revoke every other."""
        missing = dict(keys)
        for node in self._client.ListNodes(control.ListNodesRequest()).nodes_info:
            if node.status == NodeStatus.UNREGISTERED:
                continue
            if missing.get(node.name) == node.public_key:
                del missing[node.name]
            else:
                self._client.UnregisterNode(control.UnregisterNodeRequest(node_id=node.node_id))
        for name, key in missing.items():
            self._client.RegisterNode(control.RegisterNodeRequest(public_key=key, name=name))

    @contextmanager
    def open_run(self, bundle: bytes | None = None) -> Iterator[tuple[Grid, Context]]:
        """Start a Flower run, and be its ServerApp's process."""
        self._stop_runs()
        self._client.StartRun(control.StartRunRequest(fab=Fab(content=bundle or _empty_bundle())))
        with RuntimeHttpClient.from_server_address(self._address, False, self._authority, []) as client:
            self._with_token(client)
            token = client.AcquireTask(runtime.AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP])).token
        # Flower waits a second for a part of a reply that is still on its way, and over an hour for one that is lost.
        http_grid.pull_objects = functools.partial(  # type: ignore[attr-defined]
            pull_objects, initial_backoff=0.03, backoff_cap=0.5, max_tries_per_object=120
        )
        vars(http_grid).update(RuntimeHttpClient=_RuntimeClient, remove_content_from_message=announcement_of)
        Array.inflate = staticmethod(_joined_array)  # type: ignore[assignment, method-assign]
        grid = _RestartAwareGrid(self._address, self._authority, token)
        heartbeat = HeartbeatSender(make_task_heartbeat_fn_http(self._with_token(grid._runtime_client)))
        heartbeat.start()
        given = grid._runtime_client.PullTaskInput(runtime.PullTaskInputRequest())
        TaskIdentity.task_id, TaskIdentity.run_id = given.task_id, given.run.run_id
        TaskIdentity.node_id = given.context.node_id
        grid.set_run(run_from_proto(given.run))
        try:
            yield grid, context_from_proto(given.context)
        finally:
            heartbeat.stop()
            grid.close()
        self._stop_runs()

    def _stop_runs(self) -> None:
        """Frees their messages, so that no site works for a process that has ended."""
        for run_id, run in self._client.ListRuns(control.ListRunsRequest()).run_dict.items():
            if run.status.status != Status.FINISHED:
                self._client.StopRun(control.StopRunRequest(run_id=run_id))


def _empty_bundle() -> bytes:
    """Flower starts no run without a bundle. Nobody loads it, so it holds no code."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as bundle:
        bundle.writestr("pyproject.toml", MANIFEST)
    return content.getvalue()


def _joined_array(content: bytes, children: Mapping[str, ArrayChunk]) -> Array:
    """With one copy of a reply, where Flower makes two."""
    fields, ids = json.loads(get_object_body(content, Array)), get_object_children_ids_from_object_content(content)
    data = b"".join(children[ids[index]].data for index in fields["arraychunk_ids"])
    return Array(fields["dtype"], tuple(fields["shape"]), fields["stype"], data)


class _RuntimeClient(EnclosureReader, RuntimeHttpClient):
    """The grid's client."""


class _Awaited(NamedTuple):
    """Since when a node had been online when it was asked, and the reply that stands in if it restarts."""

    online_since: str | None
    lost: Message


class _RestartAwareGrid(HttpGrid):
    """Answers with an error for a site that restarted.

    Flower delivers a message once, and would wait for its reply as long as the node is online, which it is again.
    """

    def __init__(self, address: str, authority: bytes, token: str) -> None:
        super().__init__(address, root_certificates=authority, token=token)
        self._awaited: dict[str, _Awaited] = {}
        self._next_check_s = 0.0

    def _online_since(self) -> dict[int, str]:
        self._next_check_s = time.monotonic() + RESTART_CHECK_S
        return {node.node_id: node.last_activated_at for node in self.get_nodes()}

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        messages, since = list(messages), self._online_since()
        ids = super().push_messages(messages)
        for message in messages:
            lost = Message(Error(ErrorCode.NODE_UNAVAILABLE, "The site restarted."), reply_to=message)
            self._awaited[message.metadata.message_id] = _Awaited(since.get(message.metadata.dst_node_id), lost)
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        wanted = set(message_ids)
        replies = {reply.metadata.reply_to_message_id: reply for reply in super().pull_messages(wanted)}
        if time.monotonic() > self._next_check_s:
            since = self._online_since()
            for message_id, (online_since, lost) in self._awaited.items():
                if since.get(lost.metadata.src_node_id) != online_since:
                    replies.setdefault(message_id, lost)
        answered = wanted.intersection(replies)
        self._awaited = {key: value for key, value in self._awaited.items() if key not in answered}
        return [replies[message_id] for message_id in answered]
