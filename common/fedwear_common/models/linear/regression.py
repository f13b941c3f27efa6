"""One linear mixed model, fitted exactly from Gram matrices that add up over tools and sites.

With y the transformed wear, X the columns and s the root of relative age, the readings of one tool are

    y = X b + offset + slope * s + noise,

where offset and slope are the tool's random effects, and b has a Gaussian prior: a ridge penalty for each column.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import scipy  # it loads `special` on first use, so a command that only queues a run starts sooner

from fedwear_common.arrays import Array
from fedwear_common.history.history import root_of, row_slices
from fedwear_common.models.columns import Columns, Group

Widths = Mapping[Group, int]

# Variances, over that of a reading around its tool's curve.
OFFSET_VARIANCE, SLOPE_VARIANCE = 0.3, 0.1
UNKNOWN_AGE_VARIANCE = 10.0
MOST_INDEPENDENT_READINGS = 16
"""Neighbouring readings err alike, so a tool measured after each of a thousand cuts counts as this many."""
RELEVANCE_POWER = 24
FEW_SIGNALS, FEW_RELEVANCE = 8, 0.05
"""So many of the best columns keep at least this relevance: together they may tell wear from a heavier cut."""
LEAST_RELEVANCE = 2e-3
"""Of the most relevant column's. Columns under it are left out, which changes little and saves much time."""
_SIGNALS: tuple[Group, ...] = ("levels", "shapes", "growth", "shape growth")


@dataclass(frozen=True)
class Regression:
    """One member of the committee. `priors` holds the ridge penalties to try for each group of columns.

    A member that `needs` a group has no opinion on a cut without it, and does not learn from such cuts. It fits this
    `power` of the root of wear (Box and Cox): 0 is the logarithm, as in Taylor's equation, and 2 is wear itself.
    """

    name: str
    priors: Mapping[Group, tuple[float, ...]]
    needs: Group | None = None
    power: float = 1.0
    relevance_power: float = RELEVANCE_POWER

    @property
    def key(self) -> str:
        """The name of its Gram matrix in a contribution, and in a model of format 1 or 2."""
        return f"gram/{self.name}"

    @property
    def coefficients_key(self) -> str:
        """The name of its coefficients in a model."""
        return f"coefficients/{self.name}"

    @cached_property
    def candidates(self) -> Array:
        """(candidates, groups): every combination of the groups' penalties."""
        return np.array(list(product(*self.priors.values())))

    def groups(self, widths: Widths) -> Array:
        """The name of each column's group."""
        return np.repeat(list(self.priors), [widths[group] for group in self.priors])

    def design(self, columns: Columns) -> Array:
        """(cuts, columns), with a row of NaNs where the member has no opinion."""
        design = np.concatenate([columns[group] for group in self.priors], axis=1)
        design[np.isnan(design)] = 0
        if self.needs is not None:
            design[np.isnan(columns[self.needs]).all(axis=1)] = np.nan
        return design

    def targets(self, wear_um: Array, typical_root: float) -> Array:
        """Wear as the member fits it: about zero where it is typical."""
        ratio = root_of(wear_um) / typical_root
        return scipy.special.boxcox(ratio, self.power)

    def roots(self, fitted: Array, typical_root: float) -> Array:
        """Fitted values as roots of wear."""
        if self.power == 0:
            return typical_root * np.exp(np.minimum(fitted, 2.0))
        return typical_root * np.maximum(1 + self.power * fitted, 0) ** (1 / self.power)

    def solve(self, gram: Array, widths: Widths) -> Array:
        """(candidates, columns): the coefficients under each candidate. NaN if the Gram matrix has no rows."""
        penalties = np.repeat(self.candidates, [widths[group] for group in self.priors], axis=1)
        if gram[0, 0] < 1e-4:
            return np.full(penalties.shape, np.nan)
        shares = self._prior_shares(gram, widths)
        is_curve = self.groups(widths) == "ramps by category"
        curves, rest = np.flatnonzero(is_curve), np.flatnonzero((shares > 0) & ~is_curve)
        reduced, eliminated = _eliminated(gram, curves, rest, penalties)
        systems = reduced[..., :-1] + (penalties[:, rest] / shares[rest])[:, :, None] * np.eye(len(rest))
        solved = np.linalg.solve(systems, reduced[..., -1:])
        coefficients = np.zeros(penalties.shape)
        coefficients[:, rest] = solved[..., 0]
        coefficients[:, curves] = (eliminated[..., -1:] - eliminated[..., :-1] @ solved)[..., 0]
        return coefficients

    def _prior_shares(self, gram: Array, widths: Widths) -> Array:
        """Each column's share of its group's prior variance.

        A group of signals has one variance to share, so more sensors do not mean more trust. It goes by a high power of
        each column's correlation with wear, so that one telling signal does not drown among a hundred others.
        """
        means = gram[0] / (gram[0, 0] + 1e-3)
        variances = np.maximum(np.diag(gram) - means * gram[0], 1e-9)
        with_wear = gram[-1, :-1] - means[-1] * gram[0, :-1]
        correlations = np.abs(with_wear) / np.sqrt(variances[:-1] * variances[-1])
        shares = np.ones(len(correlations))
        places = zip(self.priors, row_slices([widths[group] for group in self.priors]), strict=True)
        for own in (own for group, own in places if group in _SIGNALS and widths[group]):
            relevance = ((correlations[own] + 1e-9) / (correlations[own].max() + 1e-9)) ** self.relevance_power
            best = np.argsort(-correlations[own], kind="stable")[:FEW_SIGNALS]
            relevance[best] = np.maximum(relevance[best], FEW_RELEVANCE)
            shares[own] = np.where(relevance > LEAST_RELEVANCE, relevance / relevance.sum(), 0)
        return shares


