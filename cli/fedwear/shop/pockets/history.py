"""What really happened in the die shop: each tool's workpieces, parameters and wear."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from fedwear.shop import mechanics
from fedwear.shop.mechanics import MOST_LIFE_USED, STEEL, MillingJob
from fedwear.shop.pockets.workpieces import BLOCK_MM, TORUS, Face, Pocket, ToolPath, Workpiece, tool_path

REFERENCE_TOOLS = ("ref1", "ref2")
"""Both run at the top of every range: the first cuts pockets, the second only mills faces."""

NOISE_COLUMN = "planted_noise"

# Speed, feed per tooth and depth of cut, chosen to give the paper's removal rates of about 20, 34 and 47 cm³/min.
_LOWEST = np.array([170.0, 0.2, 1.0])
_HIGHEST = np.array([210.0, 0.3, 1.5])
_HYPERCUBE = 30  # about the cuts of one life
_CORNER_WEAR = 0.9  # a tool wraps further into a sharper corner: this much more wear, divided by the number of corners
_SMALLEST_POCKET_MM = 15.0


@dataclass(frozen=True)
class PocketDesign:
    """What can be chosen about the die shop. One design always gives the same shop; `tools` omits the references."""

    tools: int = 7
    reference_tools: bool = True
    radii_mm: tuple[float, float] = (35.0, 60.0)
    depths_mm: tuple[float, float] = (6.0, 14.0)
    life_scale: float = 1.0
    """At 1 a tool lasts about 70 minutes and 30 pockets."""
    life_scatter: float = 0.05
    """The standard deviation of the logarithm of life, between tools under equal conditions."""
    sample_rate_hz: float = 12_800.0
    recording_s: float | None = 2.0
    """How much of the start of each cut is recorded. None records all of it, at 9 MB a minute."""
    programs: bool = True
    reading_noise_um: float = 10.0
    wear_limit_um: float = 800.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not _SMALLEST_POCKET_MM <= self.radii_mm[0] <= self.radii_mm[1] <= BLOCK_MM / 2:
            raise ValueError(f"a pocket's radius lies between {_SMALLEST_POCKET_MM} and {BLOCK_MM / 2} mm")
        if self.depths_mm[0] < 4 or self.life_scale <= 0 or self.sample_rate_hz < 1000:
            raise ValueError("pockets are at least 4 mm deep, tools have a life, and the rate is at least 1 kHz")


@dataclass(frozen=True)
class PocketCut:
    """One workpiece. `cutting_time_min` is the tool's total after it; `noise` has no bearing on anything."""

    number: int
    workpiece: Workpiece
    job: MillingJob
    path: ToolPath
    cutting_time_min: float
    true_wear_um: float
    reading_um: float
    noise: float
    seed: int


@dataclass(frozen=True)
class PocketLife:
    """One tool's cuts. `life_min` is the cutting time at which its true wear reaches the limit."""

    name: str
    cuts: tuple[PocketCut, ...]
    life_min: float


def lives(design: PocketDesign) -> list[PocketLife]:
    """The truth behind a design's files: each tool's workpieces and wear, the reference tools last."""
    names = [f"tool{number}" for number in range(1, design.tools + 1)]
    if design.reference_tools:
        names += REFERENCE_TOOLS
    return [_life(design, name) for name in names]


def _life(design: PocketDesign, name: str) -> PocketLife:
    random = np.random.default_rng([design.seed, *name.encode()])
    endurance = design.life_scale * random.lognormal(sigma=design.life_scatter)
    jobs = _jobs(random, fastest=name in REFERENCE_TOOLS)
    cuts: list[PocketCut] = []
    time_min = life_used = life_min = 0.0
    while True:
        job = next(jobs)
        workpiece = Face(job.depth_mm) if name == REFERENCE_TOOLS[1] else _pocket(design, random)
        path = tool_path(workpiece, job)
        duration_min = float(path.times_s[-1]) / 60
        corner_wear = 1 + _CORNER_WEAR / workpiece.corners
        per_min = corner_wear * random.lognormal(sigma=0.1) / (job.taylor_life_min * endurance)
        if life_used < 1:
            life_min = time_min + (1 - life_used) / per_min
        time_min, life_used = time_min + duration_min, life_used + per_min * duration_min
        wear_um = mechanics.true_wear_um(life_used, design.wear_limit_um)
        reading_um = mechanics.reading_um(wear_um, design.reading_noise_um, random)
        noise, seed = round(random.standard_normal(), 3), int(random.integers(2**63))
        cuts.append(PocketCut(len(cuts) + 1, workpiece, job, path, time_min, wear_um, reading_um, noise, seed))
        # The operator changes the tool once a reading shows the limit.
        if life_used >= 1 and (reading_um >= design.wear_limit_um or life_used >= MOST_LIFE_USED):
            return PocketLife(name, tuple(cuts), life_min)


def _jobs(random: np.random.Generator, *, fastest: bool) -> Iterator[MillingJob]:
    while True:
        shares = np.ones((1, 3)) if fastest else qmc.LatinHypercube(3, seed=random).random(_HYPERCUBE)
        for speed, feed, depth in (_LOWEST + shares * (_HIGHEST - _LOWEST)).tolist():
            yield MillingJob(TORUS, STEEL, float(round(speed)), round(feed, 3), round(depth, 2))


def _pocket(design: PocketDesign, random: np.random.Generator) -> Pocket:
    radius_mm = round(random.uniform(*design.radii_mm), 1)
    x_mm, y_mm = random.uniform(radius_mm, BLOCK_MM - radius_mm, size=2).round(1).tolist()
    depth_mm, angle_deg = round(random.uniform(*design.depths_mm), 1), float(round(random.uniform(0, 360)))
    return Pocket(int(random.integers(3, 9)), radius_mm, depth_mm, x_mm, y_mm, angle_deg)
