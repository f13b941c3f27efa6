"""Reading forecasts off a tool's belief: the life left under a plan, when it is due, and the wear to come."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from fedwear_client.life.course import Beliefs, Course, Sight
from fedwear_client.life.model import Learned
from fedwear_client.life.plan import Schedule
from fedwear_common.arrays import Array, thinned
from fedwear_common.data.names import listing
from fedwear_common.data.site import Cut, CutUnit
from fedwear_common.errors import Problem
from fedwear_common.history.history import History
from fedwear_common.intervals import Band, Interval
from fedwear_common.models.estimate import Estimator, Status
from fedwear_common.models.life.belief import Belief, LifeLeft
from fedwear_common.models.life.costs import Stop, next_stop
from fedwear_common.models.life.future import RECENT_CUTS, FutureCuts, convert
from fedwear_common.models.survey import RANGE_MARGIN
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.signals.faults import Fault

Verdict = Literal["yes", "probably", "probably not", "no"]
CURVE_POINTS = 41
MOST_PAST_POINTS = 120
LONGEST_STRIDE = 0.05
"""Of a life. Where entries are further apart than this, the tool is taken to be looked at in between."""
_DEAD = (Fault.MISSING, Fault.EMPTY, Fault.FLAT, Fault.DEAD)


@dataclass(frozen=True)
class Forecast:
    """The life left after a cut. `minutes` is None where the model counts in cuts.

    Under the status `beyond-horizon`, values are lower bounds. `finishes` answers for a plan that has an end. By the
    site's costs the tool should make `safe_cuts` more cuts, or operations of the plan. Where a reading is worth
    its cost, one is due after `measure_in_cuts`.
    """

    tool: str
    cut: int
    limit_um: float
    wear_um: Interval
    minutes: Interval | None
    cuts: Interval
    status: Status | Literal["beyond-horizon"]
    finishes: Verdict | None
    problems: tuple[Problem, ...]
    notes: tuple[str, ...] = ()  # on how the plan was read
    caveat: str = ""  # why its interval is wider than usual, if so
    safe_cuts: int = 0
    measure_in_cuts: int | None = None
    cut_unit: CutUnit = "cuts"

    @property
    def left(self) -> Interval:
        """In the model's unit."""
        return self.minutes or self.cuts

    @property
    def cut_word(self) -> str:
        """What the shop calls one cut: `cut` or `part`."""
        return self.cut_unit.removesuffix("s")


