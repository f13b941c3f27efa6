"""Asking a running coordinator to train, and following the run from outside."""

import time
from collections.abc import Iterator

from fedwear_common.errors import Problem, UserError
from fedwear_common.task.task import Task
from fedwear_server.hosting.folder import Coordinator
from fedwear_server.hosting.offers import with_offered_inputs
from fedwear_server.runs import Run, create_run, list_runs


def submit(coordinator: Coordinator, task: Task, *, quorum: int | None, deadline_s: float) -> Run:
    _check_running(coordinator)
    task = with_offered_inputs(task, coordinator)
    return create_run(coordinator.folder, task, coordinator.roster(), quorum=quorum, deadline_s=deadline_s)


def resume_latest(coordinator: Coordinator) -> Run:
    """The latest run, queued again from its checkpoint if it failed."""
    _check_running(coordinator)
    if not (runs := list_runs(coordinator.folder)):
        raise UserError(
            Problem(str(coordinator.folder), "has no run to resume", "Start one with `fedwear server run`.")
        )
    if runs[-1].status().phase == "failed":
        runs[-1].resume()
    return runs[-1]


def unfinished_runs(coordinator: Coordinator) -> list[Run]:
    return [run for run in list_runs(coordinator.folder) if not run.status().is_over]


def cancel_runs(coordinator: Coordinator, reason: str) -> list[Run]:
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
