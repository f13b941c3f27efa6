"""The one set of scores for forecasts of tool life: a tool is replayed cut by cut, and compared with what it did."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fedwear_client.life.advice import advise_after
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.projection import speaking_for
from fedwear_common.arrays import Array
from fedwear_common.data.folds import as_shown
from fedwear_common.history.history import History
from fedwear_common.intervals import Band, Interval
from fedwear_common.settings import Settings


class Errors(Settings):
    """The mean absolute error and the root of the mean squared one."""

    mae: float
    rmse: float

    @classmethod
    def of(cls, misses: Array) -> "Errors | None":
        """Over the misses that are known; None if none is."""
        known = misses[~np.isnan(misses)]
        return cls(mae=np.abs(known).mean(), rmse=np.sqrt((known**2).mean())) if known.size else None

    @classmethod
    def mean(cls, errors: Iterable["Errors | None"]) -> "Errors | None":
        """Each of the two averaged; None if there is nothing to average."""
        known = [(each.mae, each.rmse) for each in errors if each]
        if not known:
            return None
        mae, rmse = np.mean(known, axis=0)
        return cls(mae=mae, rmse=rmse)


class Changes(Settings):
    """What a shop counts. `late` is the share of tools that ran past their limit, `wasted` the mean of life unused."""

    late: float
    wasted: float

    @classmethod
    def of(cls, changes: Iterable[tuple[float, float | None]]) -> "Changes":
        """From each tool's life and the age at which it was changed, if it ever was.

        >>> Changes.of([(10, 8), (10, 11), (10, None), (10, 4)])
        Changes(late=0.5, wasted=0.2)
        """
        unused = np.array(
            [0 if changed_at is None else max(life - changed_at, 0) / life for life, changed_at in changes]
        )
        return cls(late=np.mean(unused == 0), wasted=unused.mean())


@dataclass(frozen=True)
class Replay:
    """What one method said of one tool after each cut. NaN stands for what it does not give."""

    age: Array
    life: float | None  # None where it is censored
    left: Band
    stops: Array  # whether an operator who takes no further reading would change the tool
    warns: Array  # whether one would who changes it at the first sign
    wear_um: Array
    measured_um: Array

    @classmethod
    def of_model(cls, forecaster: Forecaster, whole: History, shown: History) -> "Replay":
        """The forecasts of `life predict` and the advice of the board, for a tool with only some readings `shown`."""
        projections, forecasts, advice = forecaster.projections(shown), [], []
        for row, is_measured in enumerate(shown.measured):
            projection = speaking_for(row, projections)
            forecasts.append(projection.forecast(row, with_own_reading=False))
            on_board = projection.forecast(row, with_own_reading=True) if is_measured else forecasts[-1]
            advice.append(advise_after(projection, row, on_board))
        return cls(
            age=whole.age,
            life=whole.known_life(),
            left=Band(*np.array([(each.left.value, each.left.low, each.left.high) for each in forecasts]).T),
            stops=np.array([each.action == "change" for each in advice]),
            warns=np.array([each.action != "continue" for each in advice]),
            wear_um=np.array([each.wear_um.value for each in forecasts]),
            measured_um=whole.flank_um,
        )

    @classmethod
    def of_counter(cls, age: Array, life: float | None, counter: Interval | Band) -> "Replay":
        """A life that is set beforehand and counted down. The tool is changed before the cut that would pass it."""
        left = Band(*(np.maximum(each - age, 0) for each in (counter.value, counter.low, counter.high)))
        next_cut, unknown = np.diff(age, append=np.inf), np.full(len(age), np.nan)
        return cls(age, life, left, left.value < next_cut, left.low < next_cut, unknown, unknown)

    @classmethod
    def of_lefts(cls, whole: History, left: Array) -> "Replay":
        """A forecast without an interval, which is followed like a counter."""
        unknown = np.full(len(whole), np.nan)
        return cls.of_counter(whole.age, whole.known_life(), Band(whole.age + left, unknown, unknown))

    @property
    def actual(self) -> Array:
        """The true life left after each cut before the limit, and NaN after any other."""
        left = (self.life or np.nan) - self.age
        return np.where(left > 0, left, np.nan)

    @property
    def is_scored(self) -> Array:
        """Whether each cut came before the limit."""
        return ~np.isnan(self.actual)

    def age_at_first(self, calls: Array) -> float | None:
        """When the tool was first called for, by `stops` or by `warns`; None if it never was."""
        return float(self.age[calls.argmax()]) if calls.any() else None


class Decision(NamedTuple):
    """The row of the cut after which a tool was changed, and how many readings were taken of it.

    One that was never called for is changed after its last cut.
    """

    row: int
    readings: int = 0

    @classmethod
    def at_first(cls, stops: Array) -> "Decision":
        """That of a policy without readings."""
        return cls(int(stops.argmax()) if stops.any() else len(stops) - 1)


def obey(forecaster: Forecaster, whole: History, *, measures: bool = True, first_row: int = 0) -> Decision:
    """What an operator does who obeys the board, and takes a reading only when it says Measure, or never.

    A cut without a reading gets the value on the line between its neighbours. Without a later reading the tool cannot
    be measured, and goes on until the board says Change. Before `first_row`, it is known to say Continue.
    """
    ages, wears_um = whole.flank_curve()
    true_um = np.interp(whole.age, ages, wears_um, right=np.nan) if whole.tool.latest_measured else whole.flank_um
    shown = whole.with_cuts(as_shown(whole.tool, None).cuts)
    projections, row, readings = forecaster.projections(shown), first_row, 0
    while row < len(whole):
        projection = speaking_for(row, projections)
        advice = advise_after(projection, row, projection.forecast(row, with_own_reading=True))
        cuts = projection.history.tool.cuts
        if measures and advice.action == "measure" and cuts[row].wear_um is None and not np.isnan(true_um[row]):
            read = replace(cuts[row], wear_um=round(float(true_um[row]), 1), wear_type="flank")
            projections = [each.with_readings((*cuts[:row], read, *cuts[row + 1 :]), row) for each in projections]
            readings += 1
        elif advice.action == "change":
            return Decision(row, readings)
        else:
            row += 1
    return Decision(len(whole) - 1, readings)


def fixed_counter(lives: Sequence[float]) -> Interval:
    """The mean of these lives, and the range that nine in ten tools fall into."""
    low, high = np.quantile(lives, [0.05, 0.95], method="weibull").tolist()
    return Interval(float(np.mean(lives)), low, high)
