"""For each tool type and job, the number to type into the controller's tool-life counter.

It needs no model and no recording: only the lives so far, whether they ended or are censored.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import fdtrc

from fedwear_client.machining.parameters import physics_of
from fedwear_client.store.wording import label_of
from fedwear_common.arrays import Array, thinned
from fedwear_common.data.names import natural_key
from fedwear_common.data.site import Costs, Cut, Site, Tool
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import History, histories, row_slices
from fedwear_common.history.scale import Scale
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.life.costs import best_counter, lives_with
from fedwear_common.models.life.fit import KnownLife, LawFit, fit_law, require_ages, usual_cut, with_telling_lives
from fedwear_common.models.life.law import job_of
from fedwear_common.models.survey import VALUES
from fedwear_common.progress import Progress, reporting, silent
from fedwear_common.task.task import Inputs, Task

Unit = Literal["min", "cuts", "parts"]
MACHINES_DIFFER_BY, MACHINES_P_VALUE = 0.1, 0.01
"""A job has a counter for each machine where their lives differ by more than this share, and not by chance."""
TRIAL_STEP = 1.1
"""Where no tool has reached its end, the counter is raised by this factor over the usual change."""
CURVE_POINTS = 60


class SurvivalCurve(NamedTuple):
    """The share of tools that last beyond each age."""

    ages: tuple[float, ...]
    shares: tuple[float, ...]


@dataclass(frozen=True)
class JobCounter:
    """One job's counter, in `unit`. `machine` is None where it holds for all that run the job.

    Its tools are counted by how they left; one whose readings reached the limit is `worn`. Nine lives in ten lie from
    `low_life` to `high_life`. Lives and all that follows from them are None where no tool is known to have come near
    its end. Under the counter the share `late` of tools would reach their end, and `late_so_far` did. It would take
    `more_tools` for the same work than so far, as a share, and save the share `saving` of their cost, late changes
    included.
    """

    tool_type: str | None
    tool_number: int | None
    job: str
    machine: str | None
    unit: Unit
    change_at: float
    worn: int
    broken: int
    early: int
    in_service: int
    changed_at_so_far: float | None
    observed: SurvivalCurve
    median_life: float | None = None
    low_life: float | None = None
    high_life: float | None = None
    fitted: SurvivalCurve | None = None
    life_used: float | None = None
    late: float | None = None
    late_so_far: float | None = None
    more_tools: float | None = None
    saving: float | None = None

    @property
    def name(self) -> str:
        """The tool, the job and the machine, as far as they are known."""
        number = "" if self.tool_number is None else f"T{self.tool_number}"
        tool = " ".join(dict.fromkeys(filter(None, (number, self.tool_type))))
        return ", ".join(filter(None, (tool, self.job, self.machine and f"on {self.machine}"))) or "All tools"

    @property
    def lives_behind(self) -> str:
        """How many tools it rests on, by how they left."""
        counts = {"worn": self.worn, "broken": self.broken, "changed early": self.early, "in service": self.in_service}
        return ", ".join(f"{count} {name}" for name, count in counts.items() if count)

    @property
    def effect(self) -> str:
        """What it would change, as a sentence."""
        if self.late is None:
            return (
                "No tool has reached its end yet, so this is a tenth more than so far. Look at the edges at that age."
            )
        expected = f"About {self.late:.0%} of tools would reach their end"
        if self.saving is None or self.more_tools is None:
            return f"{expected}."
        tools = f"{abs(self.more_tools):.0%} {'more' if self.more_tools > 0 else 'fewer'} tools"
        cost = f"{abs(self.saving):.0%} {'less' if self.saving >= 0 else 'more'}"
        return f"{expected}, against {self.late_so_far:.0%} so far. It would take {tools}, and cost {cost} in all."


def counters(site: Site, progress: Progress = silent) -> list[JobCounter]:
    """One for each job that has a finished tool, in natural order. Where none has, measured tools stand in."""
    site = with_telling_lives(site)
    if not any(tool.end_reason or tool.latest_measured for tool in site.tools):
        cause = "no tool has been changed or measured yet, so no life is known"
        raise UserError(Problem(site.name, cause, "Give finished tools an end_reason, or enter readings."))
    inputs = _inputs(site)
    tools = _centred([each for each in histories(Task(inputs=inputs), site, progress) if each.age_is_known])
    if not tools:
        raise UserError(Problem(site.name, "no tool's age is known", "Give prior_time_min for tools that were used."))
    require_ages(site, tools)
    cuts = [usual_cut(history.tool) for history in tools]
    keys = _by_machine_where_they_differ(
        tools, [job_of(h.tool, replace(c, machine=None)) for h, c in zip(tools, cuts, strict=True)], cuts
    )
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    fit = fit_law(tools, [physics_of(name) for name in inputs.numbers], jobs=[numbers[key] for key in keys])

    places = defaultdict(list)
    for place, (key, life) in enumerate(zip(keys, fit.lives, strict=True)):
        if life:
            places[key].append(place)
    unit: Unit = "min" if inputs.age_unit == "min" else site.cut_unit
    found, has_finished = [], any(map(_is_finished, tools))
    for key, own in reporting([*places.items()], "Setting counters", progress):
        job = _CountedJob([tools[place] for place in own], [life for place in own if (life := fit.lives[place])])
        if job.finished or not has_finished:
            counter = job.counter(cuts[own[0]], key[1], unit)
            found.append(job.with_lives(counter, fit, numbers[key], site.costs))
    return sorted(found, key=lambda each: natural_key(each.name))


def _inputs(site: Site) -> Inputs:
    """The site's conditions without its signals. Machines are told apart job by job, and not by one factor."""
    own = with_inputs(Task(), replace(site, features=(), channels=())).given_inputs
    return Inputs(
        age_unit="cuts" if site.cut_unit == "parts" else own.age_unit,
        numbers=own.numbers,
        categories=tuple(each for each in own.categories if each.name != "machine"),
    )


