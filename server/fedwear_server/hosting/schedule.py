"""Retraining at set times. The schedule is a file, and the running coordinator takes each turn as it comes.

A turn only invites the sites. Whether they may be added up again is decided as in any run, and each site checks it.
"""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AwareDatetime, Field

from fedwear_common.errors import UserError
from fedwear_common.protocol.roster import Roster
from fedwear_common.settings import Document, Settings, refusing_invalid
from fedwear_common.task.task import Task
from fedwear_server.hosting.administration import presence, submit, unfinished_runs
from fedwear_server.hosting.folder import Coordinator
from fedwear_server.hosting.times import as_cron, next_time
from fedwear_server.runs import DEADLINE_S, Run

MOST_TURNS = 200


class RunSchedule(Document):
    """When to train, and what."""

    KIND = "a schedule"
    REMEDY = "Set it again with `fedwear server schedule`."

    cron: str
    since: AwareDatetime
    """When it was set. No earlier time is made up for."""
    task: Task = Task()
    quorum: Annotated[int, Field(ge=1)] | None = None
    deadline_s: Annotated[float, Field(gt=0, lt=1e9)] = DEADLINE_S

    def quorum_in(self, roster: Roster) -> int:
        """The fewest contributors for a run: by default two thirds, which the sites' default policy asks for."""
        return min(self.quorum or roster.two_thirds, len(roster.contributors))


class ScheduledTurn(Settings):
    """One of the schedule's times, with the run that it started or the reason why it started none."""

    time: AwareDatetime
    run: str | None = None
    reason: str = ""


class _Turns(Document):
    KIND = "a list of the schedule's turns"
    REMEDY = "Delete it; only the list is lost."
    MOST_BYTES = 2**25

    turns: tuple[ScheduledTurn, ...] = ()


def set_schedule(coordinator: Coordinator, when: str, **options: object) -> RunSchedule:
    """Replace the schedule. `options` are the other fields of `RunSchedule`."""
    with refusing_invalid("the schedule", "Correct that option."):
        schedule = RunSchedule.model_validate({**options, "cron": as_cron(when), "since": datetime.now(UTC)})
    schedule.save(coordinator.schedule_file)
    return schedule


def end_schedule(coordinator: Coordinator) -> None:
    """Start no more runs. One that is under way goes on."""
    coordinator.schedule_file.unlink(missing_ok=True)


def schedule_of(coordinator: Coordinator) -> RunSchedule | None:
    """The schedule, if there is one."""
    try:
        return RunSchedule.load(coordinator.schedule_file)
    except FileNotFoundError:
        return None


def turns_of(coordinator: Coordinator) -> tuple[ScheduledTurn, ...]:
    """The latest turns, oldest first."""
    try:
        return _Turns.load(coordinator.turns_file).turns
    except FileNotFoundError:
        return ()


def next_turn(schedule: RunSchedule, turns: tuple[ScheduledTurn, ...]) -> datetime:
    """When the next turn is due. It is in the past if the coordinator was stopped then."""
    return next_time(schedule.cron, max(turns[-1].time, schedule.since) if turns else schedule.since)


class Scheduler:
    """Takes the turns of a coordinator's schedule. However many were missed, one makes up for them."""

    def __init__(self, coordinator: Coordinator, started: datetime) -> None:
        self._coordinator, self._started = coordinator, started
        self._turns: tuple[ScheduledTurn, ...] | None = None

    def tend(self, now: datetime) -> ScheduledTurn | None:
        """Take the turn that is due, if any."""
        schedule, seen = schedule_of(self._coordinator), presence(self._coordinator)
        if schedule is None or seen is None:
            return None
        if self._turns is None:
            self._turns = turns_of(self._coordinator)
        due = next_turn(schedule, self._turns)
        if now < due:
            return None
        roster = self._coordinator.roster()
        away = [name for name in roster.contributors if name not in seen.online]
        quorum = schedule.quorum_in(roster)
        if len(roster.contributors) - len(away) >= quorum:
            turn = self._take(now, schedule, quorum, away)
        elif (now - max(due, self._started)).total_seconds() < schedule.deadline_s:
            return None  # they may be connecting, as after a start
        else:
            reason = f"A run needs {quorum} contributors, and these are offline: {', '.join(away)}."
            turn = ScheduledTurn(time=now, reason=reason)
        self._turns = (*self._turns, turn)[-MOST_TURNS:]  # first, or a full disk would make it due again at once
        _Turns(turns=self._turns).save(self._coordinator.turns_file)
        return turn

    def _take(self, now: datetime, schedule: RunSchedule, quorum: int, away: list[str]) -> ScheduledTurn:
        try:
            for run in unfinished_runs(self._coordinator):
                if not _gives_way(run, away):
                    return ScheduledTurn(time=now, reason=_under_way(run))
            run = submit(
                self._coordinator, schedule.task, quorum=quorum, deadline_s=schedule.deadline_s, is_scheduled=True
            )
        except (UserError, OSError) as error:
            return ScheduledTurn(time=now, reason=f"No run could be started. {error}")
        return ScheduledTurn(time=now, run=run.id)


def _gives_way(run: Run, away: list[str]) -> bool:
    """End a run of the schedule's that is still paused for a site that is away.

    Its sum stays masked. The next run either finishes that very sum, or makes one of enough new tools to hide the
    difference, so neither attempt shows the missing site.
    """
    status = run.status()
    missing = [name for name in status.waiting_for if name in away]
    if not (run.order.is_scheduled and status.phase == "paused" and missing):
        return False
    run.cancel(f"it was still waiting for {', '.join(missing)} at the schedule's next turn")
    return True


def _under_way(run: Run) -> str:
    awaited = ", ".join(run.status().waiting_for)
    return f"Run {run.id} was still {f'waiting for {awaited}' if awaited else 'under way'}."
