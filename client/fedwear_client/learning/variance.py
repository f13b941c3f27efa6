"""What a reading would teach, known before it is taken.

Wear is taken for a Gaussian process that is built like the default model: linear in age and conditions, with a
flexible curve that all tools share, and each tool's own offset, pace and random walk.
All of it grows with the root of age, as errors in µm do, so that a late reading is worth more than an early one.
How far a reading lowers its variance depends on where it is taken, and not on what it shows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedwear_client.learning.strategy import Pool
from fedwear_common.arrays import Array, thinned
from fedwear_common.history.history import History, histories
from fedwear_common.models.columns import columns
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.survey import Survey, survey
from fedwear_common.progress import Progress
from fedwear_common.task.task import Inputs, Task

NOISE = 0.03
"""The variance of a reading around its tool's curve. That of each column's effect is about one."""
CURVE, OFFSET, OWN = 3.0, 0.03, 0.1
"""The variances of the shared curve, of a tool's offset, and of its pace and its walk."""
NEW_TOOL_SIZE = 0.3
"""The size of a new tool's errors, over what is added to it by the typical age."""
MOST_AT_ONCE = 400
"""More cuts are taken in blocks of about this size, which keeps time and memory in proportion to their number."""


@dataclass(frozen=True)
class GaussianProcess:
    """Cuts as the process sees them."""

    design: Array  # (cuts, columns)
    root_of_age: Array  # (cuts,)
    owners: Array  # (cuts,), the number of each one's tool

    @classmethod
    def of(cls, inputs: Inputs, surveyed: Survey, tools: Sequence[History]) -> "GaussianProcess":
        """All cuts of these screened histories. Each group of columns weighs the same, however wide it is."""
        groups = (columns(inputs, surveyed, history).values() for history in tools)
        designs = [np.hstack([group / np.sqrt(max(group.shape[1], 1)) for group in each]) for each in groups]
        ages = np.concatenate([surveyed.relative_age(history) for history in tools])
        owners = np.repeat(np.arange(len(tools)), [len(design) for design in designs])
        return cls(np.nan_to_num(np.vstack(designs)), np.sqrt(ages), owners)

    def covariance(self, rows: Array) -> Array:
        """The prior covariance of the wear at these cuts."""
        design, age, owners = self.design[rows], self.root_of_age[rows], self.owners[rows]
        walk, size = np.minimum.outer(age, age), NEW_TOOL_SIZE + age
        own = np.where(owners[:, None] == owners, OFFSET + OWN * (np.outer(age, age) + walk), 0)
        return (design @ design.T + CURVE * walk + own) * np.outer(size, size)


def gains(covariance: Array) -> Array:
    """For each cut, how much its reading would lower the summed variance of all."""
    return (covariance**2).sum(axis=0) / (np.diag(covariance) + NOISE)


def after_reading(covariance: Array, cut: int) -> Array:
    """The posterior covariance, once this cut has been measured."""
    return covariance - np.outer(covariance[cut], covariance[cut]) / (covariance[cut, cut] + NOISE)


def lessons(inputs: Inputs, surveyed: Survey, tools: Sequence[History], asked: Sequence[int]) -> Array:
    """From 0 to 1: how far a reading of each asked tool's latest cut would lower the variance at all tools' cuts."""
    process = GaussianProcess.of(inputs, surveyed, tools)
    latest = np.cumsum([len(history) for history in tools])[asked] - 1
    measured = np.concatenate([~np.isnan(history.flank_um) for history in tools])
    known, unknown = (
        rows[thinned(len(rows), MOST_AT_ONCE // 2)] for rows in map(np.flatnonzero, (measured, ~measured))
    )
    found = []
    for block in _blocks(latest):
        covariance = process.covariance(np.concatenate([known, unknown, block]))
        with_known = covariance[: len(known)]
        among_known = with_known[:, : len(known)] + NOISE * np.eye(len(known))
        covariance = covariance - with_known.T @ np.linalg.solve(among_known, with_known)
        found.append(np.where(measured[block], 0.0, gains(covariance)[-len(block) :]))
    taught = np.concatenate(found)
    return taught / max(taught.max(), 1e-9)


def by_variance(pool: Pool, share: float, progress: Progress) -> Array:
    """Choose greedily, each time the reading with the highest gain.

    Signals are left out: with them the choice went to odd recordings, and the models came out worse.
    """
    site = pool.site.with_tools(pool.tools)
    own = with_inputs(Task(), site).given_inputs
    inputs = Inputs(age_unit=own.age_unit, numbers=own.numbers, categories=own.categories)
    tools = histories(Task(inputs=inputs), site, progress)
    cuts = GaussianProcess.of(inputs, Survey.of(inputs, survey(inputs, tools)), tools)
    rows = np.flatnonzero(np.concatenate([history.measured for history in tools]))

    chosen, spare = np.zeros(len(pool), dtype=bool), pool.budget(share) - len(pool.tools)
    is_first = np.diff(pool.owners, prepend=-1) > 0
    for block in _blocks(np.arange(len(pool))):
        # One reading for each tool that begins here, and an even share of the rest.
        count = round(spare * np.sum(~is_first[block]) / max(int(np.sum(~is_first[block[0] :])), 1))
        spare -= count
        owners = pool.owners[block]
        owed = np.isin(owners, owners[is_first[block]])
        chosen[block] = _greedy(cuts.covariance(rows[block]), owners, owed, count)
    return chosen


def _blocks(rows: Array) -> list[Array]:
    return np.array_split(rows, math.ceil(len(rows) / MOST_AT_ONCE))


def _greedy(covariance: Array, owners: Array, owed: Array, spare: int) -> Array:
    """`spare` readings, and one more for each tool whose cuts are marked as `owed` one."""
    chosen = np.zeros(len(owners), dtype=bool)
    while spare or owed.any():
        best = int(np.argmax(np.where(~chosen if spare else owed, gains(covariance), -1)))
        chosen[best] = True
        if not owed[best]:
            spare -= 1
        owed = owed & (owners != owners[best])
        covariance = after_reading(covariance, best)
    return chosen
