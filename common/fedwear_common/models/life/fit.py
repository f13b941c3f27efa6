"""Fitting the wear law to a site's tools: to their readings, to their changes, or to both.

The shape of wear comes from the readings, with each tool's age taken as a share of its own life. The pace comes from
the lives: those that ended, those that a last reading lets one extrapolate, and those that are censored.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.data.folds import sample_of
from fedwear_common.data.readings import is_impossibly_low
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import History, like_cuts
from fedwear_common.models.life.law import Jobs, Role, WearLaw, job_of
from fedwear_common.models.life.shape import Readings, WearShape
from fedwear_common.models.life.survival import LogLives, SurvivalFit, SurvivalPrior, fit_survival

INDEPENDENT_READINGS = 8
"""Neighbouring readings stray from a curve together, so those of one tool count as no more than this."""
EXTRAPOLATION_SD = 0.7
"""Of the logarithm of an extrapolated life, over the logarithm of the share of life that had been used."""
RUN_IN = 0.1
"""A reading that points to a smaller share of life tells no pace."""
MOST_SHAPING_TOOLS = 500
"""The shape has nine pieces, so further tools would add nothing but time."""
ASSUMED_SCATTER = 0.2
WELL_WORN, BREAKING_SHARE, FEWEST_BREAKAGES = 0.5, 1 / 3, 2
"""Readings win no life where this share of the tools, and so many, broke between that share of their limit and all."""
CLEAR_LIVES, CLEAR_DEVIATIONS = 12, 4.0
"""What it takes to believe that a higher speed or hardness lengthens life."""

# Standard deviations of priors, on the logarithm of life.
_INTERCEPT_SD, _CATEGORY_SD, _OTHER_NUMBERS_EFFECT = 1.5, 0.7, 0.2
_GIVEN_INTERCEPT_SD, _GIVEN_SHARE = 0.4, 0.5


class KnownLife(NamedTuple):
    """What is known of the age at which a tool reaches its limit. An extrapolated one has a `variance`."""

    age: float
    is_censored: bool = False
    variance: float = 0.0


class HeldOutPace(NamedTuple):
    """What the law would say of a tool had it not learned from it: a factor on its pace, and the scatter."""

    factor: float
    scatter: float


@dataclass(frozen=True)
class LawFit:
    """The law of all tools. `lives` and `held_out` have an entry for each; one whose age is unknown has None."""

    law: WearLaw
    lives: tuple[KnownLife | None, ...]
    held_out: tuple[HeldOutPace | None, ...]


def with_telling_lives(site: Site) -> Site:
    """The site with the tools that say something about life, if only that they lasted so far.

    A censored life counts, though it teaches no wear model. Each tool takes its turn at validating, whatever its split.
    An unmeasured tool in service has lasted so far only in a shop that notices the end of a life without measuring.
    """
    tools = [replace(tool, split=None) for tool in site.tools if tool.cuts and tool.split != "test"]
    notices_ends = any(tells_wear(site, tool) and not tool.latest_measured for tool in tools)
    return site.with_tools(tool for tool in tools if tool.latest_measured or tool.end_reason or notices_ends)


def tells_wear(site: Site, tool: Tool) -> bool:
    """Whether it has a flank reading, or left as worn or broken."""
    return tool.latest_measured is not None or site.end_of(tool) in ("worn", "broken")


def require_ages(site: Site, histories: Sequence[History]) -> None:
    """Raise UserError if no tool has cut for any time, as where a column of times was filled with zeros."""
    if not any(history.age[-1] > 0 for history in histories):
        remedy = "Give cutting_time_min, or leave it empty to count in cuts."
        raise UserError(Problem(site.name, "every tool's cutting time is 0", remedy))


def relevance(history: History) -> Array:
    """Each cut's weight, 0 without a reading. Wear far past the limit says little about when the limit is reached."""
    weights = np.nan_to_num((history.limit_um / np.maximum(history.flank_um, history.limit_um)) ** 4)
    return weights * min(1.0, INDEPENDENT_READINGS / max(weights.sum(), 1e-9))


