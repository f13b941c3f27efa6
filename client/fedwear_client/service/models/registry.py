"""Every model that the site has ordered or had, and the one in use.

One training process runs at a time, and an order outlasts a restart. No model is ever changed, so a site can go back to
any that is still kept.
"""

import hashlib
import shutil
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from sqlalchemy import Engine, insert, select, update

from fedwear_client.federation.state import delivered_models
from fedwear_client.life import model as life
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.model import LifeCard, load_life_model
from fedwear_client.service.models.adoption import adopt_if_better
from fedwear_client.service.models.comparison import ModelVerdict, Trial, as_trained, compare
from fedwear_client.service.models.folder import (
    FEWEST_TOOLS,
    NO_ROOM,
    ModelFolder,
    Origin,
    TrainingOrder,
    TrainingRecord,
    TrialOrder,
    trial_file,
)
from fedwear_client.store.database import ADOPTIONS, MODELS, now
from fedwear_client.store.folder import ServiceFolder
from fedwear_client.store.logbook import ClashError, Logbook, NotFoundError
from fedwear_common.deployment.processes import Worker
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.life.fit import tells_wear
from fedwear_common.storage import write_atomically

Stage = Literal["waiting", "ready", "failed", "removed"]
CANCELLED = "It was cancelled."
MOST_COMPARED = 4
"""A trial has so many of the latest models, and the one in use."""
KEPT_MODELS, KEPT_ADOPTED = 10, 5
"""The files of so many of the latest models are kept, and of so many that were last in use."""
FULL_DISK_PAUSE_S = 60.0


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


