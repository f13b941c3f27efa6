"""Every model that the site has ordered or had, and the one in use.

No model is ever changed, so a site can go back to any that is still kept.
"""

import shutil
import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import Engine, insert, select, update

from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.model import LifeCard, load_life_model
from fedwear_client.service.models.comparison import ModelVerdict, Trial, as_trained, compare
from fedwear_client.service.models.folder import (
    ModelFolder,
    Origin,
    TrainingRecord,
    trial_file,
)
from fedwear_client.store.database import ADOPTIONS, MODELS, now
from fedwear_client.store.folder import ServiceFolder
from fedwear_client.store.logbook import ClashError, NotFoundError
from fedwear_common.errors import Problem, UserError

Stage = Literal["waiting", "ready", "failed", "removed"]
CANCELLED = "It was cancelled."
MOST_COMPARED = 4
"""A trial has so many of the latest models, and the one in use."""
KEPT_MODELS, KEPT_ADOPTED = 10, 5
"""The files of so many of the latest models are kept, and of so many that were last in use."""


@dataclass(frozen=True)
class Listed:
    """A model's row in the registry.

    `source` names the model that it starts from, and `data` the state of the logbook that it was ordered at.
    """

    number: int
    time: datetime
    origin: Origin
    source: str
    budget_s: float
    data: str
    stage: Stage = "waiting"
    failure: str = ""

    @property
    def is_cancelled(self) -> bool:
        """Whether it failed only because someone ended its training."""
        return self.failure == CANCELLED

    @property
    def is_live(self) -> bool:
        """Whether it can be adopted, now or once it is trained."""
        return self.stage in ("waiting", "ready")


@dataclass(frozen=True, eq=False)
class InUse:
    """The model that the board goes by."""

    number: int
    forecaster: Forecaster


class ModelReport(NamedTuple):
    """What is known of a ready model."""

    card: LifeCard
    record: TrainingRecord


