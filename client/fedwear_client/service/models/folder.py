"""A model's folder, through which the service and the training process talk."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fedwear_client.life.model import CARD, LifeCard
from fedwear_client.service.models.comparison import ToolScores
from fedwear_client.store.folder import ServiceFolder
from fedwear_common.settings import Settings
from fedwear_common.storage import is_for_lack_of_room, move_over

FEWEST_TOOLS = 3
"""A site is guided through its first steps until its model has learned from so many."""

NO_ROOM = 75
"""The exit code of a training or a trial that met a full disk, and is to be tried again."""

Origin = Literal["own", "federated", "given"]
"""From the site's data alone, from a model that its federation delivered, or from one named with --from."""


class TrialOrder(Settings):
    """Which models to try, and on which state of the data. `first_names` has the first name of each renamed tool."""

    site_folder: Path
    models: tuple[int, ...]
    data: str
    first_names: dict[str, str]


class TrainingOrder(TrialOrder):
    """What the training process is asked for. It then tries the new model beside the other `models`."""

    origin: Origin
    source: str
    budget_s: float


class TrainingRecord(Settings):
    """What a model has `learned` from, and the tools that each of its `folds` was trained without.

    Format 1 has no folds. It has the model's `own` scores at the time, and those of the `rival` that was then in use.
    """

    format: Literal[1, 2] = 2
    learned: tuple[str, ...]
    folds: tuple[tuple[str, ...], ...] = ()
    notes: tuple[str, ...] = ()
    is_sound: bool = True
    """Whether enough lies behind it to stop guiding the site through its first steps."""
    knows_a_life: bool = True
    """Whether it may go into use by itself, as a site's first model."""
    own: ToolScores | None = None
    rival: ToolScores | None = None
    rival_number: int | None = None


class Step(Settings):
    """Where training stands, or why it ended."""

    activity: str = "Starting"
    share: float = 0.0
    failure: str = ""


@dataclass(frozen=True)
class ModelFolder:
    """The files of one of the site's models."""

    folder: Path

    @property
    def start(self) -> Path:
        """A copy of the model to start from, if there is one."""
        return self.folder / "start"

    @property
    def record_file(self) -> Path:
        """Written last."""
        return self.folder / "trial.json"

    def model_files(self) -> dict[str, Path]:
        """The files of the model itself, by their names within the folder."""
        own = {self.start.name, self.record_file.name, self.fold(0).parent.name, "step.json", "step.new"}
        files = {path.relative_to(self.folder): path for path in sorted(self.folder.rglob("*")) if path.is_file()}
        return {name.as_posix(): path for name, path in files.items() if name.parts[0] not in own}

    def fold(self, index: int) -> Path:
        """The model as it comes out without one share of the tools. It is missing where too few were left."""
        return self.folder / "folds" / str(index)

    def card(self) -> LifeCard:
        """What the model says about itself."""
        return LifeCard.model_validate_json((self.folder / CARD).read_bytes())

    def record(self) -> TrainingRecord:
        """How it was trained."""
        return TrainingRecord.model_validate_json(self.record_file.read_bytes())

    def report(self, step: Step) -> None:
        """Tell the service where training stands."""
        draft = self.folder / "step.new"
        draft.write_text(step.model_dump_json(), encoding="utf-8")
        move_over(draft, self.folder / "step.json")

    def step(self) -> Step:
        """What training has reported last."""
        try:
            return Step.model_validate_json((self.folder / "step.json").read_bytes())
        except (OSError, ValidationError):  # none yet, or on Windows just being replaced
            return Step()


@contextmanager
def exiting_on_a_full_disk() -> Iterator[None]:
    """End the process with `NO_ROOM`, since it may be unable to write why it ended."""
    try:
        yield
    except Exception as error:
        if is_for_lack_of_room(error):
            sys.exit(NO_ROOM)
        raise


def trial_file(folder: ServiceFolder) -> Path:
    """Where the site's latest trial of its models is kept."""
    return folder.path / "trial.json"
