"""Runs on the coordinator's disk. Every file is replaced atomically, so that any process may read at any time."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Protocol

from fedwear_common.errors import Problem, UserError
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.model import CARD, WEIGHTS, Model
from fedwear_common.models.trainer import State
from fedwear_common.protocol import wire
from fedwear_common.protocol.checkpoints import pack_state, unpack_state
from fedwear_common.protocol.roster import Roster
from fedwear_common.settings import Settings, refusing_invalid
from fedwear_common.storage import write_atomically
from fedwear_common.task.task import Privacy, Task

Phase = Literal["queued", "preflight", "training", "paused", "delivering", "finished", "failed", "skipped"]
DEADLINE_S = 300.0


class Status(Settings):
    """Where a run stands.

    `problems` say why a run failed or, in one that did not, which sites refused it or its model. `note` says why
    the rules allowed no sum of all sites, and `held_back` names those whose new tools therefore wait. The `absent` are
    the contributors that did not answer the invitation in time, or refused it.
    """

    format: Literal[1] = 1
    phase: Phase = "queued"
    privacy: Privacy = Privacy()
    exchanges: int = 0
    most_exchanges: int = 0
    participants: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    waiting_for: tuple[str, ...] = ()
    undelivered: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    held_back: tuple[str, ...] = ()
    note: str = ""
    problems: tuple[Problem, ...] = ()
    bytes_from_sites: int = 0
    bytes_to_sites: int = 0

    @property
    def is_over(self) -> bool:
        """Whether the run has finished, failed or been skipped."""
        return self.phase in ("finished", "failed", "skipped")

    @property
    def remarks(self) -> str:
        """The absent sites and the note, in sentences."""
        return f"Absent: {', '.join(self.absent)}. {self.note}".rstrip() if self.absent else self.note

    def but(self, **changes: object) -> "Status":
        """A copy with some fields changed."""
        return self.model_copy(update=changes)

    def lines(self) -> list[str]:
        """The status in words, as `fedwear server status` prints it."""
        if self.phase == "skipped":
            return [f"Skipped. {self.remarks}"]
        masking, noise = "on" if self.privacy.masked else "off", self.privacy.noise
        noise_text = f"on (epsilon {noise.epsilon:g}, delta {noise.delta:g})" if noise else "off"
        lines = [
            f"{self.phase.capitalize()}: {self.exchanges} of at most {self.most_exchanges} exchanges done",
            f"Masking is {masking}; noise is {noise_text}",
        ]
        named = {
            "Participants": self.participants,
            "Waiting for": self.waiting_for,
            "Left out by the sites' rule min_sites_per_input": self.left_out,
            "Waiting to contribute new tools": self.held_back,
            "Still to get the model": self.undelivered,
        }
        lines += [f"{title}: {', '.join(names)}" for title, names in named.items() if names]
        return lines + [line for line in (self.remarks, *map(str, self.problems)) if line]


_ORDER, _PLAN, _STATUS, _CHECKPOINT, _CANCELLED = "order.json", "plan.json", "status.json", "checkpoint", "cancelled"
_MODEL = "model"
_REPLIES = ("replies-even", "replies-odd")
"""They take turns, so that a crash leaves those that belong to the checkpoint."""


class RunOrder(Settings):
    """What was asked for. It never changes."""

    format: Literal[1] = 1
    created: datetime
    terms: wire.Terms
    roster: Roster
    quorum: int
    deadline_s: float
    inputs_are_offered: bool = False
    """Whether the task's inputs were drafted from the join requests, and so are nobody's wish."""
    is_scheduled: bool = False
    """Such a run is skipped where the rules allow no sum, and neither fails nor delivers an old model to all."""

    def is_met_by(self, task: Task) -> bool:
        """Whether a model of that task will do, where no new sum is allowed."""
        ignored = {"name", "inputs"} if self.inputs_are_offered else {"name"}
        return task.model_dump(exclude=ignored) == self.terms.task.model_dump(exclude=ignored)


class RunPlan(wire.Header):
    """The participants, fixed once preflight has chosen them. `census` is None until it has been taken."""

    group: wire.Group
    census: tuple[bytes, ...] | None


class Files(Protocol):
    """A run's files by name, as a dictionary holds them."""

    def get(self, name: str, /) -> bytes | None: ...
    def __setitem__(self, name: str, content: bytes, /) -> None: ...
    def __contains__(self, name: str, /) -> bool: ...
    def __delitem__(self, name: str, /) -> None: ...


