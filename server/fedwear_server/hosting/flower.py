"""Every use of Flower's private API at the coordinator. A test fails when the Flower code that it relies on changes.

The SuperLink keeps its state in memory and starts no app itself: the roster and the run's folder are the only record,
and the installed ServerApp is called with the grid of `open_run`.
"""

import functools
import gc
import hmac
import io
import json
import re
import shutil
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import httpx
import uvicorn
from fastapi import FastAPI
from fastapi.dependencies import utils as dependencies
from flwr.app import Array, Context, Error, Message
from flwr.app.message.arraychunk import ArrayChunk
from flwr.common.constant import ErrorCode, Status
from flwr.common.serde import context_from_proto, run_from_proto
from flwr.proto import control_pb2 as control
from flwr.proto import fleet_pb2 as fleet
from flwr.proto import runtime_pb2 as runtime
from flwr.proto.fab_pb2 import Fab
from flwr.proto.message_pb2 import ConfirmMessageReceivedRequest, PullObjectRequest, PushObjectRequest
from flwr.server.superlink.linkstate import linkstate_factory
from flwr.server.superlink.linkstate.in_memory_linkstate import InMemoryLinkState
from flwr.serverapp import Grid
from flwr.supercore.constant import NodeStatus, TaskType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.corestate import in_memory_corestate
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.inflatable.inflatable_object import get_object_body, get_object_children_ids_from_object_content
from flwr.supercore.inflatable.inflatable_utils import pull_objects
from flwr.supercore.object_store import object_store_factory
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.supercore.protobuf import routing
from flwr.supercore.protobuf.client import ProtobufClient
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink import main as superlink_app
from flwr.superlink.grid import HttpGrid, http_grid
from flwr.superlink.routers.control import middlewares as control_layers
from flwr.superlink.routers.fleet import node_auth
from flwr.superlink.routers.fleet.middlewares import FleetEventLogMiddleware
from flwr.superlink.servicer.fleet import fleet_handlers
from flwr.superlink.servicer.runtime import runtime_handlers
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from fedwear_common.deployment.frames import EnclosureReader, announcement_of, enclosed_parts
from fedwear_common.deployment.processes import wait_until
from fedwear_common.deployment.service import PART_BYTES, SLOWEST_BYTES_PER_S
from fedwear_server.hosting.folder import Coordinator
from fedwear_server.hosting.long_polling import LongPolling

MANIFEST = """
[project]
name = "fedwear"
version = "1.0.0"

[tool.flwr.app]
publisher = "fedwear"
components = { serverapp = "apps:server", clientapp = "apps:client" }
"""

RESTART_CHECK_S = 1.0
SPOOLED_BYTES = PART_BYTES
UPLOAD_PATIENCE_S = 2 * PART_BYTES / SLOWEST_BYTES_PER_S
"""A reply of which no further part arrives for this long is given up, and asked for again."""
PROMPT_S = 1.5
"""For so long after a request, a poll for its replies waits for them. Looking here costs far less than a poll."""
TOKEN_HEADER = "Fedwear-Link-Token"

_QUICK_REQUESTS = (
    fleet.PullMessagesRequest,
    fleet.PushMessagesRequest,
    runtime.GetNodesRequest,
    runtime.PushAppMessagesRequest,
    ConfirmMessageReceivedRequest,
    PullObjectRequest,
    PushObjectRequest,
)
_NOT_FOR_MESSAGES = (
    control_layers.ControlAuthenticationMiddleware,
    control_layers.ControlEventLogMiddleware,
    control_layers.ControlLicenseMiddleware,
    control_layers.ControlSensitiveResponseMiddleware,
    FleetEventLogMiddleware,  # it needs a plug-in that is never loaded here
)

_Client = TypeVar("_Client", bound=ProtobufClient)


def run_superlink(coordinator: Coordinator) -> None:
    """`flower-superlink`, with this process's arguments."""
    serve, token = uvicorn.run, coordinator.link_token_file.read_text(encoding="ascii")

    def serve_guarded(app: FastAPI, **options: Any) -> None:
        app.router.routes.reverse()  # they are tried in turn, and those for messages come last
        serve(_guarded(LongPolling(app), token), **options)

    def new_store() -> SpoolingStore:
        # Only by now has Flower imported all that it needs, which the store's collections then need not search.
        gc.freeze()
        return SpoolingStore(coordinator.spool_folder)

    vars(object_store_factory).update(InMemoryObjectStore=new_store)
    vars(linkstate_factory).update(InMemoryLinkState=_WholeReplyState)
    vars(in_memory_corestate).update(OBJECT_PUSH_SESSION_TTL_SECONDS=UPLOAD_PATIENCE_S)
    for handlers in (fleet_handlers, runtime_handlers):
        vars(handlers).update(push_messages=_storing_enclosed_parts(handlers.push_messages))
    _shorten_requests()
    vars(uvicorn).update(run=serve_guarded)
    entry_points(group="console_scripts")["flower-superlink"].load()()


