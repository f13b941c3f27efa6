"""DP-SGD through Opacus, clipping whole units (tools or cuts) rather than the windows that the network reads."""

from collections.abc import Sequence

import numpy as np
import torch
from opacus.optimizers import DPOptimizer
from torch import Tensor, nn

from fedwear_common.models.architecture import Bag
from fedwear_common.models.networks.loop import draw, losses
from fedwear_common.models.privacy.noise import standard_normal
from fedwear_common.models.trainer import Release
from fedwear_common.task.task import Training

Unit = Sequence[tuple[Bag, float]]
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
    network: nn.Module, optimiser: DPOptimizer, units: Sequence[Unit], training: Training, release: Release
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
    network: nn.Module, parameters: Sequence[nn.Parameter], unit: Unit, training: Training, rng: np.random.Generator
) -> Sequence[Tensor]:
    """One unit's gradient. It has a pass of its own, so that no layer can mix another unit into it."""
    if not unit:
        return [torch.zeros_like(parameter) for parameter in parameters]
    cuts = [unit[cut] for cut in rng.integers(len(unit), size=min(len(unit), CUTS_PER_UNIT))]
    batch = [example for bag, target in cuts for example in draw(bag, target, training, rng)]
    return torch.autograd.grad(losses(network, batch, training).sum(), parameters, materialize_grads=True)
