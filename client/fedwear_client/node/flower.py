"""Every use of Flower's private API at a site. A test fails when the Flower code that it relies on changes.

This is Flower's own SuperNode, with its executor replaced. The stock one starts a process per message, which fetches
the message from a local port and runs whatever bundle the coordinator sent. Here the installed ClientApp answers in
the SuperNode's process, so that a site opens no port, loads its libraries once, and never runs a bundle.
"""

import contextlib
import functools
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Context, Error, Message, RecordDict
from flwr.common.constant import HEARTBEAT_DEFAULT_INTERVAL, ISOLATION_MODE_PROCESS, ErrorCode
from flwr.proto.fleet_pb2 import ActivateNodeRequest, DeactivateNodeRequest
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest, SendNodeHeartbeatResponse
from flwr.proto.message_pb2 import PullObjectRequest, PullObjectResponse, PushObjectRequest, PushObjectResponse
from flwr.proto.node_pb2 import Node as FlowerNode
from flwr.supercore.inflatable.inflatable_utils import pull_and_inflate_object_from_tree, pull_objects
from flwr.supercore.object_store import ObjectStore, ObjectStoreFactory
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.retry import RetryInvoker, RetryState, make_simple_http_retry_invoker
from flwr.supernode import fleet_http_connection
from flwr.supernode import start_client_internal as supernode
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor
from flwr.supernode.nodestate import NodeState, NodeStateFactory

from fedwear_common.deployment.frames import EnclosureReader, announcement_of
from fedwear_common.deployment.service import SLOWEST_BYTES_PER_S

log = logging.getLogger(__name__)

App = Callable[[Message, Context], Message]
_Response = TypeVar("_Response")

FIRST_PAUSE_S = 0.01
HELD_POLL_S = 1.0
"""A poll that takes longer was held by the coordinator."""
RECONNECT_AFTER_S = 15.0
"""Then the process ends, and the next one's preflight says what is wrong."""
SILENCE_S = 30.0
"""A connection that says nothing for this long, beyond the time that a request takes to cross, has been dropped."""
SLOW_PART_S = 10.0
"""A line on which a part of a message takes longer counts as slow."""
STAYS_SLOW_S = 3600.0
SLOW_HEARTBEAT_S = 300.0
PART_ATTEMPTS = 3


def sign_in(address: str, authority: str, key: ec.EllipticCurvePrivateKey, earlier_id: int | None) -> int:
    """Prove that the coordinator accepts `key`, and return the node's id. Raises httpx.HTTPError where it does not.

    A node that was killed counts as online for a minute, and is refused meanwhile, unless it signs out by its id.
    """
    signer = NodeAuthHttpInterceptor(key, key.public_key())
    with FleetHttpClient.from_server_address(address, False, authority.encode(), [signer]) as fleet:
        if earlier_id is not None:
            with contextlib.suppress(httpx.HTTPStatusError):
                fleet.DeactivateNode(DeactivateNodeRequest(node_id=earlier_id))
        public_key = public_key_to_bytes(key.public_key())
        request = ActivateNodeRequest(public_key=public_key, heartbeat_interval=HEARTBEAT_DEFAULT_INTERVAL)
        node_id = fleet.ActivateNode(request).node_id
        fleet.DeactivateNode(DeactivateNodeRequest(node_id=node_id))
        return node_id


def run_supernode(address: str, authority: str, key: ec.EllipticCurvePrivateKey, app: App) -> None:
    """Answer the coordinator with `app` until the connection is lost. It takes over the process's signals and exit."""
    pace, push_replies = _Pace(), supernode._push_messages

    def answer_and_push(*, state: NodeState, object_store: ObjectStore, **connection: Any) -> None:
        for header in state.get_messages_legacy(is_reply=False):
            _execute(app, header.metadata.message_id, state, object_store)
        push_replies(state, object_store, **connection)
        pace.note_work()

    # Flower waits a second for a part of a message that is still on its way, and over an hour for one that is lost.
    pull = functools.partial(pull_objects, initial_backoff=0.03, backoff_cap=0.5, max_tries_per_object=120)
    vars(supernode).update(time=pace, pull_objects=pull, _push_messages=answer_and_push)
    vars(fleet_http_connection).update(
        make_simple_http_retry_invoker=_retries,
        FleetHttpClient=_PatientClient,
        remove_content_from_message=announcement_of,
    )
    # The heartbeat has a thread of its own. Without it the node would poll on, and count as offline for good.
    threading.excepthook = lambda failure: _end_process(failure.exc_value)
    supernode.start_client_internal(
        state_factory=NodeStateFactory(objectstore_factory=ObjectStoreFactory()),
        server_address=address,
        node_config={},
        root_certificates=authority.encode(),
        insecure=False,
        authentication_keys=(key, key.public_key()),
        max_wait_time=RECONNECT_AFTER_S,
        isolation=ISOLATION_MODE_PROCESS,
        runtime_dependency_install=False,
    )


