"""The paper's nested test: each tool in turn is kept from all training, within which the others validate and vote."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from fedwear.api import Location, as_model, as_site
from fedwear.evaluation.evidence import check_options, versions
from fedwear.evaluation.fold_models import FoldModels
from fedwear.evaluation.policies import POLICIES, cut_by_cut, outcome, replayable
from fedwear.evaluation.report import report_html
from fedwear.evaluation.scores import LifeResults, PolicyScore, Repeat, ToolOutcome, life_score
from fedwear.parallel import check_jobs, in_parallel
from fedwear.task_choice import choose_task
from fedwear_client.life.budget import DEFAULT_S, Budget
from fedwear_client.life.counters import Unit
from fedwear_client.life.lstm.network import LEAST_BUDGET_S
from fedwear_client.life.model import Importance, LifeCard
from fedwear_client.life.scores import Replay
from fedwear_common.data.digest import digest
from fedwear_common.data.export import csv_bytes
from fedwear_common.data.folds import Fold, evaluation_folds, fixed_fold
from fedwear_common.data.site import Site, Tool
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import has_ended_unmeasured
from fedwear_common.models.life.fit import tells_wear
from fedwear_common.models.model import Model
from fedwear_common.outputs import is_table
from fedwear_common.progress import Progress, reporting, silent
from fedwear_common.task.task import Task
from fedwear_common.web.page import PREDICTIONS, ReportOutput

LIBRARIES = ("fedwear", "numpy", "lightgbm", "optuna", "scikit-learn", "torch")
_AGES = {"actual": "actual", "left": "remaining", "low": "low", "high": "high"}
_IN_MIN, _IN_CUTS = ([f"{name}_{unit}" for name in _AGES.values()] for unit in ("min", "cuts"))
_HEADERS = (["method", "tool", "cut", *ages, "seed"] for ages in (_IN_MIN, _IN_MIN + _IN_CUTS))
DECISIONS, _DECISION_COLUMNS = "decisions.csv", ["policy", "tool", "changed_after_cut", "readings"]
OUTPUT = ReportOutput(LifeResults, {PREDICTIONS: is_table(*_HEADERS), DECISIONS: is_table(_DECISION_COLUMNS)})


@dataclass(frozen=True)
class Evaluation:
    """The results, and `forecasts`: a row for each method, seed and scored cut, in `results.unit`."""

    results: LifeResults
    forecasts: pd.DataFrame

    def save(self, folder: Location) -> None:
        """Write results.json, predictions.csv, report.html, and decisions.csv, which is that of the first seed."""
        rows, unit = self.forecasts.round(4), "min" if self.results.unit == "min" else "cuts"
        ages = {each: {f"{name}_{each}": rows[own] for own, name in _AGES.items()} for each in ("min", "cuts")}
        table = rows[["method", "tool", "cut"]].assign(**dict.fromkeys(ages["min"]) | ages[unit], seed=rows["seed"])
        outcomes = (each for policy in self.results.policies for each in policy.outcomes)
        decisions = (attrgetter(*_DECISION_COLUMNS)(each) for each in outcomes if each.seed == self.results.task.seed)
        tables = {
            PREDICTIONS: csv_bytes(list(table.columns), table.itertuples(index=False)),
            DECISIONS: csv_bytes(_DECISION_COLUMNS, decisions),
        }
        OUTPUT.write(folder, self.results, report_html(self.results, self.forecasts), tables)


def evaluate_life(
    site: Site | Location,
    *,
    out: Location | None = None,
    readings_every: int | None = None,
    budget_s: float = DEFAULT_S,
    seeds: int = 1,
    source: Model | Location | None = None,
    task: Task | Location | None = None,
    folds: int | None = None,
    jobs: int | None = 1,
    progress: Progress = silent,
) -> Evaluation:
    """Score the tool-life model and its rivals on tools that they have not seen. The budget is that of one fold.

    Folds run in at most `jobs` processes. None uses the machine's cores where that pays.
    """
    check_jobs(jobs)
    check_options(seeds, readings_every)
    if out is not None:
        OUTPUT.check(out)
    site, chosen, given = as_site(site), choose_task(task), None if source is None else as_model(source)
    tested, budget_s = folds_of(site, folds), Budget(budget_s).seconds
    (evaluation,) = evaluations(
        site,
        tested,
        [readings_every],
        budget_s=budget_s,
        seeds=seeds,
        task=chosen,
        source=given,
        jobs=jobs,
        progress=progress,
    )
    if out is not None:
        evaluation.save(out)
    return evaluation


def folds_of(site: Site, folds: int | None = None) -> list[Fold]:
    """One for the tools of the `test` split, if there are any; otherwise one for each tool whose life is known.

    Many such tools are dealt into a few folds, or into as many as `folds` says, which a `test` split refuses.
    """
    fixed = [tool for tool in site.tools if tool.split == "test"]
    ended = [tool for tool in fixed or site.tools if tool.cuts and _has_ended(site, tool)]
    if not ended:
        cause = f"no {'test ' if fixed else ''}tool has reached its wear limit or left as worn or broken"
        remedy = "Measure some tools up to the limit, give them an end_reason, or lower wear_limit_um."
        raise UserError(Problem(site.name, f"{cause}, so no life is known to score", remedy))
    others = (tool for tool in site.tools if tool.split != "test" and (fixed or tool is not ended[0]))
    if not any(tells_wear(site, tool) for tool in others):
        raise UserError(Problem(site.name, "no other tool has a reading or a life to learn from", "Add tools."))
    return [fixed_fold(site, ended, folds)] if fixed else evaluation_folds(site, ended, folds)


def _has_ended(site: Site, tool: Tool) -> bool:
    return tool.reaches(site.limit_um(tool)) or has_ended_unmeasured(site.end_of(tool), tool)


class _FoldResult(NamedTuple):
    """What the models of one fold and seed made of its tools."""

    replays: list[tuple[int | None, str, Repeat, Replay]]  # with `readings_every` and the method
    outcomes: list[ToolOutcome]
    card: LifeCard
    training_s: float


def _evaluate_fold(
    schedules: Sequence[int | None], budget_s: float, source: Model | None, piece: tuple[Task, Fold], progress: Progress
) -> _FoldResult:
    task, fold = piece
    models = FoldModels.train(fold.training, budget_s=budget_s, task=task, source=source, progress=progress)
    found = _FoldResult([], [], models.default.model.card, models.training_s)
    for whole in reporting([*replayable(models.default, fold.training, fold.tested)], "Replaying tools", progress):
        repeat = Repeat(whole.tool.name, task.seed)
        replays = {(every, method): each for every in schedules for method, each in models.replays(whole, every)}
        found.replays.extend((every, method, repeat, replay) for (every, method), replay in replays.items())
        unread = replays.get((None, "default"))
        found.outcomes.extend(outcome(policy, models.default, whole, task.seed, unread) for policy in POLICIES)
    return found


def evaluations(
    site: Site,
    folds: Sequence[Fold],
    schedules: Sequence[int | None],
    *,
    budget_s: float,
    seeds: int,
    task: Task,
    source: Model | None = None,
    jobs: int | None = 1,
    progress: Progress = silent,
) -> Iterator[Evaluation]:
    """One for each value of `readings_every` in `schedules`. They share their training."""
    tasks = (task.model_copy(update={"seed": seed}) for seed in range(task.seed, task.seed + seeds))
    work = partial(_evaluate_fold, schedules, budget_s, source)
    done = in_parallel(work, [*product(tasks, folds)], jobs=jobs, activity="Evaluating folds", progress=progress)
    cards, outcomes = [each.card for each in done], [found for each in done for found in each.outcomes]
    replays: dict[int | None, dict[str, dict[Repeat, Replay]]] = {every: defaultdict(dict) for every in schedules}
    for every, method, repeat, replay in (found for each in done for found in each.replays):
        replays[every][method][repeat] = replay
    for every, by_method in replays.items():
        if not by_method:
            cause = "every worn tool was past its limit after its first cut, so there is nothing to forecast"
            raise UserError(Problem(site.name, cause, "Check wear_limit_um, and the unit of the readings."))
        results = LifeResults(
            site=site.name,
            simulated=site.simulated,
            data_digest=digest(site),
            task=task,
            versions=versions(LIBRARIES),
            unit=_unit(site, cards),
            split=_split(site, folds),
            folds=tuple(tuple(tool.name for tool in fold.tested) for fold in folds),
            readings_every=every,
            budget_s=budget_s,
            longest_training_s=max(each.training_s for each in done),
            tools=sum(bool(tool.cuts) for tool in site.tools),
            policies=tuple(PolicyScore.of([o for o in outcomes if o.policy == name], site.costs) for name in POLICIES),
            scores=tuple(life_score(method, each) for method, each in by_method.items()),
            importance=_pooled([card.importance for card in cards]),
            group_importance=_pooled([card.group_importance for card in cards]),
            notes=tuple(_notes(cards, has_source=source is not None)),
        )
        yield Evaluation(results, pd.concat(_tables(site, by_method), ignore_index=True))


def _split(site: Site, folds: Sequence[Fold]) -> Literal["leave-one-tool-out", "folds", "fixed"]:
    if any(tool.split == "test" for tool in site.tools):
        return "fixed"
    return "folds" if any(len(fold.tested) > 1 for fold in folds) else "leave-one-tool-out"


def _tables(site: Site, by_method: Mapping[str, Mapping[Repeat, Replay]]) -> Iterator[pd.DataFrame]:
    numbers = {tool.name: [cut.number for cut in cut_by_cut(site, tool).cuts] for tool in site.tools if tool.cuts}
    for method, replays in by_method.items():
        for (tool, seed), each in replays.items():
            truth = {"age": each.age, "actual": each.actual, "measured_um": each.measured_um}
            said = {"left": each.left.value, "low": each.left.low, "high": each.left.high, "wear_um": each.wear_um}
            columns = {"method": method, "tool": tool, "cut": numbers[tool], **truth, **said, "seed": seed}
            yield pd.DataFrame(columns)[each.is_scored]


def _unit(site: Site, cards: Sequence[LifeCard]) -> Unit:
    if len({card.unit for card in cards}) > 1:
        cause = "some folds count in minutes and others in cuts"
        raise UserError(Problem(site.name, cause, "Give cutting_time_min for every tool, or for none."))
    return "min" if cards[0].unit == "min" else site.cut_unit


def _pooled(rankings: Sequence[Sequence[Importance]]) -> tuple[Importance, ...]:
    """The mean over folds. The spread is that between all members of all folds."""
    pooled = []
    for name, group in dict.fromkeys((each.name, each.group) for ranking in rankings for each in ranking):
        found = ([each for each in ranking if (each.name, each.group) == (name, group)] for ranking in rankings)
        shares, spreads = np.array([(own[0].share, own[0].spread) if own else (0, 0) for own in found]).T
        spread = np.sqrt(shares.var() + np.mean(spreads**2))
        pooled.append(Importance(name=name, group=group, share=shares.mean(), spread=spread))
    return tuple(sorted(pooled, key=lambda each: -each.share))


def _notes(cards: Sequence[LifeCard], *, has_source: bool) -> Iterator[str]:
    if has_source:
        yield "If the model given with --from learned from these tools, the figures flatter it."
    reasons = [card.no_lstm for card in cards if card.no_lstm and card.budget_s >= LEAST_BUDGET_S]
    if reasons:
        yield f"The default has no LSTM in {len(reasons)} of {len(cards)} folds: {reasons[0]}."
