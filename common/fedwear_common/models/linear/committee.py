"""A few distinct linear members, weighted softly by their errors on held-out tools."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.models.columns import Group
from fedwear_common.models.linear.regression import Regression
from fedwear_common.models.tracking.tracker import Curve

_OFF = 1e4
"""A penalty that turns its group off."""
_Priors = Mapping[Group, tuple[float, ...]]
_AGE: _Priors = {"constant": (1e-3,), "root of age": (0.01,), "age": (1.0,)}
_TAYLOR: _Priors = {"constant": (1e-3,), "log of age": (0.01,), "root of age": (0.3,), "conditions": (0.3, 3.0)}
_GROWTH: _Priors = {"changes": (1.0,), "overall growth": (1.0,), "growth": (0.3, 3.0)}
_SIGNALS: _Priors = {"constant": (1e-3,), "log of age": (1.0,), "conditions": (0.3,), "levels": (0.01, 0.05, 0.3)}
_POWER_LEVELS: _Priors = {"levels": (0.3, 3.0), "shapes": (3.0, _OFF)}
_POWER_GROWTH: _Priors = {**_GROWTH, "shape growth": (3.0, _OFF)}

_POWER_LAW: _Priors = {**_TAYLOR, "ramps": (3.0, _OFF), "ramps by category": (3.0, _OFF)}
_PACED: _Priors = {
    "constant": (1e-3,),
    "root of paced age": (0.01,),
    "paced age": (1.0,),
    "paced ramps": (1.0, 30.0),
    "ramps by category": (3.0, _OFF),
}

MEMBERS = (
    Regression("age", _AGE),
    Regression("paced", {**_PACED, "conditions": (1.0, 30.0)}),
    Regression("paced levels", {**_PACED, "conditions": (3.0,), "levels": (0.1, 1.0, 10.0)}, "levels"),
    Regression("paced growth", {**_PACED, **_GROWTH}, "growth"),
    # Closer to the logarithm, since wear speeds up as it grows. It suits the tools that run far past their limit.
    Regression("steep paced growth", {**_PACED, **_GROWTH}, "growth", power=0.3),
    Regression("power law", _POWER_LAW, power=0),
    Regression("power-law levels", {**_POWER_LAW, **_POWER_LEVELS}, "levels", power=0),
    Regression("power-law growth", {**_POWER_LAW, **_POWER_GROWTH}, "growth", power=0),
    # Nearly free of age, for tools that outlive all others or whose past is unknown.
    Regression("signals", _SIGNALS, "levels"),
    Regression("linear signals", _SIGNALS, "levels", power=2),
    Regression(
        "signals and growth", {**_SIGNALS, "levels": (0.05, 0.3), **_GROWTH, "shape growth": (1.0, _OFF)}, "growth"
    ),
)
"""The first speaks for every cut, and is the yardstick of the others."""

_EXPOSURE: _Priors = {**_AGE, "conditions": (1.0,), "exposure": (0.1, 1.0, 10.0)}
MEMBERS_OF_FORMAT_1 = tuple(
    replace(member, relevance_power=0)
    for member in (
        Regression("age", _AGE),
        Regression("conditions", _EXPOSURE),
        Regression("levels", {**_EXPOSURE, "levels": (0.1, 0.5, 3.0)}, "levels"),
        Regression("growth", {**_EXPOSURE, **_GROWTH}, "growth"),
        Regression("power-law levels", {**_TAYLOR, **_POWER_LEVELS}, "levels", power=0),
        Regression("power-law growth", {**_TAYLOR, **_POWER_GROWTH}, "growth", power=0),
        Regression("signals", _SIGNALS, "levels"),
    )
)
"""What the Gram matrices of a stored model of format 1 mean."""


def blend(members: Sequence[Regression], roots: Array, weights: Array) -> Curve:
    """The weighted mean of (members, cuts) over those members that have an opinion."""
    shares = np.where(np.isnan(roots), 0.0, weights[:, None] + 1e-12)
    needs_no_signal = np.array([member.needs is None for member in members])

    def mean(among: Array) -> Array:
        return np.nansum(roots * among, axis=0) / among.sum(axis=0)

    return Curve(mean(shares), mean(shares * needs_no_signal[:, None]))