def life_of(history: History, shape: WearShape) -> KnownLife | None:
    """The life that it had, or that its last reading points to, or else the age that it is known to have reached."""
    last_age, ended = float(history.age[-1]), history.known_life()
    if not history.age_is_known or last_age <= 0 or ended == 0:
        return None
    if ended:
        return KnownLife(ended)
    row = _telling_reading(history)
    if row is None:
        return KnownLife(last_age, is_censored=True)
    read_age = float(history.age[row])
    lasted = last_age if history.end else read_age  # nobody has vouched for a tool in service since its reading
    used = float(shape.exposure_at(history.flank_um[row]) / shape.exposure_at(history.limit_um))
    if read_age > 0 and (used >= 1 or (used > RUN_IN and read_age / used >= lasted)):
        return KnownLife(read_age / used, variance=(EXTRAPOLATION_SD * np.log(used)) ** 2)
    return KnownLife(lasted, is_censored=True) if lasted > 0 else None


def _telling_reading(history: History) -> int | None:
    """The row of the first flank reading at the limit, or else of the last one, unless that cannot be true."""
    wears_um = history.flank_um
    rows = np.flatnonzero(~np.isnan(wears_um)).tolist()
    if worn := [row for row in rows if wears_um[row] >= history.limit_um]:
        return worn[0]
    if len(rows) > 1 and not history.tool.cuts[rows[-1]].is_confirmed:
        return rows[-2] if is_impossibly_low(wears_um[rows[-1]], earlier_um=wears_um[rows[-2]]) else rows[-1]
    return rows[-1] if rows else None


def fit_law(
    histories: Sequence[History],
    roles: Sequence[Role | None],
    *,
    given: WearLaw | None = None,
    scatter: float = ASSUMED_SCATTER,
    jobs: Sequence[int] | None = None,
) -> LawFit:
    """The most probable law. `roles` has one for each of the task's numbers.

    The prior is the `given` law, or else the textbook's, and lives are expected to `scatter` so much. `jobs` numbers
    each tool's job in place of `job_of`. There must be a tool or a given law.
    """
    limits_um = [history.limit_um for history in histories]
    shape = given.shape if given else WearShape.assumed(float(np.median(limits_um)))
    knows_ages = any(history.age_is_known and life_of(history, shape) for history in histories)
    if not knows_ages:
        histories = [_dated(history, shape) for history in histories]
    shape = _shape(histories, shape)
    lives = [life_of(history, shape) for history in histories]
    places = [place for place, life in enumerate(lives) if life]
    width = len(given.coefficients) - 1 if given else histories[0].conditions.shape[1]
    tools = _Tools(
        [histories[place] for place in places],
        [life for life in lives if life],
        [_main_job(histories[place]) if jobs is None else jobs[place] for place in places],
        width,
    )
    prior = tools.prior(shape, roles, given, scatter, fallback_age=max((each.age[-1] for each in histories), default=1))
    fit, is_undecided = _physical_fit(tools, shape, prior, roles)

    log_lives = tools.design @ fit.coefficients + fit.effects
    slowest = -log_lives.max(initial=-np.inf)
    if given or not places:
        slowest = min(slowest, given.slowest if given else -fit.coefficients[0])
    job_limits_um = np.bincount(tools.rows, [each.limit_um for each in tools.histories]) / np.bincount(tools.rows)
    noticed = [history.life() is None for history in tools.histories if history.known_life()]
    law = WearLaw(
        shape=shape,
        coefficients=-fit.coefficients,
        covariance=fit.covariance,
        job_sd=fit.job_sd,
        jobs=Jobs(
            numbers=np.append(tools.numbers, 0),
            effects=np.append(-fit.effects, 0.0),
            unexplained=np.append(fit.unexplained, 1.0),
            scatters=np.append(fit.job_scatters, fit.scatter),
            limits_um=np.append(job_limits_um, shape.wear_um(1.0)),
            outlasted=np.append(tools.outlasted(), 0.0),
        ),
        slowest=float(slowest),
        is_undecided=is_undecided,
        ends_are_noticed=2 * sum(noticed) > len(noticed),
        breaks_below_limit=_often_break_below_limit(histories),
    )
    scatters = np.sqrt(fit.job_scatters[tools.rows] ** 2 + fit.held_out_variances)
    held_out = dict(zip(places, map(HeldOutPace, np.exp(-fit.held_out_shifts), scatters), strict=True))
    lives = lives if knows_ages else [None] * len(lives)
    return LawFit(law, tuple(lives), tuple(map(held_out.get, range(len(histories)))))


