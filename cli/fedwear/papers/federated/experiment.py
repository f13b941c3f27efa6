"""The models of the paper's tables, and the rules and the default that stand beside them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

from fedwear.benchmark import rules
from fedwear.benchmark.attempt import Attempt, Guess
from fedwear.benchmark.fold_models import WearModels
from fedwear.benchmark.folds import PartitionedFold, has_fixed_split, make_folds
from fedwear.datasets.matwi import PAPER_SETS, SETS, tool_name
from fedwear.partition import partition
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import wear_of
from fedwear_common.models.estimate import Estimator
from fedwear_common.models.model import Model
from fedwear_common.progress import Progress
from fedwear_common.task.task import Task

DEFAULT, DEFAULT_UNTOLD = "default", "default, no reading"
_LATER_SETS = tuple(tool_name(number) for number in SETS if number not in PAPER_SETS)


@dataclass(frozen=True)
class ColumnRecipe:
    """How to make one column of a table. Recipes with the same `key` give the same guesses."""

    method: str
    key: tuple[str, ...]
    attempts: Callable[[], list[Attempt]]  # trains and guesses, in the form that a journal keeps


class Experiment:
    """The paper's split of a dataset, and the recipes of the columns that are trained on it.

    In `told`, a test tool's readings are revealed to its later cuts. In `untold`, they are not.
    """

    def __init__(self, dataset: Site, progress: Progress) -> None:
        if not has_fixed_split(dataset):
            remedy = "Use the folder of `fedwear import matwi`, or `fedwear benchmark --task paper-sensor`."
            raise UserError(Problem(f"{dataset.name}, cuts.csv", "it has no column split, as the paper needs", remedy))
        self.dataset = dataset.with_tools(tool for tool in dataset.tools if not tool.name.startswith(_LATER_SETS))
        sites, self._progress = partition(self.dataset), progress
        (self.told,), (self.untold,) = (make_folds(self.dataset, sites, every) for every in (1, None))

    def networks(self, task: Task) -> Iterator[ColumnRecipe]:
        """The paper's network trained on the pooled data, federated, and at each site alone."""
        yield self.centralized(task)
        yield self._recipe("federated", task, lambda: self._trial().federated(task).model)
        # In the paper, every site stops early on all validation tools.
        validation = [tool for tool in self.told.pooled.tools if tool.split == "validation"]
        for site in self.told.sites:
            own = site.with_tools([*(tool for tool in site.tools if tool.split != "validation"), *validation])
            yield self._recipe(f"local:{site.name}", task, partial(self._alone, task, own))

    def centralized(self, task: Task) -> ColumnRecipe:
        """The paper's network trained on the pooled data."""
        return self._recipe("centralized", task, partial(self._alone, task, self.told.pooled))

    def air_cuts(self, task: Task) -> Iterator[ColumnRecipe]:
        """The pooled network with the air cuts kept in its recordings, and with them removed."""
        whole = task.model_copy(update={"signals": task.signals.model_copy(update={"air_cut_removal": False})})
        yield replace(self.centralized(whole), method="kept")
        yield replace(self.centralized(task), method="removed")

    def rivals(self, default: Task) -> Iterator[ColumnRecipe]:
        """Two trivial rules and the default model, under the project's own rules of evaluation."""
        yield ColumnRecipe("last-reading", ("last-reading",), lambda: [Attempt(rules.last_reading(self.told))])
        yield ColumnRecipe("mean", ("mean",), lambda: [Attempt(rules.mean_reading(self.told))])
        for method, fold in ((DEFAULT, self.told), (DEFAULT_UNTOLD, self.untold)):
            yield ColumnRecipe(method, (method, default.digest()), partial(self._by_default, default, fold))

    def _trial(self, fold: PartitionedFold | None = None) -> WearModels:
        """A new one for each model, since a trial keeps its models, and a ResNet is large."""
        return WearModels(fold or self.told, self._progress)

    def _by_default(self, task: Task, fold: PartitionedFold) -> list[Attempt]:
        trial = self._trial(fold)
        return [trial.attempt(trial.federated(task).model)]

    def _alone(self, task: Task, site: Site) -> Model:
        """Without rounds, the error is checked after each epoch."""
        rounds = task.training.rounds * task.training.epochs
        return self._trial().alone(_with_training(task, rounds=rounds, epochs=1), site)

    def _recipe(self, method: str, task: Task, train: Callable[[], Model]) -> ColumnRecipe:
        return ColumnRecipe(method, (method, task.digest()), lambda: [Attempt(_outputs(train(), self.told.test))])


def within(task: Task, epochs: int | None) -> Task:
    """The task, cut short to at most this many epochs."""
    training = task.training
    if epochs is None or epochs >= training.rounds * training.epochs:
        return task
    rounds = ceil(epochs / training.epochs)
    return _with_training(task, rounds=rounds, epochs=epochs // rounds)


def _with_training(task: Task, *, rounds: int, epochs: int) -> Task:
    return task.model_copy(update={"training": task.training.model_copy(update={"rounds": rounds, "epochs": epochs})})


def _outputs(model: Model, test: Site) -> Sequence[Guess]:
    """The network's own, which the paper does not correct by the tool's readings."""
    estimator = Estimator(model)
    return [
        Guess(history.tool.name, cut.number, wear_um, wear_um, wear_um)
        for history in estimator.histories(test)
        for cut, wear_um in zip(history.tool.cuts, wear_of(estimator.predict(history).full).tolist(), strict=True)
    ]
