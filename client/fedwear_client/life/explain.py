"""The reasons for one estimate: Shapley values of the features, worded for a machinist."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedwear_client.life.automl.ensemble import FeatureGroup
from fedwear_client.life.factors import Factor, factors_of, without
from fedwear_client.life.forecast import Forecaster
from fedwear_client.machining.parameters import role_of
from fedwear_common.arrays import Array
from fedwear_common.data.names import listing
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import History, conditions, wear_of
from fedwear_common.models.survey import since_first

ESTIMATES = 120
"""About this many are made, adding the features in random orders and in the reverse of each."""


@dataclass(frozen=True)
class Reason:
    """How much one factor, or the tool's readings, add to an estimate."""

    name: str
    group: FeatureGroup | Literal["readings"]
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
    if cut is not None:
        if cut not in numbers:
            raise UserError(
                Problem("--cut", f"{history.tool.name} has no cut {cut}", f"It has {listing(map(str, numbers))}.")
            )
        history = history.first(numbers.index(cut) + 1)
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
        Reason(factor.label, factor.group, effect_um, _words(forecaster, history, factor))
        for factor, effect_um in zip(factors, effects_um.tolist(), strict=True)
    ]
    before, after = forecaster.states(history)
    wear_um = (after if cut is None else before).wear_um.at(-1).value
    read = [each for each in history.tool.cuts if each.flank_um is not None and each.number != cut]
    if read:
        text = f"its own readings, the latest {read[-1].wear_um:.0f} µm at cut {read[-1].number}"
        reasons.append(Reason("readings", "readings", wear_um - whole_um, text))
    reasons.sort(key=lambda reason: -abs(reason.effect_um))
    return Explanation(history.tool.name, history.tool.cuts[-1].number, typical_um, wear_um, tuple(reasons))


def _words(forecaster: Forecaster, history: History, factor: Factor) -> str:
    name, typical = factor.name, forecaster.learned.ensemble.typical
    match factor.kind:
        case "age":
            made = "min of cutting" if forecaster.inputs.age_unit == "min" else "cuts made"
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


def _amount_words(name: str, value: float, unit: str, typical: Array) -> str:
    return f"{name} not known" if np.isnan(value) else _beside(f"{name} {_short(value)} {unit}", typical)


def _condition_words(history: History, name: str) -> str:
    values = [conditions(history.tool, cut).get(name) for cut in history.tool.cuts]
    role = role_of(name)
    title = f"{role.name} ({name})" if role else name
    if values[-1] is None or isinstance(values[-1], str):
        return f"{title}: {values[-1] or 'not known'}"
    mean = float(np.mean([value for value in values if isinstance(value, int | float)]))
    return f"{title} {_short(values[-1])}" + ("" if len(set(values)) == 1 else f", on average {_short(mean)} so far")


def _signal_words(forecaster: Forecaster, history: History, factor: Factor) -> str:
    since = "since the tool was new" if history.is_new else "since monitoring began"
    for estimator, view in zip(forecaster.estimators, history.views, strict=True):
        inputs = estimator.inputs
        if factor.kind == "feature" and factor.name in inputs.features:
            values = view.features[:, inputs.features.index(factor.name)]
            if not np.isnan(values[-1]):
                return f"{factor.name} {_short(values[-1])}, {since_first(values)[-1]:+.3g} {since}"
        for column, channel in enumerate(inputs.channels if factor.kind == "channel" else ()):
            if channel.name == factor.name and not np.isnan(view.signals[-1, column, 0]):
                growth = np.expm1(since_first(np.log(view.signals[:, column, 0]))[-1])
                is_plain = channel.kind == "other" or channel.kind in channel.name.casefold()
                title = channel.name if is_plain else f"{channel.kind} ({channel.name})"
                change = f"swings {abs(growth):.0%} {'less' if growth < 0 else 'more'}"
                return f"{title} {change if abs(growth) > 0.025 else 'has hardly changed'} {since}"
    return f"{factor.name}: no usable signal in this cut"


def _spectrum_words(forecaster: Forecaster, history: History, name: str) -> str:
    spectra = forecaster.model.card.spectra
    change_db = 10 / np.log(10) * since_first(history.spectra[:, spectra.channels.index(name)])[-1]
    if np.isnan(change_db).all():
        return f"spectrum of {name}: no usable signal in this cut"
    band = int(np.nanargmax(np.abs(change_db)))
    low_hz, high_hz = spectra.band_edges_hz[band : band + 2]
    return f"spectrum of {name}: most changed at {low_hz:.0f} to {high_hz:.0f} Hz, by {change_db[band]:+.1f} dB"


def _beside(text: str, typical: Array | float) -> str:
    return f"{text} (typical: {_short(typical)})"


def _short(value: Array | float) -> str:
    return f"{float(value):.0f}" if abs(float(value)) >= 100 else f"{float(value):.3g}"
