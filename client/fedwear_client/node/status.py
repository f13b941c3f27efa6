"""How a site's connection stands, as any other process can read it."""

from pathlib import Path

from fedwear_client.node.folder import Node
from fedwear_common.deployment.documents import Document
from fedwear_common.errors import Problem


class Connection(Document):
    """The result of the last preflight. The SuperNode runs while there is no `problem`."""

    KIND = "a site's status"

    supervisor_id: int
    problem: Problem | None = None


def connection_file(node: Node) -> Path:
    return node.folder / "connection.json"


def connection(node: Node) -> Connection | None:
    """None while the site is stopped, or has not yet tried to connect."""
    try:
        seen = Connection.load(connection_file(node))
    except FileNotFoundError:
        return None
    return seen if seen.supervisor_id == node.service.process_id else None


def is_connected(node: Node) -> bool:
    now = connection(node)
    return now is not None and now.problem is None
