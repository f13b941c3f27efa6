"""Every model that the site has had, and the one in use. None is ever changed, so going back is always possible."""

import threading
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import Engine, insert, select, update

from fedwear_client.life.forecaster import Forecaster
from fedwear_client.life.model import CARD, LifeCard, load_life_model
from fedwear_client.service.models.comparison import Standing, standings
from fedwear_client.service.models.folder import ModelFolder, Origin
from fedwear_client.store.database import ADOPTIONS, MODELS, now
from fedwear_client.store.folder import ServiceFolder
from fedwear_client.store.refusals import ClashError, NotFoundError
from fedwear_common.errors import Problem, UserError

Stage = Literal["waiting", "ready", "failed"]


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


@dataclass(frozen=True, eq=False)
class InUse:
    """The model that the board goes by."""

    number: int
    forecaster: Forecaster


class ModelReport(NamedTuple):
    """What is known of a ready model."""

    card: LifeCard
    standings: tuple[Standing, ...]
    notes: tuple[str, ...]


class ModelRegistry:
    """The site's models by number, and the order in which they were adopted."""

    def __init__(self, folder: ServiceFolder, engine: Engine) -> None:
        self._folder, self._engine, self.lock = folder, engine, threading.RLock()
        self._report: dict[int, ModelReport] = {}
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
            card, comparison = LifeCard.model_validate_json((files.folder / CARD).read_bytes()), files.comparison()
            compared = tuple(standings(comparison, number)) if comparison.own.tools else ()
            self._report[number] = ModelReport(card, compared, (*comparison.notes, *card.notes))
        return self._report[number]

    @property
    def next_number(self) -> int:
        """Numbers count from 1, and none is used twice."""
        return len(self.models) + 1

    def candidates(self) -> list[Listed]:
        """Ready, never adopted, and newer than any that was."""
        newest = max(self.adopted, default=0)
        return [each for each in self.models.values() if each.stage == "ready" and each.number > newest]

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
            if self.listed(number).stage != "ready":
                raise ClashError(Problem(f"model {number}", "it is not ready", "Adopt one that has finished training."))
            if self.in_use is None or self.in_use.number != number:
                in_use = self._load(number)
                with self._engine.begin() as connection:
                    connection.execute(insert(ADOPTIONS).values(time=now().isoformat(), model=number))
                self.adopted, self.in_use, self.problems = (*self.adopted, number), in_use, ()

    def _load(self, number: int) -> InUse:
        return InUse(number, Forecaster(load_life_model(self._folder.model(number))))
