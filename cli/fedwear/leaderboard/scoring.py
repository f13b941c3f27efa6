"""Scoring one entrant, or the simple rivals, on one dataset.

Errors of wear are those of `fedwear benchmark`. Life is replayed as in `fedwear life evaluate`, at a budget of 0 on
the site's model: that is what a federation delivers, and it takes no further search.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

from fedwear.benchmark.attempt import NO_MODEL, WearModels
from fedwear.benchmark.folds import has_fixed_split, make_folds, partitioned
from fedwear.benchmark.plan import BenchmarkPlan, make_plan
from fedwear.benchmark.results import Entrant
from fedwear.benchmark.run import Benchmark, journal_for, run_plan
from fedwear.benchmark.scores import score
from fedwear.evaluation.policies import outcome, replayable
from fedwear.evaluation.run import folds_of
from fedwear.evaluation.scores import PolicyScore, ToolOutcome
from fedwear.leaderboard.cells import CellStore
from fedwear.leaderboard.results import (
    COUNTER,
    ENTRANT_METHODS,
    ContestRules,
    FederationCost,
    Placing,
    ToolFolds,
    WearResult,
)
from fedwear.parallel import in_parallel
from fedwear.partition import partition
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.training import train_life
from fedwear_common.data.folds import Fold
from fedwear_common.data.site import Site, Tool
from fedwear_common.errors import UserError
from fedwear_common.models.model import Model
from fedwear_common.progress import Progress
from fedwear_common.settings import Settings
from fedwear_common.task.task import Task


@dataclass(frozen=True)
class SplitDataset:
    """A dataset with its folds, which are the same under every partition. `notes` say why a kind has none."""

    site: Site
    rules: ContestRules
    wear_folds: ToolFolds
    life_folds: Sequence[Fold]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, site: Site, rules: ContestRules) -> "SplitDataset":
        """Raises UserError if neither wear nor life can be scored. A fixed split overrides the number of folds."""
        if has_fixed_split(site):
            rules = rules.model_copy(update={"folds": None})
        wear_folds: ToolFolds = ()
        life_folds: Sequence[Fold] = ()
        refusals = {}
        try:
            wear_folds = tuple(fold.tested_names for fold in make_folds(site, (), None, folds=rules.folds))
        except UserError as error:
            refusals["Wear"] = error
        try:
            life_folds = folds_of(site, rules.folds) if rules.life else ()
        except UserError as error:
            refusals["Life"] = error
        if not (wear_folds or life_folds):
            raise UserError(*(problem for error in refusals.values() for problem in error.problems))
        notes = tuple(f"{kind} is not scored: {error.problems[0].cause}." for kind, error in refusals.items())
        return cls(site, rules, wear_folds, life_folds, notes)

    def plan(self, task: Task, spelling: str, methods: Sequence[str], *, of_rivals: bool = False) -> BenchmarkPlan:
        """The benchmark of the task's own methods, or of the rivals alone."""
        rules = self.rules
        plan = make_plan(
            self.site,
            [task],
            methods=methods,
            column=spelling,
            readings_every=rules.readings_every,
            seeds=len(rules.seeds),
            policy=rules.policy,
            folds=rules.folds,
        )
        entrants = {entrant: how for entrant, how in plan.entrants.items() if (entrant.task is None) == of_rivals}
        return replace(plan, entrants=entrants)


class FoldRun(Settings):
    """One federated run, and what the board then did with the tools that the run had not seen."""

    bytes_from_sites: int
    bytes_to_sites: int
    is_one_owner: bool
    refusal: str | None
    outcomes: tuple[ToolOutcome, ...] = ()
    problem: str | None = None


def score_entrant(
    data: SplitDataset, spelling: str, task: Task, jobs: int | None, progress: Progress, steps: CellStore
) -> list[Placing]:
    """The entrant's row. A fold of life that trains on the same tools as one of wear shares its models."""
    wear: list[WearResult] = []
    by_fold: list[list[FoldRun]] = []
    unshared = list(data.life_folds)
    if data.wear_folds:
        plan = data.plan(task, spelling, ENTRANT_METHODS)
        (task,) = plan.tasks
        after_fold = partial(_fold_runs, data, task, steps)
        benchmark, by_fold = run_plan(plan, journal_for(plan, steps.folder), after_fold, jobs=jobs, progress=progress)
        wear = [_wear_result(benchmark, Entrant(method=method, task=task.name)) for method in ENTRANT_METHODS]
        trained = {_names(fold.pooled.tools) for fold in plan.folds}
        unshared = [fold for fold in unshared if _names(fold.training.tools) not in trained]
    work = partial(_life_fold_runs, data, partition(data.site, spelling), task, steps)
    by_fold += in_parallel(work, unshared, jobs=jobs or 1, activity="Folds of life", progress=progress)

    runs = [run for own in by_fold for run in own]
    problems = tuple(dict.fromkeys(f"Life is not scored. {run.problem}" for run in runs if run.problem))
    life = None if problems else _life(data, [each for run in runs for each in run.outcomes])
    return [Placing(name=task.name, wear=tuple(wear), life=life, federation=_cost(task, runs), problems=problems)]


