"""Questions that need many more runs than the methods do, and so are answered on request, for the first task."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, product
from statistics import fmean
from typing import NamedTuple

from fedwear.benchmark.attempt import WearModels
from fedwear.benchmark.folds import PartitionedFold
from fedwear.benchmark.plan import BenchmarkPlan
from fedwear.benchmark.results import CurvePoint, NewSite, SiteWorth, Studies
from fedwear.parallel import in_parallel
from fedwear_client.learning.personalisation import adapt, personalise
from fedwear_client.learning.selection import select
from fedwear_client.learning.strategy import LocalStrategy, Pool
from fedwear_common.arrays import Arrays
from fedwear_common.data.folds import as_shown
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.estimate import estimate
from fedwear_common.models.model import Model
from fedwear_common.progress import Progress
from fedwear_common.task.task import Task

SHARES = (0.1, 0.2, 0.3, 0.5)
Study = Callable[[BenchmarkPlan, int | None, Progress], Studies]
"""Given the plan, the most processes to use, and where to report progress."""


class _Tried(NamedTuple):
    """A local strategy's errors in one fold, and the number of readings that it trained on."""

    strategy: str
    share: float
    seed: int
    errors_um: list[float]
    readings: int


def readings(plan: BenchmarkPlan, jobs: int | None, progress: Progress, shares: Sequence[float] = SHARES) -> Studies:
    """Each local strategy at several shares of the readings. Every site follows it."""
    choices = [LocalStrategy(strategy=name, share=share) for name in ("active", "random") for share in shares]
    choices.append(LocalStrategy(share=1))
    errors_um: dict[tuple[str, float], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    used: dict[tuple[str, float], list[int]] = defaultdict(list)
    work = partial(_try_strategies, plan, choices)
    for tried in chain(*in_parallel(work, plan.folds, jobs=jobs, activity="Fewer readings", progress=progress)):
        errors_um[tried.strategy, tried.share][tried.seed] += tried.errors_um
        used[tried.strategy, tried.share].append(tried.readings)
    points = (
        CurvePoint(
            strategy=name,
            share=share,
            readings=fmean(used[name, share]),
            mae_um=fmean(map(fmean, by_seed.values())),
            by_seed={seed: fmean(each) for seed, each in by_seed.items()},
        )
        for (name, share), by_seed in errors_um.items()
    )
    return Studies(readings=tuple(points))


def _try_strategies(
    plan: BenchmarkPlan, choices: Sequence[LocalStrategy], fold: PartitionedFold, progress: Progress
) -> list[_Tried]:
    trial, tried = WearModels(fold, progress, plan.evaluation.policy), []
    for task, choice in product(_seeded_tasks(plan), choices):
        strategy = choice.model_copy(update={"seed": task.seed if choice.readings == "random" else 0})
        outcome = trial.federated(task, strategy)
        selected = {site.name: select(site, strategy, within_tools=bool(task.privacy.noise)) for site in fold.sites}
        used = sum(len(Pool(site)) for site in selected.values())
        adapted_um = []
        for home, _ in fold.homes():
            adapted = _adapted(outcome.model, selected[home.name], outcome.kept[home.name])
            adapted_um += _errors_um(plan, adapted, *fold.tests(home))
        shared_um = _errors_um(plan, outcome.model, fold.test)
        tried.append(_Tried(choice.strategy, choice.share, task.seed, shared_um, used))
        tried.append(_Tried(choice.transferring().strategy, choice.share, task.seed, adapted_um, used))
    return tried


def sites(plan: BenchmarkPlan, jobs: int | None, progress: Progress) -> Studies:
    """What each site adds: the error on everybody else's tools, with the site in the federation and without it."""
    with_it: dict[str, list[float]] = defaultdict(list)
    without_it: dict[str, list[float]] = defaultdict(list)
    by_fold = in_parallel(
        partial(_leave_sites_out, plan), plan.folds, jobs=jobs, activity="Each site left out", progress=progress
    )
    for name, with_um, without_um in chain(*by_fold):
        with_it[name] += with_um
        without_it[name] += without_um
    worths = (
        SiteWorth(site=site.name, with_um=fmean(with_it[site.name]), without_um=fmean(without_it[site.name]))
        for site in plan.sites
        if with_it[site.name]
    )
    return Studies(sites=tuple(worths))


def _leave_sites_out(
    plan: BenchmarkPlan, fold: PartitionedFold, progress: Progress
) -> list[tuple[str, list[float], list[float]]]:
    """Each site's name, with the errors on the other sites' test tools with it and without it."""
    trials, found = {}, []
    for task, site in product(_seeded_tasks(plan), fold.sites):
        others = _without(fold, site)
        if Pool(others.pooled) and others.homes():
            fewer = WearModels(others, progress, plan.evaluation.policy)
            policy = fewer.federated(task).policy  # both under the same, if one site fewer is too few
            if policy not in trials:
                trials[policy] = WearModels(fold, progress, policy)
            with_um, without_um = (_errors_in_use_um(plan, trial, task, others) for trial in (trials[policy], fewer))
            found.append((site.name, with_um, without_um))
    return found


def new_site(plan: BenchmarkPlan, jobs: int | None, progress: Progress) -> Studies:
    """Each site in turn comes late, with one measured tool, to the model of the others. It is tested on the rest."""
    whole = plan.folds[0]
    if plan.evaluation.split != "fixed":
        whole = replace(whole, sites=tuple(plan.sites), pooled=plan.dataset)
    errors_um: dict[str, list[float]] = defaultdict(list)
    work = partial(_come_late, plan, whole)
    for kind, each_um in chain(*in_parallel(work, whole.sites, jobs=jobs, activity="A new site", progress=progress)):
        errors_um[f"{kind}_um"] += each_um
    found = NewSite(**{name: fmean(each) for name, each in errors_um.items()}) if errors_um["alone_um"] else None
    return Studies(new_site=found)


def _come_late(
    plan: BenchmarkPlan, whole: PartitionedFold, site: Site, progress: Progress
) -> list[tuple[str, list[float]]]:
    """The errors of each kind of model, with each of the site's tools in turn as its only measured one."""
    trial, found = WearModels(_without(whole, site), progress, plan.evaluation.policy), []
    tools = Pool(site).tools if Pool(trial.fold.pooled) else ()
    for task, tool in product(_seeded_tasks(plan), tools):
        rest = site.with_tools(as_shown(other, whole.readings_every) for other in tools if other is not tool)
        measured, test = site.with_tools([tool]), whole.test if plan.evaluation.split == "fixed" else rest
        shared = trial.federated(task).model
        adapted = personalise(shared, measured, train_own=partial(trial.alone, task)).model
        for kind, model in (("alone", trial.alone(task, measured)), ("shared", shared), ("transfer", adapted)):
            found.append((kind, _errors_um(plan, model, test)))
    return found


STUDIES: dict[str, Study] = {"readings": readings, "sites": sites, "new-site": new_site}


def choose_studies(names: Sequence[str]) -> list[Study]:
    """The named studies, in their usual order."""
    if unknown := [name for name in names if name not in STUDIES]:
        remedy = f"Choose from {', '.join(STUDIES)}."
        raise UserError(*(Problem("--study", f"there is no study '{name}'", remedy) for name in unknown))
    return [study for name, study in STUDIES.items() if name in names]


def run_studies(plan: BenchmarkPlan, studies: Sequence[Study], jobs: int | None, progress: Progress) -> Studies:
    """Run them, and gather their findings."""
    found = (study(plan, jobs, progress) for study in studies)
    return Studies(**{name: getattr(each, name) for each in found for name in each.model_fields_set})


def _seeded_tasks(plan: BenchmarkPlan) -> Iterator[Task]:
    return (plan.tasks[0].model_copy(update={"seed": seed}) for seed in plan.evaluation.seeds)


def _adapted(shared: Model, site: Site, kept: Arrays) -> Model:
    return adapt(shared, site, kept=kept).model if Pool(site) else shared


def _errors_in_use_um(plan: BenchmarkPlan, trial: WearModels, task: Task, tested: PartitionedFold) -> list[float]:
    """Those of each site's model on its own tools in `tested`, and under a fixed split those of the delivered model."""
    if tested.owners is None:
        return _errors_um(plan, trial.federated(task).model, tested.test)
    return [
        error_um
        for home, _ in tested.homes()
        for error_um in _errors_um(plan, trial.personalised(task, home), *tested.tests(home))
    ]


def _without(fold: PartitionedFold, absent: Site) -> PartitionedFold:
    others = tuple(site for site in fold.sites if site.name != absent.name)
    return replace(fold, sites=others, pooled=fold.pooled.with_tools(tool for site in others for tool in site.tools))


def _errors_um(plan: BenchmarkPlan, model: Model, test: Site) -> list[float]:
    """For each cut of the test tools that has a reading, hidden or not."""
    names = {tool.name for tool in test.tools}
    truth = {(tool.name, cut.number): cut.wear_um for tool, cut in plan.dataset.cuts() if tool.name in names}
    estimates = estimate(model, test)
    return [abs(each.wear_um - um) for each in estimates if (um := truth[each.tool, each.cut]) is not None]
