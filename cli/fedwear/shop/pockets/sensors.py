"""What three accelerometers on the spindle record: gravity, the axes' own accelerations, and the cut."""

import math

import numpy as np
from scipy import signal

from fedwear.shop.mechanics import load
from fedwear.shop.pockets.history import PocketCut
from fedwear.shop.pockets.workpieces import BLOCK_MM, CLEARANCE_MM
from fedwear_common.arrays import Array
from fedwear_common.data.site import Channel

CHANNELS = tuple(Channel(f"acc_{axis}", "vibration", "m/s2") for axis in "xyz")
STANDSTILL_S = 0.5
"""Before the first move and after the last, while the spindle turns."""

_GRAVITY_M_S2 = 9.80665
_NOISE_M_S2_PER_ROOT_HZ = 25e-6 * _GRAVITY_M_S2  # the ADXL1002 of the paper
_RETRACT_S = 0.2
_BLENDING_S = 0.06  # the control smooths each change of velocity over this time
_MODES_HZ = np.array([[620.0, 2300.0], [710.0, 2900.0], [1150.0, 4300.0]])
_MODAL_MASS_KG = 40.0
_DAMPING = 0.04


def cutting_s(cut: PocketCut) -> tuple[float, float]:
    """When the tool enters and leaves the material, from the start of the cut's recording."""
    return STANDSTILL_S + cut.path.touch_s, STANDSTILL_S + float(cut.path.times_s[-1])


def tip_mm(cut: PocketCut, time_s: Array) -> Array:
    """The programmed position, shape (3, times)."""
    points_mm, times_s = cut.path.points_mm, STANDSTILL_S + cut.path.times_s
    points_mm = np.vstack([points_mm, (*points_mm[-1, :2], CLEARANCE_MM)])
    times_s = np.append(times_s, times_s[-1] + _RETRACT_S)
    return np.array([np.interp(time_s, times_s, axis) for axis in points_mm.T])


def record(cut: PocketCut, sample_rate_hz: float, longest_s: float | None = None) -> Array:
    """The accelerations during a cut, or during its first `longest_s`: shape (3, samples), in m/s²."""
    random = np.random.default_rng(cut.seed)
    duration_s = min(cutting_s(cut)[1] + _RETRACT_S + STANDSTILL_S, longest_s or math.inf)
    time_s = np.arange(round(duration_s * sample_rate_hz)) / sample_rate_hz
    forces_n = _forces_n(cut, time_s, random)
    samples = _drives(cut, time_s, sample_rate_hz) + _structure(cut, forces_n, sample_rate_hz, random)
    samples += 0.02 * np.sin(math.tau * (cut.path.rpm / 60 * time_s + np.array([[0], [0.25], [0.1]])))  # unbalance
    samples += _NOISE_M_S2_PER_ROOT_HZ * math.sqrt(sample_rate_hz / 2) * random.standard_normal(samples.shape)
    offsets = random.normal((0, 0, _GRAVITY_M_S2), 0.05)[:, None] + random.normal(0, 1e-5, (3, 1)) * time_s
    return samples + offsets


def _drives(cut: PocketCut, time_s: Array, sample_rate_hz: float) -> Array:
    position_m = np.pad(tip_mm(cut, time_s) / 1000, ((0, 0), (1, 1)), mode="reflect", reflect_type="odd")
    blending = np.hanning(round(_BLENDING_S * sample_rate_hz) | 1)
    jolts = np.diff(position_m, n=2) * sample_rate_hz**2
    return signal.oaconvolve(jolts, blending[None] / blending.sum(), mode="same", axes=1)


def _forces_n(cut: PocketCut, time_s: Array, random: np.random.Generator) -> Array:
    """The teeth's forces, and the noise of chips forming and of the wear land rubbing."""
    angles = 720
    forces = load(cut.job, cut.true_wear_um, math.tau * np.arange(angles) / angles)
    at = (angles * (cut.path.rpm / 60 * time_s + random.random())).astype(np.int64) % angles
    periodic = np.array([forces.x_n, forces.y_n, 0.3 * forces.tangential_n])
    noise = (0.15 * forces.tangential_n + 0.25 * forces.flank_n)[at] * random.standard_normal((3, len(time_s)))
    start_s, end_s = cutting_s(cut)
    engagement = random.uniform(0.75, 1.25, len(cut.path.points_mm)) * (1 + 1 / cut.workpiece.corners)
    is_cutting = (time_s >= start_s) & (time_s < end_s)
    immersion = np.where(is_cutting, np.interp(time_s, STANDSTILL_S + cut.path.times_s, engagement), 0.0)
    return immersion * (periodic[:, at] + noise)


def _structure(cut: PocketCut, forces_n: Array, sample_rate_hz: float, random: np.random.Generator) -> Array:
    """The acceleration of two modes per axis. Where and how a workpiece is clamped changes their tuning and size."""
    off_centre = math.hypot(cut.workpiece.x_mm / BLOCK_MM - 0.5, cut.workpiece.y_mm / BLOCK_MM - 0.5)
    gain = (1 + off_centre) * random.lognormal(sigma=0.15) / _MODAL_MASS_KG
    accelerations = np.zeros_like(forces_n)
    for axis, modes_hz in enumerate(_MODES_HZ * (1 - 0.15 * off_centre)):
        for mode_hz in np.minimum(modes_hz, 0.4 * sample_rate_hz):
            omega = 2 * sample_rate_hz * math.tan(math.pi * mode_hz / sample_rate_hz)  # undoes the bilinear warp
            zeros, poles = signal.bilinear([1, 0, 0], [1, 2 * _DAMPING * omega, omega**2], sample_rate_hz)
            accelerations[axis] += gain * random.lognormal(sigma=0.1) * signal.lfilter(zeros, poles, forces_n[axis])
    return accelerations
