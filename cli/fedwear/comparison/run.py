"""Pairing the tables of two runs whose folds agree, and saying why the others cannot be paired."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Literal

from fedwear.api import Location
from fedwear.benchmark.paired import ByTool, PairedDifference
from fedwear.comparison.tables import (
    LIFE_USED,
    WEAR_ERROR,
    FigureTable,
    MeasuredOn,
    RunResults,
    load_results,
    notices_of,
    tables_of,
    tasks_of,
)
from fedwear.comparison.tasks import differing_settings
from fedwear.leaderboard.results import ENTRANT_METHODS
from fedwear_common.data.names import counted, listing, natural_key
from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import Settings


class ComparedPair(Settings):
    """One figure of an entrant of the first run, beside that of an entrant of the second."""

    dataset: str
    simulated: bool
    partition: str
    figure: str
    first: str
    second: str
    methods: tuple[str, str]
    difference: PairedDifference
    better: Literal["first", "second"] | None


class RunComparison(Settings):
    """`other_settings` name what differs between the runs besides their entrants. `unpaired` say what was left out.

    `task_differences` has, for each name that two unlike tasks share, the settings in which they differ. `notices` are
    the runs' own warnings about their figures.
    """

    format: Literal[1] = 1
    pairs: tuple[ComparedPair, ...]
    task_differences: dict[str, tuple[str, ...]]
    other_settings: tuple[str, ...]
    unpaired: tuple[str, ...]
    notices: tuple[str, ...]


def compare_results(
    first: RunResults | Location,
    second: RunResults | Location,
    *,
    method: str | None = None,
    across_partitions: bool = False,
) -> RunComparison:
    """Compare two runs tool by tool, wherever they used the same data, folds, revealed readings and sites.

    Raises a UserError that names what differs if they did so nowhere. `method` chooses whose error of wear is compared;
    by default it is the first of personalised, federated, local and centralized that both have. `across_partitions`
    also pairs tables whose sites differ.
    """
    if method not in (None, *ENTRANT_METHODS):
        remedy = f"Choose from {', '.join(ENTRANT_METHODS)}."
        raise UserError(Problem("--method", f"there is no method '{method}' to compare", remedy))
    runs = [each if isinstance(each, RunResults) else load_results(each) for each in (first, second)]
    own, others = map(tables_of, runs)
    matches = [(table, other) for table in own for other in _partners(table, others, across_partitions)]
    unpaired = [*_unpaired(own, others, [table for table, _ in matches], is_first=True)]
    pairs = [pair for table, other in matches for pair in _pairs(table, other, method)]
    if not pairs:
        lacking = Problem("--method", f"not both runs have {method}", "Choose another, or leave it out.")
        raise UserError(*([lacking] if matches else unpaired or [_NO_ENTRANT]))
    unpaired += _unpaired(others, own, [other for _, other in matches], is_first=False)
    settings = (line for table, other in matches for line in _other_settings(table.basis, other.basis))
    named = zip(("First", "Second"), runs, strict=True)
    notices = (f"{name} run: {notice}" for name, run in named for notice in notices_of(run))
    return RunComparison(
        pairs=tuple(pairs),
        task_differences=_task_differences(runs, pairs),
        other_settings=tuple(dict.fromkeys(settings)),
        unpaired=tuple(map(str, unpaired)),
        notices=tuple(notices),
    )


_NO_ENTRANT = Problem("FIRST", "it scored only simple rivals", "Name a run that has a method of its task.")


def _partners(table: FigureTable, others: Sequence[FigureTable], across_partitions: bool) -> list[FigureTable]:
    """Those on the same sites, and preferably by the same name; failing that, those on any sites, if asked."""
    alike = [each for each in others if each.figure == table.figure and not _fold_differences(table.basis, each.basis)]
    same_sites = [each for each in alike if _have_same_sites(table.basis, each.basis)]
    namesakes = [each for each in same_sites if each.basis.partition == table.basis.partition]
    return namesakes or same_sites or (alike if across_partitions else [])


def _have_same_sites(first: MeasuredOn, second: MeasuredOn) -> bool:
    """Where a run did not list its sites' tools, the same data and column make the same sites."""
    return first.sites == second.sites if first.sites and second.sites else first.partition == second.partition


def _fold_differences(first: MeasuredOn, second: MeasuredOn) -> list[tuple[str, str]]:
    """All that makes a comparison tool by tool meaningless, each as a cause and its remedy."""
    found = []
    if first.digest != second.digest:
        both = " and ".join(f"{each.dataset} (digest {each.digest[:8]})" for each in (first, second))
        found.append((f"the data differs: {both}", "Run both on the same files."))
    elif first.folds != second.folds:
        found.append((f"the folds differ: {_folds_in_words(first, second)}", "Run both with the same --folds."))
    if first.readings_every != second.readings_every:
        both = " and ".join(str(each.readings_every or "none") for each in (first, second))
        found.append((f"the revealed readings differ: --readings-every was {both}", "Run both with the same."))
    return found


