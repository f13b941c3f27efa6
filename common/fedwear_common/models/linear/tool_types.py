"""A mixed magazine. Drills that last five minutes teach little about inserts that last five hundred.

So the default model is also trained for each tool type alone, in the same four exchanges. A type keeps that model
unless the common one is clearly better on its held-out tools. Under conditions that the type has not seen, the two are
blended, since other types may have seen them.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from fedwear_common.arrays import Array, Arrays, Shapes, add_up, prefixed, soft_weights, under, zeros
from fedwear_common.data.site import Tool
from fedwear_common.history.history import History
from fedwear_common.models.features import FeaturesLearner, FeaturesTrainer, committee_predictor
from fedwear_common.models.model import Model
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.calibration import held_out_mae_um
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.models.trainer import Predictor, Request, State
from fedwear_common.task.task import Inputs, Task

SHARE = "own share"
"""The key of a type's own model's weight in that blend."""
SHARPNESS = 3.0
"""Of the choice between the two, times the root of the number of held-out tools."""
LEAST_SHARE = 0.2
"""With less, the common model is clearly better."""
LONE_TOOL_ERROR = 0.2
"""A type with a single tool cannot be validated alone. It takes the common model if that missed the tool by less than
this share of its typical wear."""
MOST_VALUES = 2**23
"""In one contribution. With more types and inputs than fit into that, there is only the common model."""
_BY_TYPE = "held out by type"


def tool_types(inputs: Inputs) -> dict[str, str]:
    """For each tool type, in lower case, the prefix of its arrays. A single type needs no model of its own."""
    values = next((each.values for each in inputs.categories if each.name == "tool_type"), ())
    return {value.casefold(): f"tool type {place}/" for place, value in enumerate(values) if len(values) > 1}


def prefix_of(inputs: Inputs, tool: Tool) -> str | None:
    """That of the tool's type, if the task lists it."""
    return tool_types(inputs).get((tool.tool_type or "").casefold())


def parts_of(model: Model) -> dict[str, Model]:
    """The models of single tool types within a model, by their prefix."""
    found = {prefix: under(prefix, model.arrays) for prefix in tool_types(model.task.given_inputs).values()}
    return {
        prefix: Model(Survey.from_arrays(arrays).card(model.task, held_out_mae_um=None), arrays)
        for prefix, arrays in found.items()
        if arrays
    }


def blended(part: Model, history: History, own: Array, common: Array) -> Array:
    """A tool's roots of wear, from those that the model of its type and the common one give."""
    is_new = Survey.from_arrays(part.arrays).is_new_to(history.numbers, history.categories)
    return np.where(is_new, common + part.arrays[SHARE] * (own - common), own)


class ToolTypesTrainer(FeaturesTrainer):
    """The committees of several tool types: the common one, and one beside it for each."""

    def __init__(self, task: Task, *, guarded: bool = False) -> None:
        super().__init__(task, guarded=guarded)
        self.single, self.prefixes = FeaturesTrainer(task, guarded=guarded), list(tool_types(self.inputs).values())

    @property
    def is_affordable(self) -> bool:
        """Whether its contributions stay within `MOST_VALUES`."""
        return all(sum(map(math.prod, self.shapes(step).values())) <= MOST_VALUES for step in ("survey", "fit"))

    def shapes(self, step: str) -> Shapes:
        own = self.single.shapes(step)
        shapes = {prefix + name: shape for prefix in ("", *self.prefixes) for name, shape in own.items()}
        return shapes | {_BY_TYPE: (len(self.prefixes), 3)} if step == "calibrate" else shapes

    def advance(self, state: State, total: Arrays) -> State:
        common, request = self.single.advance(state, total), state.request
        assert request is not None
        arrays = dict(common.request.arrays if common.request else common.kept)
        for place, prefix in enumerate(self.prefixes):
            known, own = under(prefix, request.arrays), under(prefix, total)
            if known or (request.step == "survey" and own["counts"][0] > 0.5):
                after = self.single.advance(State(Request(request.step, arrays=known)), own)
                arrays |= prefixed(prefix, after.request.arrays if after.request else after.kept)
                if after.request is None:
                    arrays[f"{prefix}held out in common"] = total[_BY_TYPE][place]
        return State(Request(common.request.step, arrays=arrays)) if common.request else State(None, arrays)

    def finish(self, state: State) -> Model:
        common, held_out = self.single.finish(state), state.kept["held out"]
        arrays = dict(common.arrays)
        for prefix in self.prefixes:
            kept = under(prefix, state.kept)
            share = _own_share(kept) if kept else 0.0
            if share >= LEAST_SHARE:
                arrays |= prefixed(prefix, {**self.single.finish(State(None, kept)).arrays, SHARE: np.array([share])})
                held_out = held_out + kept["held out"] - kept["held out in common"]
        mae_um = held_out_mae_um({"held out": held_out})
        return Model(common.card.model_copy(update={"held_out_mae_um": mae_um}), arrays)

    def learner(self, histories: Sequence[History]) -> FeaturesLearner:
        return ToolTypesLearner(self, histories)


