"""Running a benchmark, and saving what it found."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import pandas as pd

from fedwear.api import Datasets, Location
from fedwear.benchmark.attempt import Attempt, AttemptJournal, Guess, WearModels
from fedwear.benchmark.folds import PartitionedFold
from fedwear.benchmark.methods import Method
from fedwear.benchmark.plan import BenchmarkPlan, make_plan
from fedwear.benchmark.report import report_html
from fedwear.benchmark.results import BenchmarkResults, Dataset, Entrant, Holding, Scheme, TrainingCost
from fedwear.benchmark.scores import compare_all, score, score_classes
from fedwear.benchmark.studies import choose_studies, run_studies
from fedwear.benchmark.verdict import notices, verdict
from fedwear.parallel import check_jobs, in_parallel
from fedwear.provenance import fingerprint, software
from fedwear.task_choice import choose_task
from fedwear_client.federation.policy import PolicyName
from fedwear_common.data.export import csv_bytes
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.outputs import is_table
from fedwear_common.progress import Progress, reporting, silent
from fedwear_common.task.task import Task
from fedwear_common.web.page import PREDICTIONS, ReportOutput

COLUMNS = ["method", "seed", "tool", "cut", "measured_um", "wear_um", "low_um", "high_um"]
MORE_COLUMNS = ["task", "site", "wear_type", "status"]
OUTPUT = ReportOutput(BenchmarkResults, {PREDICTIONS: is_table(COLUMNS + MORE_COLUMNS)})

Found = TypeVar("Found")
Attempts = Mapping[Entrant, Sequence[tuple[int, Attempt]]]
"""What each entrant handed in, with the seed, fold after fold."""


@dataclass(frozen=True)
class Benchmark:
    """A finished benchmark.

    `estimates` has a row for each method, seed and cut of a test tool, with or without a reading.
    """

    dataset: Site
    results: BenchmarkResults
    estimates: pd.DataFrame

    @property
    def predictions(self) -> pd.DataFrame:
        """The rows that are scored: those of cuts with a reading."""
        return self.estimates.dropna(subset="measured_um")

    def save(self, folder: Location) -> None:
        """Write results.json, predictions.csv and report.html."""
        table = csv_bytes(COLUMNS + MORE_COLUMNS, self.predictions.itertuples(index=False))
        page = report_html(self.dataset, self.results, self.estimates)
        OUTPUT.write(folder, self.results, page, {PREDICTIONS: table})


def run_benchmark(
    dataset: Datasets,
    tasks: Sequence[Task | Location] = (),
    *,
    model: str | None = None,
    out: Location | None = None,
    methods: Sequence[str] = (),
    partition: str = "site",
    policy: PolicyName = "default",
    readings_every: int | None = None,
    seeds: int = 1,
    studies: Sequence[str] = (),
    folds: int | None = None,
    jobs: int | None = 1,
    progress: Progress = silent,
) -> Benchmark:
    """Score each method under each task, on the same folds and seeds; the seeds count up from the first task's.

    Several datasets are a site each. Without `tasks` it runs the default one, and without `methods` all of them.
    `readings_every=N` reveals a test tool's 1st, (N+1)th, ... reading to its later cuts. The result is also saved in
    the folder `out`, if given, and an interrupted run then goes on from the last model that it scored.

    `folds` is the number of folds; by default a few tools are left out singly, and many in five folds. `jobs` is the
    most processes to use; None takes the machine's cores where that pays.
    """
    check_jobs(jobs)
    if out is not None:
        OUTPUT.check(out)
    chosen = [choose_task(task, model) for task in tasks or [Task()]]
    plan = make_plan(
        dataset,
        chosen,
        methods=methods,
        column=partition,
        readings_every=readings_every,
        seeds=seeds,
        policy=policy,
        folds=folds,
    )
    asked = choose_studies(studies)
    if asked and not plan.evaluation.partition:
        remedy = "Run it on one dataset. With several folders, the report has each site's error alone and joined."
        raise UserError(Problem("--study", "it needs sites with the same inputs", remedy))
    journal = journal_for(plan, None if out is None else Path(out))
    benchmark, _ = run_plan(plan, journal, _nothing_more, jobs=jobs, progress=progress)
    studied = run_studies(plan, asked, plan.jobs(jobs), progress)
    benchmark = replace(benchmark, results=benchmark.results.model_copy(update={"studies": studied}))
    if out is not None:
        benchmark.save(out)
    journal.discard()
    return benchmark


def journal_for(plan: BenchmarkPlan, folder: Path | None) -> AttemptJournal:
    """The journal in this folder, which serves only runs of the same code on the same data, sites and rules."""
    if folder is None:
        return AttemptJournal(None)
    scheme = plan.evaluation
    rules = (scheme.partition, scheme.sites, scheme.readings_every, scheme.policy)
    return AttemptJournal(folder, fingerprint(plan.tasks), plan.data_digest, *rules)


def run_plan(
    plan: BenchmarkPlan,
    journal: AttemptJournal,
    after_fold: Callable[[WearModels], Found],
    *,
    jobs: int | None = 1,
    progress: Progress = silent,
) -> tuple[Benchmark, list[Found]]:
    """The benchmark, and what `after_fold` returned for the models of each fold. It may run in another process."""
    work = partial(_attempt_fold, plan.entrants, plan.evaluation, journal, after_fold)
    by_fold = in_parallel(work, plan.folds, jobs=plan.jobs(jobs), activity="Folds", progress=progress)
    attempts = defaultdict(list)
    for handed_in, _ in by_fold:
        for entrant, seed, attempt in handed_in:
            attempts[entrant].append((seed, attempt))
    estimates = _tabulate(plan, attempts)
    results = _results(plan, attempts, estimates.dropna(subset="measured_um"))
    return Benchmark(plan.dataset, results, estimates), [found for _, found in by_fold]


def _nothing_more(models: WearModels) -> None:
    """A plain benchmark has no further use for a fold's models."""