@dataclass(frozen=True)
class Projection:
    """One model's view of every cut of a tool, under one plan. It reads each forecast off the tool's belief."""

    learned: Learned
    estimator: Estimator  # the wear model that sets the terms
    history: History
    sight: Sight
    course: Course
    statuses: Array  # by the wear model alone
    usual: FutureCuts
    beliefs: Beliefs
    planned: Schedule

    def with_readings(self, cuts: tuple[Cut, ...], first_changed: int) -> "Projection":
        """The same cuts with other readings from one row on."""
        history = self.history.with_cuts(cuts)
        beliefs = Beliefs(self.course, history, self.learned.trust, self.beliefs, first_changed)
        return replace(self, history=history, beliefs=beliefs)

    def future(self, row: int) -> FutureCuts:
        """The operations that follow one cut."""
        return self.planned.over(self.usual.after(row))

    @cached_property
    def unfamiliar(self) -> Array:
        """Whether the cut or the plan lies outside the model's training."""
        return self.sight.is_unfamiliar | self.planned.is_unfamiliar

    @property
    def is_limit_unseen(self) -> bool:
        """Whether the limit lies beyond all readings, as in a shop that has always changed early."""
        return self.history.limit_um > self.sight.highest_um * (1 + RANGE_MARGIN)

    def gains(self, row: int) -> Array:
        """(1, operations): the exposure of each operation that follows a cut. The tool stays on that cut's job."""
        future = self.future(row)
        return self.learned.law.pace(future.conditions, self.course.job_rows[row]) * future.durations

    def forecast(self, row: int, *, with_own_reading: bool) -> Forecast:
        """That after one cut."""
        history, horizon = self.history, float(self.learned.trust.horizon)
        gains, durations = self.gains(row), self.future(row).durations
        belief = self.beliefs.after(row) if with_own_reading else self.beliefs.before(row)
        life_left, wear_um = belief.posterior()
        ages_left = convert(life_left.quantiles()[None], gains, durations)
        is_beyond = bool(ages_left[0, 0] >= horizon)
        ages_left = np.minimum(ages_left, horizon if is_beyond else np.inf)
        left = Interval(*ages_left[0].tolist())

        stop, undecided = self._stop(row, belief, life_left, gains), self.undecided(row)
        # A tool of unknown age is always due for a reading, so it is changed only once it may well be worn.
        may_be_changed = history.age_is_known or wear_um.high >= history.limit_um
        if stop == (0, 0) and may_be_changed and row > 0 and self._was_stopped(row - 1):
            stop = Stop(0, None)  # it has cut on after a call to stop, so another call for a reading would be in vain
        status = "unfamiliar" if undecided else self._status(row)
        problems = (*self.estimator.problems(history, row), *history.program_problems[row])
        return Forecast(
            tool=history.tool.name,
            cut=history.tool.cuts[row].number,
            limit_um=history.limit_um,
            wear_um=wear_um,
            minutes=left if self.estimator.inputs.age_unit == "min" else None,
            cuts=Interval(*convert(ages_left, durations, np.ones_like(durations))[0].tolist()),
            status="beyond-horizon" if is_beyond else status,
            finishes=_verdict(float(durations.sum()), left, is_beyond) if self.planned.is_job else None,
            problems=tuple(dict.fromkeys(problems)),
            notes=(*self.planned.notes, *undecided),
            caveat=self._caveat(row, belief, wear_um),
            safe_cuts=stop.change_in,
            measure_in_cuts=stop.measure_in,
            cut_unit=history.cut_unit,
        )

    def _status(self, row: int) -> Status:
        status: Status = self.statuses[row].item()
        is_unfamiliar = self.unfamiliar[row] or self.is_limit_unseen
        return "unfamiliar" if is_unfamiliar and status != "too-few-readings" else status

    def _was_stopped(self, row: int) -> bool:
        """Whether a change or a reading was due right after this cut."""
        belief = self.beliefs.after(row)
        return 0 in self._stop(row, belief, belief.life_left(), self.gains(row))

    def _stop(self, row: int, belief: Belief, life_left: LifeLeft, gains: Array) -> Stop:
        """In cuts. A tool that the model can hardly judge is due for a first reading at once."""
        stride, step = self._step(row, float(gains.mean()))
        change_in, measure_in = next_stop(belief, life_left, step, self.history.costs)
        if self.learned.law.breaks_below_limit:  # a reading may then shorten the life, but cannot win any
            unread = replace(belief, reading=None)
            change_in = min(change_in, next_stop(unread, unread.life_left(), step, self.history.costs).change_in)
            return Stop(stride * change_in, None)
        is_blind = self.course.is_job_unknown[row] or bool(self._dead_channels(row))
        if is_blind and belief.reading is None and belief.exposure > 0 and self.history.costs.reading is not None:
            measure_in = 0
        return Stop(stride * change_in, measure_in and stride * measure_in)

    def _dead_channels(self, row: int) -> list[str]:
        faults = zip(self.estimator.inputs.channels, self.history.faults[row], strict=True)
        return [channel.name for channel, fault in faults if fault in _DEAD and self.history.tool.cuts[row].recording]

    def _step(self, row: int, gain: float) -> tuple[int, float]:
        """The cuts and the exposure from one chance of stopping the tool to the next.

        A log that lists only every tenth cut can stop it only there.
        """
        if self.planned.is_job:
            return 1, gain
        recent = slice(max(row - RECENT_CUTS, 0), row + 1)
        gaps = np.diff([cut.number for cut in self.history.tool.cuts[recent]])
        life = self.course.shape.exposure_at(self.history.limit_um)
        stride = max(int(min(gaps.max(initial=1), LONGEST_STRIDE * life / gain)), 1)
        return stride, stride * gain

    def undecided(self, row: int) -> tuple[str, ...]:
        """A note for each condition that the plan changes, and whose effect the data leaves open."""
        is_changed = (np.abs(self.planned.conditions - self.history.conditions[row]) > 1e-9).any(axis=0)
        names = np.array(self.estimator.inputs.numbers)
        columns = (self.learned.law.is_undecided & is_changed)[: len(names)]
        return tuple(
            f"The data cannot tell how {name} changes life: more of it seemed to lengthen life, which is against "
            "physics. The forecast gives it no effect."
            for name in names[columns]
        )

    def _caveat(self, row: int, belief: Belief, wear_um: Interval) -> str:
        history, status, dead = self.history, self._status(row), self._dead_channels(row)
        if belief.doubted_um is not None:
            return f"The reading of {belief.doubted_um:g} µm cannot be right, and counts only once it is confirmed."
        if status == "no-signal" and history.age[row] > 0:
            return "Its latest cut has no usable recording."
        if dead:
            return f"No signal from {listing(dead)}: check the sensor and its cable."
        if _lacks_conditions(history.numbers[row], history.categories[row]):
            return "Its cutting conditions are not known: enter them in its setup."
        if not history.age_is_known:
            return "How long it had cut before monitoring began is not known."
        if history.missed_age:
            return f"It may have cut for up to {history.missed_age:.3g} min more than was recorded."
        if self.learned.law.breaks_below_limit and belief.reading:
            return "Tools here often break below their wear limit, so a low reading does not put off the change."
        if status == "too-few-readings":
            return "The model has learned from fewer than three tools."
        if self.unfamiliar[row]:
            return "Its conditions, age or signals are unlike any that the model has learned from."
        if self.is_limit_unseen and wear_um.high > self.sight.highest_um:
            return "It may be more worn than any tool measured yet."
        return ""


