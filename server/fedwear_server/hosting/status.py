"""How a coordinator stands, as any other process can read it, and starting it in the background."""

from collections.abc import Sequence

from fedwear_common.deployment.documents import Document
from fedwear_server.hosting import proxy
from fedwear_server.hosting.certificates import Identity
from fedwear_server.hosting.folder import Coordinator
from fedwear_server.runs import list_runs


class Presence(Document):
    """What the supervisor last saw."""

    KIND = "a coordinator's status"

    process_id: int
    link_port: int
    roster_version: int
    online: tuple[str, ...]


def presence(coordinator: Coordinator) -> Presence | None:
    """What the supervisor last saw; None unless the coordinator is serving."""
    try:
        seen = Presence.load(coordinator.presence_file)
    except FileNotFoundError:
        return None
    return seen if seen.process_id == coordinator.service.process_id else None


def status_lines(coordinator: Coordinator) -> list[str]:
    """The coordinator, its sites and its runs, as `fedwear server status` prints them."""
    invitation, roster, now = coordinator.invitation(), coordinator.roster(), presence(coordinator)
    state, online = "stopped", set[str]()
    if now:
        state, online = "running", set(now.online)
    elif coordinator.service.running:
        state = "starting"
    lines = [
        f"Coordinator at {invitation.address}: {state}",
        f"Certificate: valid until {Identity.load(coordinator.certificate_file).expires:%Y-%m-%d}",
        f"Roster: version {roster.version}, fingerprint {roster.fingerprint()}",
    ]
    for member in roster.members:
        lines.append(f"  {member.name}: {member.role}, {'online' if member.name in online else 'offline'}")
    runs = list_runs(coordinator.folder)
    for run in runs:
        status = run.status()
        if run is runs[-1] or not status.is_over:
            lines += [f"Run {run.id}", *(f"  {line}" for line in status.lines())]
        else:
            lines.append(f"Run {run.id}: {status.phase}")
    return lines if runs else [*lines, "No run yet."]


def is_serving(coordinator: Coordinator) -> bool:
    """Whether sites can connect."""
    return presence(coordinator) is not None and proxy.is_listening(coordinator.invitation().address)


def launch(coordinator: Coordinator, command: Sequence[str]) -> None:
    """Start `command`, which supervises the coordinator, and return once sites can connect."""
    if not coordinator.service.running:
        proxy.find_nginx()
        proxy.check_port(coordinator.invitation().address)
    coordinator.service.start(command, ready=lambda: is_serving(coordinator))
