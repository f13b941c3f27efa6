"""What a model relies on: the features that an engineer would name, and what each of them changes.

The reasons for one estimate are their Shapley values, worded for a machinist. Their importance is lines 3 and 4 of the
paper's Algorithm 1: how much each member's error grows without each feature, and the weighted mean of that.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args

import numpy as np

from fedwear_client.life.automl.ensemble import FeatureGroup
from fedwear_client.life.budget import Budget
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.model import Importance
from fedwear_client.store.wording import label_of
from fedwear_common.arrays import Array, thinned
from fedwear_common.data.names import listing
from fedwear_common.data.site import Cut
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import History, conditions, wear_of
from fedwear_common.models.estimate import FEWEST_TOOLS, Estimator

Kind = Literal["age", "volume", "rate", "number", "category", "feature", "channel", "spectrum"]
_ONE_BIN = 0.06  # a survey's range of a constant is no wider than this share of it


@dataclass(frozen=True)
class Factor:
    """One thing that a model reads, such as the age, a parameter or a channel."""

    kind: Kind
    name: str

    @property
    def group(self) -> FeatureGroup:
        """The paper's group that it belongs to."""
        if self.kind in ("age", "volume", "rate"):
            return "cumulative"
        return "parameter" if self.kind in ("number", "category") else "instantaneous"

    @property
    def label(self) -> str:
        """Its name in a ranking."""
        return f"spectrum of {self.name}" if self.kind == "spectrum" else self.name


def factors_of(forecaster: Forecaster) -> list[Factor]:
    """Whatever a model reads, less the conditions that were the same in all its training."""
    factors = [Factor("age", "cutting time" if forecaster.inputs.age_unit == "min" else "cuts made")]
    if forecaster.learned.ensemble.typical.volume_cm3 > 0:
        factors += [Factor("volume", "removed volume"), Factor("rate", "removal rate")]
    factors += (factor for estimator in forecaster.estimators for factor in _inputs_of(estimator))
    factors += (Factor("spectrum", name) for name in forecaster.model.card.spectra.channels)
    return list(dict.fromkeys(factors))


def without(forecaster: Forecaster, history: History, absent: Collection[Factor]) -> History:
    """The tool without these factors. Totals become the typical ones; all else becomes unknown, and so typical too."""
    kinds, typical = {factor.kind for factor in absent}, forecaster.learned.ensemble.typical
    first, *others = map(partial(_view_without, absent=absent), forecaster.estimators, history.views)
    return replace(
        first,
        spectra=_hidden(history.spectra, "spectrum", forecaster.model.card.spectra.channels, absent),
        volume_cm3=np.where("volume" in kinds, typical.volume_cm3, history.volume_cm3),
        removal_rate=np.where("rate" in kinds, typical.removal_rate, history.removal_rate),
        others=tuple(others),
    )


def _inputs_of(estimator: Estimator) -> Iterator[Factor]:
    inputs, numbers = estimator.inputs, estimator.survey.numbers
    varied = numbers.high - numbers.low > _ONE_BIN * np.abs(numbers.median)
    yield from (Factor("number", name) for name, has_varied in zip(inputs.numbers, varied, strict=True) if has_varied)
    yield from (Factor("category", each.name) for each in inputs.categories if len(each.values) > 1)
    yield from (Factor("feature", name) for name in inputs.features)
    yield from (Factor("channel", each.name) for each in inputs.channels)


def _view_without(estimator: Estimator, history: History, absent: Collection[Factor]) -> History:
    inputs = estimator.inputs
    if any(factor.kind == "age" for factor in absent):
        typical = np.full_like(history.age, np.nan_to_num(estimator.survey.age.median))
        history = replace(history, age=typical, age_is_known=True)
    categories = [each.name for each in inputs.categories for _ in each.values]
    hidden = replace(
        history,
        numbers=_hidden(history.numbers, "number", inputs.numbers, absent),
        categories=_hidden(history.categories, "category", categories, absent),
        features=_hidden(history.features, "feature", inputs.features, absent),
        signals=_hidden(history.signals, "channel", [each.name for each in inputs.channels], absent),
    )
    return estimator.survey.centre(hidden)


def _hidden(values: Array, kind: Kind, names: Collection[str], absent: Collection[Factor]) -> Array:
    values = values.copy()
    values[:, [index for index, name in enumerate(names) if Factor(kind, name) in absent]] = np.nan
    return values


MOST_ESTIMATES = 250
"""Of whole tools. Where there are many features, fewer tools are asked."""
Ranking = tuple[Importance, ...]


