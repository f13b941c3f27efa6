"""The results of a benchmark, an evaluation of life or a leaderboard, in the one form in which they are compared."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from fedwear.api import Location
from fedwear.benchmark.methods import family
from fedwear.benchmark.paired import ByTool, ToolMean, tool_means, wear_means
from fedwear.benchmark.results import BenchmarkResults, WearErrors
from fedwear.benchmark.verdict import task_notices
from fedwear.evaluation.scores import LifeResults, PolicyScore
from fedwear.leaderboard.results import LeaderboardResults, ToolFolds
from fedwear_common.errors import Problem, UserError
from fedwear_common.outputs import is_document
from fedwear_common.settings import refusing_invalid
from fedwear_common.task.task import Task
from fedwear_common.web.page import RESULTS

RunResults = BenchmarkResults | LifeResults | LeaderboardResults
WEAR_ERROR, LIFE_USED, LATE, READINGS = "error of wear, µm", "life used, %", "changed late, %", "readings a tool"
BOARD = "board"


@dataclass(frozen=True)
class MeasuredOn:
    """What a figure was measured on. Results of 0.1 do not list the tools of `sites`, and those of life have none.

    `settings` may differ between two runs that are compared, and are then named.
    """

    dataset: str
    digest: str
    folds: frozenset[frozenset[str]]
    readings_every: int | None
    partition: str = ""
    sites: frozenset[frozenset[str]] = frozenset()
    simulated: bool = False
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class FigureTable:
    """One figure on one dataset under one partition: each tool's value, by entrant and then by method."""

    figure: str
    basis: MeasuredOn
    entrants: Mapping[str, Mapping[str, ByTool]]


def load_results(location: Location) -> RunResults:
    """Read a results.json of any release, or that of a folder."""
    path = Path(location, RESULTS) if Path(location).is_dir() else Path(location)
    remedy = "Name the --out folder of `fedwear leaderboard`, `benchmark` or `life evaluate`, or its results.json."
    if not path.is_file():
        raise UserError(Problem(str(path), "there is no such file", remedy))
    for kind in (BenchmarkResults, LifeResults, LeaderboardResults):
        with suppress(ValueError, RecursionError):  # it is no JSON
            if is_document(kind)(path):
                cause = "it was edited, or written by a newer fedwear ({})"
                with refusing_invalid(path, "Upgrade fedwear, or run it again.", cause=cause):
                    return kind.model_validate_json(path.read_bytes())
    raise UserError(Problem(str(path), "it holds no results that this fedwear can compare", remedy))


def tables_of(results: RunResults) -> list[FigureTable]:
    """Every figure that the results hold for each tool."""
    if isinstance(results, BenchmarkResults):
        tables: Iterable[FigureTable] = [_benchmark_table(results)]
    elif isinstance(results, LifeResults):
        tables = _life_tables(results)
    else:
        tables = _leaderboard_tables(results)
    return [table for table in tables if table.entrants]


def tasks_of(results: RunResults) -> dict[str, Task]:
    """The task of each entrant, by its name."""
    tasks = [results.task] if isinstance(results, LifeResults) else results.tasks
    return {task.name: task for task in tasks}


def notices_of(results: RunResults) -> Iterable[str]:
    """What a reader must know before trusting the run's figures, such as that a model was told what no shop knows."""
    notes = results.notes if isinstance(results, LifeResults) else ()
    return [*task_notices([*tasks_of(results).values()]), *notes]


def _benchmark_table(results: BenchmarkResults) -> FigureTable:
    """Under a fixed split, the models of all sites count as one method, as in the verdict."""
    scheme, dataset = results.evaluation, results.dataset
    errors: dict[str, dict[str, list[dict[str, WearErrors]]]] = defaultdict(lambda: defaultdict(list))
    for score in results.scores:
        if score.task:
            errors[score.task][family(score.method)].append(score.by_tool)
    basis = MeasuredOn(
        dataset.name,
        dataset.digest,
        _sets(scheme.folds or _implied_folds(scheme.split, results.scores[0].by_tool)),
        scheme.readings_every,
        scheme.partition,
        _sets(scheme.sites.values()),
        dataset.simulated,
        _settings(results.versions, scheme.seeds, policy=scheme.policy),
    )
    entrants = {task: {method: wear_means(*each) for method, each in own.items()} for task, own in errors.items()}
    return FigureTable(WEAR_ERROR, basis, entrants)


def _life_tables(results: LifeResults) -> Iterator[FigureTable]:
    own = results.scores[0]
    folds = results.folds if results.split == "folds" else _implied_folds(results.split, own.by_tool)
    settings = _settings(results.versions, own.by_seed, budget=f"{results.budget_s:g} s")
    basis = MeasuredOn(
        results.site,
        results.data_digest,
        _sets(folds, among=own.by_tool),
        results.readings_every,
        simulated=results.simulated,
        settings=settings,
    )
    errors = {tool: ToolMean(errors.mae) for tool, errors in own.by_tool.items()}
    yield FigureTable(f"error of life left, {results.unit}", basis, {results.task.name: {own.method: errors}})
    if board := next((each for each in results.policies if each.policy == BOARD), None):
        yield from _policy_tables(basis, {results.task.name: board})


def _leaderboard_tables(results: LeaderboardResults) -> Iterator[FigureTable]:
    rules = results.rules
    for contest in results.contests:
        basis = MeasuredOn(
            contest.dataset,
            contest.digest,
            _sets(contest.wear_folds),
            rules.readings_every,
            contest.partition,
            _sets(contest.sites.values()),
            contest.simulated,
            _settings(results.versions, rules.seeds, policy=rules.policy),
        )
        measured = (row for row in contest.entrants if row.wear)
        errors = {row.name: {each.method: wear_means(each.by_tool) for each in row.wear} for row in measured}
        yield FigureTable(WEAR_ERROR, basis, errors)
        lives = {row.name: row.life for row in contest.entrants if row.life}
        scored = {each.tool for life in lives.values() for each in life.outcomes}
        yield from _policy_tables(replace(basis, folds=_sets(contest.life_folds, among=scored)), lives)


def _policy_tables(basis: MeasuredOn, scores: Mapping[str, PolicyScore]) -> Iterator[FigureTable]:
    """The board asks for readings by itself, so those that were revealed to estimates of wear do not matter."""
    for figure, name, factor in ((LIFE_USED, "life_used", 100), (LATE, "late", 100), (READINGS, "readings", 1)):
        entrants = {
            entrant: {BOARD: tool_means((each.tool, factor * getattr(each, name)) for each in score.outcomes)}
            for entrant, score in scores.items()
        }
        yield FigureTable(figure, replace(basis, readings_every=None), entrants)


def _implied_folds(split: str, tools: Iterable[str]) -> ToolFolds:
    """Those of a fixed split, or of leaving one tool out, which is all that 0.1 did."""
    return (tuple(tools),) if split == "fixed" else tuple((tool,) for tool in tools)


def _sets(groups: Iterable[Sequence[str]], among: Collection[str] | None = None) -> frozenset[frozenset[str]]:
    kept = (frozenset(tool for tool in group if among is None or tool in among) for group in groups)
    return frozenset(filter(None, kept))


def _settings(versions: Mapping[str, str], seeds: Iterable[int], **others: str) -> dict[str, str]:
    named = {f"version of {name}": version for name, version in versions.items()}
    return others | {"seeds": ", ".join(map(str, seeds))} | named
