"""The control variates of SCAFFOLD: algorithm 1 of Karimireddy et al. (2020), with its option I.

In round t, site i adds c - c_i to each of its gradients, and then contributes its next control variate:

    c_i = g_i(x[t - 1]),   c = the mean of all c_i, weighted by cuts,   both zero in the first round

Here g_i(x) is the site's gradient at the shared weights x, from one pass over its cuts. A request carries x[t - 1]
beside x[t], so a site stores nothing: after a restart it works c_i out again, and gets the value that it contributed.
"""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fedwear_common.arrays import Arrays, prefixed, under
from fedwear_common.models.architecture import Bag
from fedwear_common.models.networks import loop
from fedwear_common.models.trainer import Request
from fedwear_common.task.task import Task

CONTROL = "control/"
"""Marks c in a request, and c_i among the updates of a contribution."""
PREVIOUS = "previous/"
"""Marks x[t - 1] in a request. Weights that training never changes are left out."""

_STREAM = 1
"""Keeps the windows of a control variate apart from those that the round trains on."""


def for_next_round(weights: Arrays, changing: Collection[str], control: Arrays) -> Arrays:
    """What the coordinator adds to the next request: the `weights` of the round that has ended, and its c."""
    shared = {name: values.astype(weights[name].dtype) for name, values in control.items()}
    return prefixed(PREVIOUS, {name: weights[name] for name in changing}) | prefixed(CONTROL, shared)


class ControlVariates:
    """Those of one site, for its `cuts`. Working one out overwrites the network's weights."""

    def __init__(
        self, task: Task, network: nn.Module, backpropagate: loop.Backpropagation, cuts: Sequence[tuple[Bag, float]]
    ) -> None:
        self._task, self._network, self._backpropagate, self._cuts = task, network, backpropagate, cuts
        self._latest: tuple[int, Arrays, Arrays] | None = None

    def correction(self, request: Request, weights: Arrays) -> Arrays:
        """c - c_i, for the round that starts from `weights`. It is empty in the first round."""
        shared = under(CONTROL, request.arrays)
        if not shared:
            return {}
        own = self.at({**weights, **under(PREVIOUS, request.arrays)}, request.round - 1)
        return {name: shared[name] - own[name] for name in own}

    def at(self, weights: Arrays, round_number: int) -> Arrays:
        """The gradient at the shared weights of a round. The latest is remembered, which only saves time."""
        if self._latest:
            its_round, its_weights, gradient = self._latest
            if its_round == round_number and all(np.array_equal(its_weights[name], weights[name]) for name in weights):
                return gradient
        self._latest = (round_number, weights, self._gradient(weights, round_number))
        return self._latest[2]

    def _gradient(self, weights: Arrays, round_number: int) -> Arrays:
        network, training = self._network, self._task.training
        loop.load_weights(network, weights)
        network.train()
        parameters = dict(loop.trained(network))
        sums = {name: torch.zeros_like(each) for name, each in parameters.items()}
        rng, examples = np.random.default_rng([self._task.seed, round_number, _STREAM]), 0
        with loop.seeded(int(rng.integers(2**32))):
            for batch in loop.epoch(self._cuts, training, rng):
                self._backpropagate(batch)
                for name, parameter in parameters.items():
                    sums[name].add_(_gradient_of(parameter), alpha=len(batch))
                examples += len(batch)
        return {name: (summed / max(examples, 1)).cpu().numpy() for name, summed in sums.items()}


def correct(optimiser: torch.optim.Optimizer, network: nn.Module, correction: Arrays) -> None:
    """Make the optimiser add the correction to the gradients before each of its steps."""
    shifts = [(each, torch.from_numpy(correction[name]).to(each)) for name, each in loop.trained(network)]

    def shift_gradients(*_: object) -> None:
        for parameter, shift in shifts:
            parameter.grad = _gradient_of(parameter).add_(shift)

    optimiser.register_step_pre_hook(shift_gradients)


def _gradient_of(parameter: nn.Parameter) -> Tensor:
    """A parameter that no example reached has a gradient of zero."""
    return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
