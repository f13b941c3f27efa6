"""Removed volume along the path that the accelerations give."""

import numpy as np

from fedwear_client.life.stock.shapes import Cutter, ShapeError, Stock
from fedwear_client.life.stock.sweep import Pass, sweep
from fedwear_client.life.vibration.analysis import Analysis, Operation
from fedwear_client.life.vibration.positions import Positions
from fedwear_client.life.vibration.stft import Array

_MOST_DRIFT = 0.1  # of the tool's diameter sideways, and of the depth in Z
_ENTRY_S = 0.1
_SLOWEST_ENTRY_MM_S = 0.5
_POINTS_PER_DIAMETER = 10


def volumes_from_positions(analysis: Analysis, cutter: Cutter) -> list[float] | None:
    """The cubic millimetres of each operation, in solid material whose top is where the tool first touches it.

    None where that top is unknown, because the tool came from the side, or where the path may have drifted too far.
    """
    positions = analysis.positions
    if positions is None or not analysis.has_edges:
        return None
    touch_s = analysis.operations[0].start_s
    above_mm, top_mm = np.interp([touch_s - _ENTRY_S, touch_s], positions.time_s, positions.mm[2])
    if above_mm - top_mm < _SLOWEST_ENTRY_MM_S * _ENTRY_S:
        return None
    paths = [_path(positions, operation, cutter) for operation in analysis.operations]
    depth_mm = top_mm - min(path[:, 2].min() for path in paths)
    if np.any(positions.drift_mm > _MOST_DRIFT * np.array([cutter.diameter_mm, cutter.diameter_mm, depth_mm])):
        return None
    try:
        removals = sweep(Stock.below(float(top_mm)), [[Pass(cutter, [path]) for path in paths]])
    except ShapeError:
        return None
    return [removal.volume_mm3 for removal in removals]


def _path(positions: Positions, operation: Operation, cutter: Cutter) -> Array:
    """Shape (points, 3): a point wherever the tool has gone on by a tenth of its diameter, or its height has changed."""
    first, last = np.searchsorted(positions.time_s, [operation.start_s, operation.end_s])
    points = positions.mm[:, max(first - 1, 0) : last + 1].T
    steps_mm = np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]) * (1, 1, 5), axis=1)
    _, kept = np.unique(np.cumsum(steps_mm) // (cutter.diameter_mm / _POINTS_PER_DIAMETER), return_index=True)
    return points[[*kept, -1]]
