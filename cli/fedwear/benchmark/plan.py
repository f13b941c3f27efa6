"""What a benchmark will run, checked before anything is trained."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from fedwear.api import Datasets, as_folders, as_sites
from fedwear.benchmark.attempt import CLOSED_FORM
from fedwear.benchmark.folds import PartitionedFold, has_fixed_split, make_folds
from fedwear.benchmark.methods import Method, choose_methods
from fedwear.benchmark.results import Entrant, Scheme
from fedwear.evaluation.evidence import check_options
from fedwear.partition import spelled_out
from fedwear_client.federation.policy import PolicyName
from fedwear_common.data.digest import digest
from fedwear_common.data.site import Site
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.inputs import check_fit, fitting, with_inputs
from fedwear_common.task.task import Task


@dataclass(frozen=True)
class BenchmarkPlan:
    """Each entrant's task has inputs, unless the sites are folders of their own, which each bring theirs.

    Bounds for noise come from the data's values, so each fold drafts its own.
    """

    dataset: Site
    sites: Sequence[Site]
    evaluation: Scheme
    folds: Sequence[PartitionedFold]
    tasks: Sequence[Task]
    entrants: Mapping[Entrant, tuple[Method, Task]]

    @cached_property
    def data_digest(self) -> str:
        """That of the dataset."""
        return digest(self.dataset)

    def jobs(self, wanted: int | None) -> int | None:
        """Unless asked, networks train one at a time: each uses the cores itself, and several might fill the memory."""
        if wanted is None and any(task.model != CLOSED_FORM for task in self.tasks):
            return 1
        return wanted


def make_plan(
    datasets: Datasets,
    tasks: Sequence[Task],
    *,
    methods: Sequence[str],
    column: str,
    readings_every: int | None,
    seeds: int,
    policy: PolicyName = "default",
    folds: int | None = None,
) -> BenchmarkPlan:
    """Check the options and the tasks against the dataset, and split it."""
    check_options(seeds, readings_every)
    chosen = choose_methods(methods)
    folders = as_folders(datasets)
    are_folders, (dataset, sites) = len(folders) > 1, as_sites(folders, column)
    made = make_folds(dataset, sites, readings_every, folds=folds, are_folders=are_folders)
    tasks = list(named_apart(tasks))
    default = fitting(with_inputs(Task(), dataset), dataset) if are_folders else with_inputs(Task(), dataset)
    if not are_folders:
        tasks = [task.model_copy(update={"inputs": task.inputs or default.inputs}) for task in tasks]
    for task in tasks:
        trainer_for(with_inputs(task, dataset))  # refuses an unknown model now, not after the other tasks have run
        if not are_folders:
            check_fit(task, dataset)

    entrants = {
        Entrant(method=name, task=task.name): (method, task)
        for task in tasks
        for name, method in chosen.items()
        if not method.baseline
    }
    entrants |= {Entrant(method=name, task=None): (each, default) for name, each in chosen.items() if each.baseline}
    evaluation = Scheme(
        split=_split(dataset, made),
        folds=tuple(fold.tested_names for fold in made),
        partition="" if are_folders else spelled_out(dataset, column),
        sites={site.name: tuple(tool.name for tool in site.tools) for site in sites},
        policy=policy,
        readings_every=readings_every,
        seeds=tuple((tasks[0].seed + offset) % 2**32 for offset in range(seeds)),
    )
    return BenchmarkPlan(dataset, sites, evaluation, made, tasks, entrants)


def _split(dataset: Site, folds: Sequence[PartitionedFold]) -> Literal["leave-one-tool-out", "folds", "fixed"]:
    if has_fixed_split(dataset):
        return "fixed"
    return "folds" if any(len(fold.test.tools) > 1 for fold in folds) else "leave-one-tool-out"


def named_apart(tasks: Sequence[Task]) -> Iterator[Task]:
    """The tasks, with a number after each name that an earlier one has."""
    taken = set()
    for task in tasks:
        name, number = task.name, 1
        while name in taken:
            number += 1
            name = f"{task.name[:110]}-{number}"
        taken.add(name)
        yield task.model_copy(update={"name": name})
