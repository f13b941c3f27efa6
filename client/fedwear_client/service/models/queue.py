"""Ordering models, and running one training process at a time. An order outlasts a restart."""

import hashlib
import shutil
from pathlib import Path

from fedwear_client.federation.state import delivered_models
from fedwear_client.life import model as life
from fedwear_client.service.models.folder import Origin, TrainingOrder
from fedwear_client.service.models.registry import Listed, ModelRegistry
from fedwear_client.store.database import now
from fedwear_client.store.logbook import Logbook
from fedwear_client.store.refusals import ClashError
from fedwear_common.deployment.service import Child, python
from fedwear_common.errors import Problem, UserError


class TrainingQueue:
    """The orders for models, and the process that works on the oldest one."""

    def __init__(self, book: Logbook, registry: ModelRegistry) -> None:
        self._book, self._registry = book, registry
        self._child: Child | None = None
        self.training: int | None = None

    @property
    def shared(self) -> Listed | None:
        """The latest model from outside the site."""
        outside = [each for each in self._registry.models.values() if each.origin != "own"]
        return next(filter(self._is_wear, reversed(outside)), None)

    def train(self, budget_s: float, *, with_shared: bool) -> Listed:
        """Asked again before the data has changed, it gives the same model."""
        shared = self.shared
        if with_shared and shared:
            return self._order(shared.origin, shared.source, budget_s, self._registry.folder_of(shared.number).start)
        if not any(tool_log.tool.readings for tool_log in self._book.tool_logs.values()):
            raise ClashError(Problem("training", "no tool has a reading yet", "Measure some, and enter the readings."))
        return self._order("own", "", budget_s, None)

    def offer(self, folder: Path) -> Listed:
        """A wear model or a tool-life model from elsewhere, once for each content."""
        card = life.load_any_model(folder).card
        source = f"{folder.resolve().name} ({hashlib.sha256(card.model_dump_json().encode()).hexdigest()[:8]})"
        known = (each for each in self._registry.models.values() if each.source == source and each.stage != "failed")
        return next(known, None) or self._order("given", source, 0, folder)

    def cancel(self, number: int) -> None:
        """End an order, unless it is done."""
        with self._registry.lock:
            if self._registry.listed(number).stage == "waiting":
                self._registry.settle(number, "failed", "It was cancelled.")
                if self.training == number:
                    self.close()

    def step(self) -> None:
        """Take up a new delivery, settle the training that has ended, and begin the next."""
        with self._registry.lock:
            self._notice_delivery()
            if self._child and self.training and self._child.exit_code is not None:
                self._finish(self.training, self._child.exit_code)
            waiting = [each for each in self._registry.models.values() if each.stage == "waiting"]
            if self._child is None and waiting:
                self._begin(waiting[0])

    def close(self) -> None:
        """End the training process, if there is one."""
        with self._registry.lock:
            if self._child:
                self._child.close()
            self._child = self.training = None

    def _is_wear(self, listed: Listed) -> bool:
        return not (self._registry.folder_of(listed.number).start / life.CARD).exists()

    def _order(self, origin: Origin, source: str, budget_s: float, start: Path | None) -> Listed:
        registry, wanted = self._registry, (origin, source, budget_s, self._book.version)
        with registry.lock:
            for each in registry.models.values():
                if each.stage != "failed" and (each.origin, each.source, each.budget_s, each.data) == wanted:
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

    def _begin(self, listed: Listed) -> None:
        in_use, book = self._registry.in_use, self._book
        order = TrainingOrder(
            site_folder=book.site_folder,
            origin=listed.origin,
            source=listed.source,
            budget_s=listed.budget_s,
            rival=in_use and in_use.number,
        )
        arguments = (book.folder.state, listed.number, order.model_dump_json())
        self._child, self.training = Child(python("fedwear_client.service.models.worker", *arguments)), listed.number

    def _finish(self, number: int, code: int) -> None:
        registry, files = self._registry, self._registry.folder_of(number)
        if files.comparison_file.exists():
            registry.settle(number, "ready")
            # Someone here asked for it, and it displaces nothing. What a federation sends is always left to a person.
            if registry.in_use is None and registry.models[number].origin != "federated":
                registry.adopt(number)
        else:
            failure = files.step().failure or f"Training ended with code {code}. See the service's log."
            registry.settle(number, "failed", failure)
        self.close()
