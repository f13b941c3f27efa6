"""How long tools really lasted, and the fixed counter that a shop would set from that."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fedwear_client.life.record import Record
from fedwear_common.arrays import Array
from fedwear_common.data.site import Tool


@dataclass(frozen=True)
class Interval:
    """A value, and the bounds that hold the truth nine times in ten."""

    value: float
    low: float
    high: float


def flank_wear_um(record: Record) -> Array:
    """The readings, less those of built-up material alone: it breaks off again, and ends no tool's life."""
    is_adhesion = [cut.wear_type == "adhesion" for cut in record.tool.cuts]
    return np.where(is_adhesion, np.nan, record.history.wear_um)


def reaches_limit(tool: Tool, limit_um: float) -> bool:
    return any(cut.wear_type != "adhesion" and (cut.wear_um or 0) >= limit_um for cut in tool.cuts)


def life_of(record: Record, limit_um: float | None = None) -> float | None:
    """The age at which the readings first reach the limit, by a straight line from the one before.

    None for a tool that never got there, or that was already past it when monitoring began.
    """
    limit_um, wear_um = limit_um or record.limit_um, flank_wear_um(record)
    age, wear_um = record.history.age[~np.isnan(wear_um)], wear_um[~np.isnan(wear_um)]
    if record.history.is_new:
        age, wear_um = np.append(0, age), np.append(0, wear_um)
    worn = np.flatnonzero(wear_um >= limit_um)
    if not worn.size or worn[0] == 0:
        return None
    around = slice(worn[0] - 1, worn[0] + 1)
    return float(np.interp(limit_um, wear_um[around], age[around]))


def fixed_counter(records: Iterable[Record], limit_um: float | None = None) -> Interval | None:
    """The mean life of the tools that reached the limit, and the range of nine in ten of them."""
    lives = [life for record in records if record.history.age_is_known and (life := life_of(record, limit_um))]
    if not lives:
        return None
    low, high = np.quantile(lives, [0.05, 0.95], method="weibull").tolist()
    return Interval(float(np.mean(lives)), low, high)
