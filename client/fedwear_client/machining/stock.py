"""The shapes of tools and stock, and what a tool removes as it is swept along its path through the stock."""

import math
from collections.abc import Iterable, Sequence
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


@dataclass(frozen=True)
class Removal:
    """Removed material. `depth_mm` is the axial depth of cut, or None if nothing is cut."""

    volume_mm3: float
    depth_mm: float | None

    @classmethod
    def total(cls, parts: Sequence["Removal"]) -> "Removal":
        """The sum of the volumes, with the depth at which the median cubic millimetre is cut."""
        cutting = [part for part in parts if part.depth_mm is not None and part.volume_mm3 > 0]
        if not cutting:
            return _NOTHING
        depths, volumes = [part.depth_mm or 0.0 for part in cutting], [part.volume_mm3 for part in cutting]
        return cls(math.fsum(volumes), round(weighted_median(depths, volumes), 6))


def weighted_median(values: Sequence[float], weights: Sequence[float]) -> float:
    """The smallest of the values up to which half of the weight lies.

    >>> weighted_median([1, 2, 9], weights=[1, 1, 3])
    9.0
    """
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


_NOTHING = Removal(0.0, None)
_GOLDEN = (math.sqrt(5) - 1) / 2
_RAMP_SHARES = np.linspace(0, 1, 6)[1:].tolist()


class Heights:
    """The top of the stock as heights over a grid, which a tool on a vertical spindle can only lower.

    Each cell is sampled at its own offset. At their centres, a wall along an axis would err alike in every cell.
    """

    def __init__(self, low_mm: Array, high_mm: Array, cell_mm: float) -> None:
        """The corners have shape (3,)."""
        columns, rows = (max(1, math.ceil(size / cell_mm)) for size in (high_mm - low_mm)[:2])
        self._low = low_mm
        self._cell = (high_mm - low_mm)[:2] / (columns, rows)
        column, row = np.arange(columns)[:, None], np.arange(rows)[None, :]
        self._x = low_mm[0] + (column + (0.5 + row * _GOLDEN) % 1) * self._cell[0]
        self._y = low_mm[1] + (row + (0.5 + column * math.sqrt(2)) % 1) * self._cell[1]
        self._z = np.full((columns, rows), high_mm[2])

    def cut(self, cutter: Cutter, start: Array, end: Array) -> Removal:
        """Move the tip along a straight line. The depth of what it removes is its greatest thickness."""
        window = self._window(start, end, cutter.radius_mm)
        heights = self._z[window]
        if end[2] > start[2]:
            start, end = end, start
        standing = heights > max(end[2], self._low[2])  # most of what lies under a tool has been cut before
        if not standing.any():
            return _NOTHING
        x, y, before = self._x[window][standing] - start[0], self._y[window][standing] - start[1], heights[standing]
        after = np.clip(start[2] + _underside(cutter, x, y, end - start), self._low[2], before)
        heights[standing], removed = after, before - after
        return Removal(float(removed.sum() * self._cell[0] * self._cell[1]), float(removed.max()))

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
        shares = [1.0] if is_flat else _RAMP_SHARES
        for share in shares:
            tip = nearest + share * (last - nearest)
            lowest = np.minimum(lowest, slope * tip + cutter.height_mm(np.sqrt(aside_squared + (along - tip) ** 2)))
    return np.where(distance <= radius_mm, lowest, np.inf)


MAX_CELLS = 2_000_000
MAX_LINES = 2_000_000
MAX_CELL_VISITS = 5_000_000_000
_CELLS_ACROSS_TOOL = 32
_FEWEST_CELLS_ACROSS_TOOL = 4
_LEAST_CELLS = 10_000  # a single hole or slot gets a finer grid than its tool alone asks for
_LONGEST_LINE_DIAMETERS = 4  # keeps the rectangle around a diagonal move small


@dataclass(frozen=True)
class Pass:
    """One tool's work. Each path is a line through positions of the tip, shape (points, 3), in millimetres."""

    cutter: Cutter
    paths: Iterable[Array]


