"""What the page's buttons call, and programs may."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import Settings
from fedwear_common.task.task import Task
from fedwear_common.web.gate import Access
from fedwear_server.hosting import inbox
from fedwear_server.hosting.administration import BY_HAND, submit, unfinished_runs
from fedwear_server.hosting.overview import Overview, RunOverview
from fedwear_server.hosting.schedule import end_schedule, schedule_of, set_schedule
from fedwear_server.runs import DEADLINE_S
from fedwear_server.web.office import TheOffice

router = APIRouter(prefix="/api")


class ScheduleTimes(Settings):
    """When to train, as `fedwear server schedule` takes it."""

    when: Annotated[str, Field(max_length=200)]


@router.get("/status")
@Access("viewer")
def read_status(office: TheOffice) -> Overview:
    """What `fedwear server status --json` prints."""
    return office.overview()


@router.post("/runs", status_code=202)
@Access("editor")
def start_run(office: TheOffice) -> RunOverview:
    """Train now: as the schedule would, or else on the default task and with all contributors."""
    with office.lock:
        if unfinished := unfinished_runs(office.coordinator):
            raise UserError(Problem(f"run {unfinished[0].id}", "it is under way", "Wait for it, or cancel it."))
        task, quorum, deadline_s = Task(), None, DEADLINE_S
        if schedule := schedule_of(office.coordinator):  # a run that waited for all would hold up its turns
            task, deadline_s = schedule.task, schedule.deadline_s
            quorum = schedule.quorum_in(office.coordinator.roster())
        return RunOverview.of(submit(office.coordinator, task, quorum=quorum, deadline_s=deadline_s))


@router.delete("/runs/{run_id}", status_code=204)
@Access("editor")
def cancel_run(office: TheOffice, run_id: str) -> None:
    """End a run as failed, unless it is over."""
    for run in unfinished_runs(office.coordinator):
        if run.id == run_id:
            run.cancel(BY_HAND)


@router.put("/schedule", status_code=204)
@Access("editor")
def set_times(office: TheOffice, times: ScheduleTimes) -> None:
    """Set the schedule's times. Its task, quorum and deadline stay."""
    with office.lock:
        old = schedule_of(office.coordinator)
        set_schedule(office.coordinator, times.when, **(dict(old) if old else {}))


@router.delete("/schedule", status_code=204)
@Access("editor")
def stop_schedule(office: TheOffice) -> None:
    """Start no more runs."""
    end_schedule(office.coordinator)


async def _body(request: Request) -> bytes:
    return await request.body()


@router.post("/join-requests", status_code=204)
@Access("editor")
def receive_request(
    office: TheOffice,
    content: Annotated[bytes, Depends(_body)],
    filename: Annotated[str, Query(max_length=255)] = "the file",
) -> None:
    """Put a site's join-request.json, which is the body, into the inbox."""
    with office.lock:
        inbox.receive(office.coordinator, content, filename)


@router.post("/join-requests/{applicant}/acceptance", status_code=204)
@Access("editor")
def accept_request(office: TheOffice, applicant: str) -> None:
    """Add the site to the roster, which every site then has to approve."""
    with office.lock:
        inbox.accept(office.coordinator, applicant)


@router.delete("/join-requests/{applicant}", status_code=204)
@Access("editor")
def dismiss_request(office: TheOffice, applicant: str) -> None:
    """Take a request out of the inbox."""
    with office.lock:
        inbox.dismiss(office.coordinator, applicant)


@router.get("/invitation.json")
@Access("viewer")
def download_invitation(office: TheOffice) -> Response:
    """The file with which a site enrols."""
    return _download(office.coordinator.invitation_file.read_bytes())


@router.get("/roster.json")
@Access("viewer")
def download_roster(office: TheOffice) -> Response:
    """The file that every site approves."""
    return _download(office.coordinator.roster_file.read_bytes())


def _download(content: bytes) -> Response:
    return Response(content, headers={"Content-Disposition": "attachment"}, media_type="application/json")
