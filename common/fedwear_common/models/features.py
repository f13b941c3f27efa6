"""`features`, the default model: a committee of linear models that equals pooled training after four exchanges.

1. `survey`: histograms, for scaling.
2. `fit`: each member's Gram matrix.
3. `validate`: sites take each of their tools out of the summed matrices, and score every prior on it.
4. `calibrate`: they do so again with the weighted committee, and score the tracker's settings.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedwear_common.arrays import Array, Arrays, Shapes, add_up, soft_weights, under
from fedwear_common.data.site import Site
from fedwear_common.history.history import History, root_of, training_histories, wear_of
from fedwear_common.models.columns import columns, widths
from fedwear_common.models.linear.committee import Regression, blend, members_for, reading_weight, solve
from fedwear_common.models.model import Model
from fedwear_common.models.survey import Survey, survey, survey_shapes
from fedwear_common.models.tracking import calibration
from fedwear_common.models.tracking.calibration import Calibration, held_out_mae_um, scatter_of, score_settings
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.models.trainer import Learner, Predictor, Request, State, Unit
from fedwear_common.progress import Progress, silent
from fedwear_common.task.task import Inputs, Task

COEFFICIENTS = "coefficients/"
"""Stored only by a site that has adapted the model. Elsewhere they follow from the Gram matrices."""
PRIOR_SHARPNESS = 1.0
MEMBER_SHARPNESS = 1.5
"""Both times the root of the number of held-out tools: the more evidence, the more it decides."""


class FeaturesTrainer:
    """The `Trainer` of the default model."""

    most_exchanges = 4
    protected_unit: Unit = "tool"

    def __init__(self, task: Task) -> None:
        self.task, self.inputs = task, task.given_inputs
        self.widths = widths(self.inputs)
        self.members = members_for(self.widths)
        self.penalties = {member.name: member.penalties(self.widths) for member in self.members}

    def shapes(self, step: str) -> Shapes:
        return {
            "survey": survey_shapes(self.inputs),
            "fit": {f"gram/{member.name}": (member.width(self.widths) + 1,) * 2 for member in self.members},
            # For each prior: the error, the yardstick's on the same cuts, the tools, and their squared errors.
            "validate": {f"errors/{name}": (4, len(grid)) for name, grid in self.penalties.items()},
            "calibrate": calibration.SHAPES,
        }[step]

    def release(self, step: str) -> None:
        return None

    def start(self) -> State:
        return State(Request("survey"))

    def advance(self, state: State, total: Arrays) -> State:
        match state.request:
            case Request("survey"):
                return State(Request("fit", arrays=Survey.of(self.inputs, total).to_arrays()))
            case Request("fit", arrays=known):
                return State(Request("validate", arrays={**known, **total}))
            case Request("validate", arrays=known):
                return State(Request("calibrate", arrays={**known, **self._weigh(Survey.from_arrays(known), total)}))
            case Request("calibrate", arrays=known):
                calibrated = Calibration.of(float(known["scatter"][0]), total)
                return State(None, {**known, **calibrated.to_arrays(), "held out": total["held out"]})
        raise ValueError("training is over")

    def finish(self, state: State) -> Model:
        card = Survey.from_arrays(state.kept).card(self.task, held_out_mae_um=held_out_mae_um(state.kept))
        return Model.of(card, state.kept, ("survey/", "tracker/", "gram/", "priors/", "members"))

    def learner(self, site: Site, *, alone: bool = False, progress: Progress = silent) -> Learner:
        return FeaturesLearner(self, training_histories(self.task, site, progress))

    def predictor(self, model: Model) -> Predictor:
        surveyed = Survey.from_arrays(model.arrays)
        adapted = under(COEFFICIENTS, model.arrays)
        coefficients = [adapted[name] for name in self.penalties] if adapted else self.coefficients(model.arrays)
        return lambda history: Designs.of(self.inputs, surveyed, history, self.members).curve(
            coefficients, model.arrays["members"]
        )

    def candidates(self, known: Arrays, without: Arrays | None = None) -> list[Array]:
        """Each member's coefficients under each of its priors, leaving out the Gram matrices `without`."""
        return [
            solve(known[f"gram/{name}"] - (without or {}).get(f"gram/{name}", 0), grid)
            for name, grid in self.penalties.items()
        ]

    def coefficients(self, known: Arrays, without: Arrays | None = None) -> list[Array]:
        """Each member's coefficients, averaged over its priors by their weights."""
        candidates = self.candidates(known, without)
        return [known[f"priors/{name}"] @ each for name, each in zip(self.penalties, candidates, strict=True)]

    def _weigh(self, surveyed: Survey, total: Arrays) -> dict[str, Array]:
        priors, sums = {}, []
        for name in self.penalties:
            scores = total[f"errors/{name}"]
            priors[f"priors/{name}"] = soft_weights(scores[0], PRIOR_SHARPNESS * np.sqrt(scores[2, 0]))
            sums.append(scores @ priors[f"priors/{name}"])
        error, yardstick, tools, squared_error = np.transpose(sums)
        # The extra µm makes a member that no held-out tool could judge as good as the yardstick.
        members = soft_weights((error + 1) / (yardstick + 1), MEMBER_SHARPNESS * np.sqrt(tools[0]))
        scatter = scatter_of(surveyed, tools=members @ tools, squared_error=members @ squared_error)
        return {**priors, "members": members, "scatter": np.array([scatter])}


