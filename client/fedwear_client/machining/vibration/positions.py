"""From the accelerations of the spindle to the positions of the axes.

Integration turns noise into drift. It is corrected wherever an axis stands still, since its velocity is then zero.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # its parts load when first used, which saves most commands half a second

from fedwear_common.arrays import Array

LOWEST_RATE_HZ = 200.0
_RATE_HZ = 250.0
_CUTOFF_HZ = 40.0
_ORDER = 6
_SETTLING_S = 0.15
_SMOOTHING_S = 0.02
_REST_S = 0.1
_SIGMAS = 4.5
_SURELY_QUIET_SHARE = 0.05
_LEAST_NOISE_MM_S2 = 0.1
_SLOWEST_FEED_MM_S = 8.0  # once the velocity is less certain than this, a feed can pass for a standstill


@dataclass(frozen=True)
class Positions:
    """The path of the spindle, shape (3, samples), from where the recording starts, which must be a standstill.

    `drift_mm` is the standard deviation to expect of each axis at the end; infinite if its standstills were lost.
    """

    time_s: Array
    mm: Array
    drift_mm: Array


class Drives:
    """Low-passes and resamples the three accelerations, block by block, and keeps only that."""

    def __init__(self, sample_rate_hz: float, start_s: float = 0.0) -> None:
        self._sample_rate_hz, self._start_s = sample_rate_hz, start_s
        self._step = max(int(sample_rate_hz / _RATE_HZ), 1)
        self._filter = scipy.signal.butter(_ORDER, _CUTOFF_HZ, fs=sample_rate_hz, output="sos")
        self._state: Array | None = None
        self._seen = 0
        self._kept: list[Array] = []

    def push(self, accelerations_mm_s2: Array) -> None:
        """Take the next block of accelerations, shape (3, samples)."""
        if self._state is None:  # start settled on gravity and the sensors' offsets
            offsets = accelerations_mm_s2[:, : round(_SETTLING_S * self._sample_rate_hz)].mean(axis=1)
            self._state = scipy.signal.sosfilt_zi(self._filter)[:, None, :] * offsets[None, :, None]
        slow, self._state = scipy.signal.sosfilt(self._filter, accelerations_mm_s2, zi=self._state)
        self._kept.append(slow[:, -self._seen % self._step :: self._step].copy())
        self._seen += slow.shape[1]

    def positions(self) -> Positions | None:
        """The path so far, or None if the recording has gaps or lasts under a second."""
        if self._seen < self._sample_rate_hz:
            return None
        step_s = self._step / self._sample_rate_hz
        settled = round(_SETTLING_S / step_s)
        # A Gaussian takes out the spindle's turning without ringing. Near the ends, neither filter has settled.
        smooth = scipy.ndimage.gaussian_filter1d(np.concatenate(self._kept, axis=1), _SMOOTHING_S / step_s, truncate=5)
        accelerations = smooth[:, settled:-settled]
        if not np.isfinite(accelerations).all():
            return None
        delay_s = 1 / (math.tau * _CUTOFF_HZ * math.sin(math.pi / (2 * _ORDER)))  # a Butterworth filter's, at 0 Hz
        x, y, z = (_Axis.of(axis, step_s) for axis in accelerations)
        # One of X and Y alone may move at any small speed, along a slanting edge; together they are at feed or at rest.
        axes = [*_integrate([x, y], step_s), *_integrate([z], step_s)]
        time_s = (settled + np.arange(accelerations.shape[1])) * step_s - delay_s + self._start_s
        return Positions(time_s, np.array([mm for mm, _ in axes]), np.array([drift for _, drift in axes]))


@dataclass(frozen=True)
class _Axis:
    """The integrated acceleration of one axis. Noise makes it a random walk, which spreads by `walk_mm_s` in a second.

    An axis is `calm` where it does not accelerate for long enough that it might be at rest.
    """

    velocity_mm_s: Array
    calm: Array
    walk_mm_s: float
    quiet_s: float

    @classmethod
    def of(cls, smooth: Array, step_s: float) -> "_Axis":
        """Integrate a smoothed acceleration, less its offset."""
        offset, quiet, noise = _offset(np.arange(len(smooth), dtype=np.float64) * step_s, smooth)
        return cls(
            velocity_mm_s=scipy.integrate.cumulative_trapezoid(smooth - offset, dx=step_s, initial=0),
            calm=scipy.ndimage.minimum_filter1d(quiet, round(_REST_S / step_s)),
            walk_mm_s=noise * math.sqrt(2 * math.sqrt(math.pi) * _SMOOTHING_S),
            quiet_s=max(int(quiet.sum()) * step_s, _REST_S),
        )

    def tolerance_mm_s(self, since_s: float) -> float:
        """How far the velocity may have strayed since the last rest, by the walk and by the error of the offset.

        After the time t, its variance is walk² · (t + t² / quiet_s).
        """
        return _SIGMAS * self.walk_mm_s * math.sqrt(since_s + since_s**2 / self.quiet_s)


def _integrate(axes: Sequence[_Axis], step_s: float) -> list[tuple[Array, float]]:
    """The position and drift of each of some axes that come to rest together."""
    rests, is_tracked = _rests(axes, step_s)
    samples = np.arange(len(axes[0].calm))
    # Between two rests the walk is tied at both ends; after the last, at one.
    variance = np.sum((np.diff(rests) * step_s) ** 3) / 12 + ((samples[-1] - rests[-1]) * step_s) ** 3 / 3
    results = []
    for axis in axes:
        velocity_mm_s = axis.velocity_mm_s - np.interp(samples, rests, axis.velocity_mm_s[rests])
        drift_mm = axis.walk_mm_s * math.sqrt(variance) if is_tracked else math.inf
        rounding_mm = _SMOOTHING_S**2 / 2 * np.gradient(velocity_mm_s, step_s)  # what the Gaussian did to corners
        results.append(
            (scipy.integrate.cumulative_trapezoid(velocity_mm_s, dx=step_s, initial=0) - rounding_mm, drift_mm)
        )
    return results


def _offset(time_s: Array, smooth: Array) -> tuple[Array, Array, float]:
    """Gravity and the sensor's slowly changing offset; where nothing else accelerates the axis; and the noise there."""
    length, margin = round(_REST_S / time_s[1]), round(2 * _SMOOTHING_S / time_s[1])
    swing = scipy.ndimage.maximum_filter1d(smooth, 2 * length) - scipy.ndimage.minimum_filter1d(smooth, 2 * length)
    quiet = swing <= np.quantile(swing, _SURELY_QUIET_SHARE)
    offset = np.full_like(smooth, np.median(smooth[quiet]))
    noise = _LEAST_NOISE_MM_S2
    for _ in range(5):  # each round takes the noise and the offset from a better choice of samples
        noise = max(1.25 * float(np.abs(smooth - offset)[quiet].mean()), _LEAST_NOISE_MM_S2)  # σ of a normal law
        better = scipy.ndimage.binary_erosion(
            np.abs(smooth - offset) < _SIGMAS * noise, iterations=margin, border_value=1
        )
        if better.sum() < length:
            break
        quiet = better
        offset = np.polynomial.Polynomial.fit(time_s[quiet], smooth[quiet], deg=1)(time_s)
    return offset, quiet, noise


def _rests(axes: Sequence[_Axis], step_s: float) -> tuple[list[int], bool]:
    """The samples at which the axes stand still, and whether they could be told from steady feeds to the end.

    A steady feed has no acceleration either. It differs in that the velocity is not back where it was at the last rest.
    """
    stride = round(_REST_S / step_s / 2)
    rests = [0]
    for sample in range(stride, len(axes[0].calm), stride):
        tolerances_mm_s = [axis.tolerance_mm_s((sample - rests[-1]) * step_s) for axis in axes]
        if max(tolerances_mm_s) > _SLOWEST_FEED_MM_S:
            return rests, False
        if all(
            axis.calm[sample] and abs(axis.velocity_mm_s[sample] - axis.velocity_mm_s[rests[-1]]) < tolerance_mm_s
            for axis, tolerance_mm_s in zip(axes, tolerances_mm_s, strict=True)
        ):
            rests.append(sample)
    return rests, all(axis.calm[stride] for axis in axes)
