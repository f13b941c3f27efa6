"""The shapes of tools and stock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedwear_common.arrays import Array

_DIAMETERS_MM = (0.01, 2000)


class ShapeError(ValueError):
    """A tool, a stock or a path that cannot be swept."""


@dataclass(frozen=True)
class Cutter:
    """A flat end mill; with a corner radius a bull nose, up to a ball; with a point angle a drill."""

    diameter_mm: float
    corner_radius_mm: float = 0.0
    point_angle_deg: float | None = None

    def __post_init__(self) -> None:
        smallest, largest = _DIAMETERS_MM
        if not smallest <= self.diameter_mm <= largest:
            raise ShapeError(f"a tool's diameter of {self.diameter_mm:g} mm is not between {smallest} and {largest}")
        if not 0 <= self.corner_radius_mm <= self.radius_mm * 1.01:  # a ball's radius may have been rounded up
            raise ShapeError(
                f"a corner radius of {self.corner_radius_mm:g} mm does not fit a diameter of {self.diameter_mm:g} mm"
            )
        if self.point_angle_deg is not None and not 1 <= self.point_angle_deg <= 180:
            raise ShapeError(f"a point angle of {self.point_angle_deg:g}° is not between 1° and 180°")

    @property
    def radius_mm(self) -> float:
        return self.diameter_mm / 2

    def height_mm(self, from_axis_mm: Array) -> Array:
        """How far the underside lies above the tip, at distances from the axis up to the radius.

        >>> Cutter(diameter_mm=10, corner_radius_mm=5).height_mm(np.array([0, 3, 5]))
        array([0., 1., 5.])
        """
        if self.point_angle_deg is not None:
            return from_axis_mm / math.tan(math.radians(self.point_angle_deg / 2))
        corner_mm = min(self.corner_radius_mm, self.radius_mm)
        into_corner = np.maximum(from_axis_mm - (self.radius_mm - corner_mm), 0)
        return corner_mm - np.sqrt(np.maximum(corner_mm**2 - into_corner**2, 0))


@dataclass(frozen=True)
class Stock:
    """A block between two corners, in work coordinates."""

    low_mm: tuple[float, float, float]
    high_mm: tuple[float, float, float]

    def __post_init__(self) -> None:
        if not all(low < high for low, high in zip(self.low_mm, self.high_mm, strict=True)):
            raise ShapeError("the stock must extend in X, Y and Z")

    @classmethod
    def between(cls, corners_mm: Sequence[float]) -> "Stock":
        """The block with X, Y and Z of one corner, then of the opposite one."""
        x, y, z = (sorted(pair) for pair in zip(corners_mm[:3], corners_mm[3:], strict=True))
        return cls((x[0], y[0], z[0]), (x[1], y[1], z[1]))

    @classmethod
    def below(cls, top_mm: float) -> "Stock":
        """Solid material wherever the tool goes below a height, as in a pocket or a hole."""
        return cls((-math.inf, -math.inf, -math.inf), (math.inf, math.inf, top_mm))
