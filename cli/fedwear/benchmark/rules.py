"""The trivial rules that a model has to beat. Their 90% intervals come from the training tools."""

from collections.abc import Iterator

import numpy as np

from fedwear.benchmark.attempt import NO_MODEL, Guess
from fedwear.benchmark.folds import PartitionedFold
from fedwear_common.data.folds import as_shown
from fedwear_common.data.site import Site, Tool

QUANTILES = (0.05, 0.95)


def mean_reading(fold: PartitionedFold) -> list[Guess]:
    """The mean of all training readings, for every cut."""
    readings_um = [cut.wear_um for _, cut in fold.pooled.cuts() if cut.wear_um is not None]
    mean_um = float(np.mean(readings_um))
    low_um, high_um = np.quantile(readings_um, QUANTILES).tolist()
    return [
        Guess(tool.name, cut.number, mean_um, min(low_um, mean_um), max(high_um, mean_um))
        for tool, cut in fold.test.cuts()
    ]


def last_reading(fold: PartitionedFold) -> list[Guess]:
    """The latest reading revealed before the cut, and 0 before the first."""
    misses_um = [
        cut.wear_um - last_um
        for tool in fold.pooled.tools
        for cut, last_um in zip(tool.cuts, _latest(as_shown(tool, fold.readings_every), 0.0), strict=True)
        if cut.wear_um is not None
    ]
    below_um, above_um = np.quantile(misses_um, QUANTILES).tolist()
    return [
        Guess(tool.name, cut.number, last_um, max(last_um + min(below_um, 0), 0), last_um + max(above_um, 0))
        for tool in fold.test.tools
        for cut, last_um in zip(tool.cuts, _latest(tool, 0.0), strict=True)
    ]


def without_model(test: Site) -> list[Guess]:
    """All that a site with no other measured tool can say: its latest reading, or else half of the limit."""
    return [
        Guess(tool.name, cut.number, last_um, 0.0, max(test.limit_um(tool), last_um), NO_MODEL)
        for tool in test.tools
        for cut, last_um in zip(tool.cuts, _latest(tool, test.limit_um(tool) / 2), strict=True)
    ]


def _latest(tool: Tool, start_um: float) -> Iterator[float]:
    latest_um = start_um
    for cut in tool.cuts:
        yield latest_um
        if cut.wear_um is not None:
            latest_um = cut.wear_um