def importance(forecaster: Forecaster, histories: Sequence[History], budget: Budget) -> tuple[Ranking, Ranking]:
    """Of features and of their groups, the greatest first."""
    factors = factors_of(forecaster)
    by_group = ([each for each in factors if each.group == group] for group in get_args(FeatureGroup))
    groups = [members for members in by_group if members]

    asked = histories[thinned(len(histories) * len(factors), MOST_ESTIMATES)]
    by_tool = []
    for history in asked:
        by_tool.append(_rises_um(forecaster, history, [*([each] for each in factors), *groups]))
        if len(by_tool) >= FEWEST_TOOLS and budget.left_s() < 0:
            break
    rises_um = np.mean(by_tool, axis=0)
    weights = forecaster.learned.ensemble.weights
    return (
        _ranking([(each.label, each.group) for each in factors], rises_um[: len(factors)], weights),
        _ranking([(each[0].group, each[0].group) for each in groups], rises_um[len(factors) :], weights),
    )


def _rises_um(forecaster: Forecaster, history: History, absences: Sequence[Sequence[Factor]]) -> Array:
    """(absences, members): how much each member's mean error grows. Wear beyond the limit counts as the limit."""

    def errors_um(absent: Sequence[Factor]) -> Array:
        members = forecaster.members(without(forecaster, history, absent))
        estimates_um = np.minimum(wear_of(np.array([member.full for member in members])), history.limit_um)
        return np.nanmean(np.abs(estimates_um - np.minimum(history.wear_um, history.limit_um)), axis=1)

    return np.array([errors_um(absent) for absent in absences]) - errors_um(())


def _ranking(names: Sequence[tuple[str, FeatureGroup]], rises_um: Array, weights: Array) -> Ranking:
    shares = rises_um / np.maximum(np.abs(rises_um).sum(axis=0), 1e-9)
    means = shares @ weights
    spreads = np.sqrt((shares - means[:, None]) ** 2 @ weights)
    return tuple(
        Importance(name=names[row][0], group=names[row][1], share=round(means[row], 4), spread=round(spreads[row], 4))
        for row in np.argsort(-means, kind="stable")
    )


ESTIMATES = 120
"""About this many are made, adding the features in random orders and in the reverse of each."""


@dataclass(frozen=True)
class Reason:
    """How much one factor, the lives of earlier tools, or the tool's readings add to an estimate."""

    name: str
    group: FeatureGroup | Literal["readings", "lives"]
    effect_um: float
    text: str


@dataclass(frozen=True)
class Explanation:
    """Why a cut's wear is estimated as it is: effects that lead from a typical cut's wear to it, largest first."""

    tool: str
    cut: int
    typical_um: float
    wear_um: float
    reasons: tuple[Reason, ...]