class TrainingQueue:
    """The orders for models, and the process that works on the oldest one."""

    def __init__(self, book: Logbook, registry: ModelRegistry) -> None:
        self._book, self._registry = book, registry
        self._child: Worker | None = None
        self.training: int | None = None
        self._is_trial_wanted = False
        self._last_tried: tuple[int, ...] = ()
        self._paused_until_s = 0.0

    @property
    def shared(self) -> Listed | None:
        """The latest model from outside the site."""
        outside = [each for each in self._registry.models.values() if each.origin != "own" and each.stage != "removed"]
        return next(filter(self._is_wear, reversed(outside)), None)

    @property
    def is_comparing(self) -> bool:
        """Whether a trial of the models is ordered or under way."""
        return self._is_trial_wanted or (self._child is not None and self.training is None)

    def telling_tools(self) -> int:
        """How many tools a model could learn from, counted only as far as a first model needs."""
        site, tools = self._book.filed, (each.tool for each in self._book.tool_logs.values())
        return len(list(islice((tool for tool in tools if tool.cuts and tells_wear(site, tool)), FEWEST_TOOLS)))

    def compare_again(self) -> None:
        """Order a trial of the models, unless the latest one was made on the data as it is now."""
        with self._registry.lock:
            trial = self._registry.trial
            if self._registry.to_compare() and not self.is_comparing:
                self._is_trial_wanted = trial is None or trial.data != self._book.version

    def train(self, budget_s: float, *, with_shared: bool) -> Listed:
        """Asked again before the data has changed, it gives the same model."""
        shared = self.shared
        if with_shared and shared:
            return self._order(shared.origin, shared.source, budget_s, self._registry.folder_of(shared.number).start)
        if not self.telling_tools():
            cause, remedy = "no tool has a reading yet, and none has worn out", "Enter readings, or tool changes."
            raise ClashError(Problem("training", cause, remedy))
        return self._order("own", "", budget_s, None)

    def offer(self, folder: Path) -> Listed:
        """A wear model or a tool-life model from elsewhere, once for each content."""
        card = life.load_any_model(folder).card
        source = f"{folder.resolve().name} ({hashlib.sha256(card.model_dump_json().encode()).hexdigest()[:8]})"
        known = (each for each in self._registry.models.values() if each.source == source and each.is_live)
        return next(known, None) or self._order("given", source, 0, folder)

    def cancel(self, number: int) -> None:
        """End an order, unless it is done."""
        with self._registry.lock:
            if self._registry.listed(number).stage == "waiting":
                self._registry.settle(number, "failed", CANCELLED)
                if self.training == number:
                    self.close()

    def step(self) -> None:
        """Take up a new delivery, settle the training or trial that has ended, and begin the next."""
        with self._registry.lock:
            self._notice_delivery()
            code = self._child.exit_code if self._child else None
            if code == NO_ROOM:
                self._postpone()
            if time.monotonic() < self._paused_until_s:
                return
            if code is not None and code != NO_ROOM:
                self._registry.read_trial()
                if self.training:
                    self._finish(self.training, code)
                self.close()
                adopt_if_better(self._registry, self._book.folder)
                self._registry.prune(needed=[shared.number] if (shared := self.shared) else [])
            waiting = [each for each in self._registry.models.values() if each.stage == "waiting"]
            if self._child is None and waiting:
                self._begin(waiting[0])
            elif self._child is None and (self._is_trial_wanted or self._lacks_a_model()):
                self._last_tried = self._registry.to_compare()
                self._start("trial", self._trial_order())

    def close(self) -> None:
        """End the training process, if there is one."""
        with self._registry.lock:
            if self._child:
                self._child.close()
            self._child = self.training = None

    def _postpone(self) -> None:
        """Leave the order that met a full disk in the queue, and try it again after a pause."""
        if self.training is None:
            self._is_trial_wanted = True
        self._paused_until_s = time.monotonic() + FULL_DISK_PAUSE_S
        self.close()

    def _is_wear(self, listed: Listed) -> bool:
        return not (self._registry.folder_of(listed.number).start / life.CARD).exists()

    def _order(self, origin: Origin, source: str, budget_s: float, start: Path | None) -> Listed:
        registry, wanted = self._registry, (origin, source, budget_s, self._book.version)
        with registry.lock:
            for each in registry.models.values():
                if each.is_live and (each.origin, each.source, each.budget_s, each.data) == wanted:
                    return each
            files = registry.folder_of(registry.next_number)
            shutil.rmtree(files.folder, ignore_errors=True)  # of an order that a crash cut short
            files.folder.mkdir(parents=True)
            if start:
                life.load_any_model(start).save(files.start)
            listed = Listed(registry.next_number, now(), *wanted)
            registry.add(listed)
        return listed

    def _notice_delivery(self) -> None:
        for folder in delivered_models(self._book.folder.state)[-1:]:
            known = {each.source for each in self._registry.models.values() if each.origin == "federated"}
            if folder.name not in known:
                try:
                    self._order("federated", folder.name, 0, folder)
                except UserError as error:
                    number = self._registry.next_number
                    self._registry.add(Listed(number, now(), "federated", folder.name, 0, "", "failed", str(error)))

    def _lacks_a_model(self) -> bool:
        """Whether the latest trial lacks one that it should have. A trial that fails is not begun again and again."""
        trial, wanted = self._registry.trial, self._registry.to_compare()
        if trial is None:  # the next training makes one, and models of earlier releases have their own scores
            return False
        return not {*trial.scores, *trial.failures}.issuperset(wanted) and wanted != self._last_tried

    def _trial_order(self) -> TrialOrder:
        book = self._book
        renamed = {each.name: each.first_name for each in book.tool_logs.values() if each.name != each.first_name}
        return TrialOrder(
            site_folder=book.site_folder, models=self._registry.to_compare(), data=book.version, first_names=renamed
        )

    def _begin(self, listed: Listed) -> None:
        recipe = {"origin": listed.origin, "source": listed.source, "budget_s": listed.budget_s}
        self._start("worker", TrainingOrder.model_validate(dict(self._trial_order()) | recipe), listed.number)
        self.training = listed.number

    def _start(self, module: str, order: TrialOrder, *arguments: int) -> None:
        path = self._book.folder.scratch / "order.json"
        write_atomically(path, order.model_dump_json().encode())
        self._child = Worker(f"{__package__}.{module}", self._book.folder.state, *arguments, path)
        self._is_trial_wanted = False

    def _finish(self, number: int, code: int) -> None:
        registry, files = self._registry, self._registry.folder_of(number)
        if files.record_file.exists():
            registry.settle(number, "ready")
            # Someone here asked for it, and it displaces nothing. What a federation sends has to win first.
            is_first = registry.in_use is None and registry.models[number].origin != "federated"
            if is_first and files.record().knows_a_life:
                registry.adopt(number)
        else:
            failure = files.step().failure or f"Training ended with code {code}. See the service's log."
            registry.settle(number, "failed", failure)
