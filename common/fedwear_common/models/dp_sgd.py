"""DP-SGD through Opacus, clipping whole units (tools or cuts) rather than the windows that the network reads."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from torch import nn

from fedwear_common.models.architecture import Bag
from fedwear_common.models.loop import device, draw, losses
from fedwear_common.models.noise import standard_normal
from fedwear_common.protocol.rounds import Release
from fedwear_common.protocol.task import Training

Unit = Sequence[tuple[Bag, float]]
"""The cuts, with their targets, that are protected together."""

GRADIENT_BOUND = 1.0
CUTS_PER_UNIT = 4


class _Optimiser(DPOptimizer):  # type: ignore[misc]
    def add_noise(self) -> None:
        """From the operating system: torch's generator keeps only 32 bits of its seed on a CPU."""
        for parameter in self.params:
            noise = self.noise_multiplier * self.max_grad_norm * standard_normal(parameter.shape)
            parameter.grad = parameter.summed_grad + torch.from_numpy(noise).to(parameter.summed_grad)


def private_optimiser(inner: torch.optim.Optimizer, release: Release) -> DPOptimizer:
    """Gradients are summed, not averaged: the number of units is private, and Adam does not mind the scale."""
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
    watched = GradSampleModule(network.train(), loss_reduction="sum")
    try:
        for _ in range(release.steps):
            sampled = [unit for unit in units if rng.random() < release.sample_rate]
            optimiser.zero_grad(set_to_none=True)
            _gradients_per_unit(watched, optimiser.params, sampled, training, rng)
            optimiser.step()
    finally:
        watched.to_standard_module()


def _gradients_per_unit(
    network: nn.Module,
    parameters: Sequence[nn.Parameter],
    units: Sequence[Unit],
    training: Training,
    rng: np.random.Generator,
) -> None:
    """Leave in each parameter's `grad_sample` a row per unit, where Opacus would have one per window."""
    batch, owners = [], []
    for owner, unit in enumerate(units):
        for cut in rng.integers(len(unit), size=min(len(unit), CUTS_PER_UNIT)).tolist():
            bag, target = unit[cut]
            for example in draw(bag, target, training, rng):
                batch.append(example)
                owners += [owner] * len(example.parts)
    if batch:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Full backward hook is firing")  # as Opacus intends it to
            losses(network, batch, training).sum().backward()
    rows = torch.tensor(owners, dtype=torch.long, device=device())
    for parameter in parameters:
        per_unit = parameter.new_zeros((max(len(units), 1), *parameter.shape))
        if batch:
            per_unit.index_add_(0, rows, parameter.grad_sample)  # type: ignore[attr-defined]
        parameter.grad_sample = per_unit.nan_to_num(0, 0, 0)  # type: ignore[attr-defined]
