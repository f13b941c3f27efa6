"""What each tool of a program does: its path, time, cutting parameters and removed volume."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby, pairwise

import numpy as np

from fedwear_client.machining.nc.moves import SAME_MM, Move
from fedwear_client.machining.nc.program import Program
from fedwear_client.machining.nc.setup import ToolData
from fedwear_client.machining.stock.shapes import ShapeError, Stock
from fedwear_client.machining.stock.sweep import Pass, Removal, sweep
from fedwear_common.errors import Problem, UserError

JSON_FORMAT = 1
_LAYERED_SHARE = 1 / 3  # two equal layers put half of the path, less the plunges, into the lower one


@dataclass(frozen=True)
class ToolUse:
    """One tool over the whole program. None is what neither the program nor the setup tells.

    Speeds and feeds are medians over the cutting time, so they are values that the program really uses.
    """

    tool: int | None
    feed_length_mm: float
    cutting_time_min: float
    feed_mm_min: float
    spindle_rpm: float | None
    feed_per_revolution_mm: float | None
    feed_per_tooth_mm: float | None
    cutting_speed_m_min: float | None
    depth_of_cut_mm: float | None
    lowest_z_mm: float
    removed_volume_mm3: float | None
    diameter_mm: float | None
    teeth: int | None


@dataclass(frozen=True)
class Summary:
    """`tools` are those that make a feed move, in the order of their first."""

    tools: tuple[ToolUse, ...]
    notes: tuple[Problem, ...]

    def as_json(self) -> dict[str, object]:
        return {
            "format": JSON_FORMAT,
            "tools": [asdict(use) for use in self.tools],
            "notes": list(map(str, self.notes)),
        }


def summarise(program: Program) -> Summary:
    feeds = [move for move in program.moves if move.feed_mm_min]
    by_tool: dict[int | None, list[Move]] = {}
    for move in feeds:
        by_tool.setdefault(move.tool, []).append(move)
    try:
        removals, notes = _removals(program, feeds, program.setup.stock) if program.setup.stock else ({}, [])
    except ShapeError as error:
        raise UserError(Problem(str(program.path), str(error), "Check the sizes of the tools and the stock.")) from None
    uses = (_use(tool, moves, program.setup.tool(tool), removals.get(tool)) for tool, moves in by_tool.items())
    return Summary(tuple(uses), (*program.notes, *notes))


def _use(tool: int | None, moves: Sequence[Move], data: ToolData, removal: Removal | None) -> ToolUse:
    turning = [move for move in moves if move.rpm]
    rpm = _typical([move.rpm or 0.0 for move in turning], turning) if turning else None
    per_turn = _typical([(move.feed_mm_min or 0) / (move.rpm or 1) for move in turning], turning) if turning else None
    return ToolUse(
        tool=tool,
        feed_length_mm=math.fsum(move.length_mm for move in moves),
        cutting_time_min=math.fsum(move.time_min for move in moves),
        feed_mm_min=_typical([move.feed_mm_min or 0.0 for move in moves], moves),
        spindle_rpm=rpm,
        feed_per_revolution_mm=per_turn,
        feed_per_tooth_mm=per_turn / data.teeth if per_turn and data.teeth else None,
        cutting_speed_m_min=math.pi * data.diameter_mm * rpm / 1000 if rpm and data.diameter_mm else None,
        depth_of_cut_mm=removal.depth_mm if removal else _step_down(moves),
        lowest_z_mm=min(map(_lowest_z, moves)),
        removed_volume_mm3=removal.volume_mm3 if removal else None,
        diameter_mm=data.diameter_mm,
        teeth=data.teeth,
    )


def _typical(values: Sequence[float], moves: Sequence[Move]) -> float:
    return float(np.quantile(values, 0.5, weights=[move.time_min for move in moves], method="inverted_cdf"))


def _lowest_z(move: Move) -> float:
    if move.arc is None or move.arc.plane[2] == 2:
        return min(move.start[2], move.end[2])
    return float(move.points(math.radians(0.5))[:, 2].min())


def _step_down(moves: Sequence[Move]) -> float | None:
    """Without a stock, the depth of cut shows only where a tool mills in layers, one below another."""
    level = [move for move in moves if move.is_sideways and abs(move.end[2] - move.start[2]) < SAME_MM / 10]
    layers = [list(run) for _, run in groupby(level, key=lambda move: move.end[2])]
    steps, lengths_mm = [], []
    for upper, lower in pairwise(layers):
        if (step_mm := upper[0].end[2] - lower[0].end[2]) > SAME_MM and _cover_one_area(upper, lower):
            steps.append(step_mm)
            lengths_mm.append(sum(move.length_mm for move in lower))
    if sum(lengths_mm) <= _LAYERED_SHARE * sum(move.length_mm for move in moves):
        return None
    return round(float(np.quantile(steps, 0.5, weights=lengths_mm, method="inverted_cdf")), 6)


def _cover_one_area(*layers: Sequence[Move]) -> bool:
    ends = [np.array([point[:2] for move in layer for point in (move.start, move.end)]) for layer in layers]
    lows, highs = np.array([points.min(axis=0) for points in ends]), np.array([points.max(axis=0) for points in ends])
    shared, spanned = highs.min(axis=0) - lows.max(axis=0), highs.max(axis=0) - lows.min(axis=0)
    return bool(np.all(shared >= spanned / 2 - SAME_MM))


def _removals(program: Program, feeds: Sequence[Move], stock: Stock) -> tuple[dict[int | None, Removal], list[Problem]]:
    """Each fixture holds its own piece of stock, which each tool finds as the tools before it left it."""
    cutters = {tool: program.setup.tool(tool).cutter() for tool in {move.tool for move in feeds}}
    shaped = next((index for index, move in enumerate(feeds) if cutters[move.tool] is None), len(feeds))
    unknown = {move.tool for move in feeds[shaped:]}
    by_fixture: dict[str, list[Move]] = {}
    for move in feeds[:shaped]:
        by_fixture.setdefault(move.fixture, []).append(move)
    runs = [[(tool, list(run)) for tool, run in groupby(moves, lambda m: m.tool)] for moves in by_fixture.values()]
    pieces = [[Pass(cutter, _paths(run)) for tool, run in piece if (cutter := cutters[tool])] for piece in runs]
    parts: dict[int | None, list[Removal]] = {}
    for (tool, _), removal in zip((run for piece in runs for run in piece), sweep(stock, pieces), strict=True):
        parts.setdefault(tool, []).append(removal)

    notes = []
    if unknown:
        first = feeds[shaped].tool
        cause = f"the diameter of {tool_name(first)} is unknown, and so is the volume that it and later tools remove"
        notes.append(Problem(str(program.path), cause, "Give it with --diameter."))
    if len(by_fixture) > 1:
        notes.append(Problem(str(program.path), f"each of {len(by_fixture)} fixtures is taken to hold its own stock"))
    return {tool: Removal.total(removals) for tool, removals in parts.items() if tool not in unknown}, notes


def _paths(moves: Sequence[Move]) -> Iterator[np.ndarray]:
    return (move.points() for move in moves)


def tool_name(number: int | None) -> str:
    return "the tool in the spindle" if number is None else f"T{number}"
