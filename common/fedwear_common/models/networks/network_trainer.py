"""The coordinator's part in training a network: FedAvg, stopped early on the sites' held-out tools.

After `survey` come up to `rounds` of `train`, each of which also scores the weights that it starts from. `score`
does that for the last weights, and `calibrate` for the tracker.
"""

from functools import cached_property

import numpy as np

from fedwear_common.arrays import UPDATE, Array, Arrays, Shapes, prefixed, under
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import training_histories
from fedwear_common.models.architecture import Architecture
from fedwear_common.models.model import Model
from fedwear_common.models.networks.control_variates import CONTROL, for_next_round
from fedwear_common.models.networks.loop import changing, curve_of, network_with, seeded, weights_of
from fedwear_common.models.networks.network_learner import ERROR_SHAPES, WEIGHTS, HeldOutErrors, NetworkLearner
from fedwear_common.models.optimisers import Optimiser, check_privacy, optimiser_for
from fedwear_common.models.survey import Survey, survey_shapes
from fedwear_common.models.tracking import calibration
from fedwear_common.models.tracking.calibration import Calibration, held_out_mae_um, scatter_of
from fedwear_common.models.trainer import Learner, Predictor, Release, Request, State, Unit
from fedwear_common.progress import Progress, silent
from fedwear_common.task.task import Task

SURVEY = "survey/"
BEST = "best/"
MEMORY = "optimiser/"


