"""All that stands between a site and a run: its connection, its roster, its policy and its data."""

from fedwear_client.federation.status import site_status
from fedwear_client.node.folder import Node, connection, link
from fedwear_common.errors import Problem, UserError


def diagnose(node: Node) -> tuple[list[str], list[Problem]]:
    """Lines for the owner, and what is wrong."""
    enrolment = node.enrolment()
    state, problems = _connection(node)
    own = site_status(node.folder, enrolment.site_folder)
    lines = [f"Connection to {enrolment.invitation.address}: {state}", *own.lines()]
    return lines, [*problems, *own.problems]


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
