"""Keeps a site's SuperNode running, and says what stands between the site and a run."""

import logging
import os
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from fedwear_client.federation.restoring import settle_restore
from fedwear_client.federation.state import open_state
from fedwear_client.federation.status import SiteStatus, site_status
from fedwear_client.node.folder import Connection, Node, connection, link
from fedwear_common.deployment.processes import Worker
from fedwear_common.deployment.service import flower_environment
from fedwear_common.errors import Problem, UserError
from fedwear_common.storage import despite_a_full_disk, disk_problems

log = logging.getLogger(__name__)

SHORTEST_LIFE_S = 5.0
"""A process that fails at once is started no more often than this."""


def supervise(node: Node) -> None:
    """Serve until told to end, whether or not the coordinator is there."""
    _check_folder(node)
    with node.service.claimed():
        settle_restore(open_state(node.folder), node.enrolment().site_folder)
        while True:
            earliest_restart_s = time.monotonic() + SHORTEST_LIFE_S
            _run_once(node)
            time.sleep(max(0.5, earliest_restart_s - time.monotonic()))


def _run_once(node: Node) -> None:
    node.connection_file.unlink(missing_ok=True)
    child = Worker("fedwear_client.node.worker", node.folder, environment=flower_environment(node.folder))
    with closing(child):
        while child.exit_code is None:
            node.service.trim_log()
            time.sleep(0.2)
    cause = f"ended with code {child.exit_code}" if child.exit_code else "lost its connection"
    problem = Problem("the SuperNode", cause, f"See {node.service.log}, or the service's log.")
    with despite_a_full_disk():
        Connection(supervisor_id=os.getpid(), problem=problem).save(node.connection_file)
    log.warning("The SuperNode %s; starting it again", cause)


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


def diagnose(node: Node) -> SiteStatus:
    """How the site stands, with its connection first."""
    enrolment = node.enrolment()
    state, problems = _connection(node)
    own = site_status(node.folder, enrolment.site_folder)
    facts = {f"Connection to {enrolment.invitation.address}": state, **own.facts}
    return replace(own, facts=facts, problems=(*disk_problems(node.folder), *problems, *own.problems))


def _connection(node: Node) -> tuple[str, list[Problem]]:
    """A running site knows how its connection stands. That of a stopped one is tried now."""
    if node.service.running:
        now = connection(node)
        if now and now.problem:
            return "trying to connect", [now.problem]
        return link(node), []

    from fedwear_client.node.preflight import check_connection  # it loads Flower

    try:
        with node.service.claimed():
            check_connection(node)
    except UserError as error:
        return "stopped", list(error.problems)
    return "stopped; the connection works", []
