"""Layers that gather statistics from the data, in a form that can be federated."""

import torch
from torch import Tensor, nn

from fedwear_common.arrays import Array, Arrays

MOMENTUM = 0.1
CENTRE_MOMENTUM = 0.001
"""So slow that a round at one site does not pull the centre over to that site's photos."""


class BatchNorm(nn.Module):
    """Batch normalisation that keeps the mean square where torch's keeps the variance.

    The sites' mean variance lacks the variance between their cameras, whereas mean squares add up to those of the
    pooled photos. Unless it `learns`, it keeps the statistics that it was given, and each photo stays apart from the
    others of its batch, as differential privacy needs.
    """

    running_mean: Tensor
    running_square: Tensor

    def __init__(self, channels: int, *, learns: bool) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))
        self.statistics = ("running_mean", "running_square") if learns else ()
        # In double precision, since the variance is a small difference between them.
        self.register_buffer("running_mean", torch.zeros(channels, dtype=torch.float64))
        self.register_buffer("running_square", torch.ones(channels, dtype=torch.float64))

    def forward(self, maps: Tensor) -> Tensor:
        mean, variance = self.running_mean.float(), (self.running_square - self.running_mean**2).clamp(min=0).float()
        learning = self.training and bool(self.statistics) and self.weight.requires_grad and len(maps) > 1
        normalised = nn.functional.batch_norm(maps, mean, variance, self.weight, self.bias, learning, MOMENTUM)
        if learning:
            self.running_mean.copy_(mean)
            self.running_square.copy_(variance + self.running_mean**2)
        return normalised


class Centre(nn.Module):
    """Takes away the mean of the rows seen so far. What all photos share is far larger than what wear changes."""

    total: Tensor
    share: Tensor

    def __init__(self, width: int, *, learns: bool) -> None:
        super().__init__()
        self.statistics = ("total", "share") if learns else ()
        self.register_buffer("total", torch.zeros(width))
        self.register_buffer("share", torch.zeros(1))

    def forward(self, rows: Tensor) -> Tensor:
        if self.training and self.statistics:
            self.total.lerp_(rows.mean(dim=0), CENTRE_MOMENTUM)
            self.share.lerp_(torch.ones_like(self.share), CENTRE_MOMENTUM)
        return rows - self.total / self.share.clamp(min=1e-9)


def with_mean_squares(weights: Arrays) -> dict[str, Array]:
    """The weights of a network with torch's BatchNorm, for the same network with this one."""
    converted = {name: array for name, array in weights.items() if ".running_" not in name}
    for layer in (name.removesuffix(".running_var") for name in weights if name.endswith(".running_var")):
        converted[f"{layer}.running_mean"] = mean = weights[f"{layer}.running_mean"].astype(float)
        converted[f"{layer}.running_square"] = weights[f"{layer}.running_var"] + mean**2
    return converted