@dataclass(frozen=True)
class _Folder:
    path: Path

    def get(self, name: str) -> bytes | None:
        try:
            return (self.path / name).read_bytes()
        except FileNotFoundError:
            return None

    def __setitem__(self, name: str, content: bytes) -> None:
        write_atomically(self.path / name, content)

    def __contains__(self, name: str) -> bool:
        return (self.path / name).exists()

    def __delitem__(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)


class Run:
    """A run, kept in a folder or, in a simulation, in a dictionary."""

    def __init__(self, files: Files, folder: Path = Path()) -> None:
        self._files = files
        self.model_folder = folder / _MODEL
        cause = "this run is damaged, or from a newer fedwear"
        with refusing_invalid(folder, "Upgrade fedwear, or move the folder away.", cause=cause):
            self.order = RunOrder.model_validate_json(files.get(_ORDER) or b"")
        self.id = self.order.terms.run

    def status(self) -> Status:
        """The stored status. A run that was cancelled counts as failed at once."""
        if (stored := self._files.get(_STATUS)) is None:
            return Status(phase="skipped", note="It is no longer kept.")
        status = Status.model_validate_json(stored or b"{}")
        reason = self.cancelled()
        if reason and not status.is_over:
            return status.but(phase="failed", waiting_for=(), problems=(Problem(f"run {self.id}", reason),))
        return status

    def update(self, **changes: object) -> None:
        """Change some fields of the stored status."""
        status = Status.model_validate_json(self._files.get(_STATUS) or b"{}")
        self._files[_STATUS] = status.but(**changes).model_dump_json(indent=2).encode()

    def cancel(self, reason: str = "cancelled") -> None:
        """Ask the run's driver to end it. Any process may do so."""
        # In a file of its own, which the ServerApp never writes.
        self._files[_CANCELLED] = (reason or "cancelled").encode()

    def cancelled(self) -> str:
        """Why the run was cancelled; empty if it was not."""
        return (self._files.get(_CANCELLED) or b"").decode()

    def resume(self) -> None:
        """Queue a failed run again. It goes on from its last checkpoint, with the same participants."""
        if self.status().phase == "failed":
            self._files[_CANCELLED] = b""
            self.update(phase="queued", problems=())

    def plan(self) -> RunPlan | None:
        """The plan, once preflight has chosen the participants."""
        content = self._files.get(_PLAN)
        return RunPlan.model_validate_json(content) if content else None

    def save_plan(self, plan: RunPlan) -> None:
        self._files[_PLAN] = plan.model_dump_json().encode()

    def checkpoint(self) -> tuple[int, State] | None:
        """How many exchanges are done, and the state after them."""
        content = self._files.get(_CHECKPOINT)
        return None if content is None else unpack_state(content)

    def save_checkpoint(self, exchanges: int, state: State, replies: bytes = b"") -> None:
        """Store the state after so many exchanges, and the replies that the next one relays."""
        self._files[_REPLIES[exchanges % 2]] = replies
        self._files[_CHECKPOINT] = pack_state(exchanges, state)
        self._files[_REPLIES[1 - exchanges % 2]] = b""

    def replies(self, exchanges: int) -> bytes:
        """Those that were stored with the checkpoint."""
        return self._files.get(_REPLIES[exchanges % 2]) or b""

    def take_over(self, earlier: "Run") -> None:
        """Go on where an earlier run ended, with its model if it has one."""
        for name in (*_REPLIES, _CHECKPOINT, f"{_MODEL}/{WEIGHTS}", f"{_MODEL}/{CARD}", _PLAN):
            if content := earlier._files.get(name):
                self._files[name] = content

    @property
    def has_model(self) -> bool:
        """Whether training has ended, and the model is still kept."""
        return f"{_MODEL}/{CARD}" in self._files

    def model(self) -> Model | None:
        """The final model, once training has ended."""
        card, weights = self._files.get(f"{_MODEL}/{CARD}"), self._files.get(f"{_MODEL}/{WEIGHTS}")
        return Model.from_bytes(card, weights, place=str(self.model_folder)) if card and weights else None

    def save_model(self, model: Model) -> None:
        card, weights = model.to_bytes()
        self._files[f"{_MODEL}/{WEIGHTS}"] = weights
        self._files[f"{_MODEL}/{CARD}"] = card  # last: it marks the model as complete

    def drop_model(self) -> None:
        self._drop(f"{_MODEL}/{CARD}", f"{_MODEL}/{WEIGHTS}")

    def drop_checkpoint(self) -> None:
        self._drop(_CHECKPOINT, *_REPLIES)

    def _drop(self, *names: str) -> None:
        for name in names:
            if name in self._files:
                del self._files[name]


