"""What is believed of one tool: a distribution over its wear and its pace, which a cut or a reading moves one step.

Each hypothesis gives the tool a factor p on the pace of its job. After an exposure x it then stands at p·x on the shape
of wear, and it reaches its limit at the exposure X(limit) / p. A priori log p follows Student's distribution. On the
scale of the root of wear, with r the shape's value at p·x and v = diffusion·|root of the limit - r|:

    a reading      ~ N(r, v),        and lies on the same side of the limit as r;
    an estimate    ~ N(r, v + s²),   where s is the error of the model that made it from the tool's signals.

Only the latest reading and the latest estimate count, since each holds what the earlier ones said. After a reading, an
estimate counts by how far it has risen since. The likelihood ratio of two hypotheses is then monotone in the reading,
so a higher one never gives a longer life. A step costs the same at any age.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fedwear_common.arrays import Array
from fedwear_common.data.readings import is_impossibly_low
from fedwear_common.data.site import Cut
from fedwear_common.history.history import root_of, wear_of
from fedwear_common.intervals import COVERAGE, Interval
from fedwear_common.models.life.shape import WearShape
from fedwear_common.models.life.survival import log_density

HYPOTHESES = 401
LARGEST_LOG_FACTOR = 5.0
BUILT_UP = 0.12
"""The chance that what a reading shows beyond the expected wear is no flank wear, unless its type says that it is."""
UNNOTICED = 0.02
"""Where lives end by being noticed, the chance that a tool is still in service after that end."""
OUTLASTED = 0.1
"""The weight that is left to a life which is shorter than the job's earlier tools are known to have lasted."""
RESOLUTION = 0.02
"""Of the root of wear; about half a µm."""
HARDLY_CUT = 0.02
"""An exposure, of which a usual life has 1."""

