"""Keeps a site's SuperNode running."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing

from fedwear_client.federation.state import open_state
from fedwear_client.node.folder import Node
from fedwear_client.node.status import connection, connection_file
from fedwear_common.deployment.children import Child, flower_environment, python
from fedwear_common.errors import UserError

log = logging.getLogger(__name__)

SHORTEST_LIFE_S = 5.0
"""A process that fails at once is started no more often than this."""


def supervise(node: Node) -> None:
    """Serve until told to end, whether or not the coordinator is there."""
    _check_folder(node)
    command = python("fedwear_client.node.worker", node.folder)
    with node.service.claimed():
        while True:
            connection_file(node).unlink(missing_ok=True)
            earliest_restart_s = time.monotonic() + SHORTEST_LIFE_S
            with closing(Child(command, flower_environment(node.folder))) as supernode:
                while supernode.exit_code is None:
                    time.sleep(0.1)
            connection_file(node).unlink(missing_ok=True)
            log.warning("The SuperNode ended with code %s; connecting again", supernode.exit_code)
            time.sleep(max(0.0, earliest_restart_s - time.monotonic()))


def launch(node: Node, command: Sequence[str]) -> None:
    """Start `command`, which supervises the site, and return once it is connected. Otherwise say why it is not."""

    def connected() -> bool:
        now = connection(node)
        if now is not None and now.problem is not None:
            raise UserError(now.problem)
        return now is not None

    _check_folder(node)
    node.service.start(command, ready=connected)


def _check_folder(node: Node) -> None:
    """Raises UserError for what no waiting would mend."""
    open_state(node.folder)
    node.key()
