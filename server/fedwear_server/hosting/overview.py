"""How a coordinator, its sites and its runs stand, as `fedwear server status` prints it in words or as JSON."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Literal

from fedwear_common.deployment.certificates import Identity
from fedwear_common.protocol.roster import Role
from fedwear_common.settings import Settings
from fedwear_server.hosting.administration import presence
from fedwear_server.hosting.folder import Coordinator
from fedwear_server.hosting.notifying import absences
from fedwear_server.hosting.schedule import ScheduledTurn, next_turn, schedule_of, turns_of
from fedwear_server.hosting.times import in_words
from fedwear_server.runs import Phase, Run, RunShelf, Status

SHOWN_TURNS = 10


class SiteOverview(Settings):
    """A site of the roster."""

    name: str
    role: Role
    online: bool
    offline_since: datetime | None


class RunOverview(Status):
    """A run's status, and the folder of its model once it has finished."""

    id: str
    created: datetime
    is_scheduled: bool
    sites: tuple[str, ...]
    """Those of the run's roster."""
    model: Path | None

    @classmethod
    def of(cls, run: Run) -> "RunOverview":
        status = run.status()
        model = run.model_folder if status.phase == "finished" and run.has_model else None
        return cls(
            **dict(status),
            id=run.id,
            created=run.order.created,
            is_scheduled=run.order.is_scheduled,
            sites=run.order.roster.names,
            model=model,
        )


class TurnOverview(ScheduledTurn):
    """A turn of the schedule, and what came of it. The phase is None once its run is no longer kept."""

    phase: Phase | None

    @classmethod
    def of(cls, turn: ScheduledTurn, runs: Mapping[str, RunOverview]) -> "TurnOverview":
        if turn.run is None:
            return cls(**dict(turn), phase="skipped")
        if (run := runs.get(turn.run)) is None:
            return cls(**dict(turn), phase=None)
        reason = run.remarks if run.phase == "skipped" else " ".join([run.remarks, *map(str, run.problems)]).strip()
        return cls(time=turn.time, run=turn.run, reason=reason, phase=run.phase)

    def line(self) -> str:
        """In words."""
        outcome = " ".join(filter(None, [self.run and f"run {self.run}", self.phase]))
        return f"{self.time.astimezone():%Y-%m-%d %H:%M}: {outcome}. {self.reason}".rstrip()


class ScheduleOverview(Settings):
    """The schedule, with its latest turns oldest first."""

    cron: str
    when: str
    model: str
    quorum: int
    next: datetime
    turns: tuple[TurnOverview, ...]

    def lines(self, turns: int = SHOWN_TURNS) -> list[str]:
        """In words, with so many of the latest turns."""
        return [
            f"Schedule: {self.model}, {self.when}. The next turn is at {self.next.astimezone():%Y-%m-%d %H:%M %Z}",
            *(f"  {turn.line()}" for turn in self.turns[-turns:]),
        ]


class Overview(Settings):
    """A coordinator, with its runs oldest first."""

    format: Literal[1] = 1
    address: str
    state: Literal["running", "starting", "stopped"]
    certificate_expires: date
    roster_version: int
    roster_fingerprint: str
    sites: tuple[SiteOverview, ...]
    schedule: ScheduleOverview | None
    runs: tuple[RunOverview, ...]

    def lines(self) -> list[str]:
        """In words, with the details of the latest run and of any that is unfinished."""
        lines = [
            f"Coordinator at {self.address}: {self.state}",
            f"Certificate: valid until {self.certificate_expires}",
            f"Roster: version {self.roster_version}, fingerprint {self.roster_fingerprint}",
            *(f"  {site.name}: {site.role}, {'online' if site.online else 'offline'}" for site in self.sites),
            *(self.schedule.lines(turns=1) if self.schedule else ()),
        ]
        for run in self.runs:
            if run is self.runs[-1] or not run.is_over:
                lines += [f"Run {run.id}", *(f"  {line}" for line in run.lines())]
            elif run.phase != "skipped":
                lines.append(f"Run {run.id}: {run.phase}")
        return lines if self.runs else [*lines, "No run yet."]


def overview_of(coordinator: Coordinator, shelf: RunShelf | None = None) -> Overview:
    """Read how a coordinator stands from its folder. Whoever asks often keeps a `shelf` of its runs."""
    roster, now = coordinator.roster(), presence(coordinator)
    online = now.online if now else ()
    left = {name: since for name, since in absences(coordinator).items() if name not in online}
    runs = tuple(map(RunOverview.of, (shelf or RunShelf(coordinator.folder)).runs()))
    return Overview(
        address=str(coordinator.invitation().address),
        state=_state(coordinator) if now is None else "running",
        certificate_expires=Identity.load(coordinator.certificate_file).expires.date(),
        roster_version=roster.version,
        roster_fingerprint=roster.fingerprint(),
        sites=tuple(
            SiteOverview(name=each.name, role=each.role, online=each.name in online, offline_since=left.get(each.name))
            for each in roster.members
        ),
        schedule=_schedule(coordinator, runs),
        runs=runs,
    )


def _schedule(coordinator: Coordinator, runs: Sequence[RunOverview]) -> ScheduleOverview | None:
    if (schedule := schedule_of(coordinator)) is None:
        return None
    turns, by_id = turns_of(coordinator), {run.id: run for run in runs}
    return ScheduleOverview(
        cron=schedule.cron,
        when=in_words(schedule.cron),
        model=schedule.task.model,
        quorum=schedule.quorum_in(coordinator.roster()),
        next=next_turn(schedule, turns),
        turns=tuple(TurnOverview.of(turn, by_id) for turn in turns),
    )


def _state(coordinator: Coordinator) -> Literal["starting", "stopped"]:
    return "starting" if coordinator.service.running else "stopped"