def create_run(
    folder: Path | None,
    task: Task,
    roster: Roster,
    *,
    quorum: int | None = None,
    deadline_s: float = DEADLINE_S,
    inputs_are_offered: bool = False,
    is_scheduled: bool = False,
) -> Run:
    """Queue a run in the coordinator's folder, or in memory.

    It starts when all contributors have answered, or after `deadline_s` if `quorum` of them are ready by then. A site
    that takes longer than `deadline_s` over an exchange pauses it.
    """
    contributors = len(roster.contributors)
    problems = []
    if task.inputs is None:
        problems.append(Problem("task", "it names no inputs", "Draft one with `fedwear task SITE --out task.toml`."))
    if not contributors:
        problems.append(Problem("roster", "it has no contributor", "Add sites with `fedwear server add-site`."))
    elif quorum is not None and not 1 <= quorum <= contributors:
        problems.append(Problem("quorum", f"it is {quorum}", f"Give a number from 1 to {contributors}."))
    if not 0 < deadline_s < 1e9:
        problems.append(Problem("deadline", f"it is {deadline_s:g}", "Give a positive number of seconds."))
    if problems:
        raise UserError(*problems)
    status = Status(most_exchanges=trainer_for(task).most_exchanges, privacy=task.privacy)

    now = datetime.now(UTC)
    run_id = wire.run_id_at(now)
    terms = wire.Terms(run=run_id, roster=roster.fingerprint(), task=task)
    order = RunOrder(
        created=now,
        terms=terms,
        roster=roster,
        quorum=quorum or contributors,
        deadline_s=deadline_s,
        inputs_are_offered=inputs_are_offered,
        is_scheduled=is_scheduled,
    )
    path = Path(folder or "", "runs", run_id)
    files: Files = _Folder(path) if folder else dict[str, bytes]()
    files[_STATUS] = status.model_dump_json(indent=2).encode()
    files[_ORDER] = order.model_dump_json(indent=2).encode()
    if folder:
        os.utime(path.parent)  # for `RunShelf.stamp`
    return Run(files, path)


class RunShelf:
    """The runs in a coordinator's folder. An order never changes, so each is read once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "runs"
        self._runs: dict[str, Run] = {}

    def stamp(self) -> int:
        """It changes when a run is queued, and costs next to nothing however many there are."""
        return self._folder.stat().st_mtime_ns if self._folder.is_dir() else 0

    def runs(self) -> list[Run]:
        """All that are there now, oldest first."""
        names = sorted(os.listdir(self._folder)) if self._folder.is_dir() else []  # noqa: PTH208
        for name in names:
            if name not in self._runs and (self._folder / name / _ORDER).exists():
                try:
                    self._runs[name] = Run(_Folder(self._folder / name), self._folder / name)
                except UserError:
                    if (self._folder / name).exists():  # or else it has just been removed
                        raise
        self._runs = {name: self._runs[name] for name in names if name in self._runs}
        return list(self._runs.values())


def list_runs(folder: Path) -> list[Run]:
    """All runs in a coordinator's folder, oldest first."""
    return RunShelf(folder).runs()


def open_run(folder: Path, run_id: str) -> Run:
    """The run with that id. Raises UserError if there is none."""
    for run in list_runs(folder):
        if run.id == run_id:
            return run
    raise UserError(Problem(f"run {run_id}", f"there is none in {folder}", "`fedwear server status` lists the runs."))