class ToolTypesLearner(FeaturesLearner):
    """Answers for the common model, and for each type's own."""

    def __init__(self, trainer: ToolTypesTrainer, histories: Sequence[History]) -> None:
        super().__init__(trainer.single, histories)
        self._shapes = trainer.shapes
        self._learners = {
            prefix: trainer.single.learner(
                [each for each in histories if prefix_of(trainer.inputs, each.tool) == prefix]
            )
            for prefix in trainer.prefixes
        }

    def contribute(self, request: Request) -> Arrays:
        # The census does not see a type that only validates.
        trained = [prefix for prefix in self._learners if request.step == "survey" or under(prefix, request.arrays)]
        shares = [self._scores(request, trained)] if request.step == "calibrate" else [super().contribute(request)]
        for prefix in trained:
            learner = self._learners[prefix]
            shares.append(prefixed(prefix, learner.contribute(Request(request.step, 0, under(prefix, request.arrays)))))
            self.kept = {**self.kept, **prefixed(prefix, learner.kept)}
        return add_up(self._shapes(request.step), shares)

    def _scores(self, request: Request, trained: Sequence[str]) -> Arrays:
        """Those of the common model, and its errors on each type."""
        by_type = {prefix: np.zeros(3) for prefix in self._learners}
        total = zeros(self.trainer.shapes("calibrate"))
        for history, scores in self.scores(request.arrays):
            total = add_up(self.trainer.shapes("calibrate"), [total, scores])
            if (prefix := prefix_of(self.trainer.inputs, history.tool) or "") in trained:
                by_type[prefix] += scores.get("held out", 0)
        return total | {_BY_TYPE: np.array(list(by_type.values()))}


def committee_trainer(task: Task, *, guarded: bool = False) -> FeaturesTrainer:
    """With a model for each tool type, where there are several and their sums are not too large."""
    by_type = ToolTypesTrainer(task, guarded=guarded)
    return by_type if by_type.prefixes and by_type.is_affordable else by_type.single


def predictor_by_type(model: Model) -> Predictor:
    """The curves of a tool's own type where the model has one, and else the common ones."""
    inputs = model.task.given_inputs
    common, parts = committee_predictor(inputs, model.arrays), parts_of(model)
    predictors = {prefix: committee_predictor(inputs, part.arrays) for prefix, part in parts.items()}

    def curve(history: History) -> Curve:
        usual, prefix = common(history), prefix_of(inputs, history.tool)
        if prefix not in parts:
            return usual
        own, blend = predictors[prefix](history), partial(blended, parts[prefix], history)
        return Curve(blend(own.full, usual.full), blend(own.without_signals, usual.without_signals))

    return curve


def _own_share(kept: Arrays) -> float:
    common_um, own_um = held_out_mae_um({"held out": kept["held out in common"]}), held_out_mae_um(kept)
    if common_um is None:
        return 1.0
    if own_um is None:
        return float(common_um > LONE_TOOL_ERROR * Survey.from_arrays(kept).wear_um.median)
    tools, _, _ = kept["held out"]
    return float(soft_weights(np.array([own_um, common_um]), SHARPNESS * np.sqrt(tools))[0])
