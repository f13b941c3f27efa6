"""The orders for models. One training process runs at a time, and an order outlasts a restart."""

import hashlib
import shutil
import time
from itertools import islice
from pathlib import Path

from fedwear_client.federation.state import delivered_models
from fedwear_client.life import model as life
from fedwear_client.service.models.adoption import adopt_if_better
from fedwear_client.service.models.folder import (
    FEWEST_TOOLS,
    NO_ROOM,
    Origin,
    TrainingOrder,
    TrialOrder,
)
from fedwear_client.service.models.registry import CANCELLED, Listed, ModelRegistry
from fedwear_client.store.database import now
from fedwear_client.store.logbook import ClashError, Logbook
from fedwear_common.deployment.processes import Worker
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.life.fit import tells_wear
from fedwear_common.storage import write_atomically

FULL_DISK_PAUSE_S = 60.0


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
