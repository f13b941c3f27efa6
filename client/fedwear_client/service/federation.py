"""What the site's node has done, read from the state folder that it shares with the service."""

from collections import deque
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fedwear_client.federation.audit import AuditEntry
from fedwear_client.federation.policy import Policy
from fedwear_client.federation.state import open_state, own_member
from fedwear_client.node.folder import Node, connection
from fedwear_common.errors import Problem, UserError

Link = Literal["connected", "connecting", "stopped"]
LATEST_ENTRIES = 100


@dataclass(frozen=True)
class Outflow:
    """All that ever left the site. The budget does not cover contributions `without_noise`."""

    contributions: int
    bytes: int
    unmasked: int
    without_noise: int
    refusals: int
    epsilon: float


@dataclass(frozen=True)
class Federation:
    """`round` is the latest request of a coordinator, and `entries` the end of the audit log, the latest first."""

    name: str
    coordinator: str
    connection: Link
    role: str | None
    members: tuple[str, ...]
    fingerprint: str | None
    policy: Policy | None
    round: AuditEntry | None
    outflow: Outflow
    entries: tuple[AuditEntry, ...]
    problems: tuple[Problem, ...]


def read_federation(state_folder: Path) -> Federation | None:
    """None where no site is enrolled."""
    node = Node(state_folder)
    if not node.enrolment_file.is_file():
        return None
    enrolment, state, problems = node.enrolment(), open_state(state_folder), []
    with closing(state.database):
        log = list(state.audit.entries())
    roster, policy = state.roster(), None
    member = own_member(roster, state.keys) if roster else None
    if member is None:
        problems.append(Problem("roster", "none is approved yet", "Run `fedwear site approve`."))
    try:
        policy = state.policy()
    except UserError as error:
        problems += error.problems
    now = connection(node)
    problems += [now.problem] if now and now.problem else []
    return Federation(
        name=enrolment.name,
        coordinator=str(enrolment.invitation.address),
        connection="stopped" if not node.service.running else "connected" if now and not now.problem else "connecting",
        role=member.role if member else None,
        members=roster.names if roster else (),
        fingerprint=roster.fingerprint() if roster else None,
        policy=policy,
        round=next((entry for entry in reversed(log) if entry.run), None),
        outflow=_outflow(log),
        entries=tuple(reversed(deque(log, LATEST_ENTRIES))),
        problems=tuple(problems),
    )


def verify_log(state_folder: Path) -> int:
    state = open_state(state_folder)
    with closing(state.database):
        return state.audit.verify()


def _outflow(log: list[AuditEntry]) -> Outflow:
    sent = [entry for entry in log if entry.outcome == "sent" and entry.shapes is not None]
    return Outflow(
        contributions=len(sent),
        bytes=sum(entry.reply_bytes or 0 for entry in sent),
        unmasked=sum(not entry.masked for entry in sent),
        without_noise=sum(entry.snapshot is not None and entry.release is None for entry in sent),
        refusals=sum(entry.outcome == "refused" for entry in log),
        epsilon=max((entry.epsilon or 0.0 for entry in sent), default=0.0),
    )
