"""A network under differential privacy: a fixed number of rounds of DP-SGD, then the noisy scatter.

Nothing else is sent. Scaling comes from public bounds, sites weigh the same, and there is no early stopping.
Opacus clips whole units (tools or cuts) rather than the windows that the network reads.
"""

from collections.abc import Sequence
from math import ceil

import numpy as np
import torch
from opacus.optimizers import DPOptimizer
from torch import Tensor, nn

from fedwear_common.arrays import Arrays, Shapes, prefixed, under
from fedwear_common.data.site import Site
from fedwear_common.history.history import History, training_histories
from fedwear_common.models.architecture import Architecture, Bag
from fedwear_common.models.model import Model
from fedwear_common.models.networks.loop import PARTS_WHILE_TRAINING, Autograd, curve_of, draw, losses, network_with
from fedwear_common.models.networks.network_learner import WEIGHTS, MeasuredTool, local_optimiser, update
from fedwear_common.models.networks.network_trainer import NetworkTrainer
from fedwear_common.models.optimisers import optimiser_for
from fedwear_common.models.privacy.accounting import calibrated
from fedwear_common.models.privacy.bounds import public_survey
from fedwear_common.models.privacy.noise import SCATTER_SHAPES, final_state, scatter_contribution, standard_normal
from fedwear_common.models.trainer import Learner, Release, Request, State
from fedwear_common.progress import Progress, silent
from fedwear_common.task.task import Task, Training

UnitCuts = Sequence[tuple[Bag, float]]
"""The cuts, with their targets, that are protected together."""

GRADIENT_BOUND = 1.0
CUTS_PER_UNIT = 4
VALUES_AT_ONCE = 2**24
"""Gradients are clipped and summed once they hold this many values, so that memory does not grow with the units."""


class _Optimiser(DPOptimizer):  # type: ignore[misc]
    def add_noise(self) -> None:
        """From the operating system: torch's generator keeps only 32 bits of its seed on a CPU."""
        for parameter in self.params:
            noise = self.noise_multiplier * self.max_grad_norm * standard_normal(parameter.shape)
            noisy = parameter.summed_grad + torch.from_numpy(noise).to(parameter.summed_grad)
            parameter.grad = noisy.contiguous()  # fused Adam takes it to be laid out like its parameter


def private_optimiser(inner: torch.optim.Optimizer, release: Release) -> DPOptimizer:
    """`inner`, with clipping and noise before each step.

    Gradients are summed, not averaged: the number of units is private, and Adam does not mind the scale.
    """
    return _Optimiser(
        inner,
        noise_multiplier=release.noise_multiplier,
        max_grad_norm=GRADIENT_BOUND,
        expected_batch_size=None,
        loss_reduction="sum",
    )


def fit_privately(
    network: nn.Module, optimiser: DPOptimizer, units: Sequence[UnitCuts], training: Training, release: Release
) -> None:
    """Take the steps of `release`. Sampling is part of the guarantee, so the run's seed does not decide it either."""
    rng = np.random.default_rng()
    parameters = optimiser.params
    at_once = max(VALUES_AT_ONCE // sum(parameter.numel() for parameter in parameters), 1)
    network.train()
    for _ in range(release.steps):
        # An empty unit stands in where none is drawn: the step still takes place, with its noise.
        sampled = [unit for unit in units if rng.random() < release.sample_rate] or [()]
        for start in range(0, len(sampled), at_once):
            optimiser.zero_grad(set_to_none=True)
            gradients = [_gradient(network, parameters, unit, training, rng) for unit in sampled[start:][:at_once]]
            for parameter, rows in zip(parameters, zip(*gradients, strict=True), strict=True):
                parameter.grad_sample = torch.stack(rows).nan_to_num(0, 0, 0)
            optimiser.signal_skip_step(start + at_once < len(sampled))
            optimiser.step()


def _gradient(
    network: nn.Module, parameters: Sequence[nn.Parameter], unit: UnitCuts, training: Training, rng: np.random.Generator
) -> Sequence[Tensor]:
    """One unit's gradient. It has a pass of its own, so that no layer can mix another unit into it."""
    if not unit:
        return [torch.zeros_like(parameter) for parameter in parameters]
    cuts = [unit[cut] for cut in rng.integers(len(unit), size=min(len(unit), CUTS_PER_UNIT))]
    batch = [example for bag, target in cuts for example in draw(bag, target, training, rng)]
    return torch.autograd.grad(losses(network, batch, training).sum(), parameters, materialize_grads=True)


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
        return {"train": self.update_shapes(), "scatter": SCATTER_SHAPES}[step]

    @property
    def planned_releases(self) -> list[Release]:
        """Those of a whole run: the steps of all rounds, and the scatter."""
        training = self.task.training
        steps = ceil(training.epochs / SAMPLE_RATE) * training.rounds
        # Sampled steps cost about as much as one release with this much less noise; the scatter gets a fifth.
        one_release = 1 / (SAMPLE_RATE * np.sqrt(steps))
        return calibrated(self.task.given_noise, [Release(1.0, SAMPLE_RATE, steps), Release(2 * float(one_release))])

    def release(self, step: str) -> Release:
        run, scatter = self.planned_releases
        steps = run.steps // self.task.training.rounds
        return {"train": Release(run.noise_multiplier, SAMPLE_RATE, steps), "scatter": scatter}[step]

    def start(self) -> State:
        optimiser_for(self.task)  # if it is missing, say so before any site has spent its budget
        return State(Request("train", arrays=prefixed(WEIGHTS, self.initial())))

    def advance(self, state: State, total: Arrays) -> State:
        match state.request:
            case Request("train", done, known):
                step = "train" if done + 1 < self.task.training.rounds else "scatter"
                weights, memory = self.stepped(under(WEIGHTS, known), state.kept, total)
                return State(Request(step, done + 1, prefixed(WEIGHTS, weights)), memory)
            case Request("scatter", arrays=known):
                return final_state(self.survey, known, total, self.release("scatter"))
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
        self.units: Sequence[UnitCuts] = per_tool
        if not trainer.architecture.spans_cuts:
            self.units = [[cut] for cuts in per_tool for cut in cuts]

    def contribute(self, request: Request) -> Arrays:
        trainer, weights = self.trainer, under(WEIGHTS, request.arrays)
        network, release = network_with(trainer.architecture, weights), trainer.release(request.step)
        if request.step == "train":
            inner = local_optimiser(Autograd(network, trainer.task.training), trainer.task)
            optimiser = private_optimiser(inner, release)
            fit_privately(network, optimiser, self.units, trainer.task.training, release)
            return update(weights, network, cuts=1)
        curves = (curve_of(network, tool.bags, trainer.survey, most_parts=PARTS_WHILE_TRAINING) for tool in self.tools)
        tools = ((curve.full, tool.wear_um) for curve, tool in zip(curves, self.tools, strict=True))
        return scatter_contribution(trainer.survey, tools, release)
