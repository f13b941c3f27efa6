"""From the accelerations of the spindle to the positions of the axes.

Integration turns noise into drift. It is corrected wherever an axis stands still, since its velocity is then zero.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal, stats
from scipy.integrate import cumulative_trapezoid

from fedwear_client.life.vibration.stft import Array

LOWEST_RATE_HZ = 200.0
_RATE_HZ = 250.0
_CUTOFF_HZ = 40.0
_ORDER = 6
_SETTLING_S = 0.1
_SMOOTHING_S = 0.02
_REST_S = 0.1
_SIGMAS = 4.5
_LEAST_NOISE_MM_S2 = 0.1
_SLOWEST_FEED_MM_S = 3.0  # once the velocity is less certain than this, a feed can pass for a standstill


@dataclass(frozen=True)
class Positions:
    """`mm` has the shape (3, samples), and counts from where the recording starts, which must be a standstill.

    `drift_mm` is the standard deviation to expect of each axis at the end; infinite if its standstills were lost.
    """

    time_s: Array
    mm: Array
    drift_mm: Array


class Drives:
    """Low-passes and resamples the three accelerations, block by block, and keeps only that."""

    def __init__(self, sample_rate_hz: float) -> None:
        self._sample_rate_hz = sample_rate_hz
        self._step = max(int(sample_rate_hz / _RATE_HZ), 1)
        self._filter = signal.butter(_ORDER, _CUTOFF_HZ, fs=sample_rate_hz, output="sos")
        self._state: Array | None = None
        self._seen = 0
        self._kept: list[Array] = []

    def push(self, accelerations_mm_s2: Array) -> None:
        """Shape (3, samples)."""
        if self._state is None:  # start settled on gravity and the sensors' offsets
            offsets = accelerations_mm_s2[:, : round(_SETTLING_S * self._sample_rate_hz)].mean(axis=1)
            self._state = signal.sosfilt_zi(self._filter)[:, None, :] * offsets[None, :, None]
        slow, self._state = signal.sosfilt(self._filter, accelerations_mm_s2, zi=self._state)
        self._kept.append(slow[:, -self._seen % self._step :: self._step].copy())
        self._seen += slow.shape[1]

    def positions(self) -> Positions | None:
        """None if the recording has gaps, or lasts under a second."""
        if self._seen < self._sample_rate_hz:
            return None
        step_s = self._step / self._sample_rate_hz
        settled = round(_SETTLING_S / step_s)
        accelerations = np.concatenate(self._kept, axis=1)[:, settled:]
        if not np.isfinite(accelerations).all():
            return None
        delay_s = 1 / (math.tau * _CUTOFF_HZ * math.sin(math.pi / (2 * _ORDER)))  # a Butterworth filter's, at 0 Hz
        axes = [_integrate(axis, step_s) for axis in accelerations]
        time_s = (settled + np.arange(accelerations.shape[1])) * step_s - delay_s
        return Positions(time_s, np.array([mm for mm, _ in axes]), np.array([drift for _, drift in axes]))


def _integrate(acceleration: Array, step_s: float) -> tuple[Array, float]:
    """One axis's position and its drift."""
    time_s = np.arange(len(acceleration)) * step_s
    smooth = ndimage.gaussian_filter1d(acceleration, _SMOOTHING_S / step_s, truncate=6)
    offset, quiet, noise = _offset(time_s, smooth)
    # White noise makes the velocity a random walk, which spreads by this much in a second.
    walk_mm_s = noise * math.sqrt(2 * math.sqrt(math.pi) * _SMOOTHING_S)
    smooth_velocity = cumulative_trapezoid(smooth - offset, dx=step_s, initial=0)
    rests, is_tracked = _rests(time_s, smooth_velocity, quiet, walk_mm_s)
    false_velocity = np.interp(time_s, time_s[rests], smooth_velocity[rests])
    position = cumulative_trapezoid(smooth_velocity - false_velocity, dx=step_s, initial=0)
    # Between two rests the walk is tied at both ends; after the last, at one.
    variance = sum((end - start) ** 3 / 12 for start, end in pairwise(time_s[rests]))
    variance += (time_s[-1] - time_s[rests[-1]]) ** 3 / 3
    return position, walk_mm_s * math.sqrt(variance) if is_tracked else math.inf


def _offset(time_s: Array, smooth: Array) -> tuple[Array, NDArray[np.bool_], float]:
    """Gravity and the sensor's slowly changing offset; where nothing else accelerates the axis; and the noise there."""
    parts = np.array_split(np.arange(len(smooth)), int(np.clip(time_s[-1], 2, 50)))
    line = stats.siegelslopes([np.median(smooth[part]) for part in parts], [time_s[part].mean() for part in parts])
    offset = line.intercept + line.slope * time_s
    margin = round(2 * _SMOOTHING_S / time_s[1])
    quiet = np.ones(len(smooth), dtype=bool)
    for _ in range(3):  # each round takes the noise and the offset from a cleaner choice of samples
        noise = max(float(stats.median_abs_deviation((smooth - offset)[quiet], scale="normal")), _LEAST_NOISE_MM_S2)
        cleaner = ndimage.binary_erosion(np.abs(smooth - offset) < _SIGMAS * noise, iterations=margin, border_value=1)
        if cleaner.sum() < 2 * margin:
            return offset, cleaner, noise
        quiet = cleaner
        offset = np.polynomial.Polynomial.fit(time_s[quiet], smooth[quiet], deg=1)(time_s)
    return offset, quiet, noise


def _rests(time_s: Array, velocity: Array, quiet: NDArray[np.bool_], walk_mm_s: float) -> tuple[list[int], bool]:
    """The samples at which the axis stands still, and whether they could be told from steady feeds to the end.

    A steady feed has no acceleration either. It differs in that the velocity is not back where it was at the last rest.
    """
    length = round(_REST_S / time_s[1])
    calm = ndimage.minimum_filter1d(quiet, length)
    quiet_s = max(quiet.sum() * time_s[1], _REST_S)
    rests = [0]
    for sample in range(length // 2, len(time_s), length // 2):
        since_s = time_s[sample] - time_s[rests[-1]]
        doubt_mm_s = _SIGMAS * walk_mm_s * math.sqrt(since_s + since_s**2 / quiet_s)  # the walk, and the offset's error
        if doubt_mm_s > _SLOWEST_FEED_MM_S:
            return rests, False
        if calm[sample] and abs(velocity[sample] - velocity[rests[-1]]) < doubt_mm_s:
            rests.append(sample)
    return rests, bool(calm[length // 2])
