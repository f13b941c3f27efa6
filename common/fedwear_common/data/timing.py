"""What a recording's time column says about its sample rate."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedwear_common.data.formats.reader import Signal, UnreadableError
from fedwear_common.data.names import name_key, split_suffix
from fedwear_common.data.units import factor

RATE_TOLERANCE = 0.02
"""Clocks differ, and software stamps samples when they arrive."""

_NAMES = frozenset({"t", "time", "times", "timestamp", "datetime", "elapsed", "elapsedtime", "zeit", "zeitstempel"})
_MOST_PAUSES = 3
_HALF_DAY_S = 12 * 3600


@dataclass(frozen=True)
class Timing:
    """The pace of a time column.

    `rate` is samples per unit of the time column, which is `unit_s` seconds where the file says so.
    """

    rate: float
    unit_s: float | None
    tolerance: float
    is_whole: bool

    @property
    def sample_rate_hz(self) -> float | None:
        """The roundest rate that fits. Times without a unit are seconds, unless they could be a mere count."""
        rate_hz = self.rate / (self.unit_s or 1)
        if (self.unit_s is None and self.is_whole) or rate_hz < 1 or self.tolerance > RATE_TOLERANCE:
            return None
        rounded = (float(f"{rate_hz:.{digits}g}") for digits in range(1, 18))
        return next(each for each in rounded if abs(each / rate_hz - 1) <= self.tolerance)

    def fits(self, sample_rate_hz: float) -> bool:
        """Whether the column agrees with this rate. Without a unit it may be in s, ms, µs or ns, or a count."""
        if self.unit_s is None and self.rate == 1:
            return True
        units_s = (self.unit_s,) if self.unit_s else (1, 1e-3, 1e-6, 1e-9)
        return any(abs(self.rate / unit / sample_rate_hz - 1) <= RATE_TOLERANCE + self.tolerance for unit in units_s)


def is_time(signal: Signal) -> bool:
    """Whether a signal is the time column. T in °C is no time, and nor is T by itself."""
    stem, suffix = split_suffix(signal.name or "")
    unit = signal.unit or suffix
    if unit is not None and not signal.is_clock:
        return name_key(stem) in _NAMES and factor(unit, "s") is not None
    return signal.is_clock or (name_key(stem) in _NAMES and stem != "T")


def is_even_ramp(values: NDArray[np.float64]) -> bool:
    """Whether a column without a name can only be a time or a count."""
    if len(values) < 4 or not values[-1] > values[0]:
        return False
    straight = np.linspace(values[0], values[-1], len(values))
    return bool(np.diff(values).min() >= 0 and np.abs(values - straight).max() <= 0.02 * (values[-1] - values[0]))


def timing_of(signal: Signal, times: NDArray[np.float64]) -> Timing | None:
    """The timing of one block of the time column, or None where it says nothing. Raises if rows are out of order."""
    steps = np.diff(times)
    steps = steps[np.isfinite(steps)]
    if signal.is_clock:  # a time of day starts again at midnight, or at noon
        steps = np.where(steps < 1 - _HALF_DAY_S, steps % _HALF_DAY_S, steps)
    if not steps.any():
        return None
    tick = float(np.median(np.abs(steps[steps != 0])))
    if steps.sum() <= 0 or steps.min() < -10 * tick:
        remedy = "Sort the rows by time, and export one recording a file."
        raise UnreadableError("its time column runs backwards", remedy)
    if np.count_nonzero(steps > 10 * tick) <= _MOST_PAUSES:
        steps = steps[steps <= 10 * tick]
    span = float(steps.sum())
    if span <= 0:
        return None
    unit_s = 1.0 if signal.is_clock else factor(signal.unit or split_suffix(signal.name or "")[1], "s")
    tolerance = float(np.ptp(steps)) / span + 1e-9
    return Timing(len(steps) / span, unit_s, tolerance, is_whole=bool((steps == np.round(steps)).all()))