@dataclass(frozen=True)
class _Job:
    """The passes over one piece of stock as straight lines, shape (lines, 2, 3), and the grid that they need."""

    passes: list[tuple[Cutter, Array]]
    low_mm: Array
    high_mm: Array
    cell_mm: float

    @property
    def cell_visits(self) -> float:
        """About how many cells the sweep has to look at, which bounds its time."""
        cells = float(np.prod((self.high_mm - self.low_mm)[:2])) / self.cell_mm**2
        visits = cells
        for cutter, lines in self.passes:
            windows = np.prod(np.abs(lines[:, 1, :2] - lines[:, 0, :2]) + cutter.diameter_mm, axis=1) / self.cell_mm**2
            visits += float(np.minimum(windows, cells).sum())
        return visits


def sweep(stock: Stock, pieces: Sequence[Sequence[Pass]]) -> list[Removal]:
    """What each pass removes, in order. Each piece starts as the whole stock, and its passes follow one another."""
    allowance = _Allowance()
    jobs = [_plan(stock, [(one.cutter, allowance.lines(one, stock)) for one in passes]) for passes in pieces]
    if sum(job.cell_visits for job in jobs if job) > MAX_CELL_VISITS:
        raise ShapeError("the paths are too long, for tools of these sizes, to sweep through the stock")
    removals = []
    for passes, job in zip(pieces, jobs, strict=True):
        if job is None:
            removals += [_NOTHING] * len(passes)
            continue
        heights = Heights(job.low_mm, job.high_mm, job.cell_mm)
        for cutter, lines in job.passes:
            removals.append(Removal.total([heights.cut(cutter, start, end) for start, end in lines]))
    return removals


class _Allowance:
    """Turns paths into short straight lines, and stops as soon as there are too many."""

    def __init__(self) -> None:
        self._left = MAX_LINES

    def lines(self, one: Pass, stock: Stock) -> Array:
        """The pass as lines below the top of the stock, shape (lines, 2, 3). Long diagonals are split."""
        parts = [np.empty((0, 2, 3))]
        for path in one.paths:
            self._spend(len(path) - 1)
            parts.append(np.stack([path[:-1], path[1:]], axis=1))
        lines = np.concatenate(parts)
        lines = lines[lines[:, :, 2].min(axis=1) < stock.high_mm[2]]
        travel = lines[:, 1] - lines[:, 0]
        longest_mm = _LONGEST_LINE_DIAMETERS * one.cutter.diameter_mm
        counts = np.maximum(np.ceil(np.abs(travel[:, :2]).min(axis=1) / longest_mm), 1).astype(np.int64)
        self._spend(int(counts.sum()) - len(counts))
        owner = np.repeat(np.arange(len(lines)), counts)
        position = np.arange(len(owner)) - np.repeat(np.cumsum(counts) - counts, counts)
        shares = (position[:, None] + np.array([0, 1])) / counts[owner, None]
        return lines[owner, :1] + shares[:, :, None] * travel[owner, None]

    def _spend(self, lines: int) -> None:
        self._left -= lines
        if self._left < 0:
            raise ShapeError(f"the paths take more than {MAX_LINES:,} straight lines to sweep through the stock")


def _plan(stock: Stock, passes: list[tuple[Cutter, Array]]) -> _Job | None:
    """The grid for some passes, or None if no tool reaches the stock."""
    reaching = [(cutter, lines) for cutter, lines in passes if len(lines)]
    if not reaching:
        return None
    low = np.min([lines.min(axis=(0, 1)) - cutter.radius_mm for cutter, lines in reaching], axis=0)
    high = np.max([lines.max(axis=(0, 1)) + cutter.radius_mm for cutter, lines in reaching], axis=0)
    low, high = np.maximum(low, stock.low_mm), np.minimum([high[0], high[1], np.inf], stock.high_mm)
    if np.any(high - low < 1e-6):
        return None
    width_mm, length_mm = (high - low)[:2]
    smallest_mm = min(cutter.diameter_mm for cutter, _ in reaching)
    wanted_mm = min(smallest_mm / _CELLS_ACROSS_TOOL, math.sqrt(width_mm * length_mm / _LEAST_CELLS))
    cell_mm = max(wanted_mm, math.sqrt(width_mm * length_mm / MAX_CELLS), max(width_mm, length_mm) / MAX_CELLS)
    if cell_mm > smallest_mm / _FEWEST_CELLS_ACROSS_TOOL:
        area = f"{width_mm:.0f} by {length_mm:.0f} mm"
        raise ShapeError(f"a tool of {smallest_mm:g} mm is too small to sweep over {area}")
    return _Job(passes, low, high, cell_mm)
