"""Administering a coordinator from another process: its start, its sites, and its runs.

All of it goes through the state folder. A task's inputs are drafted from what the sites offered when they joined, so
the coordinator needs no data.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from fedwear_common.deployment.documents import JoinRequest
from fedwear_common.deployment.processes import wait_until
from fedwear_common.errors import Problem, UserError
from fedwear_common.protocol.roster import Roster
from fedwear_common.settings import Document, refusing_invalid
from fedwear_common.task.task import CategoryInput, ChannelInput, Inputs, Task
from fedwear_server.hosting import proxy
from fedwear_server.hosting.folder import Coordinator
from fedwear_server.runs import Run, create_run, list_runs

TAKES_EFFECT_S = 60.0
BY_HAND = "cancelled by the coordinator"
_USE_TASK = "Have a site run `fedwear task SITE --out task.toml`, and give that file with --task."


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


def is_serving(coordinator: Coordinator) -> bool:
    """Whether sites can connect."""
    return presence(coordinator) is not None and proxy.is_listening(coordinator.invitation().address)


def launch(coordinator: Coordinator, command: Sequence[str]) -> None:
    """Start `command`, which supervises the coordinator, and return once sites can connect."""
    if not coordinator.service.running:
        proxy.find_nginx()
        proxy.check_port(coordinator.invitation().address)
    coordinator.service.start(command, ready=lambda: is_serving(coordinator))


def add_sites(coordinator: Coordinator, request_files: Sequence[Path]) -> Roster:
    """Add all of them, or none. A request that is in the roster already only brings its inputs up to date."""
    before = roster = coordinator.roster()
    requests = [read_request(coordinator, path) for path in request_files]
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


def read_request(coordinator: Coordinator, path: Path) -> JoinRequest:
    """A join request that answers this coordinator's invitation."""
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


def with_offered_inputs(task: Task, coordinator: Coordinator) -> Task:
    """The task, with all that the contributors offer as its inputs unless it names some already."""
    if task.inputs is not None:
        return task
    members = (member for member in coordinator.roster().members if member.role == "contributor")
    requests = (JoinRequest.load(coordinator.request_file(member)) for member in members)
    offers = [request.inputs for request in requests if request.inputs is not None]
    if not offers:
        raise UserError(Problem("the task", "has no inputs, and no site has offered any", _USE_TASK))
    with refusing_invalid("the sites' inputs", _USE_TASK, cause="do not fit one task ({})"):
        return task.model_copy(update={"inputs": merge(offers)})


def merge(offers: Sequence[Inputs]) -> Inputs:
    """Every input on offer, at the slowest site's sample rate, each channel in the unit that most sites use."""
    slowest = min(offers, key=lambda offer: offer.sample_rate_hz or float("inf"))
    channels: dict[str, Counter[ChannelInput]] = defaultdict(Counter)
    values: dict[str, set[str]] = defaultdict(set)
    for offer in offers:
        for channel in offer.channels:
            channels[channel.name][channel] += 1
        for category in offer.categories:
            values[category.name].update(category.values)
    return Inputs(
        age_unit="min" if all(offer.age_unit == "min" for offer in offers) else "cuts",
        sample_rate_hz=slowest.sample_rate_hz,
        band_edges_hz=slowest.band_edges_hz,
        channels=tuple(_usual(kinds) for kinds in channels.values()),
        numbers=tuple(sorted({name for offer in offers for name in offer.numbers})),
        categories=tuple(CategoryInput(name=name, values=tuple(sorted(values[name]))) for name in sorted(values)),
        features=tuple(dict.fromkeys(name for offer in offers for name in offer.features)),
        photos=any(offer.photos for offer in offers),
    )


def _usual(forms: Counter[ChannelInput]) -> ChannelInput:
    """A form with a unit wins over any without, since only then are the other sites' values converted."""
    return max(forms, key=lambda form: (form.unit is not None, forms[form]))


def submit(
    coordinator: Coordinator, task: Task, *, quorum: int | None, deadline_s: float, is_scheduled: bool = False
) -> Run:
    """Queue a run at a running coordinator. A task without inputs gets those that the sites offered."""
    _check_running(coordinator)
    return create_run(
        coordinator.folder,
        with_offered_inputs(task, coordinator),
        coordinator.roster(),
        quorum=quorum,
        deadline_s=deadline_s,
        inputs_are_offered=task.inputs is None,
        is_scheduled=is_scheduled,
    )


def resume_latest(coordinator: Coordinator) -> Run:
    """The latest run, queued again from its checkpoint if it failed. Skipped runs do not hide a finished one."""
    _check_running(coordinator)
    runs = list_runs(coordinator.folder)
    if not runs:
        remedy = "Start one with `fedwear server run`."
        raise UserError(Problem(str(coordinator.folder), "has no run to resume", remedy))
    tried = next((run for run in reversed(runs) if run.status().phase != "skipped"), runs[-1])
    if tried.status().phase == "finished":
        return tried
    runs[-1].resume()
    return runs[-1]


def unfinished_runs(coordinator: Coordinator) -> list[Run]:
    """The runs that have neither finished nor failed, oldest first."""
    return [run for run in list_runs(coordinator.folder) if not run.status().is_over]


def cancel_runs(coordinator: Coordinator, reason: str = BY_HAND) -> list[Run]:
    """Cancel every unfinished run, and return them."""
    runs = unfinished_runs(coordinator)
    for run in runs:
        run.cancel(reason)
    return runs


def follow(coordinator: Coordinator, run: Run) -> Iterator[str]:
    """Each new line of a run's status, until the run is over. It outlasts a restart of the coordinator."""
    shown: list[str] = []
    while True:
        status = run.status()
        lines = status.lines()
        if not (status.is_over or coordinator.service.running):
            lines.append("The coordinator is stopped. The run goes on when it is started again.")
        yield from (line for line in lines if line not in shown)
        if status.is_over:
            return
        shown = lines
        time.sleep(0.05)


def _check_running(coordinator: Coordinator) -> None:
    if not coordinator.service.running:
        raise UserError(Problem(str(coordinator.folder), "the coordinator is stopped", "Run `fedwear server start`."))
