"""What adapting a model to a site gives, whatever the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedwear_common.arrays import Array, Arrays
from fedwear_common.history.history import History
from fedwear_common.history.wear_scale import root_of, wear_of
from fedwear_common.models.model import Model
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.calibration import Calibration
from fedwear_common.task.task import Task

SOURCE_TOOLS = 4
"""In the width of a site's intervals, the source's scatter counts like that of so many of its own tools."""


@dataclass(frozen=True)
class HeldOutCurve:
    """A model's roots of wear, for the cuts of a tool that it was not fitted to."""

    history: History
    roots: Array

    @property
    def error_um(self) -> float:
        """Summed over the readings."""
        return float(np.nansum(np.abs(wear_of(self.roots) - self.history.wear_um)))

    @property
    def squared_error(self) -> float:
        return float(np.nanmean((self.roots - root_of(self.history.wear_um)) ** 2))


HeldOutCurves = Mapping[str, HeldOutCurve]
"""By the name of the tool."""


@dataclass(frozen=True)
class Adaptation:
    """The adapted model, and how it did on the site's held-out tools, `before` and `after`."""

    model: Model
    before: HeldOutCurves
    after: HeldOutCurves


def mae_um(trials: HeldOutCurves) -> float:
    return sum(each.error_um for each in trials.values()) / sum(each.history.tool.readings for each in trials.values())


def adapted_model(
    source: Model,
    *,
    site: str,
    task: Task,
    surveyed: Survey,
    arrays: Arrays,
    trials: HeldOutCurves,
    new: Sequence[History],
) -> Model:
    """`source` with these arrays, and with intervals that suit the site. `new` are the tools that it had not seen."""
    calibration = Calibration.from_arrays(source.arrays)
    squared_error = SOURCE_TOOLS * calibration.scatter**2 + sum(each.squared_error for each in trials.values())
    calibration = replace(calibration, scatter=float(np.sqrt(squared_error / (SOURCE_TOOLS + len(trials)))))
    added = np.array([len(new), sum(history.tool.readings for history in new)])
    surveyed = replace(surveyed, counts=surveyed.counts + added)
    card = surveyed.card(task, held_out_mae_um=round(mae_um(trials), 2) if trials else None)
    return Model(
        card.model_copy(update={"adapted_to": site}),
        {**source.arrays, **arrays, **surveyed.to_arrays(), **calibration.to_arrays()},
    )
