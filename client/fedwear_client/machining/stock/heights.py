"""The top of the stock as heights over a grid, which a tool on a vertical spindle can only lower."""

import math

import numpy as np
from numpy.typing import NDArray

from fedwear_client.machining.stock.shapes import Cutter

Array = NDArray[np.float64]

_GOLDEN = (math.sqrt(5) - 1) / 2
_RAMP_SAMPLES = 5


class Heights:
    """Each cell is sampled at its own offset. At their centres, a wall along an axis would err alike in every cell."""

    def __init__(self, low_mm: Array, high_mm: Array, cell_mm: float) -> None:
        """The corners have shape (3,)."""
        columns, rows = (max(1, math.ceil(size / cell_mm)) for size in (high_mm - low_mm)[:2])
        self._low = low_mm
        self._cell = (high_mm - low_mm)[:2] / (columns, rows)
        column, row = np.arange(columns)[:, None], np.arange(rows)[None, :]
        self._x = low_mm[0] + (column + (0.5 + row * _GOLDEN) % 1) * self._cell[0]
        self._y = low_mm[1] + (row + (0.5 + column * math.sqrt(2)) % 1) * self._cell[1]
        self._z = np.full((columns, rows), high_mm[2])

    def cut(self, cutter: Cutter, start: Array, end: Array) -> tuple[float, float]:
        """Move the tip along a straight line. Gives the volume removed, and the greatest thickness."""
        window = self._window(start, end, cutter.radius_mm)
        heights = self._z[window]
        if end[2] > start[2]:
            start, end = end, start
        standing = heights > max(end[2], self._low[2])  # most of what lies under a tool has been cut before
        if not standing.any():
            return 0.0, 0.0
        x, y, before = self._x[window][standing] - start[0], self._y[window][standing] - start[1], heights[standing]
        after = np.clip(start[2] + _underside(cutter, x, y, end - start), self._low[2], before)
        heights[standing], removed = after, before - after
        return float(removed.sum() * self._cell[0] * self._cell[1]), float(removed.max())

    def _window(self, start: Array, end: Array, radius_mm: float) -> tuple[slice, slice]:
        def span(axis: int) -> slice:
            first = (min(start[axis], end[axis]) - radius_mm - self._low[axis]) / self._cell[axis]
            last = (max(start[axis], end[axis]) + radius_mm - self._low[axis]) / self._cell[axis]
            return slice(max(math.floor(first), 0), max(math.ceil(last), 0))

        return span(0), span(1)


def _underside(cutter: Cutter, x: Array, y: Array, travel: Array) -> Array:
    """The lowest that the tool gets over each point, on a level or falling line from the origin; inf beyond reach."""
    length_mm, radius_mm = math.hypot(travel[0], travel[1]), cutter.radius_mm
    if length_mm < 1e-9:
        distance = np.hypot(x, y)
        return np.where(distance <= radius_mm, travel[2] + cutter.height_mm(distance), np.inf)
    along = (x * travel[0] + y * travel[1]) / length_mm
    aside_squared = ((y * travel[0] - x * travel[1]) / length_mm) ** 2
    nearest = np.clip(along, 0, length_mm)
    distance = np.sqrt(aside_squared + (along - nearest) ** 2)
    slope = travel[2] / length_mm
    lowest = slope * nearest + cutter.height_mm(distance)
    if slope:
        # On a ramp the tool is lowest somewhere between its closest approach and the last place that covers the point.
        last = np.clip(along + np.sqrt(np.maximum(radius_mm**2 - aside_squared, 0)), 0, length_mm)
        is_flat = cutter.corner_radius_mm == 0 and cutter.point_angle_deg is None
        for share in [1.0] if is_flat else np.linspace(0, 1, _RAMP_SAMPLES + 1)[1:]:
            tip = nearest + share * (last - nearest)
            lowest = np.minimum(lowest, slope * tip + cutter.height_mm(np.sqrt(aside_squared + (along - tip) ** 2)))
    return np.where(distance <= radius_mm, lowest, np.inf)
