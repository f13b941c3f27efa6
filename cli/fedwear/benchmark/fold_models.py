"""The models of one fold. Each is trained once, however many tasks, seeds and methods ask for it."""

from functools import partial

from fedwear.benchmark.attempt import Attempt, Guess, Traffic
from fedwear.benchmark.folds import PartitionedFold
from fedwear.simulation import Outcome, federate
from fedwear_client.learning.personalisation import personalise
from fedwear_client.learning.strategy import PLAIN, LocalStrategy
from fedwear_common.data.site import Site
from fedwear_common.models.alone import train_alone
from fedwear_common.models.estimate import estimate
from fedwear_common.models.inputs import held_inputs, with_inputs
from fedwear_common.models.model import Model
from fedwear_common.progress import Progress
from fedwear_common.task.task import Task

CLOSED_FORM = "features"


class WearModels:
    """Trains the wear models of one fold on request, and remembers them."""

    def __init__(self, fold: PartitionedFold, progress: Progress) -> None:
        self.fold = fold
        self._progress = progress
        self._outcomes: dict[tuple[str, LocalStrategy], Outcome] = {}
        self._models: dict[tuple[str, tuple[str, ...]], Model] = {}

    def federated(self, task: Task, strategy: LocalStrategy = PLAIN) -> Outcome:
        """The run of all sites together."""
        task = _essence(task, self.fold.pooled)
        key = task.digest(), strategy
        if key not in self._outcomes:
            bounded = with_inputs(task, self.fold.pooled)
            self._outcomes[key] = federate(bounded, self.fold.sites, strategy=strategy, progress=self._progress)
        return self._outcomes[key]

    def alone(self, task: Task, site: Site) -> Model:
        """Nothing leaves a site that trains alone, so the task's privacy and strategy do not apply."""
        task = _essence(task.for_one_site(), site)
        key = task.digest(), tuple(tool.name for tool in site.tools)
        if key not in self._models:
            self._models[key] = train_alone(task, site, progress=self._progress)
        return self._models[key]

    def personalised(self, task: Task, site: Site) -> Model:
        """The model that the site would use after taking part."""
        shared, own = self.federated(task).model, partial(self.alone, task)
        return personalise(shared, site, contributed=site, train_own=own, progress=self._progress).model

    def attempt(self, model: Model, *, site: str | None = None, traffic: Traffic | None = None) -> Attempt:
        """The model's estimates for every cut of the test tools."""
        estimates = estimate(model, self.fold.test, progress=self._progress)
        return Attempt(
            [Guess(each.tool, each.cut, each.wear_um, each.low_um, each.high_um, each.status) for each in estimates],
            site=site,
            convergence_um=model.card.convergence_um,
            traffic=traffic,
            problems=[problem for each in estimates for problem in each.problems],
        )


def _essence(task: Task, training: Site) -> Task:
    """The task without what cannot change its model, and without inputs that only a test tool has."""
    inputs = task.given_inputs
    draws_nothing = task.model == CLOSED_FORM and task.privacy.noise is None
    return task.model_copy(
        update={
            "name": "benchmark",
            "seed": 0 if draws_nothing else task.seed,
            "inputs": inputs.keeping(held_inputs(inputs, training)),
        }
    )
