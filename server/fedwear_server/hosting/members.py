"""Adding sites to the roster, and revoking them."""

from collections.abc import Sequence
from pathlib import Path

from fedwear_common.deployment.documents import JoinRequest
from fedwear_common.deployment.service import wait_until
from fedwear_common.errors import Problem, UserError
from fedwear_common.protocol.roster import Roster
from fedwear_server.hosting.folder import Coordinator
from fedwear_server.hosting.status import presence
from fedwear_server.hosting.training import cancel_runs, unfinished_runs

TAKES_EFFECT_S = 60.0


def add_sites(coordinator: Coordinator, request_files: Sequence[Path]) -> Roster:
    """Add all of them, or none. A request that is in the roster already only brings its inputs up to date."""
    before = roster = coordinator.roster()
    requests = [_request(coordinator, path) for path in request_files]
    for request in requests:
        if request.member not in roster.members:
            roster = roster.adding(request.member)
    if roster != before and (unfinished := unfinished_runs(coordinator)):
        remedy = "Add the site when it is over, or end it with `fedwear server cancel`."
        raise UserError(Problem(f"run {unfinished[0].id}", "is under way, and a new roster would end it", remedy))
    for request in requests:
        request.save(coordinator.request_file(request.member))
    return _publish(coordinator, roster)


def remove_site(coordinator: Coordinator, name: str) -> Roster:
    """Revoke a site at once. That ends any run under way, whose sums are masked for the roster as it was."""
    before = coordinator.roster()
    roster = before.removing(name)
    cancel_runs(coordinator, f"site {name} was removed from the roster")
    _publish(coordinator, roster)
    for member in set(before.members) - set(roster.members):
        coordinator.request_file(member).unlink(missing_ok=True)
    return roster


def _request(coordinator: Coordinator, path: Path) -> JoinRequest:
    request = JoinRequest.load(path)
    if request.authority != coordinator.invitation().fingerprint():
        remedy = f"Send the site {coordinator.invitation_file}, and have it enrol again."
        raise UserError(Problem(str(path), "answers another coordinator's invitation", remedy))
    return request


def _publish(coordinator: Coordinator, roster: Roster) -> Roster:
    """Save the roster, and wait until a running coordinator admits its sites and no others."""

    def in_effect() -> bool:
        now = presence(coordinator)
        return now is None or now.roster_version >= roster.version

    roster.save(coordinator.roster_file)
    if not wait_until(in_effect, TAKES_EFFECT_S):
        remedy = "Run `fedwear server stop`, then `fedwear server start`."
        raise UserError(Problem(str(coordinator.roster_file), "saved, but the coordinator has not taken it up", remedy))
    return roster