def _eliminated(gram: Array, block: Array, rest: Array, penalties: Array) -> tuple[Array, Array]:
    """For each candidate, the normal equations of `rest` without `block`, and `block` regressed on `rest` and on wear.

    The first is a Schur complement. The block's columns share one penalty, which has few values among the candidates.
    It is solved once for each value, since with many machines it holds most columns.
    """
    rest_and_wear = np.append(rest, -1)
    equations, coupling = gram[np.ix_(rest, rest_and_wear)], gram[np.ix_(block, rest_and_wear)]
    if not len(block):
        return equations, coupling
    values, value_of = np.unique(penalties[:, block[0]], return_inverse=True)
    systems = gram[np.ix_(block, block)] + values[:, None, None] * np.eye(len(block))
    eliminated = np.linalg.solve(systems, coupling[None])
    return (equations - coupling[:, :-1].T @ eliminated)[value_of], eliminated[value_of]


def tool_gram(rows: Array, effects: Array, weight: float) -> Array:
    """One tool's [X y]' V⁻¹ [X y], with its random effects integrated out. Rows with a NaN do not count.

    `effects` is (cuts, effects): what each adds to a cut when it is one standard deviation. Four readings that share
    an offset of variance 1 say as much about the mean as 4/5 of an independent one:

    >>> tool_gram(np.ones((4, 1)), effects=np.ones((4, 1)), weight=1).round(3).tolist()
    [[0.8]]
    """
    known = ~np.isnan(rows).any(axis=1)
    rows, effects = rows[known], effects[known]
    shared = weight * effects.T @ rows
    precision = np.eye(effects.shape[1]) + weight * effects.T @ effects
    return weight * rows.T @ rows - shared.T @ np.linalg.solve(precision, shared)


def reading_weight(readings: int) -> float:
    """What each reading counts, of a tool that has so many."""
    return MOST_INDEPENDENT_READINGS / max(readings, MOST_INDEPENDENT_READINGS)