def _attempt_fold(
    entrants: Mapping[Entrant, tuple[Method, Task]],
    evaluation: Scheme,
    journal: AttemptJournal,
    after_fold: Callable[[WearModels], Found],
    fold: PartitionedFold,
    progress: Progress,
) -> tuple[list[tuple[Entrant, int, Attempt]], Found]:
    trial, handed_in = WearModels(fold, progress, evaluation.policy), []
    turns = list(product(entrants.items(), evaluation.seeds))
    for (entrant, (method, task)), seed in reporting(turns, "Methods", progress):
        seeded = task.model_copy(update={"seed": seed})
        key = (fold.tested_names, entrant.method, seeded.digest())
        for attempt in journal.attempts(key, partial(method.attempts, trial, seeded)):
            name = f"{entrant.method}:{attempt.site}" if attempt.site else entrant.method
            handed_in.append((Entrant(method=name, task=entrant.task), seed, attempt))
    return handed_in, after_fold(trial)


def _tabulate(plan: BenchmarkPlan, attempts: Attempts) -> pd.DataFrame:
    guessed = [
        (entrant.method, entrant.task, seed, *guess)
        for entrant, handed_in in attempts.items()
        for seed, attempt in handed_in
        for guess in attempt.guesses
    ]
    guesses = pd.DataFrame(guessed, columns=["method", "task", "seed", *Guess._fields])
    owners = {tool.name: site.name for site in plan.sites for tool in site.tools}
    measured = [(t.name, cut.number, cut.wear_um, owners.get(t.name), cut.wear_type) for t, cut in plan.dataset.cuts()]
    truth = pd.DataFrame(measured, columns=["tool", "cut", "measured_um", "site", "wear_type"])
    table = guesses.merge(truth, on=["tool", "cut"], how="left", validate="many_to_one")
    return table[COLUMNS + MORE_COLUMNS].round({"wear_um": 3, "low_um": 3, "high_um": 3})


def _results(plan: BenchmarkPlan, attempts: Attempts, predictions: pd.DataFrame) -> BenchmarkResults:
    dataset = plan.dataset
    everything = [attempt for handed_in in attempts.values() for _, attempt in handed_in]
    results = BenchmarkResults(
        dataset=Dataset(
            **_holding(dataset).model_dump(),
            digest=plan.data_digest,
            simulated=dataset.simulated,
            has_sensors=any(cut.recording or cut.features for _, cut in dataset.cuts()),
            wear_limit_um=dataset.wear_limit_um,
            sites=tuple(map(_holding, plan.sites)),
        ),
        evaluation=plan.evaluation,
        tasks=tuple(plan.tasks),
        versions=software(plan.tasks),
        scores=tuple(score(predictions, entrant) for entrant in attempts),
        comparisons=tuple(compare_all(predictions, list(attempts))),
        classes=tuple(score_classes(predictions, list(attempts), plan.tasks)),
        training=tuple(_training(each, [attempt for _, attempt in attempts[each]]) for each in attempts if each.task),
        problems=tuple(dict.fromkeys(str(problem) for attempt in everything for problem in attempt.problems)),
    )
    return results.model_copy(update={"notices": tuple(notices(results)), "verdict": tuple(verdict(results))})


def _holding(site: Site) -> Holding:
    cuts, readings = sum(len(tool.cuts) for tool in site.tools), sum(tool.readings for tool in site.tools)
    return Holding(name=site.name, tools=len(site.tools), cuts=cuts, readings=readings)


def _training(entrant: Entrant, attempts: Sequence[Attempt]) -> TrainingCost:
    runs = [attempt.traffic for attempt in attempts if attempt.traffic]
    return TrainingCost(
        method=entrant.method,
        task=entrant.task,
        convergence_um=tuple(attempt.convergence_um for attempt in attempts if attempt.convergence_um),
        most_exchanges=max((run.exchanges for run in runs), default=None),
        mean_bytes_from_sites=fmean(run.bytes_from_sites for run in runs) if runs else None,
        mean_bytes_to_sites=fmean(run.bytes_to_sites for run in runs) if runs else None,
        sharing=dict(Counter(attempt.sharing for attempt in attempts if attempt.sharing).most_common()),
    )
