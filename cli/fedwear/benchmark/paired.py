"""Two results on the same tools, compared tool by tool."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from fedwear.benchmark.results import WearErrors
from fedwear.evaluation.evidence import range_of_mean
from fedwear_common.settings import Settings

_ROUNDING = 1e-9


class ToolMean(NamedTuple):
    """A figure's mean on one tool, and that tool's weight in the mean over all tools."""

    value: float
    weight: float = 1


ByTool = Mapping[str, ToolMean]


def tool_means(values: Iterable[tuple[str, float]]) -> ByTool:
    """Each tool's mean over its repeats, such as seeds. All tools weigh the same."""
    repeats = defaultdict(list)
    for tool, value in values:
        repeats[tool].append(value)
    return {tool: ToolMean(float(np.mean(own))) for tool, own in repeats.items()}


def wear_means(*errors: Mapping[str, WearErrors]) -> ByTool:
    """Each tool's error of wear, averaged over these models, and weighted by its cuts."""
    return {
        tool: ToolMean(float(np.mean([each[tool].mae_um for each in errors])), own.cuts)
        for tool, own in errors[0].items()
    }


class PairedDifference(Settings):
    """Two means over the same tools. `range` is the 90% range of the first less the second, from resampled tools.

    >>> own, other = tool_means([("T1", 1), ("T2", 5)]), tool_means([("T1", 2), ("T2", 8)])
    >>> PairedDifference.of(own, other)
    PairedDifference(first=3.0, second=5.0, range=None, tools=2, tools_lower=2, tools_higher=0)
    """

    first: float
    second: float
    range: tuple[float, float] | None
    tools: int
    tools_lower: int
    tools_higher: int

    @classmethod
    def of(cls, first: ByTool, second: ByTool) -> Self:
        """Of two figures that cover the same tools."""
        rows = [(own.value, second[tool].value, own.weight) for tool, own in sorted(first.items())]
        own, other, weights = np.array(rows, float).T
        differences = np.where(np.abs(own - other) < _ROUNDING, 0, own - other)
        return cls(
            first=np.average(own, weights=weights),
            second=np.average(other, weights=weights),
            range=range_of_mean(differences * weights, weights),
            tools=len(rows),
            tools_lower=(differences < 0).sum(),
            tools_higher=(differences > 0).sum(),
        )

    @property
    def sign(self) -> int:
        """-1 where the first is clearly lower, 1 where it is clearly higher, and 0 where the tools do not tell."""
        low, high = self.range or (0, 0)
        return (low > 0) - (high < 0)
