"""A few distinct linear members, weighted softly by their errors on held-out tools."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedwear_common.models.columns import Group
from fedwear_common.models.member import Member
from fedwear_common.models.tracker import Curve
from fedwear_common.protocol.contribution import Array

_OFF = 1e4
_Priors = Mapping[Group, tuple[float, ...]]
_AGE: _Priors = {"constant": (1e-3,), "root of age": (0.01,), "age": (1.0,)}
_PACE: _Priors = {**_AGE, "conditions": (1.0,), "exposure": (0.1, 1.0, 10.0)}
_TAYLOR: _Priors = {"constant": (1e-3,), "log of age": (0.01,), "root of age": (0.3,), "conditions": (0.3, 3.0)}
_GROWTH: _Priors = {"changes": (1.0,), "overall growth": (1.0,), "growth": (0.3, 3.0)}

MEMBERS = (
    Member("age", _AGE),
    Member("conditions", _PACE),
    Member("levels", {**_PACE, "levels": (0.1, 0.5, 3.0)}, needs="levels"),
    Member("growth", {**_PACE, **_GROWTH}, needs="growth"),
    Member("power-law levels", {**_TAYLOR, "levels": (0.3, 3.0), "shapes": (3.0, _OFF)}, "levels", power_law=True),
    Member("power-law growth", {**_TAYLOR, **_GROWTH, "shape growth": (3.0, _OFF)}, "growth", power_law=True),
    # Nearly free of age, for tools that outlive all others or whose past is unknown.
    Member(
        "signals",
        {"constant": (1e-3,), "log of age": (1.0,), "conditions": (0.3,), "levels": (0.01, 0.05, 0.3)},
        "levels",
    ),
)
"""The first speaks for every cut, and is the yardstick of the others."""


def members_for(widths: Mapping[Group, int]) -> tuple[Member, ...]:
    return tuple(member for member in MEMBERS if member.needs is None or widths[member.needs])


def soft_weights(errors: Array, sharpness: float) -> Array:
    """Weights that fall as a power of the error. With few tools, picking the best does worse than blending."""
    errors = np.maximum(errors, 1e-9)
    weights = (errors.min() / errors) ** sharpness
    return weights / weights.sum()


def blend(members: Sequence[Member], roots: Array, weights: Array) -> Curve:
    """The weighted mean of (members, cuts) over those members that have an opinion."""
    shares = np.where(np.isnan(roots), 0.0, weights[:, None] + 1e-12)
    blind = np.array([member.needs is None for member in members])

    def mean(among: Array) -> Array:
        return np.nansum(roots * among, axis=0) / among.sum(axis=0)

    return Curve(mean(shares), mean(shares * blind[:, None]))
