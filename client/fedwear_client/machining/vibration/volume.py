"""Removed volume along the path that the accelerations give."""

import numpy as np

from fedwear_client.machining.stock.shapes import Cutter, ShapeError, Stock
from fedwear_client.machining.stock.sweep import Pass, sweep
from fedwear_client.machining.vibration.analysis import Analysis, Engagement
from fedwear_client.machining.vibration.positions import Positions
from fedwear_common.arrays import Array

_MOST_DRIFT = np.array([0.25, 0.25, 0.05])  # of the tool's diameter sideways, and of the depth in Z
_ENTRY_S = 0.1
_SLOWEST_ENTRY_MM_S = 0.5
_POINTS_PER_DIAMETER = 10
_CORNER_S = 0.3  # a change of velocity counts as the path that it would cover in this time


def volumes_from_positions(analysis: Analysis, cutter: Cutter) -> list[float] | None:
    """The cubic millimetres of each operation, in solid material whose top is where the tool first touches it.

    None where the tool came from the side, so that the top is unknown; where the path may have drifted too far; and
    where the spindle did not move in both X and Y.
    """
    positions = analysis.positions
    if positions is None or not analysis.has_edges:
        return None
    touch_s = analysis.operations[0].start_s
    above_mm, top_mm = np.interp([touch_s - _ENTRY_S, touch_s], positions.time_s, positions.mm[2])
    if above_mm - top_mm < _SLOWEST_ENTRY_MM_S * _ENTRY_S:
        return None
    paths = [_path(positions, operation, cutter) for operation in analysis.operations]
    points = np.concatenate(paths)
    scale_mm = np.array([cutter.diameter_mm, cutter.diameter_mm, top_mm - points[:, 2].min()])
    if np.any(positions.drift_mm > _MOST_DRIFT * scale_mm):
        return None
    if np.any(np.ptp(points[:, :2], axis=0) < 3 * positions.drift_mm[:2] + cutter.diameter_mm / 10):
        return None  # the table may carry this axis, and a sensor on the spindle does not feel that
    try:
        removals = sweep(Stock.below(float(top_mm)), [[Pass(cutter, [path]) for path in paths]])
    except ShapeError:
        return None
    return [removal.volume_mm3 for removal in removals]


def _path(positions: Positions, operation: Engagement, cutter: Cutter) -> Array:
    """Shape (points, 3): a point for each tenth of the tool's diameter along the path, and more in its corners."""
    first, last = np.searchsorted(positions.time_s, [operation.start_s, operation.end_s])
    points = positions.mm[:, max(first - 1, 0) : last + 1].T
    travel_mm = np.diff(points, axis=0, prepend=points[:1])
    turns_mm_s = np.diff(travel_mm, axis=0, prepend=travel_mm[:1]) / (positions.time_s[1] - positions.time_s[0])
    steps_mm = np.linalg.norm(travel_mm, axis=1) + _CORNER_S * np.linalg.norm(turns_mm_s, axis=1)
    _, kept = np.unique(np.cumsum(steps_mm) // (cutter.diameter_mm / _POINTS_PER_DIAMETER), return_index=True)
    return points[[*kept, -1]]
