"""The experiment of "Federated Learning for Distributed CNC Tool Wear Prediction": tables 1 and 2, and figure 3."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fedwear.benchmark.attempt import Guess, Journal
from fedwear.datasets.catalogue import import_dataset
from fedwear.papers import Effort
from fedwear.papers.federated.experiment import ColumnRecipe, Experiment, within
from fedwear.papers.federated.results import (
    ROWS,
    TEST_TOOLS,
    TOTAL,
    ErrorTable,
    FederatedPaperResults,
    MethodColumn,
    Scored,
)
from fedwear.shop.matwi import write_matwi
from fedwear_common.data.digest import digest
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.site import Site
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.inputs import with_inputs
from fedwear_common.progress import Progress
from fedwear_common.task.task import Photos, Task, load_task
from fedwear_common.web.page import make_room, render, write_report

SEED = 777
SIMULATED_EPOCHS = 50
TITLES = {
    "sensor": "Table 1: sensors",
    "image": "Table 2: photos",
    "air cuts": "Figure 3: air cuts, centralized",
    "readings": "All test cuts",
}


def reproduce(dataset: Path | None, out: Path, effort: Effort, *, progress: Progress) -> list[str]:
    """Train and score every column of the tables. Without a dataset, a simulated MATWI stands in."""
    make_room(out, FederatedPaperResults)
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
    journal = Journal(out, data_digest)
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
    write_report(out, results, render(__name__, "federated.html", results=results, rows=ROWS, total=TOTAL))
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
    recipes: Sequence[ColumnRecipe], journal: Journal, progress: Progress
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