LEVELS = np.array([0.5, (1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
"""The median, and the low and high end of the interval."""
_SPACING = np.linspace(-1, 1, HYPOTHESES)
_EVEN_SHARES = np.arange(HYPOTHESES) * (np.sqrt(5) - 1) / 2 % 1
"""Spread evenly from 0 to 1 within any run of neighbouring hypotheses."""
_DEVIATES = ndtri((np.arange(11) + 0.5) / 11)
_IMPOSSIBLE = -200.0


class SignalEstimate(NamedTuple):
    """The root of wear that a model read from a cut's signals, and the standard deviation of its error."""

    exposure: float
    root: float
    sd: float


@dataclass(frozen=True)
class LifeLeft:
    """The distribution of the exposure that a tool has left: the chance of each amount or less, from 0 up."""

    exposures: Array
    chances: Array

    @classmethod
    def of(cls, lefts: Array, weights: Array) -> "LifeLeft":
        """From weighted hypotheses. Those that have nothing left are past the limit."""
        lefts, places = np.unique(lefts, return_inverse=True)
        weights = np.bincount(places, weights)
        is_left, up_to = lefts > 0, np.cumsum(weights) - weights / 2
        return cls(np.append(0, lefts[is_left]), np.append(weights[~is_left].sum(), up_to[is_left]))

    def chance_within(self, exposure: Array | float) -> Array:
        """That the tool is past its limit after so much more."""
        return np.asarray(np.interp(exposure, self.exposures, self.chances))

    def quantiles(self, levels: Array = LEVELS) -> Array:
        """By default the median, and the low and high end of the interval."""
        return np.interp(levels, self.chances, self.exposures)

    def expected_use(self, exposure: Array | float) -> Array:
        """How much of so much more the tool will cut before it reaches its limit, on average."""
        lasting = 1 - (self.chances[1:] + self.chances[:-1]) / 2
        used = np.append(0, np.cumsum(lasting * np.diff(self.exposures)))
        return np.asarray(np.interp(exposure, self.exposures, used))


@dataclass(frozen=True)
class FlankReading:
    """The reading that a belief rests on, with the belief just `before` it.

    `wear_um` is what is believed, and `measured_um` what the latest reading said, believed or not.
    """

    wear_um: float
    measured_um: float
    may_be_built_up: bool
    before: "Belief"

    @cached_property
    def without_jump_um(self) -> float:
        """The flank wear, if all that exceeds the expected wear is a built-up edge."""
        return min(self.wear_um, self.before.posterior().wear_um.value) if self.may_be_built_up else self.wear_um


class Posterior(NamedTuple):
    """Each end of the wear's interval, and its median, is at the limit or beyond exactly where no life is left."""

    life_left: LifeLeft
    wear_um: Interval


class _Hypotheses(NamedTuple):
    """Each hypothesis's weight, the exposure that it has left, and a normal distribution for its root of wear."""

    weights: Array
    lefts: Array
    means: Array
    variances: Array


@dataclass(frozen=True)
class Belief:
    """A tool after some exposure, which is counted at the pace of its job.

    `scatter` and `log_factor` are the prior's scale and centre. Up to `unknown_start` of exposure came before
    monitoring began, and up to `missed` more went unrecorded. A tool in service has very likely not passed
    `noticed_um`, and it probably lasts for the exposure that earlier ones `outlasted`.

    >>> fresh = Belief(WearShape.assumed(300), limit_um=300, scatter=0.2)
    >>> halfway = fresh.after_cut(0.5)
    >>> measured = halfway.after_reading(Cut(1, wear_um=270, wear_type="flank"))
    >>> [round(float(each.life_left().quantiles()[0]), 1) for each in (fresh, halfway, measured)]
    [1.0, 0.5, 0.2]
    """

    shape: WearShape
    limit_um: float
    scatter: float
    log_factor: float = 0.0
    unknown_start: float = 0.0
    missed: float = 0.0
    noticed_um: float = np.inf
    outlasted: float = 0.0
    exposure: float = 0.0
    estimate: SignalEstimate | None = None
    reading: FlankReading | None = None
    doubted_um: float | None = None  # the latest reading, while it is not believed

    def after_cut(self, exposure: float, estimate_root: float = math.nan, estimate_sd: float = math.inf) -> "Belief":
        """So much exposure later, with the estimate from that cut's signals if there is one."""
        now = self.exposure + exposure
        estimate = self.estimate if math.isnan(estimate_root) else SignalEstimate(now, estimate_root, estimate_sd)
        return replace(self, exposure=now, estimate=estimate)

    def after_reading(self, cut: Cut) -> "Belief":
        """With the cut's flank reading, if it has one.

        Flank wear does not heal. So a lower reading counts only once a person or the next reading confirms it. Until
        then the earlier wear stands, and a reading that cannot be true changes nothing.
        """
        measured_um, earlier = cut.flank_um, self.reading
        if measured_um is None:
            return self
        last_um = earlier and earlier.measured_um
        if not cut.is_confirmed and self._doubts(measured_um):
            if self.doubted_um is None or is_impossibly_low(measured_um, earlier_um=self.doubted_um):
                return replace(self, doubted_um=measured_um)
            last_um = self.doubted_um  # a second reading so low bears the first out
        wear_um = measured_um if cut.is_confirmed else max(measured_um, last_um or 0)
        # The chain of earlier beliefs is cut here, so that neither memory nor time grows with the readings.
        settled = earlier and replace(earlier, may_be_built_up=False, before=replace(earlier.before, reading=None))
        may_be_built_up = cut.wear_type != "flank" and not cut.is_confirmed
        reading = FlankReading(wear_um, measured_um, may_be_built_up, replace(self, reading=settled))
        return replace(self, reading=reading, doubted_um=None)

    def _doubts(self, measured_um: float) -> bool:
        if self.reading:
            return is_impossibly_low(measured_um, earlier_um=self.reading.measured_um)
        return is_impossibly_low(measured_um, earlier_um=None, expected=self.posterior().wear_um)

    @property
    def is_just_measured(self) -> bool:
        """Whether it rests on a reading after which the tool has not cut."""
        return self.reading is not None and self.reading.before.exposure == self.exposure

    def life_left(self) -> LifeLeft:
        """Until the limit."""
        hypotheses = self._hypotheses()
        return LifeLeft.of(hypotheses.lefts, hypotheses.weights)

    def posterior(self) -> Posterior:
        """The life left and the wear, from the same weighted hypotheses."""
        hypotheses = self._hypotheses()
        life_left = LifeLeft.of(hypotheses.lefts, hypotheses.weights)
        weights, lefts, means, variances = (each[hypotheses.weights > 1e-6] for each in hypotheses)
        wears_um = wear_of(means[:, None] + np.sqrt(variances)[:, None] * _DEVIATES)
        wears_um = self._on_its_side(wears_um, is_worn=lefts[:, None] <= 0).ravel()
        order = np.argsort(wears_um)
        up_to = np.cumsum(np.repeat(weights, len(_DEVIATES))[order])
        levels_um = wears_um[order][np.searchsorted(up_to, LEVELS * up_to[-1])]
        if reading := self.reading:
            levels_um = np.maximum(levels_um, [reading.wear_um, reading.without_jump_um, reading.wear_um])
        levels_um = self._on_its_side(levels_um, is_worn=life_left.chances[0] >= 1 - LEVELS)
        return Posterior(life_left, Interval(*levels_um.tolist()))

    def _on_its_side(self, wear_um: Array, is_worn: Array) -> Array:
        return np.where(is_worn, np.maximum(wear_um, self.limit_um), np.minimum(wear_um, self.limit_um - 0.1))

    def _hypotheses(self) -> _Hypotheses:
        reading = self.reading
        if reading is None:
            return self._given_estimate()
        believed = self._given_reading(reading.before, reading.wear_um)
        if not reading.may_be_built_up:
            return believed
        built_up = self._given_reading(reading.before, reading.without_jump_um)
        parts = (
            believed._replace(weights=(1 - BUILT_UP) * believed.weights),
            built_up._replace(weights=BUILT_UP * built_up.weights),
        )
        return _Hypotheses(*map(np.concatenate, zip(*parts, strict=True)))

    def _log_prior(self) -> Array:
        factors, log_weights = _prior(self.scatter, self.log_factor)
        if not self.outlasted:
            return log_weights
        return log_weights + np.log(OUTLASTED) * (factors * self.outlasted > self.shape.exposure_at(self.limit_um))

    def _reached(self, exposure: float, missed: float) -> Array:
        """Where on the shape each hypothesis stands."""
        factors, _ = _prior(self.scatter, self.log_factor)
        return factors * (exposure + missed * _EVEN_SHARES[::-1]) + self.unknown_start * _EVEN_SHARES

    def _lefts(self, reached: Array) -> Array:
        factors, _ = _prior(self.scatter, self.log_factor)
        return (self.shape.exposure_at(self.limit_um) - reached) / factors

    def _departure(self, roots: Array) -> Array:
        """The variance of a tool around the shape, where that has this value."""
        return self.shape.diffusion * np.abs(root_of(np.array(self.limit_um)) - roots) + RESOLUTION**2

    def _given_estimate(self) -> _Hypotheses:
        log_weights = self._log_prior()
        reached = self._reached(self.exposure, self.missed)
        means = self.shape.root(reached)
        variances = self._departure(means)
        log_weights = log_weights + np.log(UNNOTICED) * (self.shape.wear_um(reached) >= self.noticed_um)
        if self.estimate:
            then = self.shape.root(self._reached(self.estimate.exposure, self.missed))
            misses, total = self.estimate.root - then, self._departure(then) + self.estimate.sd**2
            log_weights = log_weights - (misses**2 / total + np.log(total)) / 2
            gain = np.minimum(variances, self._departure(then)) / total
            means, variances = means + gain * misses, variances * (1 - gain)
        return _Hypotheses(_normalised(log_weights), self._lefts(reached), means, variances)

    def _given_reading(self, before: "Belief", wear_um: float) -> _Hypotheses:
        log_weights = self._log_prior()
        # Time that went unrecorded may have come after the reading, unless the tool has not cut since.
        reached = self._reached(self.exposure, self.missed)
        reached_then = reached if self.is_just_measured else self._reached(before.exposure, 0)
        now, then = self.shape.root(reached), self.shape.root(reached_then)
        departures, variances_then = root_of(np.array(wear_um)) - then, self._departure(then)
        is_worn = wear_um >= self.limit_um
        contradicts = (self._lefts(reached_then) <= 0) != is_worn
        log_weights = log_weights - (departures**2 / variances_then + np.log(variances_then)) / 2
        log_weights = np.where(contradicts, log_weights.min() + _IMPOSSIBLE, log_weights)

        # Below the limit the departure shrinks on the way there, and beyond the limit it stays.
        lefts = self._lefts(reached + np.maximum(self._least_reached(before, wear_um) - reached_then, 0))
        lefts = np.minimum(lefts, 0) if is_worn else lefts
        kept = np.where(lefts > 0, self._departure(now) / variances_then, float(is_worn))
        means = now + kept * departures
        variances = self.shape.diffusion * (now - then) * np.where(lefts > 0, kept, 1)

        if self.estimate and before.estimate and self.estimate.exposure > before.estimate.exposure:
            first, last = before.estimate, self.estimate
            rises = self.shape.root(self._reached(last.exposure, 0)) - self.shape.root(self._reached(first.exposure, 0))
            share_of_life = (last.exposure - first.exposure) / self.shape.exposure_at(self.limit_um)
            usual_rise = self.shape.root(last.exposure) - self.shape.root(first.exposure)
            # A model's error lasts for about a life, so that of a rise over a few cuts is small.
            total = last.sd**2 * (0.1 + 2 * (1 - np.exp(-share_of_life))) + self.shape.diffusion * usual_rise
            log_weights = log_weights - (last.root - first.root - rises) ** 2 / total / 2
        return _Hypotheses(_normalised(log_weights), lefts, means, variances)

    def _least_reached(self, before: "Belief", wear_um: float) -> float:
        """No pace explains a high reading of a tool that has hardly cut, so that tool cannot have been new.

        It is left at most twice the exposure from the reading to the limit.
        """
        if before.exposure >= HARDLY_CUT or self.unknown_start:
            return 0.0
        return float(2 * self.shape.exposure_at(wear_um) - self.shape.exposure_at(self.limit_um))


@lru_cache(maxsize=64)
def _prior(scatter: float, log_factor: float) -> tuple[Array, Array]:
    """The hypotheses' factors on the pace, closest near the expected one, and the logarithms of their weights."""
    spacing = _SPACING * np.arcsinh(LARGEST_LOG_FACTOR / scatter)
    deviates = np.sinh(spacing)
    return np.exp(log_factor + scatter * deviates), log_density(deviates) + np.log(np.cosh(spacing))


def _normalised(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()
