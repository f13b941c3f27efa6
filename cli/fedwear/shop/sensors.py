"""What a site's sensors make of a cut, and the ways in which they fail."""

from typing import Literal

import numpy as np

from fedwear.shop.history import Plant, SimulatedCut
from fedwear.shop.mechanics import MillingJob, load
from fedwear_common.arrays import Array
from fedwear_common.data.site import Channel

CHANNELS = (
    Channel("force_x", "force", "N"),
    Channel("force_y", "force", "N"),
    Channel("vibration", "vibration", "g"),
    Channel("acoustic", "acoustic", "V"),
    Channel("spindle_power", "power", "kW"),
)
FEATURES = tuple(f"{channel.name}_rms" for channel in CHANNELS)
NOISE = np.array([4.0, 4.0, 0.02, 0.01, 0.01])
"""The usual standard deviation of each channel in air, in its unit."""
IDLE_POWER_KW = 0.3

Fault = Literal["absurd", "gap", "flat", "clipped"]
FAULTS: tuple[Fault, ...] = ("absurd", "gap", "flat", "clipped")


def record(plant: Plant, job: MillingJob, cut: SimulatedCut, *, sample_rate_hz: float, duration_s: float) -> Array:
    """A cut's recording, shape (channels, samples): air, entry, steady cutting, exit, air."""
    random = np.random.default_rng(cut.seed)
    time_s = np.arange(round(sample_rate_hz * duration_s)) / sample_rate_hz
    entry, leave = random.uniform(0.15, 0.22), random.uniform(0.86, 0.92)
    immersion = np.interp(time_s / duration_s, [entry, entry + 0.03, leave - 0.03, leave], [0, 1, 1, 0])
    angle_rad = 2 * np.pi * (job.spindle_hz * time_s + random.random())
    return _sense(plant, job, cut, angle_rad, immersion, random)


def summarise(plant: Plant, job: MillingJob, cut: SimulatedCut) -> dict[str, float]:
    """What a site's own software would keep of the cut: each channel's RMS over one steady turn of the spindle."""
    angle_rad = 2 * np.pi * (np.arange(360) + 0.5) / 360
    samples = _sense(plant, job, cut, angle_rad, np.ones_like(angle_rad), np.random.default_rng(cut.seed))
    return {name: float(f"{rms:.5g}") for name, rms in zip(FEATURES, np.sqrt((samples**2).mean(axis=1)), strict=True)}


def spoil(samples: Array, fault: Fault) -> Array:
    """A copy of a recording with one faulty channel."""
    samples = samples.copy()
    middle = samples.shape[1] // 2
    match fault:
        case "absurd":  # a corrupt block in the logger's file
            samples[0, middle : middle + 20] = 1e30
        case "gap":  # a sensor that drops off the bus
            samples[1, middle:] = np.nan
        case "flat":  # a broken cable
            samples[2] = 0.0
        case "clipped":  # an amplifier left in too fine a range
            ceiling = np.quantile(np.abs(samples[3]), 0.6)
            samples[3] = samples[3].clip(-ceiling, ceiling)
    return samples


def _sense(
    plant: Plant, job: MillingJob, cut: SimulatedCut, angle_rad: Array, immersion: Array, random: np.random.Generator
) -> Array:
    forces = load(job, cut.true_wear_um, angle_rad, hardness=cut.hardness)
    runout = 1 + 0.06 * np.sin(angle_rad)
    rubbing_n = forces.flank_n * random.standard_normal(angle_rad.size)
    chip_forming_n = forces.tangential_n * random.standard_normal(angle_rad.size)
    # A spindle's inertia hides the single teeth from its drive.
    power_kw = np.full_like(angle_rad, forces.tangential_n.mean() * job.speed_m_min / 60_000)
    signals = immersion * np.array(
        [
            forces.x_n * runout,
            forces.y_n * runout,
            0.002 * (forces.y_n - forces.y_n.mean()) * runout + 0.004 * rubbing_n,
            0.0005 * chip_forming_n + 0.003 * rubbing_n,
            power_kw,
        ]
    )
    signals[-1] += IDLE_POWER_KW

    installation = np.random.default_rng(plant.seed)
    gain = installation.lognormal(sigma=0.12, size=len(CHANNELS)) * random.lognormal(sigma=0.02, size=len(CHANNELS))
    noise = NOISE * installation.uniform(0.6, 1.8, size=len(CHANNELS))
    return gain[:, None] * signals + noise[:, None] * random.standard_normal(signals.shape)