def _centred(tools: Sequence[History]) -> list[History]:
    if not tools:
        return []
    numbers = np.vstack([history.numbers for history in tools])
    scale = Scale.of_counts(VALUES, VALUES.count(numbers))
    shares = np.nan_to_num(np.array([history.categories[0] for history in tools])).mean(axis=0)
    categories = np.vstack([history.categories for history in tools])
    conditions = np.nan_to_num(np.hstack([scale.distance(numbers), categories - shares]))
    by_tool = zip(tools, row_slices([*map(len, tools)]), strict=True)
    return [replace(each, conditions=conditions[rows]) for each, rows in by_tool]


def _by_machine_where_they_differ(
    tools: Sequence[History], jobs: Sequence[int], cuts: Sequence[Cut]
) -> list[tuple[int, str | None]]:
    log_lives: dict[int, dict[str | None, list[float]]] = defaultdict(lambda: defaultdict(list))
    for history, job, cut in zip(tools, jobs, cuts, strict=True):
        if (life := history.known_life()) and history.end != "broken":
            log_lives[job][cut.machine].append(np.log(life))
    split = {job for job, by_machine in log_lives.items() if _differ([*map(np.array, by_machine.values())])}
    return [(job, cut.machine if job in split else None) for job, cut in zip(jobs, cuts, strict=True)]


def _differ(groups: Sequence[Array]) -> bool:
    """By a one-way analysis of variance."""
    means, sizes = np.array([each.mean() for each in groups]), np.array([len(each) for each in groups])
    between_degrees, within_degrees = len(groups) - 1, sizes.sum() - len(groups)
    if not between_degrees or within_degrees < 2 or np.ptp(means) < np.log1p(MACHINES_DIFFER_BY):
        return False
    between = sizes @ (means - np.average(means, weights=sizes)) ** 2 / between_degrees
    within = sum(len(each) * each.var() for each in groups) / within_degrees
    return bool(fdtrc(between_degrees, within_degrees, between / max(within, 1e-12)) < MACHINES_P_VALUE)


