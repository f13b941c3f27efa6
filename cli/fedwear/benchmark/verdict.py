"""The figures in plain words. A difference is called real only where its range over resampled tools excludes zero."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fedwear.benchmark.attempt import CLOSED_FORM, NO_MODEL
from fedwear.benchmark.methods import METHODS, family
from fedwear.benchmark.results import BenchmarkResults, Comparison, WearScore
from fedwear.evaluation.evidence import Finding
from fedwear_common.task.task import Task

SAME_UM = 0.1
"""Far below what a microscope resolves."""
SAME_SHARE = 0.02
"""Of the rival's error: a difference that no shop would notice, however sure it is."""
FAIR_COVERAGE = (0.82, 0.97)


@dataclass(frozen=True)
class Wording:
    """What a comparison means when the first entrant is better, worse, the same, or not clearly any of these."""

    better: str
    worse: str
    same: str
    unclear: str


FEDERATION = Wording(
    "Working together helped.",
    "Working together did not help: the sites' own models were better.",
    "Working together made no difference.",
    "These tools do not show that working together helped.",
)
POOLING = Wording(
    "Federation did better than pooling the data.",
    "Keeping the data at the sites cost accuracy.",
    "Keeping the data at the sites cost nothing.",
    "These tools show no clear cost of keeping the data at the sites.",
)
SENSORS = Wording(
    "The sensors helped.",
    "The sensors did not help: tool age and cutting conditions alone were better.",
    "The sensors made no difference.",
    "These tools do not show that the sensors helped.",
)
PERSONALISING = Wording(
    "Personalising helped.",
    "Personalising made the shared model worse.",
    "Personalising made no difference.",
    "These tools show no clear effect of personalising.",
)
OFF_THE_SHELF = Wording(
    "The model beat an off-the-shelf one that had all sites' data.",
    "An off-the-shelf model that had all sites' data did better.",
    "The model did as well as an off-the-shelf one that had all sites' data.",
    "These tools show no clear difference from an off-the-shelf model that had all sites' data.",
)
RULES = Wording(
    "The model beat the trivial rules.",
    "A trivial rule beat the model.",
    "The model did no better than a trivial rule.",
    "These tools do not show that the model beats a trivial rule.",
)


def verdict(results: BenchmarkResults) -> Iterator[Finding]:
    """Of the first task's lead, and of how the other tasks differ from it."""
    lead = results.lead
    yield _accuracy(results, lead)
    own = {each.rival.method: each for each in results.comparisons if each.entrant.task == lead.task}
    if "local" in own:
        yield _judge(results, own["local"], FEDERATION, _sites_better_alone(results, lead))
    if "personalised" in own:
        yield _judge(results, _reversed(own["personalised"]), PERSONALISING)
    if "federated" in own:
        yield _judge(results, own["federated"], PERSONALISING)
    if "centralized" in own:
        yield _judge(results, own["centralized"], POOLING)
    # no-sensor has all sites' data and no noise, so only a model that has both differs from it by its sensors.
    like_for_like = family(lead.method) != "local" and results.tasks[0].privacy.noise is None
    if "no-sensor" in own and results.dataset.has_sensors and like_for_like:
        yield _judge(results, own["no-sensor"], SENSORS)
    if "off-the-shelf" in own:
        yield _judge(results, own["off-the-shelf"], OFF_THE_SHELF)
    if trivial := [each for name, each in own.items() if METHODS[name].trivial]:
        yield _judge(results, min(trivial, key=lambda each: each.rival_mae_um), RULES)
    yield _intervals(lead)
    for each in results.comparisons:
        if each.rival.task not in (None, each.entrant.task):
            outcomes = ("did better than", "did worse than", "did the same as", "did not clearly differ from")
            wording = Wording(*(f"Task {each.entrant.task} {outcome} {each.rival.task}." for outcome in outcomes))
            yield _judge(results, each, wording)


def task_notices(tasks: Iterable[Task]) -> Iterator[str]:
    """What a reader must know about these tasks before trusting their figures."""
    for task in tasks:
        if task.training.context == "paper" and task.model != CLOSED_FORM:
            yield (
                f"Task {task.name} follows the paper: its model was told the true wear type of the very cut that it "
                "estimates, and the latest revealed reading. A shop knows the wear type only by measuring, so these "
                "errors flatter the model. Judge them against last-reading."
            )


def notices(results: BenchmarkResults) -> Iterator[str]:
    """What a reader must know before trusting any figure."""
    yield from task_notices(results.tasks)
    for score in results.scores:
        if cuts := score.statuses.get(NO_MODEL):
            yield (
                f"For {cuts} of its cuts, {results.label(score)} had no other tool to learn from. Its tables then "
                "count the latest reading, or half of the wear limit; the verdict leaves those cuts out."
            )


def sharing_lines(results: BenchmarkResults) -> Iterator[str]:
    """For each task, what its federated runs shared at which level. Folds may differ, since each lacks a tool."""
    for task in results.tasks:
        accounts = next((each.sharing for each in results.training if each.task == task.name and each.sharing), {})
        runs, of_task = sum(accounts.values()), f" of task {task.name}" if len(results.tasks) > 1 else ""
        for account, count in accounts.items():
            yield f"{f'In {count} of {runs} runs' if count < runs else 'In every run'}{of_task}: {account}"


