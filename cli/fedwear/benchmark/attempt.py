"""What a method hands in for one fold, the models behind it, and the journal from which an interrupted run goes on.

Each model is trained once, however many tasks, seeds and methods ask for it.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic import ConfigDict, TypeAdapter, ValidationError

from fedwear.benchmark.folds import PartitionedFold
from fedwear.benchmark.off_the_shelf import OffTheShelf
from fedwear.simulation import Outcome, federate
from fedwear_client.federation.policy import PolicyName
from fedwear_client.learning.personalisation import personalise
from fedwear_client.learning.strategy import PLAIN, LocalStrategy
from fedwear_common.data.site import Site, Tool
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import histories, training_histories
from fedwear_common.models.alone import train_alone
from fedwear_common.models.estimate import estimate
from fedwear_common.models.inputs import fitting, held_inputs, obstacles, with_inputs
from fedwear_common.models.linear.levels import nearest_group
from fedwear_common.models.model import Model
from fedwear_common.progress import Progress
from fedwear_common.storage import write_atomically
from fedwear_common.task.task import Task

NO_MODEL = "no-model"
"""The status of a cut whose site had no other tool to learn from, or no model that fits it."""


class Guess(NamedTuple):
    """A model's estimate for a cut, or a rule's."""

    tool: str
    cut: int
    wear_um: float
    low_um: float
    high_um: float
    status: str = "ok"


class Traffic(NamedTuple):
    """What one federated run cost, over all sites."""

    exchanges: int
    bytes_from_sites: int
    bytes_to_sites: int


@dataclass(frozen=True)
class Attempt:
    """One model's or rule's estimates for a fold, with what its training cost.

    `site` names whose model it is, where a method has several for the same cuts.
    """

    guesses: Sequence[Guess]
    site: str | None = None
    convergence_um: tuple[float, ...] = ()
    traffic: Traffic | None = None
    problems: Sequence[Problem] = ()
    sharing: str = ""


FOLDER = "unfinished"
_ENDING = ".attempts-2.json"
_ATTEMPTS = TypeAdapter(list[Attempt], config=ConfigDict(ser_json_inf_nan="constants"))


class AttemptJournal:
    """Kept in a report's folder until the report is written. Without a folder, nothing is kept.

    `basis` is what all the attempts rest on, such as the data's digest. Its reprs, and those of keys, must be stable.
    """

    def __init__(self, out: Path | None, *basis: object) -> None:
        self._folder, self._basis = out and out / FOLDER, basis

    def attempts(self, key: object, make: Callable[[], Iterable[Attempt]]) -> list[Attempt]:
        """Those that are on record under this key, or else new ones, which go on record."""
        if self._folder is None:
            return list(make())
        path = self._folder / (hashlib.sha256(repr((self._basis, key)).encode()).hexdigest() + _ENDING)
        with suppress(FileNotFoundError, ValidationError):
            return _ATTEMPTS.validate_json(path.read_bytes())
        attempts = list(make())
        write_atomically(path, _ATTEMPTS.dump_json(attempts))
        return attempts

    def discard(self) -> None:
        """Forget the run, once its results are saved."""
        if self._folder:
            for path in self._folder.glob(f"*{_ENDING}"):
                path.unlink()
            with suppress(OSError):  # it was never made, or holds the user's own files
                self._folder.rmdir()


CLOSED_FORM = "features"


class WearModels:
    """Trains the wear models of one fold on request, and remembers them."""

    def __init__(self, fold: PartitionedFold, progress: Progress, policy: PolicyName = "one-owner") -> None:
        self.fold = fold
        self._progress, self._policy = progress, policy
        self._outcomes: dict[tuple[str, LocalStrategy], Outcome] = {}
        self._models: dict[tuple[str, tuple[str, ...]], Model] = {}
        self._site_models: dict[tuple[str, str], Model] = {}
        self._rivals: dict[str, Attempt] = {}

    def federated(self, task: Task, strategy: LocalStrategy = PLAIN) -> Outcome:
        """The run of all sites together."""
        task = _essence(task, self.fold.pooled, is_blurred=self._policy == "default")
        key = task.digest(), strategy
        if key not in self._outcomes:
            self._outcomes[key] = federate(
                task, self.fold.sites, policy=self._policy, strategy=strategy, progress=self._progress
            )
        return self._outcomes[key]

    def alone(self, task: Task, site: Site) -> Model:
        """Nothing leaves a site that trains alone, so the task's privacy and strategy do not apply."""
        task = task.for_one_site()
        if self.fold.are_folders:
            task = fitting(with_inputs(task, site), site)
        task = _essence(task, site)
        key = task.digest(), tuple(tool.name for tool in site.tools)
        if key not in self._models:
            self._models[key] = train_alone(task, site, progress=self._progress)
        return self._models[key]

    def personalised(self, task: Task, site: Site) -> Model:
        """The model that the site would use after taking part. One that cannot be adapted is used as it came."""
        outcome, key = self.federated(task), (task.digest(), site.name)
        if key not in self._site_models:
            kept, own = outcome.kept.get(site.name), partial(self.alone, task)
            try:
                model = personalise(outcome.model, site, kept=kept, train_own=own, progress=self._progress).model
            except UserError:
                model = outcome.model
            self._site_models[key] = model
        return self._site_models[key]

    def off_the_shelf(self, task: Task) -> Attempt:
        """The estimates of the scikit-learn rival, which has a seed of its own."""
        fold, key = self.fold, task.model_copy(update={"seed": 0}).digest()
        if key not in self._rivals:
            rival = OffTheShelf.tuned(training_histories(task, fold.pooled, self._progress), fold.readings_every)
            tested = histories(task, fold.test, self._progress)
            guesses = [
                Guess(history.tool.name, cut.number, float(wear_um), float(low_um), float(high_um))
                for history, wear in zip(tested, rival.estimate(tested), strict=True)
                for cut, wear_um, low_um, high_um in zip(history.tool.cuts, *wear, strict=True)
            ]
            self._rivals[key] = Attempt(guesses)
        return self._rivals[key]

    def attempt(self, model: Model, *, owner: Site | None = None, site: str | None = None) -> Attempt:
        """The model's estimates for every cut of the test tools that are for `owner`, or of all."""
        guesses: list[Guess] = []
        problems: list[Problem] = []
        for test in self.fold.tests(owner):
            if obstacles(
                nearest_group(model, test).task, test
            ):  # such as a model in minutes at a site that counts cuts
                guesses += without_model(test)
                continue
            for each in estimate(model, test, progress=self._progress):
                guesses.append(Guess(each.tool, each.cut, each.wear_um, each.low_um, each.high_um, each.status))
                problems += each.problems
        return Attempt(guesses, site=site, convergence_um=model.card.convergence_um, problems=problems)


def without_model(test: Site) -> list[Guess]:
    """All that a site without a model can say: its latest reading, or else half of the limit."""
    return [
        Guess(tool.name, cut.number, last_um, 0.0, max(test.limit_um(tool), last_um), NO_MODEL)
        for tool in test.tools
        for cut, last_um in zip(tool.cuts, latest_readings(tool, test.limit_um(tool) / 2), strict=True)
    ]


def latest_readings(tool: Tool, start_um: float) -> Iterator[float]:
    """For each cut, the latest one before it."""
    latest_um = start_um
    for cut in tool.cuts:
        yield latest_um
        if cut.wear_um is not None:
            latest_um = cut.wear_um


def _essence(task: Task, training: Site, *, is_blurred: bool = False) -> Task:
    """The task without what cannot change its model, and without inputs that only a test tool has."""
    inputs = task.inputs and task.inputs.keeping(held_inputs(task.inputs, training))
    update: dict[str, object] = {"name": "benchmark", "inputs": inputs}
    if task.model == CLOSED_FORM and task.privacy.noise is None and not is_blurred:  # nothing is drawn at random
        update["seed"] = 0
    return task.model_copy(update=update)
