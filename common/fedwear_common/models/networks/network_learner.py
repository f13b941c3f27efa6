"""A site's part in training a network."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from fedwear_common.arrays import UPDATE, Array, Arrays, add_up, prefixed, under
from fedwear_common.history.history import History, root_of, wear_of
from fedwear_common.models.architecture import Architecture, Bag, to_target
from fedwear_common.models.classes import Classifier
from fedwear_common.models.networks import loop
from fedwear_common.models.networks.control_variates import CONTROL, ControlVariates, correct
from fedwear_common.models.networks.sensor_cnn import SensorNetwork
from fedwear_common.models.networks.sensor_gradient import SensorGradient
from fedwear_common.models.survey import Survey, survey
from fedwear_common.models.tracking import calibration
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.models.trainer import Request
from fedwear_common.task.task import Task, Training

WEIGHTS = "weights/"
HELD_OUT_SHARE = 0.2


class HeldOutErrors(NamedTuple):
    """The array `errors` of a contribution. Each entry is a sum over the held-out tools."""

    tools: float
    readings: float
    error_um: float
    squared_error: float  # each tool's mean, in the root of wear


ERROR_SHAPES = {"errors": (len(HeldOutErrors._fields),)}


@dataclass(frozen=True)
class MeasuredTool:
    """A screened history, and its cuts with a reading: each one's bag, and what the network should make of it."""

    history: History
    bags: Sequence[Bag]
    targets: Array

    @classmethod
    def of(cls, architecture: Architecture, surveyed: Survey, history: History) -> "MeasuredTool":
        """Screen a history, and keep the bags of its measured cuts."""
        history = surveyed.screen(history)
        bags = architecture.bags(surveyed, history)
        wear_um = history.wear_um[history.measured]
        targets = to_target(wear_um, surveyed)
        if isinstance(architecture, Classifier):
            targets = architecture.classes(wear_um)
        return cls(history, [bags[cut] for cut in np.flatnonzero(history.measured).tolist()], targets)

    @property
    def wear_um(self) -> Array:
        return self.history.wear_um[self.history.measured]

    def cuts(self) -> list[tuple[Bag, float]]:
        """Each measured cut's bag with its target."""
        return list(zip(self.bags, self.targets.tolist(), strict=True))


def _random_rank(task: Task, history: History) -> float:
    """A number from 0 to 1 that the seed and the tool's name alone decide."""
    return int.from_bytes(hashlib.sha256(f"{task.seed} {history.tool.name}".encode()).digest()[:6]) / 2**48


def hold_out(task: Task, histories: Sequence[History]) -> tuple[list[History], list[History]]:
    """The tools to train on, and those that decide when to stop: the `validation` split, or else a fifth."""
    if any(history.tool.split == "validation" for history in histories):
        held = {history.tool.name for history in histories if history.tool.split == "validation"}
    else:
        drawn = sorted(histories, key=lambda history: _random_rank(task, history))
        held = {history.tool.name for history in drawn[: round(HELD_OUT_SHARE * len(drawn))]}
    return [h for h in histories if h.tool.name not in held], [h for h in histories if h.tool.name in held]


def freeze_all_but(network: nn.Module, last_layers: int) -> None:
    """Stop training all but the last layers, counted in the order in which the network defines them."""
    own_parameters = (list(layer.parameters(recurse=False)) for layer in network.modules())
    layers = [parameters for parameters in own_parameters if parameters]
    for layer in layers[:-last_layers]:
        for parameter in layer:
            parameter.requires_grad = False


def backpropagation_of(network: nn.Module, training: Training) -> loop.Backpropagation:
    """The quickest that suits the network. Make one for each network, once it is on its device and frozen as needed."""
    is_whole = all(parameter.requires_grad for parameter in network.parameters())
    if type(network) is SensorNetwork and is_whole and loop.device().type == "cpu":
        return SensorGradient(network, training)
    return loop.Autograd(network, training)


def local_optimiser(backpropagation: loop.Backpropagation, task: Task) -> torch.optim.Optimizer:
    """That of one round. FedProx adds the gradient of µ/2 times the squared distance from the present weights."""
    optimiser, strength = backpropagation.optimiser(), task.strategy.proximal
    if strength:
        anchors = [(each, each.detach().clone()) for each in optimiser.param_groups[0]["params"]]

        def pull_back(*_: object) -> None:
            for parameter, anchor in anchors:
                if parameter.grad is not None:
                    parameter.grad.add_(parameter.detach() - anchor, alpha=strength)

        optimiser.register_step_pre_hook(pull_back)
    return optimiser


def update(before: Arrays, network: nn.Module, *, cuts: int) -> Arrays:
    """A round's contribution to FedAvg. What training cannot change is left out."""
    after = loop.weights_of(network, [name for names in loop.changing(network) for name in names])
    changes = {UPDATE + name: cuts * (after[name].astype(float) - before[name]) for name in after}
    return {"cuts": np.array([float(cuts)]), **changes}