def _dated(history: History, shape: WearShape) -> History:
    """A tool of unknown age, made as old as its first reading and the pace up to its last one suggest."""
    first, last = int(np.argmax(~np.isnan(history.flank_um))), _telling_reading(history)
    if history.age_is_known or last is None:
        return history
    (start, end), span = shape.exposure_at(history.flank_um[[first, last]]), history.age[last] - history.age[first]
    if span <= 0 or end - start < RUN_IN * shape.exposure_at(history.limit_um):
        return history
    unseen = max(start * span / (end - start) - history.age[first], 0)
    return replace(history, age=history.age + unseen, age_is_known=True)


def _shape(histories: Sequence[History], prior: WearShape) -> WearShape:
    """The shape and the extrapolated lives depend on each other, so each is found twice."""
    measured = [history for history in histories if history.tool.latest_measured]
    drawn = sample_of((history.tool.name for history in measured), MOST_SHAPING_TOOLS)
    measured = [history for history in measured if history.tool.name in drawn]
    ended = [history for history in measured if history.known_life()]
    if 2 * sum(map(_broke_early, ended)) <= len(ended):  # breakage is then no part of how tools wear here
        measured = [replace(history, end=None) if _broke_early(history) else history for history in measured]
    shape = prior
    for _ in range(2):
        known = ((history, life_of(history, shape)) for history in measured)
        tools = [(history, _readings(history, life, shape)) for history, life in known if life and not life.is_censored]
        shape = prior.fitted([readings for _, readings in tools])
    return shape.with_diffusion_of([readings for _, readings in tools], [history.limit_um for history, _ in tools])


def _broke_early(history: History) -> bool:
    return history.end == "broken" and history.life() is None


def _often_break_below_limit(histories: Sequence[History]) -> bool:
    """A tool that broke with little wear met with an accident, which an earlier change would not have prevented."""
    ended = [history for history in histories if history.tool.latest_measured and history.known_life()]
    broken = sum(_broke_early(each) and np.nanmax(each.flank_um) > WELL_WORN * each.limit_um for each in ended)
    return bool(broken >= max(FEWEST_BREAKAGES, BREAKING_SHARE * len(ended)))


def _readings(history: History, life: KnownLife, shape: WearShape) -> Readings:
    """A tool whose life is only extrapolated counts less, since its readings lie on the curve by that very step."""
    weight = relevance(history) / (1 + life.variance / 0.1**2)
    exposure = history.age / life.age * shape.exposure_at(history.limit_um)
    return Readings(exposure[weight > 0], history.wear_um[weight > 0], weight[weight > 0])


def usual_cut(tool: Tool) -> Cut:
    """One of those on the job that the tool did most."""
    firsts, runs = like_cuts(tool)
    jobs = [job_of(tool, cut) for cut in firsts]
    ((usual, _),) = Counter(jobs[run] for run in runs.tolist()).most_common(1)
    return firsts[jobs.index(usual)]


def _main_job(history: History) -> int:
    return job_of(history.tool, usual_cut(history.tool))