def score_rivals(data: SplitDataset, jobs: int | None, progress: Progress, steps: CellStore) -> list[Placing]:
    """A row for each simple rival. They all learn from the pooled tools, so no partition changes them."""
    task, rivals = Task(seed=data.rules.seeds[0]), []
    if data.wear_folds:
        plan = data.plan(task, "even:1", ["no-sensor"], of_rivals=True)
        benchmark, _ = run_plan(plan, journal_for(plan, steps.folder), _nothing, jobs=jobs, progress=progress)
        rivals = [Placing(name=each.method, wear=(_wear_result(benchmark, each),)) for each in plan.entrants]
    work = partial(_counter_outcomes, task)
    try:
        by_fold = in_parallel(work, data.life_folds, jobs=jobs, activity="Folds of life", progress=progress)
    except UserError as error:
        return [*rivals, Placing(name=COUNTER, problems=(str(error),))]
    life = _life(data, [each for own in by_fold for each in own])
    return [*rivals, Placing(name=COUNTER, life=life)] if life else rivals


def _nothing(models: WearModels) -> None:
    """The rivals' models are of no further use."""


def _life_fold_runs(
    data: SplitDataset, sites: Sequence[Site], task: Task, steps: CellStore, fold: Fold, progress: Progress
) -> list[FoldRun]:
    return _fold_runs(data, task, steps, WearModels(partitioned(fold, sites, None), progress, data.rules.policy))


def _fold_runs(data: SplitDataset, task: Task, steps: CellStore, models: WearModels) -> list[FoldRun]:
    """One for each seed."""
    training = _names(models.fold.pooled.tools)
    tested = next((fold.tested for fold in data.life_folds if _names(fold.training.tools) == training), ())

    def run_all(_: CellStore) -> list[FoldRun]:
        tasks = (task.model_copy(update={"seed": seed}) for seed in data.rules.seeds)
        return [_fold_run(models, seeded, tested) for seeded in tasks]

    runs, _ = steps.remembered(training, list[FoldRun], run_all)
    return runs


def _fold_run(models: WearModels, task: Task, tested: Sequence[Tool]) -> FoldRun:
    federated = models.federated(task)
    run = FoldRun(
        bytes_from_sites=federated.bytes_from_sites,
        bytes_to_sites=federated.bytes_to_sites,
        is_one_owner=federated.policy == "one-owner",
        refusal=federated.refusal,
    )
    try:
        return run.model_copy(update={"outcomes": tuple(_board_outcomes(models, task, tested))})
    except UserError as error:
        return run.model_copy(update={"problem": str(error)})


def _board_outcomes(models: WearModels, task: Task, tested: Sequence[Tool]) -> Iterator[ToolOutcome]:
    """Each tool runs under its own site's board. Under a fixed split, it runs under that of every site."""
    owners = models.fold.owners
    for site in models.fold.sites:
        if own := [tool for tool in tested if owners is None or owners[tool.name] == site.name]:
            yield from _outcomes("board", site, own, task, models.personalised(task, site))


def _counter_outcomes(task: Task, fold: Fold, progress: Progress) -> list[ToolOutcome]:
    return _outcomes(COUNTER, fold.training, fold.tested, task, None)


def _outcomes(policy: str, site: Site, tested: Sequence[Tool], task: Task, given: Model | None) -> list[ToolOutcome]:
    forecaster = Forecaster(train_life(site, budget_s=0, wear_model=given, task=task, with_importance=False))
    return [outcome(policy, forecaster, whole, task.seed) for whole in replayable(forecaster, site, tested)]


def _life(data: SplitDataset, outcomes: Sequence[ToolOutcome]) -> PolicyScore | None:
    return PolicyScore.of(outcomes, data.site.costs) if outcomes else None


def _wear_result(benchmark: Benchmark, entrant: Entrant) -> WearResult:
    """Under a fixed split, a site's method is scored over the models of all sites."""
    found = score(benchmark.predictions, entrant)
    figures = found.model_dump(include={"method", "mae_um", "mae_range_um", "coverage", "by_tool"})
    return WearResult(**figures, cuts_without_model=found.statuses.get(NO_MODEL, 0))


def _cost(task: Task, runs: Sequence[FoldRun]) -> FederationCost:
    noise = task.privacy.noise
    return FederationCost(
        runs=len(runs),
        bytes_from_sites=fmean(run.bytes_from_sites for run in runs),
        bytes_to_sites=fmean(run.bytes_to_sites for run in runs),
        one_owner_runs=sum(run.is_one_owner for run in runs),
        refusals=tuple(dict.fromkeys(run.refusal for run in runs if run.refusal)),
        masked=task.privacy.masked,
        epsilon=noise.epsilon if noise else None,
        delta=noise.delta if noise else None,
    )


def _names(tools: Sequence[Tool]) -> tuple[str, ...]:
    return tuple(tool.name for tool in tools)
