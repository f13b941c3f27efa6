"""Milling mechanics: how fast an edge wears, and what forces a worn edge meets.

The constants have the magnitudes usual for coated carbide. They describe no particular grade or product.
"""

import math
from dataclasses import dataclass

import numpy as np

from fedwear_common.arrays import Array

REFERENCE_LIFE_MIN = 40.0
REFERENCE_FEED_MM = 0.1
REFERENCE_DEPTH_MM = 2.0
TAYLOR_EXPONENT = 0.3
FLANK_STRESS_N_MM2 = 250.0
FLANK_FRICTION = 0.45
RADIAL_TO_CUTTING_FORCE = 0.35
MOST_LIFE_USED = 1.15
"""The operator stops a cut that would take the edge further past its limit than this."""


@dataclass(frozen=True)
class Material:
    """A workpiece material, with Kienzle's constants and the speed at which an edge lasts the reference life."""

    name: str
    kc11_n_mm2: float
    mc: float
    speed_m_min: float


@dataclass(frozen=True)
class MillingCutter:
    """A cutter. `engagement_rad` is the arc over which a tooth cuts, and `endurance` scales the life of its edges."""

    name: str
    diameter_mm: float
    teeth: int
    engagement_rad: float
    endurance: float


STEEL = Material("steel", kc11_n_mm2=1700.0, mc=0.25, speed_m_min=180.0)
CAST_IRON = Material("cast iron", kc11_n_mm2=1150.0, mc=0.26, speed_m_min=200.0)
END_MILL = MillingCutter("end mill", diameter_mm=16.0, teeth=3, engagement_rad=math.pi / 2, endurance=1.0)
FACE_MILL = MillingCutter("face mill", diameter_mm=50.0, teeth=5, engagement_rad=2 * math.pi / 3, endurance=1.25)


@dataclass(frozen=True)
class MillingJob:
    """What a tool is set to do."""

    cutter: MillingCutter
    material: Material
    speed_m_min: float
    feed_per_tooth_mm: float
    depth_mm: float

    @property
    def spindle_hz(self) -> float:
        """Turns per second: the cutting speed over the cutter's circumference."""
        return self.speed_m_min * 1000 / (math.pi * self.cutter.diameter_mm) / 60

    @property
    def taylor_life_min(self) -> float:
        """Taylor's extended equation: T = T₀ · endurance · (v₀ / v)^(1 / n) · (f₀ / f)^0.6 · (a₀ / a)^0.25.

        >>> MillingJob(END_MILL, STEEL, speed_m_min=180, feed_per_tooth_mm=0.1, depth_mm=2).taylor_life_min
        40.0
        """
        return (
            REFERENCE_LIFE_MIN
            * self.cutter.endurance
            * (self.material.speed_m_min / self.speed_m_min) ** (1 / TAYLOR_EXPONENT)
            * (REFERENCE_FEED_MM / self.feed_per_tooth_mm) ** 0.6
            * (REFERENCE_DEPTH_MM / self.depth_mm) ** 0.25
        )


@dataclass(frozen=True)
class Load:
    """What all engaged teeth meet together, at each angle of the spindle."""

    x_n: Array
    y_n: Array
    tangential_n: Array
    flank_n: Array


def share_of_limit(life_used: float) -> float:
    """Flank wear over its limit, after a share of the life: run-in, steady wear, then accelerating wear.

    >>> [round(share_of_limit(used), 2) for used in (0, 0.1, 0.5, 1)]
    [0.0, 0.23, 0.49, 1.0]
    """
    run_in = math.expm1(-life_used / 0.06) / math.expm1(-1 / 0.06)
    return 0.22 * run_in + 0.53 * life_used + 0.25 * life_used**5


def true_wear_um(life_used: float, limit_um: float) -> float:
    """The flank wear of an edge that has used this share of its life."""
    return limit_um * share_of_limit(min(life_used, MOST_LIFE_USED))


def reading_um(wear_um: float, noise_um: float, random: np.random.Generator) -> float:
    """What a person reads off a microscope: the wear with an error, in whole micrometres."""
    return float(max(0, round(random.normal(wear_um, noise_um))))


def load(job: MillingJob, wear_um: float, angle_rad: Array, *, hardness: float = 1.0) -> Load:
    """Kienzle's force on each tooth in up milling, plus the pressure and friction of its wear land.

    The cutting force is kc1.1 · depth · h^(1 - mc), where the chip is h = feed per tooth · sin(angle) thick.
    """
    pitch_rad = 2 * np.pi * np.arange(job.cutter.teeth) / job.cutter.teeth
    tooth_rad = (angle_rad + pitch_rad[:, None]) % (2 * np.pi)
    engaged = tooth_rad < job.cutter.engagement_rad
    sine, cosine = np.sin(tooth_rad), np.cos(tooth_rad)

    chip_mm = job.feed_per_tooth_mm * sine * engaged
    cutting_n = hardness * job.material.kc11_n_mm2 * job.depth_mm * chip_mm ** (1 - job.material.mc)
    flank_n = hardness * FLANK_STRESS_N_MM2 * job.depth_mm * wear_um / 1000 * engaged
    tangential_n = cutting_n + FLANK_FRICTION * flank_n
    radial_n = RADIAL_TO_CUTTING_FORCE * cutting_n + flank_n
    return Load(
        x_n=(-tangential_n * cosine - radial_n * sine).sum(axis=0),
        y_n=(tangential_n * sine - radial_n * cosine).sum(axis=0),
        tangential_n=tangential_n.sum(axis=0),
        flank_n=flank_n.sum(axis=0),
    )