class _Tools:
    """The tools with a life, grouped by job. A job's conditions are the mean over its tools' cutting time."""

    def __init__(self, histories: list[History], lives: list[KnownLife], jobs: Sequence[int], width: int) -> None:
        self.histories, self._lives = histories, lives
        self.numbers, self.rows = np.unique(np.array(jobs, dtype=np.int64), return_inverse=True)
        self._shares = [each.running.steps(each.age) / each.age[-1] for each in histories]
        self.design = np.zeros((len(self.numbers), 1 + width))
        for row, history, shares in zip(self.rows, histories, self._shares, strict=True):
            self.design[row, 0] += 1
            self.design[row, 1:] += shares @ history.conditions
        self.design /= self.design[:, :1]

    def lives(self, shape: WearShape, coefficients: Array | None = None) -> LogLives:
        """As ages per unit of exposure. With `coefficients`, as if each tool had run at its job's mean conditions."""
        age, is_censored, variance = np.reshape(self._lives, (-1, 3)).T
        log_life = np.log(age / shape.exposure_at(np.array([each.limit_um for each in self.histories])))
        for place, history in enumerate(self.histories if coefficients is not None else ()):
            differences = self.design[self.rows[place], 1:] - history.conditions
            log_life[place] += np.log(self._shares[place] @ np.exp(np.clip(differences @ coefficients[1:], -9, 9)))  # type: ignore[index]
        return LogLives(
            log_life, is_censored > 0, variance, self.rows, np.array([*map(_broke_early, self.histories)], bool)
        )

    def outlasted(self) -> Array:
        """For each job, the lower bound that censored lives alone give. A symmetric posterior cannot hold it."""
        by_job: list[list[KnownLife]] = [[] for _ in self.numbers]
        for row, life in zip(self.rows, self._lives, strict=True):
            by_job[row].append(life)
        bounds = np.zeros(len(by_job))
        for row, lives in enumerate(by_job):
            if len(lives) > 1 and all(life.is_censored for life in lives):
                bounds[row] = sorted(life.age for life in lives)[-2]
        return bounds

    @property
    def have_varied_conditions(self) -> bool:
        """Whether any cut ran under other conditions than its job's."""
        pairs = zip(self.histories, self.design[self.rows, 1:], strict=True)
        return any(np.abs(history.conditions - job).max(initial=0) > 0.01 for history, job in pairs)

    def prior(
        self, shape: WearShape, roles: Sequence[Role | None], given: WearLaw | None, scatter: float, fallback_age: float
    ) -> SurvivalPrior:
        """Numbers of one role, such as a cutting and a spindle speed, share its exponent."""
        width = self.design.shape[1] - 1
        spreads = self.design[:, 1:].std(axis=0) if len(self.design) else np.zeros(width)
        means, sds = np.zeros(width), np.full(width, _CATEGORY_SD)
        # In a narrow series of trials a condition can stand for more than its physics, as chatter does.
        per_scatter = np.zeros(width)
        for column, role in enumerate(roles):
            known = role or Role("other", 0.0, _OTHER_NUMBERS_EFFECT / max(spreads[column], 0.1))
            means[column] = -known.exponent / roles.count(role)
            sds[column] = known.prior_sd / np.sqrt(roles.count(role))
            per_scatter[column] = 1 / spreads[column] if spreads[column] > 0.01 else 0
        if given:
            return SurvivalPrior(
                -given.coefficients,
                np.append(_GIVEN_INTERCEPT_SD, _GIVEN_SHARE * sds),
                np.append(0, per_scatter),
                scatter,
            )
        lives = self.lives(shape)
        levels = lives.log_life - self.design[lives.job, 1:] @ means
        levels = levels if lives.is_censored.all() else levels[~lives.is_censored]
        intercept = np.median(levels) if len(levels) else np.log(max(fallback_age, 1e-3))
        return SurvivalPrior(
            np.append(intercept, means), np.append(_INTERCEPT_SD, sds), np.append(0, per_scatter), scatter
        )


def _physical_fit(
    tools: _Tools, shape: WearShape, prior: SurvivalPrior, roles: Sequence[Role | None]
) -> tuple[SurvivalFit, Array]:
    """The fit, and which conditions had to be given no effect so that life does not rise with speed."""
    lives = tools.lives(shape)
    fit = fit_survival(lives, tools.design, prior)
    if tools.have_varied_conditions:
        lives = tools.lives(shape, fit.coefficients)
        fit = fit_survival(lives, tools.design, prior)

    is_speed, is_held = np.zeros((2, len(prior.mean)), bool)
    is_speed[1 : 1 + len(roles)] = [role is not None and role.never_slows for role in roles]
    has_lives_enough = np.count_nonzero(~lives.is_censored) >= CLEAR_LIVES
    while True:
        is_clear = has_lives_enough & (fit.coefficients > CLEAR_DEVIATIONS * np.sqrt(np.diag(fit.covariance)))
        is_unphysical = is_speed & ~is_held & ~is_clear & (fit.coefficients > 0)
        if not is_unphysical.any():
            return replace(fit, coefficients=np.where(is_held, 0, fit.coefficients)), is_held[1:]
        is_held |= is_unphysical
        prior = SurvivalPrior(
            prior.mean * ~is_held, np.where(is_held, 1e-6, prior.sd), prior.sd_per_scatter * ~is_held, prior.scatter
        )
        fit = fit_survival(lives, tools.design, prior)