class _Prepared(NamedTuple):
    """A site's data as one survey scales it."""

    survey: bytes
    cuts: list[tuple[Bag, float]]
    held: list[MeasuredTool]
    controls: ControlVariates


class NetworkLearner:
    """A site's side of FedAvg. It scores the weights that it is sent, and then trains on from them.

    So validation costs no exchange of its own. A site training `alone` keeps Adam's moments between rounds, which
    makes them one ordinary training run. It may also train just its `last_layers`.
    """

    def __init__(
        self,
        task: Task,
        architecture: Architecture,
        histories: Sequence[History],
        *,
        alone: bool,
        last_layers: int | None = None,
    ) -> None:
        self.task, self.architecture, self.alone = task, architecture, alone
        self.trained, self.held = hold_out(task, histories)
        self.network = architecture.build().to(loop.device())
        if last_layers:
            freeze_all_but(self.network, last_layers)
        self.backpropagate = backpropagation_of(self.network, task.training)
        self.optimiser = self.backpropagate.optimiser()
        self._prepared: _Prepared | None = None

    def contribute(self, request: Request) -> Arrays:
        if request.step == "survey":
            histories = [each for each in (*self.trained, *self.held) if each.tool.split != "validation"]
            return survey(self.task.given_inputs, histories)
        surveyed = Survey.from_arrays(request.arrays)
        prepared = self._prepare(surveyed)
        held = prepared.held
        loop.load_weights(self.network, under(WEIGHTS, request.arrays))
        if request.step == "calibrate":
            scatter = float(request.arrays["scatter"][0])
            scores = (calibration.score_settings(surveyed, t.history, self._curve(t, surveyed), scatter) for t in held)
            return add_up(calibration.SHAPES, scores)
        errors = add_up(ERROR_SHAPES, (self._errors(tool, surveyed) for tool in held))
        if request.step == "score":
            return errors
        with self.backpropagate.round_over([bag for bag, _ in prepared.cuts]):
            return {**errors, **self._train(prepared, request)}

    def _train(self, prepared: _Prepared, request: Request) -> Arrays:
        if self.alone:
            return self._fit(prepared.cuts, request, self.optimiser)
        optimiser = local_optimiser(self.backpropagate, self.task)
        if not self.task.strategy.has_control_variates:
            return self._fit(prepared.cuts, request, optimiser)

        weights = under(WEIGHTS, request.arrays)
        if correction := prepared.controls.correction(request, weights):
            correct(optimiser, self.network, correction)
        control = prepared.controls.at(weights, request.round)
        loop.load_weights(self.network, weights)  # those passes have moved the layers' statistics
        weighted = {name: len(prepared.cuts) * values.astype(float) for name, values in control.items()}
        return {**self._fit(prepared.cuts, request, optimiser), **prefixed(UPDATE + CONTROL, weighted)}

    def _fit(self, cuts: Sequence[tuple[Bag, float]], request: Request, optimiser: torch.optim.Optimizer) -> Arrays:
        training, rng = self.task.training, np.random.default_rng([self.task.seed, request.round])
        self.network.train()
        with loop.seeded(int(rng.integers(2**32))):
            for _ in range(training.epochs):
                for batch in loop.epoch(cuts, training, rng):
                    self.backpropagate(batch)
                    optimiser.step()
        return update(under(WEIGHTS, request.arrays), self.network, cuts=len(cuts))

    def _errors(self, tool: MeasuredTool, surveyed: Survey) -> Arrays:
        roots, wear_um = self._curve(tool, surveyed, loop.PARTS_WHILE_TRAINING).full, tool.wear_um
        squared = np.mean((roots - root_of(wear_um)) ** 2)
        error_um = np.abs(wear_of(roots) - wear_um).sum()
        return {"errors": np.array(HeldOutErrors(1, len(wear_um), error_um, squared))}

    def _curve(self, tool: MeasuredTool, surveyed: Survey, most_parts: int | None = None) -> Curve:
        return loop.curve_of(self.network, tool.bags, surveyed, most_parts=most_parts)

    def _prepare(self, surveyed: Survey) -> _Prepared:
        """Prepared once, as the survey stays the same through a run."""
        key = b"".join(array.tobytes() for array in surveyed.to_arrays().values())
        if self._prepared is None or self._prepared.survey != key:
            trained, held = (
                [MeasuredTool.of(self.architecture, surveyed, history) for history in histories]
                for histories in (self.trained, self.held)
            )
            cuts = [cut for tool in trained for cut in tool.cuts()]
            controls = ControlVariates(self.task, self.network, self.backpropagate, cuts)
            self._prepared = _Prepared(key, cuts, held, controls)
        return self._prepared
