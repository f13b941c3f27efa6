"""The experiment of "Federated Learning for Distributed CNC Tool Wear Prediction": tables 1 and 2, and figure 3.

Beside the models of the paper's tables stand the trivial rules and the default model.
"""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from pathlib import Path

from fedwear.benchmark import rules
from fedwear.benchmark.attempt import Attempt, AttemptJournal, Guess, WearModels
from fedwear.benchmark.folds import PartitionedFold, has_fixed_split, make_folds
from fedwear.datasets.catalogue import import_dataset
from fedwear.datasets.matwi import PAPER_SETS, SETS, tool_name
from fedwear.papers import Effort
from fedwear.papers.federated.results import ROWS, TOTAL, ErrorTable, FederatedPaperResults, MethodColumn, Scored
from fedwear.partition import partition
from fedwear.shop.matwi import write_matwi
from fedwear_common.data.digest import digest
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import wear_of
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.estimate import Estimator
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.model import Model
from fedwear_common.progress import Progress
from fedwear_common.task.files import load_task
from fedwear_common.task.task import Photos, Task
from fedwear_common.web.page import ReportOutput, render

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


SEED = 777
TEST_TOOLS = ("set04", "set09", "set13")
SIMULATED_EPOCHS = 50
TITLES = {
    "sensor": "Table 1: sensors",
    "image": "Table 2: photos",
    "air cuts": "Figure 3: air cuts, centralized",
    "readings": "All test cuts",
}


OUTPUT = ReportOutput(FederatedPaperResults)


def reproduce(dataset: Path | None, out: Path, effort: Effort, *, progress: Progress) -> list[str]:
    """Train and score every column of the tables. Without a dataset, a simulated MATWI stands in."""
    OUTPUT.check(out)
    if dataset:
        return _reproduce(load_site(dataset), out, effort, progress)
    with tempfile.TemporaryDirectory() as scratch:
        write_matwi(Path(scratch, "download"))
        site = import_dataset("matwi", Path(scratch, "download"), Path(scratch, "site"), progress=progress).site
        effort = replace(effort, epochs=effort.epochs or SIMULATED_EPOCHS)
        return _reproduce(replace(site, name="simulated-shop", simulated=True), out, effort, progress)


def _reproduce(dataset: Site, out: Path, effort: Effort, progress: Progress) -> list[str]:
    experiment, seeds = Experiment(dataset, progress), range(SEED, SEED + (effort.seeds or 1))
    dataset, scored = experiment.dataset, _scored(experiment.told.test)
    default, tasks = with_inputs(Task(), dataset), _tasks(dataset, scored, effort)
    for task in tasks.values():
        trainer_for(task).start()  # missing weights are named now, not after hours

    recipes: dict[str, list[ColumnRecipe]] = {}
    for table, task in tasks.items():
        seeded = [task.model_copy(update={"seed": seed}) for seed in seeds]
        recipes[table] = [recipe for each in seeded for recipe in experiment.networks(each)]
        recipes[table] += experiment.rivals(default)
        if table == "sensor":
            recipes["air cuts"] = [recipe for each in seeded for recipe in experiment.air_cuts(each)]
    recipes = recipes or {"readings": list(experiment.rivals(default))}

    data_digest = digest(dataset)
    journal = AttemptJournal(out, data_digest)
    guesses = _attempt_all([recipe for table in recipes.values() for recipe in table], journal, progress)
    results = FederatedPaperResults(
        dataset=dataset.name,
        data_digest=data_digest,
        simulated=dataset.simulated,
        seeds=tuple(seeds),
        tasks=(*tasks.values(), default),
        notices=tuple(_notices(experiment, tasks)),
        tables={name: _table(name, recipes[name], guesses, scored[name]) for name in TITLES if name in recipes},
    )
    OUTPUT.write(out, results, render(__name__, "federated.html", results=results, rows=ROWS, total=TOTAL))
    journal.discard()
    return [*(line for table in results.tables.values() for line in table.lines()), *results.notices]


def _scored(test: Site) -> dict[str, Scored]:
    """For each table, the cuts that have a reading and its input."""
    measured = {(tool.name, cut.number): cut for tool, cut in test.cuts() if cut.wear_um is not None}
    recorded = {key: cut for key, cut in measured.items() if cut.recording}
    photographed = {key: cut for key, cut in measured.items() if cut.photo}
    return {"sensor": recorded, "image": photographed, "air cuts": recorded, "readings": measured}


def _tasks(dataset: Site, scored: Mapping[str, Scored], effort: Effort) -> dict[str, Task]:
    tasks = {table: load_task(f"paper-{table}") for table in ("sensor", "image") if scored[table]}
    if dataset.simulated and "image" in tasks:
        tasks["image"] = tasks["image"].model_copy(update={"photos": Photos(backbone="small", size=64)})
    return {table: with_inputs(within(task, effort.epochs), dataset) for table, task in tasks.items()}


def _attempt_all(
    recipes: Sequence[ColumnRecipe], journal: AttemptJournal, progress: Progress
) -> dict[object, Sequence[Guess]]:
    distinct, guesses = {recipe.key: recipe for recipe in recipes}, dict[object, Sequence[Guess]]()
    for done, recipe in enumerate(distinct.values()):
        progress("Models", done, len(distinct))
        (attempt,) = journal.attempts(recipe.key, recipe.attempts)
        guesses[recipe.key] = attempt.guesses
    return guesses


def _table(
    name: str, recipes: Sequence[ColumnRecipe], guesses: Mapping[object, Sequence[Guess]], scored: Scored
) -> ErrorTable:
    by_method: dict[str, list[Guess]] = {}
    for recipe in recipes:
        by_method.setdefault(recipe.method, []).extend(guesses[recipe.key])
    columns = tuple(MethodColumn.of(name, method, own, scored) for method, own in by_method.items())
    return ErrorTable(title=TITLES[name], columns=columns)


def _notices(experiment: Experiment, tasks: Mapping[str, Task]) -> Iterator[str]:
    if experiment.dataset.simulated:
        yield "The data is simulated, and a small network stands in for ResNet50: the published errors do not compare."
    elif tuple(tool.name for tool in experiment.told.test.tools) != TEST_TOOLS:
        yield "The test tools are not MATWI's sets 4, 9 and 13, so the published errors do not compare."
    for table, files in (("sensor", "recordings"), ("image", "photos")):
        if table not in tasks:
            yield f"The test tools have no {files}, so the paper's {table} model was not trained."
        elif tasks[table].training != load_task(f"paper-{table}").training:
            epochs = tasks[table].training.rounds * tasks[table].training.epochs
            yield f"The {table} model had at most {epochs} epochs, fewer than in the paper."
