"""Values with their 90% intervals."""

from dataclasses import dataclass
from typing import NamedTuple

from fedwear_common.arrays import Array

COVERAGE = 0.9


@dataclass(frozen=True)
class Interval:
    """A value, and the bounds that hold the truth nine times in ten."""

    value: float
    low: float
    high: float


class Band(NamedTuple):
    """An interval for each cut of a tool."""

    value: Array
    low: Array
    high: Array

    def at(self, row: int) -> Interval:
        """That of one cut."""
        return Interval(float(self.value[row]), float(self.low[row]), float(self.high[row]))
