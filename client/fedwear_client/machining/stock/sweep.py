"""Sweeping tools along their paths through the stock."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fedwear_client.machining.stock.heights import Array, Heights
from fedwear_client.machining.stock.shapes import Cutter, ShapeError, Stock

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
class Removal:
    """`depth_mm` is the axial depth at which the median cubic millimetre is cut; None if nothing is."""

    volume_mm3: float
    depth_mm: float | None

    @classmethod
    def total(cls, parts: Sequence["Removal"]) -> "Removal":
        cutting = [part for part in parts if part.depth_mm is not None and part.volume_mm3 > 0]
        if not cutting:
            return cls(0.0, None)
        depths, volumes = [part.depth_mm or 0.0 for part in cutting], [part.volume_mm3 for part in cutting]
        return cls(
            math.fsum(volumes), round(float(np.quantile(depths, 0.5, weights=volumes, method="inverted_cdf")), 6)
        )


@dataclass(frozen=True)
class _Job:
    """The passes over one piece of stock as straight lines, shape (lines, 2, 3), and the grid that they need."""

    passes: list[tuple[Cutter, Array]]
    low_mm: Array
    high_mm: Array
    cell_mm: float

    @property
    def cell_visits(self) -> float:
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
            removals += [Removal(0.0, None)] * len(passes)
            continue
        heights = Heights(job.low_mm, job.high_mm, job.cell_mm)
        for cutter, lines in job.passes:
            removals.append(Removal.total([Removal(*heights.cut(cutter, start, end)) for start, end in lines]))
    return removals


class _Allowance:
    """Turns paths into short straight lines, and stops as soon as there are too many."""

    def __init__(self) -> None:
        self._left = MAX_LINES

    def lines(self, one: Pass, stock: Stock) -> Array:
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
    """None if no tool reaches the stock."""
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
        raise ShapeError(
            f"a tool of {smallest_mm:g} mm is too small to sweep over {width_mm:.0f} by {length_mm:.0f} mm"
        )
    return _Job(passes, low, high, cell_mm)
