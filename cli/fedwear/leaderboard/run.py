"""Running every entrant on every dataset under every partition, and saving the leaderboard."""

import os
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

import pandas as pd

from fedwear.api import Datasets, Location, as_site
from fedwear.benchmark.plan import named_apart
from fedwear.dealing import Deal
from fedwear.evaluation.evidence import check_options
from fedwear.leaderboard import cells
from fedwear.leaderboard.cells import CellStore
from fedwear.leaderboard.report import COLUMNS, failures, report_html, table_rows
from fedwear.leaderboard.results import Contest, ContestRules, LeaderboardResults, NotRun, Placing
from fedwear.leaderboard.scoring import SplitDataset, score_entrant, score_rivals
from fedwear.parallel import check_jobs
from fedwear.partition import partition, spelled_out
from fedwear.provenance import fingerprint, software
from fedwear.task_choice import choose_task
from fedwear_client.federation.policy import PolicyName
from fedwear_common.data.digest import digest
from fedwear_common.data.export import csv_bytes
from fedwear_common.data.folder.site_file import SITE_FILE
from fedwear_common.data.names import natural_key
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.outputs import is_table
from fedwear_common.progress import Progress, silent
from fedwear_common.settings import refusing_invalid
from fedwear_common.storage import FULL
from fedwear_common.task.files import load_task
from fedwear_common.task.task import Task
from fedwear_common.web.page import ReportOutput

PARTITIONS = ("site", "even:3", "sizes:3", "conditions:3")
"""A dataset's own sites, and the three ways to deal its tools to as few sites as the default policy allows."""
TABLE = "leaderboard.csv"
OUTPUT = ReportOutput(LeaderboardResults, {TABLE: is_table(COLUMNS)})


@dataclass(frozen=True)
class Leaderboard:
    """A finished leaderboard, with the number of its cells that were computed, and that an earlier run had left."""

    results: LeaderboardResults
    computed: int
    reused: int

    @property
    def table(self) -> pd.DataFrame:
        """The rows of leaderboard.csv."""
        return pd.DataFrame(table_rows(self.results), columns=COLUMNS)

    def save(self, folder: Location) -> None:
        """Write results.json, leaderboard.csv and report.html."""
        table = csv_bytes(COLUMNS, table_rows(self.results))
        OUTPUT.write(folder, self.results, report_html(self.results), {TABLE: table})


def run_leaderboard(
    datasets: Datasets,
    tasks: Sequence[Task | Location] = (),
    *,
    models: Sequence[str] = (),
    out: Location | None = None,
    partitions: Sequence[str] = PARTITIONS,
    policy: PolicyName = "default",
    readings_every: int | None = None,
    seeds: int = 1,
    folds: int | None = None,
    life: bool = True,
    jobs: int | None = 1,
    progress: Progress = silent,
) -> Leaderboard:
    """Score every entrant on every dataset under every partition. What cannot be run is recorded with its reason.

    `datasets` are site folders, or folders that hold some. Each of `models` and each of `tasks` is an entrant, and a
    task that names no model takes the first of `models`. The result is also saved in the folder `out`, if given, and
    a later run there reuses every finished cell that still holds.
    """
    check_jobs(jobs)
    check_options(seeds, readings_every)
    for spelling in partitions:
        if ":" in spelling:
            Deal.parse(spelling)  # a mistake in it would otherwise be reported for every dataset
    if out is not None:
        OUTPUT.check(out)
    entrants, found = _entrants(tasks, models), _found(datasets)
    with refusing_invalid("options", "docs/leaderboard.md lists them."):
        all_seeds = tuple((entrants[0].seed + offset) % 2**32 for offset in range(seeds))
        rules = ContestRules(policy=policy, readings_every=readings_every, seeds=all_seeds, folds=folds, life=life)

    store = CellStore(None if out is None else Path(out, cells.FOLDER))
    runner = _ContestRunner(rules, entrants, partitions or PARTITIONS, store, jobs, progress)
    for done, (name, dataset) in enumerate(found.items()):
        progress("Datasets", done, len(found))
        runner.run_dataset(name, dataset)
    progress("Datasets", len(found), len(found))

    results = LeaderboardResults(
        rules=rules,
        tasks=tuple(entrants),
        versions=software(entrants),
        contests=tuple(runner.contests),
        not_run=tuple(runner.not_run),
    )
    _require_a_figure(results)
    leaderboard = Leaderboard(results, runner.was_reused[False], runner.was_reused[True])
    if out is not None:
        leaderboard.save(out)
    return leaderboard


def _entrants(tasks: Sequence[Task | Location], models: Sequence[str]) -> list[Task]:
    """All take the seed of the first, so that they meet the same blur."""
    if not (tasks or models):
        models = [Task().model]
    chosen = [choose_task(None, model).model_copy(update={"name": model}) for model in dict.fromkeys(models)]
    for each in tasks:
        task = each if isinstance(each, Task) else load_task(each)
        takes_first_model = models and "model" not in task.model_fields_set
        chosen.append(choose_task(task, models[0] if takes_first_model else task.model))
    return [task.model_copy(update={"seed": chosen[0].seed}) for task in named_apart(chosen)]