class NetworkTrainer:
    """The `Trainer` of any architecture, without noise."""

    follows_strategy = True

    def __init__(self, task: Task, architecture: Architecture) -> None:
        self.task, self.architecture = task, architecture
        check_privacy(task)

    @cached_property
    def optimiser(self) -> Optimiser:
        """Made on first use, so that only the coordinator needs the package of a plug-in."""
        return optimiser_for(self.task)

    @property
    def most_exchanges(self) -> int:
        return self.task.training.rounds + 3

    @property
    def protected_unit(self) -> Unit:
        return "tool" if self.architecture.spans_cuts else "cut"

    def shapes(self, step: str) -> Shapes:
        return {
            "survey": survey_shapes(self.task.given_inputs),
            "train": {**ERROR_SHAPES, **self.update_shapes()},
            "score": ERROR_SHAPES,
            "calibrate": calibration.SHAPES,
        }[step]

    def update_shapes(self) -> Shapes:
        """The arrays by which a site reports how its training changed the weights."""
        parameters, statistics = self._changing
        shapes = parameters | statistics
        if self.task.strategy.has_control_variates:
            shapes |= {CONTROL + name: shape for name, shape in parameters.items()}
        return {"cuts": (1,), **{UPDATE + name: shape for name, shape in shapes.items()}}

    def initial(self) -> Arrays:
        """The weights of the first round. Sites never ask, as they may lack the pretrained ones."""
        with seeded(self.task.seed):
            return {**weights_of(self.architecture.build()), **self.architecture.pretrained()}

    def release(self, step: str) -> Release | None:
        return None

    def start(self) -> State:
        # If the optimiser or the pretrained weights are missing, say so before any site has sent anything.
        optimiser_for(self.task)
        self.architecture.pretrained()
        return State(Request("survey"))

    def start_from(self, model: Model) -> State:
        """A first state with a trained model's scaling and weights, as a round that later ones have to beat."""
        known = Model.of(model.card, model.arrays, (SURVEY, WEIGHTS)).arrays
        return State(Request("train", 1, known), {"convergence": np.empty(0)})

    def advance(self, state: State, total: Arrays) -> State:
        match state.request:
            case Request("survey"):
                known = Survey.of(self.task.given_inputs, total).to_arrays() | prefixed(WEIGHTS, self.initial())
                return State(Request("train", arrays=known), {"convergence": np.empty(0)})
            case Request("train" | "score") as request:
                return self._after_round(request, state.kept, total)
            case Request("calibrate", arrays=known):
                calibrated = Calibration.of(float(known["scatter"][0]), total)
                return State(None, {**state.kept, **known, **calibrated.to_arrays(), "held out": total["held out"]})
        raise ValueError("training is over")

    def finish(self, state: State) -> Model:
        card = Survey.from_arrays(state.kept).card(
            self.task,
            held_out_mae_um=held_out_mae_um(state.kept),
            convergence_um=tuple(state.kept["convergence"].round(2).tolist()),
        )
        return Model.of(card, state.kept, (SURVEY, "tracker/", WEIGHTS))

    def learner(self, site: Site, *, alone: bool = False, progress: Progress = silent) -> Learner:
        return NetworkLearner(self.task, self.architecture, training_histories(self.task, site, progress), alone=alone)

    def predictor(self, model: Model) -> Predictor:
        surveyed = Survey.from_arrays(model.arrays)
        network = network_with(self.architecture, under(WEIGHTS, model.arrays))
        return lambda history: curve_of(network, self.architecture.bags(surveyed, history), surveyed)

    def stepped(self, weights: Arrays, kept: Arrays, total: Arrays) -> tuple[Arrays, Arrays]:
        """The next weights, and the optimiser's memory to keep. Each site's change counts by the cuts behind it."""
        change = {name: mean for name, mean in _mean_updates(total).items() if not name.startswith(CONTROL)}
        parameters, _ = self._changing  # a layer's statistics just take their mean
        step, memory = self.optimiser(
            {name: change[name] for name in change if name in parameters}, under(MEMORY, kept), self.task.strategy
        )
        moved = {name: (weights[name] + by).astype(weights[name].dtype) for name, by in {**change, **step}.items()}
        return {**weights, **moved}, prefixed(MEMORY, memory)

    @cached_property
    def _changing(self) -> list[dict[str, tuple[int, ...]]]:
        """The shapes of the parameters that are trained, and of the statistics that layers gather."""
        with seeded(self.task.seed):
            network = self.architecture.build()
        state = network.state_dict()
        return [{name: tuple(state[name].shape) for name in names} for names in changing(network)]

    def _after_round(self, request: Request, kept: Arrays, total: Arrays) -> State:
        training, weights = self.task.training, under(WEIGHTS, request.arrays)
        surveyed = prefixed(SURVEY, under(SURVEY, request.arrays))
        if request.round > 0:
            kept = _remember(kept, weights, total["errors"])
        if request.step == "train" and _rounds_since_best(kept["convergence"]) < training.patience:
            step = "train" if request.round + 1 < training.rounds else "score"
            stepped, memory = self.stepped(weights, kept, total)
            known = {**surveyed, **prefixed(WEIGHTS, stepped)}
            if step == "train" and self.task.strategy.has_control_variates:
                control = under(CONTROL, _mean_updates(total))
                known |= for_next_round(weights, [name for names in self._changing for name in names], control)
            return State(Request(step, request.round + 1, known), {**kept, **memory})
        best = HeldOutErrors(*kept["best errors"])
        scatter = scatter_of(Survey.from_arrays(surveyed), tools=best.tools, squared_error=best.squared_error)
        known = {**surveyed, **prefixed(WEIGHTS, under(BEST, kept)), "scatter": np.array([scatter])}
        return State(Request("calibrate", arrays=known), {"convergence": kept["convergence"]})


def _mean_updates(total: Arrays) -> Arrays:
    """The mean of the sites' updates, weighted by their cuts."""
    if total["cuts"][0] < 0.5:
        raise UserError(Problem("training data", "no tool is left to train on", "Add tools with readings."))
    return {name: summed / total["cuts"][0] for name, summed in under(UPDATE, total).items()}


def _remember(kept: Arrays, weights: Arrays, errors: Array) -> Arrays:
    """Note a round's held-out error, and its weights if they are the best so far. Unscored, the latest are."""
    held_out = HeldOutErrors(*errors)
    if held_out.readings > 0.5:
        kept = {**kept, "convergence": np.append(kept["convergence"], held_out.error_um / held_out.readings)}
        if _rounds_since_best(kept["convergence"]) > 0:
            return kept
    return {**kept, "best errors": errors, **prefixed(BEST, weights)}


def _rounds_since_best(errors_um: Array) -> int:
    """How many rounds have followed the one with the lowest error.

    >>> _rounds_since_best(np.array([60.0, 40.0, 45.0, 41.0]))
    2
    """
    if len(errors_um) == 0:
        return 0
    return len(errors_um) - 1 - int(np.argmin(errors_um))
