"""The SuperLink's process, adapted through Flower's private API. A test fails when the code that it relies on changes.

The SuperLink keeps its state in memory and starts no app itself: the roster and the run's folder are the only record,
and the installed ServerApp is called with the grid of `LinkControl.open_run`.
"""

import gc
import hmac
import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from fastapi.dependencies import utils as dependencies
from flwr.app import Message
from flwr.proto import fleet_pb2 as fleet
from flwr.proto import runtime_pb2 as runtime
from flwr.proto.message_pb2 import ConfirmMessageReceivedRequest, PullObjectRequest, PushObjectRequest
from flwr.server.superlink.linkstate import linkstate_factory
from flwr.server.superlink.linkstate.in_memory_linkstate import InMemoryLinkState
from flwr.supercore.corestate import in_memory_corestate
from flwr.supercore.object_store import object_store_factory
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.supercore.protobuf import routing
from flwr.superlink import main as superlink_app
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

from fedwear_common.deployment.frames import enclosed_parts
from fedwear_common.deployment.processes import wait_until
from fedwear_common.deployment.service import PART_BYTES, SLOWEST_BYTES_PER_S
from fedwear_server.hosting.folder import Coordinator
from fedwear_server.hosting.link_control import TOKEN_HEADER
from fedwear_server.hosting.long_polling import LongPolling

SPOOLED_BYTES = PART_BYTES
UPLOAD_PATIENCE_S = 2 * PART_BYTES / SLOWEST_BYTES_PER_S
"""A reply of which no further part arrives for this long is given up, and asked for again."""
PROMPT_S = 1.5
"""For so long after a request, a poll for its replies waits for them. Looking here costs far less than a poll."""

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
