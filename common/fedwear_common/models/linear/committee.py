"""A few distinct linear members, weighted softly by their errors on held-out tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.history.history import History, root_of
from fedwear_common.models.columns import Columns, Group
from fedwear_common.models.tracking.tracker import Curve

TOOL_EFFECT = 0.3
"""The variance of a tool's own offset, over that of a reading around the tool's curve."""
UNKNOWN_AGE_EFFECT = 10.0
MOST_INDEPENDENT_READINGS = 16
"""Neighbouring readings err alike, so a tool measured after each of a thousand cuts counts as this many."""
_WIDE: tuple[Group, ...] = ("levels", "shapes", "growth", "shape growth")


@dataclass(frozen=True)
class Regression:
    """One member of the committee: a ridge regression with a random offset for each tool.

    `priors` holds the ridge penalties to try for each group of columns.

    A member that `needs` a group has no opinion on a cut without it, and does not learn from such cuts. A
    `power_law` member fits the logarithm of wear, as Taylor's equation does; the others fit its root.
    """

    name: str
    priors: Mapping[Group, tuple[float, ...]]
    needs: Group | None = None
    power_law: bool = False

    def width(self, widths: Mapping[Group, int]) -> int:
        """How many columns it reads."""
        return sum(widths[group] for group in self.priors)

    def penalties(self, widths: Mapping[Group, int]) -> Array:
        """(candidates, columns). A group of many columns shares one prior, so more sensors do not mean more trust."""
        sizes = [widths[group] for group in self.priors]
        shares = [widths[group] if group in _WIDE else 1 for group in self.priors]
        return np.repeat(np.array(list(product(*self.priors.values()))) * shares, sizes, axis=1)

    def design(self, columns: Columns) -> Array:
        """(cuts, columns), with a row of NaNs where the member has no opinion."""
        design = np.nan_to_num(np.hstack([columns[group] for group in self.priors]))
        if self.needs is not None:
            design[np.isnan(columns[self.needs]).all(axis=1)] = np.nan
        return design

    def gram(self, design: Array, history: History, typical_root: float) -> Array:
        """One tool's [X y]' V⁻¹ [X y], where V allows for an offset that all its readings share."""
        ratio = root_of(history.wear_um) / typical_root
        target = np.log(ratio) if self.power_law else ratio - 1
        rows = np.column_stack([design, target])
        rows = rows[~np.isnan(rows).any(axis=1)]
        weight = reading_weight(len(rows))
        effect = TOOL_EFFECT if history.age_is_known else UNKNOWN_AGE_EFFECT
        total = weight * rows.sum(axis=0)
        return weight * rows.T @ rows - np.outer(total, total) / (1 / effect + weight * len(rows))

    def roots(self, fitted: Array, typical_root: float) -> Array:
        """Fitted values as roots of wear."""
        return typical_root * (np.exp(np.minimum(fitted, 2.0)) if self.power_law else np.maximum(1 + fitted, 0))


def reading_weight(readings: int) -> float:
    """What each reading counts, of a tool that has so many."""
    return MOST_INDEPENDENT_READINGS / max(readings, MOST_INDEPENDENT_READINGS)


def solve(gram: Array, penalties: Array) -> Array:
    """(candidates, columns): the ridge coefficients under each row of `penalties`. NaN if the Gram has no rows."""
    if gram[0, 0] < 1e-4:
        return np.full(penalties.shape, np.nan)
    systems = gram[:-1, :-1] + penalties[:, :, None] * np.eye(len(gram) - 1)
    return np.linalg.solve(systems, gram[None, :-1, -1:])[..., 0]


_OFF = 1e4
_Priors = Mapping[Group, tuple[float, ...]]
_AGE: _Priors = {"constant": (1e-3,), "root of age": (0.01,), "age": (1.0,)}
_PACE: _Priors = {**_AGE, "conditions": (1.0,), "exposure": (0.1, 1.0, 10.0)}
_TAYLOR: _Priors = {"constant": (1e-3,), "log of age": (0.01,), "root of age": (0.3,), "conditions": (0.3, 3.0)}
_GROWTH: _Priors = {"changes": (1.0,), "overall growth": (1.0,), "growth": (0.3, 3.0)}

MEMBERS = (
    Regression("age", _AGE),
    Regression("conditions", _PACE),
    Regression("levels", {**_PACE, "levels": (0.1, 0.5, 3.0)}, needs="levels"),
    Regression("growth", {**_PACE, **_GROWTH}, needs="growth"),
    Regression("power-law levels", {**_TAYLOR, "levels": (0.3, 3.0), "shapes": (3.0, _OFF)}, "levels", power_law=True),
    Regression("power-law growth", {**_TAYLOR, **_GROWTH, "shape growth": (3.0, _OFF)}, "growth", power_law=True),
    # Nearly free of age, for tools that outlive all others or whose past is unknown.
    Regression(
        "signals",
        {"constant": (1e-3,), "log of age": (1.0,), "conditions": (0.3,), "levels": (0.01, 0.05, 0.3)},
        "levels",
    ),
)
"""The first speaks for every cut, and is the yardstick of the others."""


def members_for(widths: Mapping[Group, int]) -> tuple[Regression, ...]:
    """The members that have something to read under a task."""
    return tuple(member for member in MEMBERS if member.needs is None or widths[member.needs])


def blend(members: Sequence[Regression], roots: Array, weights: Array) -> Curve:
    """The weighted mean of (members, cuts) over those members that have an opinion."""
    shares = np.where(np.isnan(roots), 0.0, weights[:, None] + 1e-12)
    needs_no_signal = np.array([member.needs is None for member in members])

    def mean(among: Array) -> Array:
        return np.nansum(roots * among, axis=0) / among.sum(axis=0)

    return Curve(mean(shares), mean(shares * needs_no_signal[:, None]))