@dataclass(frozen=True)
class Designs:
    """A screened history, and its design matrix for each member."""

    history: History
    members: Sequence[Regression]
    designs: Sequence[Array]
    typical_root: float

    @classmethod
    def of(cls, inputs: Inputs, surveyed: Survey, history: History, members: Sequence[Regression]) -> "Designs":
        """Screen a history, and build its matrices."""
        history = surveyed.screen(history)
        scaled = columns(inputs, surveyed, history)
        return cls(history, members, [member.design(scaled) for member in members], surveyed.typical_root)

    def grams(self) -> dict[str, Array]:
        """What the tool adds to the fit: nothing, if it is only there to validate."""
        if self.history.tool.split == "validation":
            return {}
        return {
            f"gram/{member.name}": member.gram(design, self.history, self.typical_root)
            for member, design in zip(self.members, self.designs, strict=True)
        }

    def roots(self, coefficients: Sequence[Array]) -> list[Array]:
        """For each member, (..., cuts) from coefficients of (..., columns)."""
        return [
            member.roots(each @ design.T, self.typical_root)
            for member, design, each in zip(self.members, self.designs, coefficients, strict=True)
        ]

    def curve(self, coefficients: Sequence[Array], weights: Array) -> Curve:
        """The committee's curve for the tool."""
        return blend(self.members, np.array(self.roots(coefficients)), weights)


@dataclass(frozen=True)
class FeaturesLearner:
    """The `Learner` of the default model: each answer is a sum over the site's tools."""

    trainer: FeaturesTrainer
    histories: Sequence[History]

    def contribute(self, request: Request) -> Arrays:
        trainer, known = self.trainer, request.arrays
        if request.step == "survey":
            return survey(trainer.inputs, [each for each in self.histories if each.tool.split != "validation"])
        surveyed = Survey.from_arrays(known)
        tools = (Designs.of(trainer.inputs, surveyed, history, trainer.members) for history in self.histories)
        if request.step == "fit":
            shares = (tool.grams() for tool in tools)
        elif request.step == "validate":
            shares = (self._errors(tool, known) for tool in tools)
        else:
            shares = (self._scores(tool, surveyed, known) for tool in tools)
        return add_up(trainer.shapes(request.step), shares)

    def _errors(self, tool: Designs, known: Arrays) -> dict[str, Array]:
        wear_um = tool.history.wear_um
        roots = tool.roots(self.trainer.candidates(known, without=tool.grams()))
        yardstick = np.abs(wear_of(roots[0][0]) - wear_um)
        errors = {}
        for member, root in zip(tool.members, roots, strict=True):
            if (cuts := ~np.isnan(root[0] + wear_um)).any():
                weight = reading_weight(cuts.sum())
                error = weight * np.abs(wear_of(root) - wear_um)[:, cuts].sum(axis=1)
                squared = ((root - root_of(wear_um)) ** 2)[:, cuts].mean(axis=1)
                parts = (error, weight * yardstick[cuts].sum(), 1.0, squared)
                errors[f"errors/{member.name}"] = np.array(np.broadcast_arrays(*parts))
        return errors

    def _scores(self, tool: Designs, surveyed: Survey, known: Arrays) -> dict[str, Array]:
        coefficients = self.trainer.coefficients(known, without=tool.grams())
        if np.isnan(coefficients[0]).any():  # the only tool there is
            return {}
        curve = tool.curve(coefficients, known["members"]).at(tool.history.measured)
        return dict(score_settings(surveyed, tool.history, curve, float(known["scatter"][0])))