def site_gains(results: BenchmarkResults) -> dict[str, tuple[float, float]]:
    """Each site's error alone, and after joining: personalised if that was run, or else federated."""
    errors_um: dict[str, dict[str, float]] = defaultdict(dict)
    for score in results.scores:
        method, _, owner = score.method.partition(":")
        if score.task == results.tasks[0].name:
            for site in results.dataset.sites:
                if owner in ("", site.name) and site.name in score.by_site:
                    errors_um[site.name][method] = score.by_site[site.name].mae_um
                elif owner in ("", site.name) and results.evaluation.split == "fixed" and results.evaluation.partition:
                    errors_um[site.name][method] = score.mae_um
    return {
        site: (own["local"], own["personalised" if "personalised" in own else "federated"])
        for site, own in errors_um.items()
        if "local" in own and own.keys() & {"personalised", "federated"}
    }


def _reversed(comparison: Comparison) -> Comparison:
    gain_range_um = comparison.gain_range_um
    return Comparison(
        entrant=comparison.rival,
        rival=comparison.entrant,
        mae_um=comparison.rival_mae_um,
        rival_mae_um=comparison.mae_um,
        gain_range_um=gain_range_um and (-gain_range_um[1], -gain_range_um[0]),
        tools=comparison.tools,
        tools_better=comparison.tools - comparison.tools_better,
    )


def _accuracy(results: BenchmarkResults, lead: WearScore) -> Finding:
    headline = f"On tools it never saw, {results.label(lead)} was off by {lead.mae_um:.1f} µm on average."
    limit_um = results.dataset.wear_limit_um
    worst = max(lead.by_tool, key=lambda tool: lead.by_tool[tool].mae_um)
    detail = f"The worst tool, {worst}, was off by {lead.by_tool[worst].mae_um:.1f} µm."
    if results.evaluation.partition:  # else each site has its own limit
        detail = f"That is {lead.mae_um / limit_um:.0%} of the wear limit of {limit_um:g} µm. {detail}"
    if lead.mae_range_um:
        low_um, high_um = lead.mae_range_um
        detail += f" For tools like these, the average probably lies between {low_um:.1f} and {high_um:.1f} µm."
    return Finding(tone="neutral", headline=headline, detail=detail)


def _judge(results: BenchmarkResults, comparison: Comparison, wording: Wording, remark: str = "") -> Finding:
    own, rival = results.label(comparison.entrant), results.label(comparison.rival)
    detail = f"The error was {comparison.mae_um:.1f} µm for {own} and {comparison.rival_mae_um:.1f} µm for {rival}"
    if comparison.rival.method == "local" and results.evaluation.split == "fixed" and results.evaluation.partition:
        detail += ", averaged over the sites"
    gain_um = comparison.rival_mae_um - comparison.mae_um
    if max(map(abs, (gain_um, *(comparison.gain_range_um or ())))) < max(SAME_UM, SAME_SHARE * comparison.rival_mae_um):
        return Finding(tone="good" if wording is POOLING else "neutral", headline=wording.same, detail=f"{detail}.")

    detail += f"; {own} was better on {comparison.tools_better} of {comparison.tools} tools."
    if comparison.gain_range_um is None:
        return Finding(tone="neutral", headline=wording.unclear, detail=f"{detail} That is too few to tell.{remark}")
    low_um, high_um = comparison.gain_range_um
    if low_um > 0:
        detail += f" The gain is probably {low_um:.1f} to {high_um:.1f} µm."
        return Finding(tone="good", headline=wording.better, detail=detail + remark)
    if high_um < 0:
        detail += f" The loss is probably {-high_um:.1f} to {-low_um:.1f} µm."
        return Finding(tone="bad", headline=wording.worse, detail=detail + remark)
    detail += f" Other tools could show anything from a loss of {abs(low_um):.1f} to a gain of {high_um:.1f} µm."
    return Finding(tone="neutral", headline=wording.unclear, detail=detail + remark)


def _sites_better_alone(results: BenchmarkResults, lead: WearScore) -> str:
    sites = []
    for score in results.scores:
        if score.task == lead.task and family(score.method) == "local":
            if owner := score.method.partition(":")[2]:
                pairs = {owner: (score.mae_um, lead.mae_um)}
            else:
                pairs = {site: (own.mae_um, lead.by_site[site].mae_um) for site, own in score.by_site.items()}
            sites += [site for site, (own_um, lead_um) in pairs.items() if own_um < lead_um - SAME_UM]
    if not sites:
        return ""
    where = ", ".join(sites) if len(sites) <= 5 else f"{len(sites)} of {len(results.dataset.sites)}"
    return f" Sites whose own model had the lower error: {where}."


def _intervals(lead: WearScore) -> Finding:
    detail = (
        f"The 90% intervals held {lead.coverage:.0%} of the readings, and were {lead.width_um:.0f} µm wide on average."
    )
    if lead.coverage < FAIR_COVERAGE[0]:
        return Finding(tone="bad", headline="The intervals were too narrow to rely on.", detail=detail)
    if lead.coverage > FAIR_COVERAGE[1]:
        return Finding(tone="neutral", headline="The intervals were wider than they needed to be.", detail=detail)
    return Finding(tone="good", headline="The intervals held about as often as they claim.", detail=detail)