def _shorten_requests() -> None:
    """Spare the requests for messages the threads and layers that took most of their time. All checks still run."""
    middleware = list(map(_where_needed, superlink_app._get_middleware()))
    vars(superlink_app).update(_get_middleware=lambda: middleware)
    vars(dependencies).update(run_in_threadpool=_run_at_once)
    vars(node_auth).update(run_in_threadpool=_run_at_once)
    vars(routing).update(run_in_threadpool=_run_handler)


async def _run_at_once(step: Callable[..., object], /, *arguments: object, **options: object) -> object:
    """Most steps of a request only look values up, and handing each to a thread takes longer than that."""
    return step(*arguments, **options)


async def _run_handler(handler: Callable[..., object], /, **arguments: object) -> object:
    """Only the handlers that pass messages on without waiting run at once. The others get a thread."""
    run = _run_at_once if isinstance(arguments.get("request"), _QUICK_REQUESTS) else run_in_threadpool
    return await run(handler, **arguments)


def _where_needed(middleware: Middleware) -> Middleware:
    """Lets messages bypass a layer that would only hand them on, which costs it a task and a stream."""
    layer: Callable[..., ASGIApp] = middleware.cls
    if layer not in _NOT_FOR_MESSAGES:
        return middleware

    def build(app: ASGIApp) -> ASGIApp:
        layered = layer(app)

        async def choose(scope: Scope, receive: Receive, send: Send) -> None:
            is_message = scope.get("path", "").startswith(("/v1/fleet/", "/v1/runtime/"))
            await (app if is_message else layered)(scope, receive, send)

        return choose

    return Middleware(build)


def _storing_enclosed_parts(push_messages: Callable[..., Any]) -> Callable[..., Any]:
    """The handler of announcements then asks for no part that came with them. Flower checks those like any other."""

    def handle(request: Any, state: InMemoryLinkState, *others: object) -> Any:
        parts = enclosed_parts(request.messages_list)  # first, so that nothing is stored if this fails
        response = push_messages(request, state, *others)
        run_id = request.messages_list[0].metadata.run_id
        for part_id, part in parts.items():
            if part_id in response.objects_to_push and state.store_object(run_id, response.session_id, part_id, part):
                response.objects_to_push.remove(part_id)
        return response

    return handle


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    """Flower asks no credentials for the routes that register sites and start runs, and any local user can reach them.

    So all but the fleet routes, where each site proves its key, need a token from the coordinator's folder.
    """

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and not re.fullmatch(r"/v1/fleet/[a-z-]+", scope["path"]):
            given = Headers(scope=scope).get(TOKEN_HEADER, "")
            if not hmac.compare_digest(given.encode(), token.encode()):
                return await Response(status_code=401)(scope, receive, send)
        return await app(scope, receive, send)

    return guard


class _WholeReplyState(InMemoryLinkState):
    """Hands out a reply once all its parts have arrived.

    Flower hands it out when it is announced. The ServerApp would then wait for a slow line, and give the reply up.
    """

    def get_message_res(self, message_ids: set[str], run_id: int) -> list[Message]:
        wait_until(lambda: not any(self._is_imminent(each, run_id) for each in message_ids), PROMPT_S, every_s=0.005)
        arriving = {message_id for message_id in message_ids if self._is_arriving(message_id, run_id)}
        return super().get_message_res(message_ids - arriving, run_id)

    def _is_imminent(self, message_id: str, run_id: int) -> bool:
        """Whether the request is recent, and its reply is not yet whole."""
        request = self.message_ins_store.get(message_id)
        if request is None or time.time() > request.metadata.created_at + PROMPT_S:
            return False
        return message_id not in self.message_ins_id_to_message_res_id or self._is_arriving(message_id, run_id)

    def _is_arriving(self, message_id: str, run_id: int) -> bool:
        with self._lock_object_push_sessions:
            reply_id = self.message_ins_id_to_message_res_id.get(message_id, "")
            upload = self._object_push_sessions.get(self._object_push_session_by_root.get(reply_id, ""))
            missing = tuple(upload.pending_object_ids) if upload else ()
        return any(self.get_object(run_id, part) == b"" for part in missing)  # this also ends an expired upload


class SpoolingStore(InMemoryObjectStore):
    """Keeps the large parts of messages in a folder, so that memory does not grow with the sites that answer."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        self._folder = folder

    def put(self, object_id: str, object_content: bytes) -> None:
        """Store a part, and move it to the folder if it is large."""
        with self.lock_store:
            super().put(object_id, object_content)
            entry = self.store[object_id]
            if len(entry.content) >= SPOOLED_BYTES:
                with suppress(OSError):  # on a full disk it stays in memory
                    (self._folder / object_id).write_bytes(entry.content)
                    entry.content = b""
                gc.collect()  # reference cycles hold the bodies of earlier requests

    def get(self, object_id: str) -> bytes | None:
        """A part, from memory or from the folder."""
        with self.lock_store:
            entry = self.store.get(object_id)
            if entry and entry.is_available and not entry.content:
                return (self._folder / object_id).read_bytes()
            return super().get(object_id)

    def delete(self, object_id: str) -> None:
        """Drop a part, and its file once nothing refers to it."""
        with self.lock_store:
            was_held = object_id in self.store
            super().delete(object_id)
            if was_held and object_id not in self.store:
                (self._folder / object_id).unlink(missing_ok=True)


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
