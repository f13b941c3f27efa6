"""The workpieces: their tool paths, their NC programs, and the volumes that geometry gives them."""

import math
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from fedwear.shop.mechanics import MillingCutter, MillingJob
from fedwear_common.arrays import Array

# The paper has three round inserts of 8 mm on a cube of 200 mm. It gives the cutter's diameter in a missing appendix.
TORUS = MillingCutter("toroidal mill", diameter_mm=20.0, teeth=3, engagement_rad=math.pi / 2, endurance=4.0)
CORNER_RADIUS_MM = 4.0
BLOCK_MM = 200.0
CLEARANCE_MM = 2.0
_RADIUS_MM = TORUS.diameter_mm / 2
_FLAT_MM = _RADIUS_MM - CORNER_RADIUS_MM
_RING_STEP_MM = 1.5 * _FLAT_MM  # any wider would leave cusps in the corners of a triangle
_ROW_STEP_MM = 10.0
_PLUNGE_SHARE = 1 / 3


@dataclass(frozen=True)
class Pocket:
    """A regular polygon. `radius_mm` reaches from its centre to the rounded corners."""

    corners: int
    radius_mm: float
    depth_mm: float
    x_mm: float
    y_mm: float
    angle_deg: float

    @property
    def volume_mm3(self) -> float:
        """Steiner's formula for the outermost ring widened by the tool, integrated over the tool's profile."""
        ring_mm, half_angle = self.radius_mm - _RADIUS_MM, math.pi / self.corners
        perimeter_mm = 2 * self.corners * ring_mm * math.sin(half_angle)
        area_mm2 = perimeter_mm * ring_mm * math.cos(half_angle) / 2
        flat, corner, wall_mm = _FLAT_MM, CORNER_RADIUS_MM, self.depth_mm - CORNER_RADIUS_MM
        widening = wall_mm * _RADIUS_MM + flat * corner + math.pi * corner**2 / 4
        squared = wall_mm * _RADIUS_MM**2 + flat**2 * corner + flat * math.pi * corner**2 / 2 + 2 * corner**3 / 3
        return area_mm2 * self.depth_mm + perimeter_mm * widening + math.pi * squared

    def layer(self, number: int) -> list[complex]:
        """The points that the tool passes in one layer, as x + iy: from the centre outwards, in rings."""
        centre, ring_mm = complex(self.x_mm, self.y_mm), self.radius_mm - _RADIUS_MM
        rings = math.ceil(ring_mm * math.cos(math.pi / self.corners) / _RING_STEP_MM)
        around = np.exp(1j * (math.radians(self.angle_deg) + np.linspace(0, math.tau, self.corners + 1)))
        return [centre, *(centre + ring_mm * np.outer(np.arange(1, rings + 1) / rings, around)).flat]


@dataclass(frozen=True)
class Face:
    """The whole top of the block. To a table of workpiece parameters it is a square."""

    depth_mm: float
    corners: int = 4
    radius_mm: float = round(BLOCK_MM / math.sqrt(2), 1)
    x_mm: float = BLOCK_MM / 2
    y_mm: float = BLOCK_MM / 2
    angle_deg: float = 45.0

    @property
    def volume_mm3(self) -> float:
        """The block's area times the depth."""
        return BLOCK_MM**2 * self.depth_mm

    def layer(self, number: int) -> list[complex]:
        """The points that the tool passes in one layer, as x + iy: a zig-zag from where the layer above ended."""
        rows = np.linspace(0, BLOCK_MM, round(BLOCK_MM / _ROW_STEP_MM) + 1)
        there_and_back = cycle([(0, BLOCK_MM), (BLOCK_MM, 0)])
        points = [complex(x, y) for y, ends in zip(rows, there_and_back, strict=False) for x in ends]
        return points[::-1] if number % 2 else points


Workpiece = Pocket | Face


@dataclass(frozen=True)
class ToolPath:
    """The tip goes from above the stock through `points_mm` (points, 3), at one of `feeds_mm_min` to each next one."""

    points_mm: Array
    feeds_mm_min: Array
    rpm: int

    @property
    def times_s(self) -> Array:
        """When each point is reached."""
        lengths_mm = np.linalg.norm(np.diff(self.points_mm, axis=0), axis=1)
        return np.concatenate([[0], np.cumsum(60 * lengths_mm / self.feeds_mm_min)])

    @property
    def touch_s(self) -> float:
        """When the tip reaches the top of the stock."""
        return 60 * CLEARANCE_MM / float(self.feeds_mm_min[0])


def tool_path(workpiece: Workpiece, job: MillingJob) -> ToolPath:
    """The path that mills a workpiece. The tool plunges once, and enters each later layer on the way to its start."""
    layers = math.ceil(workpiece.depth_mm / job.depth_mm - 1e-9)
    points = [
        (point.real, point.imag, -min((number + 1) * job.depth_mm, workpiece.depth_mm))
        for number in range(layers)
        for point in workpiece.layer(number)
    ]
    points_mm = np.round([(*points[0][:2], CLEARANCE_MM), *points], 3) + 0.0  # adding 0 turns -0 into 0
    rpm = round(60 * job.spindle_hz)
    is_plunge = ~np.diff(points_mm[:, :2], axis=0).any(axis=1)
    feeds_mm_min = np.round(rpm * TORUS.teeth * job.feed_per_tooth_mm * np.where(is_plunge, _PLUNGE_SHARE, 1))
    return ToolPath(points_mm, feeds_mm_min, rpm)


def nc_program(path: ToolPath) -> str:
    """The path as a Fanuc-style program, with comments that give its tool and stock."""
    x, y, z = path.points_mm[0]
    lines = [
        "%",
        "O0001 (SIMULATED)",
        f"(T1 D={TORUS.diameter_mm} CR={CORNER_RADIUS_MM} TEETH={TORUS.teeth})",
        f"(STOCK X0 Y0 Z{-BLOCK_MM} TO X{BLOCK_MM} Y{BLOCK_MM} Z0)",
        "G21 G17 G40 G80 G90 G94",
        "T1 M6",
        f"G0 G54 X{x:.3f} Y{y:.3f} S{path.rpm} M3",
        f"G43 H1 Z{z:.3f}",
    ]
    for (x, y, z), feed in zip(path.points_mm[1:], path.feeds_mm_min, strict=True):
        lines.append(f"G1 X{x:.3f} Y{y:.3f} Z{z:.3f} F{feed:.0f}.")
    return "\n".join([*lines, f"G0 Z{CLEARANCE_MM:.3f}", "M5", "M30", "%", ""])