def _folds_in_words(first: MeasuredOn, second: MeasuredOn) -> str:
    if len(first.folds) != len(second.folds):
        return f"the first run has {counted(len(first.folds), 'fold')}, and the second {len(second.folds)}"
    moved = {tool for fold in first.folds ^ second.folds for tool in fold}
    return f"they disagree on the tools {listing(sorted(moved, key=natural_key))}"


def _differences(first: MeasuredOn, second: MeasuredOn) -> list[tuple[str, str]]:
    found = _fold_differences(first, second)
    if first.digest == second.digest and not _have_same_sites(first, second):
        remedy = "Run both with the same --partition, or compare them with --across-partitions."
        found.append((f"the sites differ: {_partition(first)} and {_partition(second)}", remedy))
    return found


def _partition(basis: MeasuredOn) -> str:
    return basis.partition or "no partition"


def _unpaired(
    tables: Sequence[FigureTable], others: Sequence[FigureTable], paired: Sequence[FigureTable], *, is_first: bool
) -> list[Problem]:
    """For each table that found no partner, how it differs from the nearest one of the other run."""
    problems = []
    for table in (table for table in tables if not any(table is each for each in paired)):
        own, run = table.basis, "first" if is_first else "second"
        place = f"{', '.join(filter(None, (own.dataset, own.partition)))} of the {run} run"
        bases = [each.basis for each in others if each.figure == table.figure]
        if not bases:
            kind = table.figure.partition(",")[0] if table.figure.startswith("error") else "replay of the board"
            problems.append(Problem(f"the {run} run's {kind}", "the other run has none"))
            continue
        nearest = max(bases, key=lambda each: _likeness(own, each))
        is_one_of_many = len({each.basis.digest for each in (*tables, *others)}) > 2
        if is_one_of_many and own.digest != nearest.digest and own.dataset != nearest.dataset:
            problems.append(Problem(f"{own.dataset} of the {run} run", "the other run did not score this dataset"))
            continue
        differences = _differences(own, nearest) if is_first else _differences(nearest, own)
        problems += (Problem(place, cause, remedy) for cause, remedy in differences)
    return list(dict.fromkeys(problems))


def _likeness(own: MeasuredOn, other: MeasuredOn) -> tuple[bool, ...]:
    return own.digest == other.digest, own.dataset == other.dataset, own.partition == other.partition


def _pairs(table: FigureTable, other: FigureTable, method: str | None) -> Iterator[ComparedPair]:
    """An entrant of both runs meets itself. One of a single run meets every entrant of the other."""
    partitions = dict.fromkeys((table.basis.partition, other.basis.partition))
    for first, second in product(table.entrants, other.entrants):
        if first != second and first in other.entrants and second in table.entrants:
            continue
        own, others = table.entrants[first], other.entrants[second]
        methods = _methods(own, others, method if table.figure == WEAR_ERROR else None)
        if methods is None:
            continue
        difference = PairedDifference.of(own[methods[0]], others[methods[1]])
        gain = difference.sign if table.figure == LIFE_USED else -difference.sign
        yield ComparedPair(
            dataset=table.basis.dataset,
            simulated=table.basis.simulated,
            partition=" against ".join(filter(None, partitions)),
            figure=table.figure,
            first=first,
            second=second,
            methods=methods,
            difference=difference,
            better=_BETTER[gain],
        )


_BETTER: dict[int, Literal["first", "second"] | None] = {1: "first", -1: "second", 0: None}


def _methods(own: Mapping[str, ByTool], other: Mapping[str, ByTool], asked: str | None) -> tuple[str, str] | None:
    """The method that was asked for or that both have, and otherwise the first of each."""
    common = [name for name in ([asked] if asked else ENTRANT_METHODS) if name in own and name in other]
    if common:
        return common[0], common[0]
    return None if asked else (next(iter(own)), next(iter(other)))


def _task_differences(runs: Sequence[RunResults], pairs: Sequence[ComparedPair]) -> dict[str, tuple[str, ...]]:
    first, second = map(tasks_of, runs)
    namesakes = dict.fromkeys(pair.first for pair in pairs if pair.first == pair.second)
    found = {name: tuple(differing_settings(first[name], second[name])) for name in namesakes}
    return {name: settings for name, settings in found.items() if settings}


def _other_settings(first: MeasuredOn, second: MeasuredOn) -> Iterator[str]:
    for name, value in first.settings.items():
        if second.settings.get(name, value) != value:
            yield f"{name}: {value} and {second.settings[name]}"
