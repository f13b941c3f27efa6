"""A Flower Grid without a network."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.proto.node_pb2 import NodeInfo
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

_RUN = _TASK = _COORDINATOR = 1


class InProcessGrid(Grid):
    """Runs a site's ClientApp when its reply is pulled, so that one reply exists at a time."""

    def __init__(self, apps: Mapping[str, ClientApp]) -> None:
        self._nodes = dict(enumerate(apps.items(), start=_COORDINATOR + 1))
        self._run = Run.create_empty(_RUN)
        self._waiting: dict[str, Message] = {}
        self._ids = map(str, itertools.count(1))

    def host(self, app: ServerApp) -> None:
        """Run a ServerApp to its end."""
        # Flower's runtime sets these before an app may make a message.
        TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = _RUN, _TASK, _COORDINATOR
        app(self, _context(_COORDINATOR))

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> Iterable[int]:
        return [node.node_id for node in self.get_nodes()]

    def get_nodes(self) -> Iterable[NodeInfo]:
        """One node for each site, named as the roster names it."""
        return [NodeInfo(node_id=node_id, name=name) for node_id, (name, _) in self._nodes.items()]

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        """Queue the messages, and return the ids by which their replies are pulled."""
        ids = []
        for message in messages:
            ids.append(next(self._ids))
            vars(message.metadata)["_message_id"] = ids[-1]  # as Flower's own grids do; it has no setter
            self._waiting[ids[-1]] = message
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        """Run each addressed site on its message now, and yield its reply."""
        for message_id in message_ids:
            message = self._waiting.pop(message_id, None)
            if message:
                node_id = message.metadata.dst_node_id
                _, app = self._nodes[node_id]
                yield app(message, _context(node_id))

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Iterable[Message]:
        return list(self.pull_messages(self.push_messages(messages)))


def _context(node_id: int) -> Context:
    return Context(run_id=_RUN, node_id=node_id, node_config={}, state=RecordDict(), run_config={})
