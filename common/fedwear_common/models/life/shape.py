"""The shape of wear: one rising curve for all tools, and how far a single tool strays from it.

A tool's *exposure* is its age, weighted by the pace of its job. The curve gives the wear for each exposure, in straight
pieces. A tool strays from it by a Brownian bridge that ends where the tool reaches its limit. On the scale of the root
of wear, with r the curve's value, the departure has the variance

    diffusion * |root of the limit - r|.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.history.history import root_of

KNOTS = np.array([0, 0.03, 0.1, 0.25, 0.45, 0.65, 0.8, 0.9, 1, 1.2])
"""Exposures, closer where a new edge runs in and where wear speeds up again."""
_TEXTBOOK = 0.1 + 0.45 * np.sqrt(KNOTS) + 0.2 * KNOTS + 0.25 * KNOTS**4
"""Wear over its limit: the edge as ground, run-in, steady wear, and the accelerating end."""
ASSUMED_DEPARTURE = 0.2
"""Of the growth that a tool still has before it, at the start of its life."""
UNSEEN_TOOL = 1.45
"""A further tool strays more than those that the curve was fitted to, by this factor in variance."""
LONE_TOOL_PRIOR = 8
"""A curve follows a single tool almost exactly, so the assumed diffusion then counts as so many readings. With more
tools it counts less in proportion, down to one reading."""

STEPS = 8
# Priors for the logarithm of each piece's rise over the assumed one, and for its change from one piece to the next.
_RISE_SD, _BEND_SD = 0.5, 0.4
_NOISE_SHARE = 0.05


class Readings(NamedTuple):
    """Flank readings of any number of tools, each at its exposure."""

    exposure: Array
    wear_um: Array
    weight: Array


@dataclass(frozen=True)
class WearShape:
    """Wear as a function of exposure. Beyond the last knot it goes on as it ended."""

    exposures: Array
    wears_um: Array
    diffusion: float

    @classmethod
    def assumed(cls, limit_um: float) -> "WearShape":
        """The textbook's curve, which reaches this limit at an exposure of 1."""
        wears_um = limit_um * _TEXTBOOK
        growth = root_of(np.array(limit_um)) - root_of(wears_um[0])
        return cls(KNOTS, wears_um, float(ASSUMED_DEPARTURE**2 * growth))

    def wear_um(self, exposure: Array | float) -> Array:
        """The wear that an exposure causes."""
        return _extended(exposure, self.exposures, self.wears_um)

    def root(self, exposure: Array | float) -> Array:
        """The same, on the scale of the root of wear."""
        return root_of(self.wear_um(exposure))

    def exposure_at(self, wear_um: Array | float) -> Array:
        """The exposure that causes this wear. Wear below that of a ground edge counts as the least."""
        least = self.exposures[1] * np.minimum(wear_um / self.wears_um[1], 1) / 10
        return np.maximum(_extended(wear_um, self.wears_um, self.exposures), least + 1e-9)

    def fitted(self, tools: Sequence[Readings]) -> "WearShape":
        """The most probable curve with this one as the prior, by Gauss-Newton. Its wear at an exposure of 1 stays."""
        if not tools:
            return self
        exposure, wear_um, weight = map(np.concatenate, zip(*tools, strict=True))
        roots, rises_um = root_of(wear_um), np.diff(self.wears_um, prepend=0)
        # How much of each piece's rise lies before each reading, and before an exposure of 1.
        passed = np.column_stack([_extended(exposure, self.exposures, step) for step in np.tri(len(rises_um)).T])
        is_within_life = self.exposures <= 1
        bends = np.diff(np.eye(len(rises_um)), axis=0)
        prior = np.eye(len(rises_um)) / _RISE_SD**2 + bends.T @ bends / _BEND_SD**2

        def rises_of(logs: Array) -> Array:
            unscaled_um = rises_um * np.exp(logs)
            return unscaled_um * rises_um[is_within_life].sum() / unscaled_um[is_within_life].sum()

        logs = np.zeros(len(rises_um))
        for _ in range(STEPS):
            rises = rises_of(logs)
            fitted_um, shares = passed @ rises, rises * is_within_life / rises[is_within_life].sum()
            misses = roots - root_of(fitted_um)
            noise = (weight @ misses**2 + (_NOISE_SHARE * roots.mean()) ** 2) / (weight.sum() + 1)
            slopes = (passed * rises - fitted_um[:, None] * shares) / (2 * root_of(fitted_um)[:, None])
            weighted = slopes.T * weight / noise
            logs += np.clip(np.linalg.solve(weighted @ slopes + prior, weighted @ misses - prior @ logs), -1, 1)
        return replace(self, wears_um=np.cumsum(rises_of(logs)))

    def with_diffusion_of(self, tools: Sequence[Readings], limits_um: Sequence[float]) -> "WearShape":
        """From the departures in the second half of these tools' lives. This shape's own is the prior."""
        squares = [self.diffusion]
        weights = [max(LONE_TOOL_PRIOR / max(len(tools), 1), 1.0)]
        for tool, limit_um in zip(tools, limits_um, strict=True):
            share = tool.exposure / self.exposure_at(limit_um)
            is_late = (share > 0.5) & (share < 0.97)
            expected = self.root(tool.exposure[is_late])
            departures = root_of(tool.wear_um[is_late]) - expected
            squares += (UNSEEN_TOOL * departures**2 / (root_of(np.array(limit_um)) - expected)).tolist()
            weights += tool.weight[is_late].tolist()
        return replace(self, diffusion=float(np.average(squares, weights=weights)))


def _extended(at: Array | float, known_at: Array, known: Array) -> Array:
    """Linear interpolation, with the last piece continued."""
    slope = (known[-1] - known[-2]) / (known_at[-1] - known_at[-2])
    return np.interp(at, known_at, known) + slope * np.maximum(at - known_at[-1], 0)
