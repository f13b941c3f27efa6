"""A network's errors over a few folds of tools, since leaving each tool out in turn takes hours on a processor.

Usage: python -m benchmarks.networks DATASET FOLDS TASK...

A task is a file, a preset or a model's name; `NAME:air-cuts` keeps the air cuts in. The tools of each site are dealt
to the folds in turn, and every cut with a reading is scored for each of `SEEDS` seeds, with no reading of its tool
known. `local` is the mean error of the sites' own models, each on all test tools as in the federated paper.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import pandas as pd

from fedwear.benchmark.methods import family
from fedwear.benchmark.run import run_benchmark
from fedwear.partition import partition
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.site import Site
from fedwear_common.task.files import load_task
from fedwear_common.task.known_models import model_names
from fedwear_common.task.task import Task

METHODS = ("centralized", "federated", "local", "mean")
SEEDS = 3


def folds(dataset: Site, count: int) -> Iterator[Site]:
    """The dataset with a fixed split for each fold. Its tools are `test` or unmarked, so sites hold out as usual."""
    dealt = dict(zip((tool.name for site in partition(dataset) for tool in site.tools), cycle(range(count))))
    for fold in range(count):
        yield dataset.with_tools(replace(t, split="test" if dealt[t.name] == fold else None) for t in dataset.tools)


def scored_cuts(dataset: Site, count: int, task: Task, methods: Sequence[str]) -> pd.DataFrame:
    rows = pd.concat(
        run_benchmark(fold, [task], methods=methods, seeds=SEEDS).predictions for fold in folds(dataset, count)
    )
    return rows.assign(error_um=(rows["wear_um"] - rows["measured_um"]).abs())


def errors_um(dataset: Site, count: int, task: Task) -> "pd.Series[float]":
    rows = scored_cuts(dataset, count, task, METHODS)
    return rows["error_um"].groupby(rows["method"].map(family)).mean()


def task_named(name: str) -> Task:
    source = name.removesuffix(":air-cuts")
    task = Task(model=source) if source in model_names() else load_task(source)
    if source == name:
        return task
    return task.model_copy(update={"signals": task.signals.model_copy(update={"air_cut_removal": False})})


def main(folder: str, count: str, *names: str) -> None:
    dataset = load_site(folder)
    print(f"| MAE, µm | {' | '.join(METHODS)} |\n|---{'|---' * len(METHODS)}|")
    for name in names:
        found = errors_um(dataset, int(count), task_named(name))
        print(f"| `{name}` | {' | '.join(f'{found[method]:.1f}' for method in METHODS)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