@dataclass(frozen=True)
class _CountedJob:
    """The tools of one counter, each with what is known of its life."""

    tools: Sequence[History]
    lives: Sequence[KnownLife]

    @cached_property
    def finished(self) -> list[History]:
        return [*filter(_is_finished, self.tools)]

    def counter(self, cut: Cut, machine: str | None, unit: Unit) -> JobCounter:
        """From the counts alone."""
        tool, ends = self.tools[0].tool, Counter(map(_end_of, self.tools))
        changed_at = float(np.median([each.age[-1] for each in self.finished or self.tools]))
        ended = [*map(_ended_at, self.tools)]
        ages = [life or history.age[-1] for life, history in zip(ended, self.tools, strict=True)]
        return JobCounter(
            tool_type=tool.tool_type,
            tool_number=tool.tool_number,
            job=", ".join(_words(tool, cut)),
            machine=machine,
            unit=unit,
            change_at=_setting(TRIAL_STEP * changed_at, unit),
            worn=ends["worn"],
            broken=ends["broken"],
            early=ends["early"],
            in_service=ends[None],
            changed_at_so_far=_rounded(changed_at) if self.finished else None,
            observed=kaplan_meier(np.array(ages), np.array([life is not None for life in ended])),
        )

    def with_lives(self, counter: JobCounter, fit: LawFit, number: int, costs: Costs) -> JobCounter:
        """With all that follows from the job's distribution of lives, if any of its tools tells that."""
        if all(life.is_censored for life in self.lives):
            return counter
        law, conditions = fit.law, np.mean([history.conditions.mean(axis=0) for history in self.tools], axis=0)
        row = int(np.searchsorted(law.jobs.numbers[:-1], number))
        median = float(law.shape.exposure_at(law.jobs.limits_um[row]) / law.pace(conditions, row))
        scatter = float(f"{law.scatter(conditions, np.array(row)):.2g}")
        lives, change_at = lives_with(scatter), _setting(median * best_counter(scatter, costs).share, counter.unit)
        late, used = float(lives.chance_within(change_at / median)), float(lives.expected_use(change_at / median))
        _, low, high = median * lives.quantiles()
        ages = np.linspace(0, max(min(1.1 * high, 2.5 * median), counter.observed.ages[-1]), CURVE_POINTS)
        counter = replace(
            counter,
            change_at=change_at,
            median_life=_rounded(median),
            low_life=_rounded(low),
            high_life=_rounded(high),
            fitted=SurvivalCurve(
                tuple(map(_rounded, ages.tolist())), tuple((1 - lives.chance_within(ages / median)).round(3).tolist())
            ),
            life_used=round(used, 3),
            late=round(late, 3),
        )
        if not self.finished:
            return counter
        late_so_far = float(np.mean([_ended_at(history) is not None for history in self.finished]))
        work_so_far = float(np.mean([history.known_life() or history.age[-1] for history in self.finished]))
        tools = work_so_far / (used * median)
        cost = tools * (1 + costs.late_change * late) / (1 + costs.late_change * late_so_far)
        return replace(
            counter, late_so_far=round(late_so_far, 3), more_tools=round(tools - 1, 3), saving=round(1 - cost, 3)
        )


def kaplan_meier(ages: Array, has_ended: Array) -> SurvivalCurve:
    """The product-limit estimate, from age 0 on. A tool that has not ended is censored at its age.

    >>> kaplan_meier(np.array([1, 2, 3, 4]), np.array([True, False, True, False]))
    SurvivalCurve(ages=(0.0, 1.0, 2.0, 3.0, 4.0), shares=(1.0, 0.75, 0.75, 0.375, 0.375))
    """
    steps, places, leaving = np.unique(ages, return_inverse=True, return_counts=True)
    at_risk = len(ages) - np.cumsum(leaving) + leaving
    shares = np.cumprod(1 - np.bincount(places, has_ended) / at_risk)
    kept = np.arange(len(steps))[::-1][thinned(len(steps), CURVE_POINTS)][::-1]
    return SurvivalCurve((0.0, *map(_rounded, steps[kept].tolist())), (1.0, *shares[kept].round(4).tolist()))


def _is_finished(history: History) -> bool:
    return _end_of(history) is not None


def _ended_at(history: History) -> float | None:
    """A used tool that was past its limit at its first reading had ended by its last cut."""
    return history.known_life() or (float(history.age[-1]) if history.tool.reaches(history.limit_um) else None)


def _end_of(history: History) -> str | None:
    return "worn" if history.tool.reaches(history.limit_um) else history.end


def _words(tool: Tool, cut: Cut) -> Iterator[str]:
    sizes = {"Ø{:g} mm": tool.diameter_mm, "R{:g} mm": tool.corner_radius_mm, "{} teeth": tool.teeth}
    yield from (words.format(size) for words, size in sizes.items() if size)
    if cut.program:
        yield cut.program.name
    for name, value in cut.parameters.items():
        label, unit = label_of(name)
        yield value if isinstance(value, str) else f"{label} {value:g} {unit}".rstrip()


def _setting(age: float, unit: Unit) -> float:
    return _rounded(age, digits=3) if unit == "min" else max(int(age), 1)


def _rounded(value: float, digits: int = 4) -> float:
    return float(f"{value:.{digits}g}")
