"""Wear estimates for a site's cuts, from any model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.data.site import Site, Tool
from fedwear_common.errors import Problem
from fedwear_common.history.history import History, histories, wear_of
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.inputs import check_fit
from fedwear_common.models.linear.levels import nearest_group
from fedwear_common.models.linear.tool_types import parts_of, prefix_of, tool_types
from fedwear_common.models.model import Model
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.calibration import Calibration
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.models.trainer import Predictor
from fedwear_common.progress import Progress, reporting, silent
from fedwear_common.signals.crops import has_sound_photo, photo_problems
from fedwear_common.signals.inspection import describe

Status = Literal["ok", "unfamiliar", "too-few-readings", "no-signal"]
FEWEST_TOOLS = 3


@dataclass(frozen=True)
class Estimate:
    """A cut's wear and its 90% interval. `problems` names what is wrong with its recording or its photo."""

    tool: str
    cut: int
    wear_um: float
    low_um: float
    high_um: float
    status: Status
    problems: tuple[Problem, ...] = ()


class Estimator:
    """A model made ready to estimate many tools."""

    def __init__(self, model: Model, predictor: Predictor | None = None) -> None:
        self.model, self.inputs = model, model.task.given_inputs
        self.survey = Survey.from_arrays(model.arrays)
        self.calibration = Calibration.from_arrays(model.arrays)
        self._predict = predictor or trainer_for(model.task).predictor(model)
        types = {prefix: name for name, prefix in tool_types(self.inputs).items()}
        self.parts = {
            prefix: Estimator(part, partial(self._as_type, types[prefix])) for prefix, part in parts_of(model).items()
        }

    def speaker(self, tool: Tool) -> "Estimator":
        """The estimator of the tool's own type, where the model has one, and else this one."""
        return self.parts.get(prefix_of(self.inputs, tool) or "", self) if self.parts else self

    def histories(self, site: Site, progress: Progress = silent) -> list[History]:
        """The site's tools as this model sees them, without their faulty channels."""
        check_fit(self.model.task, site)
        found = histories(self.model.task, site, progress)
        return [self.survey.centre(self.speaker(each.tool).survey.screen(each)) for each in found]

    def predict(self, history: History) -> Curve:
        """What the model expects of a tool before its readings."""
        return self._predict(history)

    def _as_type(self, tool_type: str, history: History) -> Curve:
        return self._predict(replace(history, tool=replace(history.tool, tool_type=tool_type)))

    def estimates(self, history: History) -> list[Estimate]:
        """One for each cut, from the readings before it."""
        own = self.speaker(history.tool)
        roots, _ = own.calibration.correct(own.survey, history, self.predict(history))
        values_um = np.transpose([wear_of(each) for each in roots]).tolist()
        rows = enumerate(zip(history.tool.cuts, values_um, self.statuses(history), strict=True))
        return [
            Estimate(history.tool.name, cut.number, wear_um, low_um, high_um, status, self.problems(history, row))
            for row, (cut, (wear_um, low_um, high_um), status) in rows
        ]

    def statuses(self, history: History) -> list[Status]:
        """For each cut, the first status that applies."""
        own = self.speaker(history.tool)
        task, tools = self.model.task, own.model.card.tools
        reasons = {
            "too-few-readings": np.full(len(history), tools is not None and tools < FEWEST_TOOLS),
            "unfamiliar": own.survey.unfamiliar(history),
            "no-signal": (task.reads_signals or task.reads_photos) & ~self.has_signal(history),
        }
        return np.select(list(reasons.values()), list(reasons), default="ok").tolist()

    def has_signal(self, history: History) -> Array:
        """For each cut, whether the model has a usable recording, feature or photo of it."""
        task, found = self.model.task, np.zeros(len(history), bool)
        if task.reads_signals:
            found |= ~(np.isnan(history.signals).all(axis=(1, 2)) & np.isnan(history.features).all(axis=1))
        if task.reads_photos:
            found |= np.array([has_sound_photo(history.tool, cut, task.photos.size) for cut in history.tool.cuts])
        return found

    def problems(self, history: History, row: int) -> tuple[Problem, ...]:
        """What is wrong with a cut's recording or its photo."""
        task, cut = self.model.task, history.tool.cuts[row]
        problems = photo_problems(history.tool, cut, task.photos.size) if task.reads_photos else ()
        if cut.recording is None:
            return problems
        channels = task.given_inputs.channels
        return (history.unreadable.get(row) or describe(cut.recording, channels, history.faults[row])) + problems


def estimate(model: Model, site: Site, *, progress: Progress = silent) -> list[Estimate]:
    """An estimate for every cut, from its tool's recordings up to that cut and its readings before it."""
    estimator = Estimator(nearest_group(model, site))
    tools = reporting(estimator.histories(site, progress), "Estimating", progress)
    return [each for history in tools for each in estimator.estimates(history)]