class _PatientClient(EnclosureReader, FleetHttpClient):
    """Gets the parts of a message across a line that is slow, or that drops connections without a word.

    A proxy takes a part at once and passes it on at the line's speed, so the time allowed grows with its size. A part
    whose connection fell silent is tried again on another, and the parts that have crossed are kept.
    """

    _slow_until_s = 0.0

    def PushObject(self, request: PushObjectRequest) -> PushObjectResponse:  # noqa: N802
        send = functools.partial(
            self._unary_unary,
            path="/v1/fleet/push-object",
            rpc_method="/flwr.proto.Fleet/PushObject",
            request=request,
            response_type=PushObjectResponse,
            timeout=SILENCE_S + len(request.object_content) / SLOWEST_BYTES_PER_S,
        )
        with self._watching_speed(request.node):
            try:
                return send()
            except httpx.ReadTimeout:
                _despite_silence(send)
                return PushObjectResponse(stored=True)  # a part is refused if only its receipt was lost

    def PullObject(self, request: PullObjectRequest) -> PullObjectResponse:  # noqa: N802
        with self._watching_speed(request.node):
            return _despite_silence(functools.partial(super().PullObject, request))

    def SendNodeHeartbeat(self, request: SendNodeHeartbeatRequest) -> SendNodeHeartbeatResponse:  # noqa: N802
        interval_s = SLOW_HEARTBEAT_S if time.monotonic() < self._slow_until_s else HEARTBEAT_DEFAULT_INTERVAL
        return self._unary_unary(
            path="/v1/fleet/send-node-heartbeat",
            rpc_method="/flwr.proto.Fleet/SendNodeHeartbeat",
            request=SendNodeHeartbeatRequest(node=request.node, heartbeat_interval=interval_s),
            response_type=SendNodeHeartbeatResponse,
        )

    @contextlib.contextmanager
    def _watching_speed(self, node: FlowerNode) -> Iterator[None]:
        """On a slow line heartbeats queue behind the parts, so the site says that they will come less often.

        Otherwise the coordinator would take it for offline, and drop the message that it is working on.
        """
        began_s = time.monotonic()
        yield
        if time.monotonic() - began_s > SLOW_PART_S:
            self._slow_until_s = time.monotonic() + STAYS_SLOW_S
            with contextlib.suppress(httpx.TransportError):
                self.SendNodeHeartbeat(SendNodeHeartbeatRequest(node=node))


def _despite_silence(call: Callable[[], _Response]) -> _Response:
    for _ in range(PART_ATTEMPTS - 1):
        with contextlib.suppress(httpx.ReadTimeout):
            return call()
    return call()


def _retries() -> RetryInvoker:
    """Where packets vanish, Flower would let one call after another time out, and seem connected for minutes."""

    def give_up(state: RetryState) -> None:
        if isinstance(state.exception, httpx.TransportError):
            _end_process(state.exception)

    invoker = make_simple_http_retry_invoker()
    invoker.on_giveup = give_up
    return invoker


def _end_process(cause: BaseException | None) -> None:
    log.warning("Lost the connection (%s)", str(cause).partition("\n")[0])
    os.kill(os.getpid(), signal.SIGTERM)


def _execute(app: App, message_id: str, state: NodeState, store: ObjectStore) -> None:
    """Turn a message in the SuperNode's store into its reply. Nothing of the run's bundle or settings is passed on."""
    message = pull_and_inflate_object_from_tree(
        store.get_object_tree(message_id), lambda part: store.get(part) or b"", store.delete, return_type=Message
    )
    vars(message.metadata)["_message_id"] = message_id
    context = Context(message.metadata.run_id, state.get_node_id(), node_config={}, state=RecordDict(), run_config={})
    state.record_message_processing_start(message_id)
    try:
        reply = app(message, context)
    except Exception:  # Flower would send the coordinator its text
        log.exception("Could not answer the coordinator")
        reply = Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, "See the site's log."), reply_to=message)
    state.record_message_processing_end(message_id)
    supernode._insert_message(reply, state, store)


class _Pace:
    """Stands in for the SuperNode's `time`, whose 3 s between polls would be most of a round.

    The coordinator holds a poll until it has sent a message, so the next poll can follow at once. Only where polls come
    back quickly and empty, as when the messages are for others, does the pause double each time.
    """

    def __init__(self) -> None:
        self.note_work()

    def note_work(self) -> None:
        self._pause_s, self._polled_s = 0.0, time.monotonic()

    def sleep(self, longest_s: float) -> None:
        if time.monotonic() - self._polled_s > HELD_POLL_S:
            self._pause_s = 0.0
        time.sleep(self._pause_s)
        self._pause_s, self._polled_s = min(max(2 * self._pause_s, FIRST_PAUSE_S), longest_s), time.monotonic()
