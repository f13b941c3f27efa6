"""A network under differential privacy: a fixed number of rounds of DP-SGD, then the noisy scatter.

Nothing else is sent. Scaling comes from public bounds, sites weigh the same, and there is no early stopping.
"""

from collections.abc import Sequence
from math import ceil

import numpy as np

from fedwear_common.arrays import Arrays, Shapes, prefixed, under
from fedwear_common.data.site import Site
from fedwear_common.history.history import History, training_histories
from fedwear_common.models.architecture import Architecture
from fedwear_common.models.model import Model
from fedwear_common.models.networks.loop import PARTS_WHILE_TRAINING, curve_of, network_with
from fedwear_common.models.networks.network_learner import WEIGHTS, MeasuredTool, local_optimiser, update
from fedwear_common.models.networks.network_trainer import NetworkTrainer
from fedwear_common.models.privacy import noisy_scatter
from fedwear_common.models.privacy.accounting import calibrated
from fedwear_common.models.privacy.bounds import public_survey
from fedwear_common.models.privacy.dp_sgd import Unit, fit_privately, private_optimiser
from fedwear_common.models.trainer import Learner, Release, Request, State
from fedwear_common.progress import Progress, silent
from fedwear_common.task.task import Task

SAMPLE_RATE = 0.25
"""Fixed, since a rate derived from a site's size would reveal it."""


class PrivateNetworkTrainer(NetworkTrainer):
    """The `Trainer` of any architecture, with noise."""

    def __init__(self, task: Task, architecture: Architecture) -> None:
        super().__init__(task, architecture)
        self.survey = public_survey(task)

    @property
    def most_exchanges(self) -> int:
        return self.task.training.rounds + 1

    def shapes(self, step: str) -> Shapes:
        return {"train": self.update_shapes(), "scatter": noisy_scatter.SHAPES}[step]

    def release(self, step: str) -> Release:
        training = self.task.training
        steps = ceil(training.epochs / SAMPLE_RATE)
        # Sampled steps cost about as much as one release with this much less noise; the scatter gets a fifth.
        one_release = 1 / (SAMPLE_RATE * np.sqrt(steps * training.rounds))
        plan = [Release(1.0, SAMPLE_RATE, steps * training.rounds), Release(2 * float(one_release))]
        run, scatter = calibrated(self.task.given_noise, plan)
        return {"train": Release(run.noise_multiplier, SAMPLE_RATE, steps), "scatter": scatter}[step]

    def start(self) -> State:
        return State(Request("train", arrays=prefixed(WEIGHTS, self.initial())))

    def advance(self, state: State, total: Arrays) -> State:
        match state.request:
            case Request("train", done, known):
                step = "train" if done + 1 < self.task.training.rounds else "scatter"
                weights, memory = self.stepped(under(WEIGHTS, known), state.kept, total)
                return State(Request(step, done + 1, prefixed(WEIGHTS, weights)), memory)
            case Request("scatter", arrays=known):
                tracker = noisy_scatter.calibration_from(self.survey, total, self.release("scatter"))
                return State(None, {**known, **tracker.to_arrays(), **self.survey.to_arrays()})
        raise ValueError("training is over")

    def finish(self, state: State) -> Model:
        return Model(self.survey.card(self.task, held_out_mae_um=None), state.kept)

    def learner(self, site: Site, *, alone: bool = False, progress: Progress = silent) -> Learner:
        return PrivateNetworkLearner(self, training_histories(self.task, site, progress))


class PrivateNetworkLearner:
    """A site's side: DP-SGD over its units, which are whole tools wherever a cut's inputs draw on other cuts."""

    def __init__(self, trainer: PrivateNetworkTrainer, histories: Sequence[History]) -> None:
        self.trainer = trainer
        self.tools = [MeasuredTool.of(trainer.architecture, trainer.survey, history) for history in histories]
        per_tool = [tool.cuts() for tool in self.tools if tool.history.tool.split != "validation"]
        self.units: Sequence[Unit] = per_tool
        if not trainer.architecture.spans_cuts:
            self.units = [[cut] for cuts in per_tool for cut in cuts]

    def contribute(self, request: Request) -> Arrays:
        trainer, weights = self.trainer, under(WEIGHTS, request.arrays)
        network, release = network_with(trainer.architecture, weights), trainer.release(request.step)
        if request.step == "train":
            optimiser = private_optimiser(local_optimiser(network, trainer.task), release)
            fit_privately(network, optimiser, self.units, trainer.task.training, release)
            return update(weights, network, cuts=1)
        curves = (curve_of(network, tool.bags, trainer.survey, most_parts=PARTS_WHILE_TRAINING) for tool in self.tools)
        tools = ((curve.full, tool.wear_um) for curve, tool in zip(curves, self.tools, strict=True))
        return noisy_scatter.scatter_contribution(trainer.survey, tools, release)
