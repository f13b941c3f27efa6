"""Asking a running coordinator to train, and following the run from outside.

A task's inputs are drafted from what the sites offered when they joined, so the coordinator needs no data.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pydantic import ValidationError

from fedwear_common.deployment.documents import JoinRequest
from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import first_cause
from fedwear_common.task.task import CategoryInput, ChannelInput, Inputs, Task
from fedwear_server.hosting.folder import Coordinator
from fedwear_server.runs import Run, create_run, list_runs

_USE_TASK = "Have a site run `fedwear task SITE --out task.toml`, and give that file with --task."


def with_offered_inputs(task: Task, coordinator: Coordinator) -> Task:
    """The task, with all that the contributors offer as its inputs unless it names some already."""
    if task.inputs is not None:
        return task
    members = (member for member in coordinator.roster().members if member.role == "contributor")
    requests = (JoinRequest.load(coordinator.request_file(member)) for member in members)
    offers = [request.inputs for request in requests if request.inputs is not None]
    if not offers:
        raise UserError(Problem("the task", "has no inputs, and no site has offered any", _USE_TASK))
    try:
        return task.model_copy(update={"inputs": merge(offers)})
    except ValidationError as error:
        raise UserError(
            Problem("the sites' inputs", f"do not fit one task ({first_cause(error)})", _USE_TASK)
        ) from error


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


def submit(coordinator: Coordinator, task: Task, *, quorum: int | None, deadline_s: float) -> Run:
    """Queue a run at a running coordinator. A task without inputs gets those that the sites offered."""
    _check_running(coordinator)
    task = with_offered_inputs(task, coordinator)
    return create_run(coordinator.folder, task, coordinator.roster(), quorum=quorum, deadline_s=deadline_s)


def resume_latest(coordinator: Coordinator) -> Run:
    """The latest run, queued again from its checkpoint if it failed."""
    _check_running(coordinator)
    runs = list_runs(coordinator.folder)
    if not runs:
        remedy = "Start one with `fedwear server run`."
        raise UserError(Problem(str(coordinator.folder), "has no run to resume", remedy))
    runs[-1].resume()
    return runs[-1]


def unfinished_runs(coordinator: Coordinator) -> list[Run]:
    """The runs that have neither finished nor failed, oldest first."""
    return [run for run in list_runs(coordinator.folder) if not run.status().is_over]


def cancel_runs(coordinator: Coordinator, reason: str) -> list[Run]:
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
        time.sleep(0.2)


def _check_running(coordinator: Coordinator) -> None:
    if not coordinator.service.running:
        raise UserError(Problem(str(coordinator.folder), "the coordinator is stopped", "Run `fedwear server start`."))