def _lacks_conditions(numbers: Array, categories: Array) -> Array:
    """For one cut or for each, whether the model reads conditions and none is given."""
    given = np.hstack([numbers, categories])
    return np.isnan(given).all(axis=-1) & (given.shape[-1] > 0)


def sight_of(estimators: Sequence[Estimator], history: History, curve: Curve) -> Sight:
    """What these wear models, whose ensemble gave `curve`, make of the tool. The first sets the terms."""
    survey = estimators[0].speaker(history.tool).survey
    has_signals = [each.has_signal(view) for each, view in zip(estimators, history.views, strict=True)]
    is_new_job = history.unlisted | survey.is_new_to(history.numbers, history.categories)
    return Sight(
        roots=curve.full,
        has_signal=np.any([*has_signals, history.volume_cm3 > 0], axis=0),
        is_unfamiliar=survey.unfamiliar(history),
        is_job_unknown=is_new_job | _lacks_conditions(history.numbers, history.categories),
        highest_um=max(float(each.speaker(history.tool).survey.wear_um.high) for each in estimators),
    )


def _verdict(length: float, left: Interval, is_beyond_horizon: bool) -> Verdict:
    if length <= left.low:
        return "yes"
    if length <= left.value:
        return "probably"
    return "probably not" if length <= left.high or is_beyond_horizon else "no"


@dataclass(frozen=True, eq=False)
class Outlook:
    """A tool now, with the wear behind it and the wear to come. Ages and `plan_length` are in the model's unit."""

    forecast: Forecast
    projection: Projection

    @classmethod
    def of(cls, projections: Sequence[Projection]) -> "Outlook":
        """After the tool's last cut, with every reading."""
        projection = speaking_for(-1, projections)
        return cls(projection.forecast(len(projection.history) - 1, with_own_reading=True), projection)

    @property
    def plan_length(self) -> float | None:
        """None unless the plan has an end."""
        return float(self.projection.future(-1).durations.sum()) if self.projection.planned.is_job else None

    @property
    def doubts_a_reading(self) -> bool:
        """Whether the tool's latest reading waits to be confirmed."""
        return self.projection.beliefs.after(len(self.projection.history) - 1).doubted_um is not None

    @cached_property
    def past_um(self) -> Band:
        """For each cut, from the readings before it. In a long life, most are interpolated."""
        rows = np.arange(len(self.projection.history))
        read = np.union1d(rows[thinned(len(rows), MOST_PAST_POINTS)], rows[-MOST_PAST_POINTS // 4 :])
        columns = np.transpose([(each.value, each.low, each.high) for each in map(self.expected_um, read)])
        return Band(*(np.interp(rows, read, column) for column in columns))

    def expected_um(self, row: int) -> Interval:
        """The wear after one cut, from the readings before it."""
        return self.projection.beliefs.before(row).posterior().wear_um

    @property
    def future_age(self) -> Array:
        """From now until the tool is very likely worn."""
        furthest = max(1.1 * self.forecast.left.high, float(self.projection.future(-1).durations[0, 0]))
        return self.projection.history.age[-1] + np.linspace(0, furthest, CURVE_POINTS)

    @property
    def future_um(self) -> Band:
        """Along the shape from the wear now, at the pace that reaches the limit when the life left is over."""
        now, shape, gains = self.forecast, self.projection.course.shape, self.projection.gains(-1)
        durations, ages = self.projection.future(-1).durations, self.future_age - self.projection.history.age[-1]
        starts_um = np.array([now.wear_um.value, now.wear_um.low, now.wear_um.high])
        lefts = convert(np.array([[now.left.value, now.left.high, now.left.low]]), durations, gains)[0]
        reached = shape.exposure_at(starts_um)
        ends_at_limit = (lefts > 0) & (now.status != "beyond-horizon")
        paces = np.where(ends_at_limit, (shape.exposure_at(now.limit_um) - reached) / np.maximum(lefts, 1e-9), 1.0)
        paths_um = shape.wear_um(reached[:, None] + paces[:, None] * convert(ages[None], durations, gains))
        paths_um[:, 0] = starts_um
        paths_um = np.minimum(paths_um, max(1.5 * now.limit_um, now.wear_um.high))
        return Band(paths_um[0], paths_um.min(axis=0), paths_um.max(axis=0))


def after_each_cut(projections: Sequence[Projection]) -> list[Forecast]:
    """A tool's forecasts, each from its recordings up to that cut and its readings before it."""
    rows = range(len(projections[0].history))
    return [speaking_for(row, projections).forecast(row, with_own_reading=False) for row in rows]


def speaking_for(row: int, projections: Sequence[Projection]) -> Projection:
    """The first projection that knows a cut, or else the site's own."""
    return next((each for each in projections if not each.unfamiliar[row]), projections[0])
