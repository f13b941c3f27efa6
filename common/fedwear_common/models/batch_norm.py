"""BatchNorm that can be federated."""

import torch
from torch import Tensor, nn

from fedwear_common.protocol.contribution import Array, Arrays

MOMENTUM = 0.1


class BatchNorm(nn.Module):
    """As torch's, but it keeps the mean square where that keeps the variance.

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


def with_mean_squares(weights: Arrays) -> dict[str, Array]:
    """The weights of a network with torch's BatchNorm, for the same network with this one."""
    converted = {name: array for name, array in weights.items() if ".running_" not in name}
    for layer in (name.removesuffix(".running_var") for name in weights if name.endswith(".running_var")):
        converted[f"{layer}.running_mean"] = mean = weights[f"{layer}.running_mean"].astype(float)
        converted[f"{layer}.running_square"] = weights[f"{layer}.running_var"] + mean**2
    return converted
