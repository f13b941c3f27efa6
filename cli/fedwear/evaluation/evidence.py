"""What the benchmark and the evaluation of tool life share: how sure a figure is, and what it was measured with."""

import math
import platform
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import Settings

CONFIDENCE = 0.9
RESAMPLES = 4000
FEWEST_TOOLS = 5
"""Four tools all favour the same one of two equal methods one time in eight, which is more than 90% allows."""


class Finding(Settings):
    """One statement of a report's verdict."""

    tone: Literal["good", "bad", "neutral"]
    headline: str
    detail: str


def check_options(seeds: int, readings_every: int | None) -> None:
    """Refuse numbers that cannot be."""
    for option, value in (("--seeds", seeds), ("--readings-every", readings_every)):
        if value is not None and value < 1:
            raise UserError(Problem(option, f"{value} is too small", "Give a whole number from 1 up."))


def versions(libraries: Iterable[str]) -> dict[str, str]:
    """That of Python, and of each of these libraries that is installed."""
    found = {"python": platform.python_version()}
    for name in libraries:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def range_of_mean(totals: ArrayLike, counts: ArrayLike) -> tuple[float, float] | None:
    """A 90% bootstrap range for the mean over cuts, from each tool's total and number of cuts. None for too few tools.

    A tool's cuts err together, so tools are resampled, not cuts.
    """
    totals, counts = np.asarray(totals), np.asarray(counts)
    tools = len(totals)
    if tools < FEWEST_TOOLS:
        return None
    draws = np.random.default_rng(0).integers(tools, size=(RESAMPLES, tools))
    means = totals[draws].sum(axis=1) / counts[draws].sum(axis=1)
    # Plain percentiles are too narrow for few tools. These are widened to where Student's t would put them.
    tail = special.ndtr(math.sqrt(tools / (tools - 1)) * special.stdtrit(tools - 1, (1 - CONFIDENCE) / 2))
    low, high = np.quantile(means, [tail, 1 - tail]).tolist()
    return low, high
