"""What a network is told of a cut besides its signals and its photo."""

from typing import get_args

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.data.site import WearType
from fedwear_common.history.history import History
from fedwear_common.models.architecture import to_target
from fedwear_common.models.columns import Group, columns, widths
from fedwear_common.models.survey import Survey
from fedwear_common.task.task import Task

_CONDITIONS: tuple[Group, ...] = ("root of age", "age", "conditions", "exposure")
_WEAR_TYPES = get_args(WearType)


def context_width(task: Task) -> int:
    """How many columns `contexts` has for this task."""
    conditions = sum(widths(task.given_inputs)[group] for group in _CONDITIONS)
    return {"conditions": conditions, "paper": 1 + len(_WEAR_TYPES), "none": 1}[task.training.context]


def contexts(task: Task, survey: Survey, history: History) -> Array:
    """The context of each cut, as float32 of (cuts, 1, width)."""
    match task.training.context:
        case "conditions":
            scaled = columns(task.given_inputs, survey, history)
            table = np.hstack([scaled[group] for group in _CONDITIONS])
        case "paper":
            # Cuts count from 1 here, so that 0 can stand for "no reading yet", and for a wear of 0.
            latest = np.maximum.accumulate(np.where(history.measured, np.arange(1, len(history.age) + 1), 0))
            previous_um = np.append(0.0, history.wear_um)[np.append(0, latest[:-1])]
            types = [[cut.wear_type == each for each in _WEAR_TYPES] for cut in history.tool.cuts]
            table = np.column_stack([to_target(previous_um, survey), types])
        case "none":
            table = np.zeros((len(history.age), 1))
    return table[:, None].astype(np.float32)