def _found(datasets: Datasets) -> dict[str, Site | Path]:
    """Each dataset by the name of its folder. Namesakes are numbered."""
    given = [datasets] if isinstance(datasets, Site | Path | str) else datasets
    found: dict[str, Site | Path] = {}
    for each in given:
        for dataset in [each] if isinstance(each, Site) else _site_folders(Path(each)):
            name = (
                dataset.name
                if isinstance(dataset, Site)
                else dataset.absolute().name.strip(".") or dataset.resolve().name
            )
            names = (f"{name} {number}" if number > 1 else name for number in count(1))
            found[next(each for each in names if each not in found)] = dataset
    if not found:
        raise UserError(Problem("DATA", "no folder is named", "Name a folder of datasets."))
    return found


def _site_folders(folder: Path) -> list[Path]:
    """The folder itself if it is a site folder, and otherwise those that lie directly in it."""
    if not folder.is_dir():
        raise UserError(Problem(str(folder), "there is no such folder", "Name a dataset, or a folder of datasets."))
    if _is_site_folder(folder):
        return [folder]
    inside = [each for each in folder.iterdir() if not each.name.startswith(".") and _is_site_folder(each)]
    if not inside:
        remedy = f"`fedwear import` makes one, as in `fedwear import nasa mill.zip {folder / 'nasa'}`."
        raise UserError(Problem(str(folder), "it is no site folder, and holds none", remedy))
    return sorted(inside, key=lambda each: natural_key(each.name))


def _is_site_folder(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in (SITE_FILE, "cuts.csv"))


@dataclass
class _ContestRunner:
    """Collects the tables, and what could not be run. Nothing that goes wrong in one part stops another."""

    rules: ContestRules
    entrants: Sequence[Task]
    partitions: Sequence[str]
    store: CellStore
    jobs: int | None
    progress: Progress
    contests: list[Contest] = field(default_factory=list)
    not_run: list[NotRun] = field(default_factory=list)
    was_reused: Counter[bool] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        """The code is that of the start, whatever is edited during a long run."""
        self._rivals_code = fingerprint()
        self._entrants_code = {task.name: fingerprint([task]) for task in self.entrants}

    def run_dataset(self, name: str, dataset: Site | Path) -> None:
        try:
            data = SplitDataset.of(as_site(dataset), self.rules)
        except Exception as error:
            self.not_run.append(NotRun(dataset=name, partition=None, why=_why(error)))
            return
        contests = list(self._empty_contests(name, data))
        if not contests:
            return
        basis = (self._rivals_code, contests[0].digest, data.rules)
        with self._activity(f"{name}, simple rivals", 0, 1):
            rivals = self._cell("rivals", basis, partial(score_rivals, data, self.jobs, self.progress))
        total = len(contests) * len(self.entrants)
        for number, contest in enumerate(contests):
            placings = []
            for done, task in enumerate(self.entrants, start=number * len(self.entrants)):
                own = (basis, contest.sites, task.digest(), self._entrants_code[task.name])
                make = partial(score_entrant, data, contest.partition, task, self.jobs, self.progress)
                with self._activity(f"{name}, {contest.partition}, {task.name}", done, total):
                    placings += self._cell(task.name, own, make)
            self.contests.append(contest.with_placings(placings, rivals))

    def _empty_contests(self, name: str, data: SplitDataset) -> Iterator[Contest]:
        site, data_digest, seen = data.site, digest(data.site), set()
        for given in self.partitions:
            try:
                spelling, sites = spelled_out(site, given), partition(site, given)
            except UserError as error:
                self.not_run.append(NotRun(dataset=name, partition=given, why=_why(error)))
                continue
            if spelling not in seen:
                seen.add(spelling)
                yield Contest(
                    dataset=name,
                    digest=data_digest,
                    simulated=site.simulated,
                    tools=len(site.tools),
                    readings=sum(tool.readings for tool in site.tools),
                    partition=spelling,
                    sites={each.name: tuple(tool.name for tool in each.tools) for each in sites},
                    wear_folds=data.wear_folds,
                    life_folds=tuple(tuple(tool.name for tool in fold.tested) for fold in data.life_folds),
                    notes=data.notes,
                )

    @contextmanager
    def _activity(self, activity: str, done: int, total: int) -> Iterator[None]:
        self.progress(activity, done, total)
        yield
        self.progress(activity, total, total)

    def _cell(self, name: str, basis: object, make: Callable[[CellStore], list[Placing]]) -> list[Placing]:
        """A cell that fails is not kept, so the next run tries it again. A plug-in may raise anything."""
        try:
            placings, was_reused = self.store.remembered(basis, list[Placing], make)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in FULL:
                raise
            return [Placing(name=name, problems=(_why(error),))]
        self.was_reused[was_reused] += 1
        return placings


def _why(error: Exception) -> str:
    """A user's mistake by its first problem; anything else with the line that raised it."""
    if isinstance(error, UserError):
        first, *others = error.problems
        return f"{first} There are {len(others)} more such problems." if others else str(first)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}: {error}"


def _require_a_figure(results: LeaderboardResults) -> None:
    """A leaderboard without any entrant's figure is a mistake, and must not replace an earlier one."""
    if len(results.unscored) == len(results.tasks):
        raise UserError(*failures(results), Problem("leaderboard", "no entrant could be scored on any dataset"))