class ModelRegistry:
    """The site's models by number, and the order in which they were adopted."""

    def __init__(self, folder: ServiceFolder, engine: Engine) -> None:
        self._folder, self._engine, self.lock = folder, engine, threading.RLock()
        self._report: dict[int, ModelReport] = {}
        self.trial: Trial | None = None
        self._compared: dict[tuple[int, int | None], ModelVerdict] = {}
        self.read_trial()
        with engine.begin() as connection:
            rows = connection.execute(select(MODELS).order_by(MODELS.c.number)).mappings().all()
            adopted = connection.execute(select(ADOPTIONS.c.model).order_by(ADOPTIONS.c.number)).scalars().all()
        self.models: Mapping[int, Listed] = {
            row["number"]: Listed(**{**row, "time": datetime.fromisoformat(row["time"])}) for row in rows
        }
        self.adopted: tuple[int, ...] = tuple(adopted)
        self.in_use: InUse | None = None
        self.problems: tuple[Problem, ...] = ()
        try:
            self.in_use = self._load(adopted[-1]) if adopted else None
        except UserError as error:  # readings can still be entered, and another model adopted
            self.problems = error.problems

    def folder_of(self, number: int) -> ModelFolder:
        """Where a model's files lie."""
        return ModelFolder(self._folder.model(number))

    def listed(self, number: int) -> Listed:
        """Raises NotFoundError for an unknown number."""
        if number not in self.models:
            raise NotFoundError(Problem("model", f"there is no number {number}"))
        return self.models[number]

    def report(self, number: int) -> ModelReport:
        """That of a ready model, read once."""
        if number not in self._report:
            files = self.folder_of(number)
            self._report[number] = ModelReport(files.card(), files.record())
        return self._report[number]

    def read_trial(self) -> None:
        """Take up the latest trial. There is none before the first training of this release."""
        with self.lock, suppress(OSError, ValueError):
            self.trial, self._compared = Trial.model_validate_json(trial_file(self._folder).read_bytes()), {}

    def to_compare(self) -> tuple[int, ...]:
        """The models that a trial should have."""
        latest = [each.number for each in self.models.values() if each.stage == "ready"][-MOST_COMPARED:]
        return tuple(dict.fromkeys([*self.adopted[-1:], *reversed(latest)]))

    def comparison(self, number: int) -> ModelVerdict | None:
        """A model beside the one that is in use now, if the latest trial has both, or else its stored scores."""
        with self.lock:
            trial, in_use = self.trial, self.in_use.number if self.in_use else None
            if trial and number in trial.failures:
                return ModelVerdict(verdict=f"It could not be tried on this site's tools. {trial.failures[number]}")
            if trial is None or not {number, in_use or number} <= {*trial.scores, *trial.failures}:
                record = self.report(number).record
                return as_trained(record.own, number, record.rival, record.rival_number) if record.own else None
            if (number, in_use) not in self._compared:
                self._compared[number, in_use] = compare(trial.scores, number, in_use)
            return self._compared[number, in_use]

    def is_sound(self, number: int) -> bool:
        """Whether a ready model has learned from enough tools, here or elsewhere."""
        try:
            return self.report(number).record.is_sound
        except (OSError, ValueError):
            return False

    @property
    def next_number(self) -> int:
        """Numbers count from 1, and none is used twice."""
        return len(self.models) + 1

    def candidates(self) -> list[Listed]:
        """Ready, never adopted, and newer than any that was. The site's own first model displaces no delivered one."""
        by_itself = self.adopted[:1] if self.adopted and self.models[self.adopted[0]].origin == "own" else ()
        newest = max(self.adopted, default=0)
        newest_chosen = max(self.adopted[len(by_itself) :], default=0)
        return [
            each
            for each in self.models.values()
            if each.stage == "ready" and each.number > (newest_chosen if each.origin == "federated" else newest)
        ]

    def add(self, listed: Listed) -> None:
        """List a new order."""
        with self.lock:
            with self._engine.begin() as connection:
                connection.execute(insert(MODELS).values(asdict(listed) | {"time": listed.time.isoformat()}))
            self.models = {**self.models, listed.number: listed}

    def settle(self, number: int, stage: Stage, failure: str = "") -> None:
        """Note how a model's training ended."""
        with self.lock:
            with self._engine.begin() as connection:
                connection.execute(update(MODELS).where(MODELS.c.number == number).values(stage=stage, failure=failure))
            self.models = {**self.models, number: replace(self.models[number], stage=stage, failure=failure)}

    def adopt(self, number: int) -> None:
        """Put a ready model into use."""
        with self.lock:
            if self.listed(number).stage == "removed":
                raise ClashError(Problem(f"model {number}", "it is no longer kept", "Adopt a later one, or train."))
            if self.listed(number).stage != "ready":
                raise ClashError(Problem(f"model {number}", "it is not ready", "Adopt one that has finished training."))
            if self.in_use is None or self.in_use.number != number:
                in_use = self._load(number)
                with self._engine.begin() as connection:
                    connection.execute(insert(ADOPTIONS).values(time=now().isoformat(), model=number))
                self.adopted, self.in_use, self.problems = (*self.adopted, number), in_use, ()

    def prune(self, needed: Collection[int]) -> None:
        """Remove the files of old models, but for the `needed`. Their rows stay, so that no number is used twice."""
        with self.lock:
            ready = [each.number for each in self.models.values() if each.stage == "ready"]
            failed = [each.number for each in self.models.values() if each.stage == "failed"]
            last_used = list(dict.fromkeys(reversed(self.adopted)))[:KEPT_ADOPTED]
            for number in set(ready[:-KEPT_MODELS]).difference(needed, last_used):
                self.settle(number, "removed")
                self._report.pop(number, None)
            removed = [each.number for each in self.models.values() if each.stage == "removed"]
            for number in {*removed, *failed[:-KEPT_MODELS]}.difference(needed):
                shutil.rmtree(self._folder.model(number), ignore_errors=True)

    def _load(self, number: int) -> InUse:
        return InUse(number, Forecaster(load_life_model(self._folder.model(number))))
