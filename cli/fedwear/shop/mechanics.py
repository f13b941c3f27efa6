"""Milling mechanics: how fast an edge wears, and what forces a worn edge meets.

The constants have the magnitudes usual for coated carbide. They describe no particular grade or product.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

REFERENCE_LIFE_MIN = 40.0
REFERENCE_FEED_MM = 0.1
REFERENCE_DEPTH_MM = 2.0
TAYLOR_EXPONENT = 0.3
FLANK_STRESS_N_MM2 = 250.0
FLANK_FRICTION = 0.45
RADIAL_TO_CUTTING_FORCE = 0.35


@dataclass(frozen=True)
class Material:
    """`kc11_n_mm2` and `mc` are Kienzle's constants; at `speed_m_min` an edge lasts the reference life."""

    name: str
    kc11_n_mm2: float
    mc: float
    speed_m_min: float


@dataclass(frozen=True)
class MillingCutter:
    """`engagement_rad` is the arc over which a tooth cuts; `endurance` scales the life of its edges."""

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
        return self.speed_m_min * 1000 / (math.pi * self.cutter.diameter_mm) / 60

    @property
    def taylor_life_min(self) -> float:
        """Taylor's equation, extended to feed and depth of cut."""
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

    x_n: NDArray[np.float64]
    y_n: NDArray[np.float64]
    tangential_n: NDArray[np.float64]
    flank_n: NDArray[np.float64]


def share_of_limit(life_used: float) -> float:
    """Flank wear over its limit: run-in, steady wear, then accelerating wear. It is 0 at 0 and 1 at 1."""
    run_in = math.expm1(-life_used / 0.06) / math.expm1(-1 / 0.06)
    return 0.22 * run_in + 0.53 * life_used + 0.25 * life_used**5


def load(job: MillingJob, wear_um: float, angle_rad: NDArray[np.float64], *, hardness: float = 1.0) -> Load:
    """Kienzle's force on each tooth in up milling, plus the pressure and friction of its wear land."""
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
