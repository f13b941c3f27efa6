"""A mixed magazine. Drills that last five minutes teach little about inserts that last five hundred.

So the default model is also trained for each tool type alone, in the same four exchanges. A type keeps that model
unless the common one is clearly better on its held-out tools. Under conditions that the type has not seen, the two are
blended, since other types may have seen them.
"""

import math
from collections.abc import Sequence

import numpy as np

from fedwear_common.arrays import Array, Arrays, Shapes, add_up, prefixed, soft_weights, under
from fedwear_common.data.site import Site, Tool
from fedwear_common.history.history import History, training_histories
from fedwear_common.models.features import MEMBER_SHARPNESS, FeaturesLearner, FeaturesTrainer
from fedwear_common.models.model import Model
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.calibration import held_out_mae_um
from fedwear_common.models.trainer import Learner, Request, State
from fedwear_common.progress import Progress, silent
from fedwear_common.task.task import Inputs, Task

SHARE = "own share"
"""The key of a type's own model's weight in that blend."""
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
    """The `Trainer` of the default model for several tool types: the common model's, and one beside it for each."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.single, self.prefixes = FeaturesTrainer(task), list(tool_types(self.inputs).values())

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
            if known or (request.step == "survey" and own["counts"].min() > 0.5):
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

    def learner(self, site: Site, *, alone: bool = False, progress: Progress = silent) -> Learner:
        return ToolTypesLearner(self, training_histories(self.task, site, progress))


class ToolTypesLearner:
    """Answers for the common model and for each type's own, type by type."""

    def __init__(self, trainer: ToolTypesTrainer, histories: Sequence[History]) -> None:
        def of_type(prefix: str | None) -> FeaturesLearner:
            tools = [each for each in histories if prefix_of(trainer.inputs, each.tool) == prefix]
            return FeaturesLearner(trainer.single, tools)

        self.trainer, self._of_no_type = trainer, of_type(None)
        self._learners = {prefix: (of_type(prefix), of_type(prefix)) for prefix in trainer.prefixes}

    def contribute(self, request: Request) -> Arrays:
        trainer, shares = self.trainer, [self._of_no_type.contribute(request)]
        by_type = np.zeros((len(trainer.prefixes), 3))
        for place, (prefix, (for_common, for_own)) in enumerate(self._learners.items()):
            shares.append(for_common.contribute(request))
            known = under(prefix, request.arrays)
            if known or request.step == "survey":  # the census does not see a type that only validates
                by_type[place] = shares[-1].get("held out", 0)
                shares.append(prefixed(prefix, for_own.contribute(Request(request.step, arrays=known))))
        if request.step == "calibrate":
            shares.append({_BY_TYPE: by_type})
        return add_up(trainer.shapes(request.step), shares)


def _own_share(kept: Arrays) -> float:
    common_um, own_um = held_out_mae_um({"held out": kept["held out in common"]}), held_out_mae_um(kept)
    if common_um is None:
        return 1.0
    if own_um is None:
        return float(common_um > LONE_TOOL_ERROR * Survey.from_arrays(kept).wear_um.median)
    tools, _, _ = kept["held out"]
    return float(soft_weights(np.array([own_um, common_um]), MEMBER_SHARPNESS * np.sqrt(tools))[0])