def explain(forecaster: Forecaster, history: History, cut: int | None = None) -> Explanation:
    """The estimate for a cut, from the readings before it; without a cut, the tool's wear now."""
    numbers = [each.number for each in history.tool.cuts]
    if cut in numbers:
        history = history.rows(np.arange(numbers.index(cut) + 1))
    elif cut is not None:
        remedy = f"It has {listing(map(str, numbers))}."
        raise UserError(Problem("--cut", f"{history.tool.name} has no cut {cut}", remedy))
    forecaster, history = forecaster.speaker(history)
    factors, random = factors_of(forecaster), np.random.default_rng(0)

    def estimate_um(absent: Array) -> float:
        curve = forecaster.curve(without(forecaster, history, {factors[index] for index in absent}))
        return float(wear_of(curve.full[-1]))

    orders = [random.permutation(len(factors)) for _ in range(max(ESTIMATES // (2 * len(factors)), 1))]
    typical_um, whole_um, effects_um = estimate_um(orders[0]), estimate_um(orders[0][:0]), np.zeros(len(factors))
    for order in (*orders, *(order[::-1] for order in orders)):
        between_um = [estimate_um(order[known:]) for known in range(1, len(order))]
        effects_um[order] += np.diff([typical_um, *between_um, whole_um]) / (2 * len(orders))

    reasons = [
        Reason(
            factor.label,
            factor.group,
            effect_um,
            _words(forecaster, history, factor) + _against_typical(factor, effect_um),
        )
        for factor, effect_um in zip(factors, effects_um.tolist(), strict=True)
    ]
    read = [each for each in history.tool.cuts if each.flank_um is not None and each.number != cut]
    unread_um = _wear_now_um(forecaster, history, ())
    wear_um = _wear_now_um(forecaster, history, read)
    reasons.append(Reason("lives", "lives", unread_um - whole_um, "how long earlier tools lasted on such a job"))
    if read:
        cut_word = history.cut_unit.removesuffix("s")
        text = f"its own readings, the latest {read[-1].wear_um:.0f} µm at {cut_word} {read[-1].number}"
        reasons.append(Reason("readings", "readings", wear_um - unread_um, text))
    reasons.sort(key=lambda reason: -abs(reason.effect_um))
    return Explanation(history.tool.name, history.tool.cuts[-1].number, typical_um, wear_um, tuple(reasons))


def _wear_now_um(forecaster: Forecaster, history: History, read: Collection[Cut]) -> float:
    """What is believed after the last cut, from the readings of these cuts alone."""
    numbers = {cut.number for cut in read}
    cuts = tuple(cut if cut.number in numbers else replace(cut, wear_um=None) for cut in history.tool.cuts)
    return forecaster.now(history.with_cuts(cuts)).forecast.wear_um.value


def _words(forecaster: Forecaster, history: History, factor: Factor) -> str:
    name, typical = factor.name, forecaster.learned.ensemble.typical
    match factor.kind:
        case "age":
            made = "min of cutting" if forecaster.inputs.age_unit == "min" else f"{history.cut_unit} made"
            unknown = "" if history.age_is_known else " since monitoring began"
            return _beside(f"{_short(history.age[-1])} {made}{unknown}", forecaster.survey.age.median)
        case "volume":
            return _amount_words(name, history.volume_cm3[-1], "cm³", typical.volume_cm3)
        case "rate":
            unit = f"cm³/{forecaster.inputs.age_unit.removesuffix('s')}"
            return _amount_words(name, history.removal_rate[-1], unit, typical.removal_rate)
        case "number" | "category":
            return _condition_words(history, name)
        case "spectrum":
            return _spectrum_words(forecaster, history, name)
    return _signal_words(forecaster, history, factor)


def _against_typical(factor: Factor, effect_um: float) -> str:
    """A signal that has risen may still lower the estimate, since a typical cut's has risen more."""
    if factor.group != "instantaneous" or not effect_um:
        return ""
    return f"; that points to {'more' if effect_um > 0 else 'less'} wear than a typical cut's signal does"


def _amount_words(name: str, value: float, unit: str, typical: Array) -> str:
    return f"{name} not known" if np.isnan(value) else _beside(f"{name} {_short(value)} {unit}", typical)


def _condition_words(history: History, name: str) -> str:
    values = [conditions(history.tool, cut).get(name) for cut in history.tool.cuts]
    title, unit = label_of(name)
    if values[-1] is None or isinstance(values[-1], str):
        return f"{title}: {values[-1] or 'not known'}"
    mean = float(np.mean([value for value in values if isinstance(value, int | float)]))
    now = f"{title} {_short(values[-1])} {unit}".rstrip()
    return now if len(set(values)) == 1 else f"{now}, on average {_short(mean)} so far"


def _signal_words(forecaster: Forecaster, history: History, factor: Factor) -> str:
    since = "since the tool was new" if history.is_new else "since monitoring began"
    for estimator, view in zip(forecaster.estimators, history.views, strict=True):
        inputs = estimator.inputs
        if factor.kind == "feature" and factor.name in inputs.features:
            values = view.features[:, inputs.features.index(factor.name)]
            if not np.isnan(values[-1]):
                return f"{factor.name} {_short(values[-1])}, {history.running.since_first(values)[-1]:+.3g} {since}"
        for column, channel in enumerate(inputs.channels if factor.kind == "channel" else ()):
            if channel.name == factor.name and not np.isnan(view.signals[-1, column, 0]):
                growth = np.expm1(history.running.since_first(np.log(view.signals[:, column, 0]))[-1])
                is_plain = channel.kind == "other" or channel.kind in channel.name.casefold()
                title = channel.name if is_plain else f"{channel.kind} ({channel.name})"
                change = f"swings {abs(growth):.0%} {'less' if growth < 0 else 'more'}"
                return f"{title} {change if abs(growth) > 0.025 else 'has hardly changed'} {since}"
    return f"{factor.name}: no usable signal in this cut"


def _spectrum_words(forecaster: Forecaster, history: History, name: str) -> str:
    spectra = forecaster.model.card.spectra
    change_db = 10 / np.log(10) * history.running.since_first(history.spectra[:, spectra.channels.index(name)])[-1]
    if np.isnan(change_db).all():
        return f"spectrum of {name}: no usable signal in this cut"
    band = int(np.nanargmax(np.abs(change_db)))
    low_hz, high_hz = spectra.band_edges_hz[band : band + 2]
    return f"spectrum of {name}: most changed at {low_hz:.0f} to {high_hz:.0f} Hz, by {change_db[band]:+.1f} dB"


def _beside(text: str, typical: Array | float) -> str:
    return f"{text} (typical: {_short(typical)})"


def _short(value: Array | float) -> str:
    return f"{float(value):.0f}" if abs(float(value)) >= 100 else f"{float(value):.3g}"
