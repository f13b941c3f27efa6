"""What really happened in the shop: which tools ran which jobs, how they wore, and when someone measured them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedwear.shop.design import Design
from fedwear.shop.mechanics import (
    CAST_IRON,
    END_MILL,
    FACE_MILL,
    STEEL,
    Material,
    MillingCutter,
    MillingJob,
    share_of_limit,
)


@dataclass(frozen=True)
class Habits:
    """How a site usually cuts. Its tools take the cutters and materials in turn; `pace` scales the speed."""

    cutters: tuple[MillingCutter, ...]
    materials: tuple[Material, ...]
    pace: float
    feed_per_tooth_mm: float
    depth_mm: float


HABITS = (
    Habits((END_MILL,), (STEEL,), pace=1.0, feed_per_tooth_mm=0.08, depth_mm=2.5),
    Habits((FACE_MILL,), (CAST_IRON, STEEL), pace=0.97, feed_per_tooth_mm=0.14, depth_mm=2.0),
    Habits((END_MILL, FACE_MILL), (CAST_IRON, STEEL, STEEL), pace=1.08, feed_per_tooth_mm=0.11, depth_mm=1.5),
)


@dataclass(frozen=True)
class SimulatedCut:
    """One cut as it happened. `hardness` is its workpiece's, relative to the usual; `seed` drives its sensors."""

    number: int
    cutting_time_min: float
    true_wear_um: float
    reading_um: float | None
    hardness: float
    seed: int


@dataclass(frozen=True)
class Life:
    """The monitored part of one tool's life. `prior_time_min` is None where nobody noted it."""

    name: str
    job: MillingJob
    passes: tuple[SimulatedCut, ...]
    prior_time_min: float | None
    end_reason: Literal["worn", "changed early"]


@dataclass(frozen=True)
class Plant:
    """One site. `seed` sets the gains and noise of its sensors."""

    name: str
    lives: tuple[Life, ...]
    seed: int


def plants(design: Design) -> list[Plant]:
    """The truth behind a design's files."""
    return [_plant(design, number) for number in range(1, design.sites + 1)]


def _plant(design: Design, site: int) -> Plant:
    habits = HABITS[(site - 1) % len(HABITS)]
    lives = tuple(_life(design, habits, site, tool) for tool in range(1, design.tools + 1))
    return Plant(f"plant-{site}", lives, seed=int(np.random.default_rng([design.seed, site]).integers(2**63)))


def _life(design: Design, habits: Habits, site: int, tool: int) -> Life:
    random = np.random.default_rng([design.seed, site, tool])
    cutter = habits.cutters[tool % len(habits.cutters)]
    material = habits.materials[tool % len(habits.materials)]
    usual = MillingJob(cutter, material, habits.pace * material.speed_m_min, habits.feed_per_tooth_mm, habits.depth_mm)
    job = MillingJob(
        cutter,
        material,
        speed_m_min=float(round(usual.speed_m_min * random.uniform(0.92, 1.08))),
        feed_per_tooth_mm=round(usual.feed_per_tooth_mm * random.uniform(0.8, 1.2), 3),
        depth_mm=round(usual.depth_mm * random.uniform(0.8, 1.2), 1),
    )
    life_min = job.taylor_life_min * random.lognormal(sigma=design.life_scatter)
    cut_min = usual.taylor_life_min / design.cuts_per_life

    half_worn = random.random() < design.half_worn_share
    prior_min = round(life_min * random.uniform(0.3, 0.55), 1) if half_worn else 0.0
    noted = not half_worn or random.random() < 0.5
    early = random.random() < 0.1
    changed_at = random.uniform(0.7, 0.9) if early else random.uniform(1.0, 1.05)

    passes: list[SimulatedCut] = []
    life_used = prior_min / life_min
    while life_used < changed_at:
        hardness = random.lognormal(sigma=0.03)
        life_used += cut_min / life_min * hardness**4  # a hard workpiece costs far more life than force
        # The operator stops a cut that would take the edge far past its limit.
        wear_um = design.wear_limit_um * share_of_limit(min(life_used, 1.15))
        reading_um = float(max(0, round(random.normal(wear_um, design.reading_noise_um))))
        measured = random.random() < design.reading_share or life_used >= changed_at
        number = len(passes) + 1
        time_min = round((prior_min if noted else 0.0) + number * cut_min, 4)
        seed = int(random.integers(2**63))
        passes.append(SimulatedCut(number, time_min, wear_um, reading_um if measured else None, hardness, seed))
    end_reason: Literal["worn", "changed early"] = "worn" if life_used >= 1 else "changed early"
    return Life(f"P{site}-T{tool:02}", job, tuple(passes), prior_min if noted else None, end_reason)
