"""What a site's sensors make of a cut, and the ways in which they fail.

Its camera sees a tool's flank: a bright wear land along the edge, and at times material stuck to it.
"""

from typing import Literal

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from fedwear.shop.history import Plant, SimulatedCut
from fedwear.shop.mechanics import MillingJob, load
from fedwear_common.arrays import Array
from fedwear_common.data.site import Channel, WearType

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


def record(plant: Plant, job: MillingJob, cut: SimulatedCut, sample_rate_hz: float, duration_s: float) -> Array:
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


FIELD_UM = 800.0
"""What the side of the crop shows. Every site magnifies alike."""
ADHESION_SHARE = 0.2
LITTLE_WEAR_UM = 80.0

_BACKGROUND, _COATING, _LAND, _STUCK = np.array([(18, 20, 24), (120, 98, 52), (205, 205, 210), (112, 128, 160)])


def crop_of(size: int) -> tuple[int, int, int, int]:
    """Where the edge lies in a photo, which is twice as wide as its crop and half as high again.

    >>> crop_of(64)  # left, top, right, bottom
    (32, 16, 96, 80)
    """
    return size // 2, size // 4, size // 2 + size, size // 4 + size


def has_adhesion(cut: SimulatedCut) -> bool:
    """Whether material sticks to the edge after this cut. The photo and the reading's note agree on it."""
    return np.random.default_rng([cut.seed, 1]).random() < ADHESION_SHARE


def wear_type(cut: SimulatedCut) -> WearType | None:
    """What the person who took the reading noted with it."""
    if cut.reading_um is None:
        return None
    if not has_adhesion(cut):
        return "flank"
    if cut.true_wear_um < LITTLE_WEAR_UM:
        return "adhesion"
    return "flank+adhesion"


def photograph(plant: Plant, cut: SimulatedCut, *, size: int) -> Image.Image:
    """A photo of the edge, whose land is on average as wide as the true wear. Light and colour differ by site."""
    random, camera = np.random.default_rng([cut.seed, 2]), np.random.default_rng([plant.seed, 2])
    pixel_um, (left, top, _, _) = FIELD_UM / size, crop_of(size)
    y_um, x_um = (np.mgrid[: size * 3 // 2, : 2 * size] - np.array([top, left])[:, None, None]) * pixel_um
    below_um = y_um - FIELD_UM * random.uniform(0.2, 0.3) - random.normal(0, 0.03) * (x_um - FIELD_UM / 2)

    def ripple(length_um: float) -> Array:
        along = gaussian_filter1d(random.standard_normal(2 * size), length_um / pixel_um, mode="wrap")
        return (along - along[left : left + size].mean()) / along.std()

    def within(margin_um: Array) -> Array:
        return np.clip(margin_um / pixel_um + 0.5, 0, 1)[..., None]

    grain = 1 + 0.2 * gaussian_filter(random.standard_normal(y_um.shape), 1.0)[..., None]
    land = _LAND * (1 + 0.1 * ripple(4))[:, None]  # abrasion leaves grooves across the land
    width_um = cut.true_wear_um * (1 + 0.07 * ripple(30))
    flank = _COATING * grain + within(width_um - below_um) * (land - _COATING * grain)
    picture = _BACKGROUND + within(below_um) * (flank - _BACKGROUND)
    if has_adhesion(cut):
        centre_um, long_um, high_um = random.uniform((150, 80, 40), (650, 200, 110))
        lump = np.hypot((x_um - centre_um) / long_um, below_um / (high_um * (1 + 0.15 * ripple(15))))
        picture += within((1 - lump) * high_um) * (_STUCK * grain**2 - picture)

    light = camera.uniform(0.8, 1.1) * camera.uniform(0.92, 1.08, 3) * random.lognormal(sigma=0.05)
    picture = gaussian_filter(picture * light, (0.5, 0.5, 0)) + random.normal(0, 3, picture.shape)
    return Image.fromarray(picture.clip(0, 255).astype(np.uint8))
