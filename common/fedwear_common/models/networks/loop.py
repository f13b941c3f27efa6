"""The one training loop of every network, whether centralized, local or federated."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import groupby
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from fedwear_common.arrays import Array, Arrays
from fedwear_common.models.architecture import Architecture, Bag, to_root
from fedwear_common.models.survey import Survey
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.task.task import Training

ROWS_AT_ONCE = 32
PARTS_WHILE_TRAINING = 8
"""Enough windows of a held-out cut to tell a better round from a worse."""


class Example(NamedTuple):
    """Parts of one cut, whose mean output should be `target`."""

    bag: Bag
    parts: Array
    target: float


@cache
def device() -> torch.device:
    """The GPU if there is one, and otherwise the processor."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable randomness and kernels, leaving the caller's generator as it was."""
    has_gpu = device().type == "cuda"
    with torch.random.fork_rng(None if has_gpu else []), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` takes milliseconds over absent devices
        if has_gpu:
            torch.cuda.manual_seed_all(seed)
        yield


def network_with(architecture: Architecture, weights: Arrays) -> nn.Module:
    """A network of the architecture with these weights, on the device."""
    network = architecture.build()
    load_weights(network, weights)
    return network.to(device())


def load_weights(network: nn.Module, weights: Arrays) -> None:
    """Replace all of the network's weights."""
    network.load_state_dict(
        {name: torch.from_numpy(np.require(array, requirements="W")) for name, array in weights.items()}
    )


def weights_of(network: nn.Module, names: Collection[str] | None = None) -> dict[str, Array]:
    """A copy of all weights, or of the named ones."""
    state = network.state_dict()
    if names is None:
        names = state
    return {name: state[name].cpu().numpy().copy(order="C") for name in names}


def trained(network: nn.Module) -> list[tuple[str, nn.Parameter]]:
    """The parameters that are not frozen, with their names."""
    return [(name, parameter) for name, parameter in network.named_parameters() if parameter.requires_grad]


def changing(network: nn.Module) -> tuple[list[str], list[str]]:
    """The names of the weights that gradients change, and of the statistics that layers gather from the data.

    A layer names its own in `statistics`. They must be such that their weighted mean is that of the pooled data.
    """
    return (
        [name for name, _ in trained(network)],
        [f"{path}.{name}" for path, layer in network.named_modules() for name in getattr(layer, "statistics", ())],
    )


def adam(network: nn.Module, training: Training) -> torch.optim.Optimizer:
    """Adam over the weights that are not frozen."""
    return torch.optim.Adam([each for _, each in trained(network)], lr=training.learning_rate, fused=True)


def draw(bag: Bag, target: float, training: Training, rng: np.random.Generator) -> list[Example]:
    """A cut's examples for one epoch: a few random parts together, or, as in the paper, each part by itself."""
    if training.windows_per_cut == "all":
        return [Example(bag, part, target) for part in np.arange(len(bag))[:, None]]
    return [Example(bag, rng.integers(len(bag), size=training.windows_per_cut), target)]


def epoch(cuts: Sequence[tuple[Bag, float]], training: Training, rng: np.random.Generator) -> Iterator[list[Example]]:
    """The batches of one pass over the cuts.

    Their order does not depend on the parts drawn, so that models of different inputs see the same batches.
    """
    drawing, ordering = rng.spawn(2)
    examples = [example for bag, target in cuts for example in draw(bag, target, training, drawing)]
    order = ordering.permutation(len(examples)).tolist()
    for start in range(0, len(order), training.batch):
        yield [examples[index] for index in order[start : start + training.batch]]


def losses(network: nn.Module, batch: Sequence[Example], training: Training) -> Tensor:
    """Each example's Huber loss. The output without signals is trained too, for cuts whose recording fails."""
    outputs = _forward(network, ((example.bag, example.parts) for example in batch))
    means = outputs.reshape(len(batch), -1, outputs.shape[1]).mean(dim=1)
    targets = torch.tensor([example.target for example in batch], dtype=means.dtype, device=means.device)
    own_loss = getattr(network, "loss", None)
    if own_loss:
        return own_loss(means, targets)
    each = targets[:, None].expand_as(means)
    return nn.functional.huber_loss(means, each, reduction="none", delta=training.huber_delta).mean(dim=1)


class Backpropagation(Protocol):
    """Works out the gradients of one network."""

    def optimiser(self) -> torch.optim.Optimizer:
        """A new optimiser that follows these gradients: Adam or plain SGD, as the task says."""

    def round_over(self, bags: Sequence[Bag]) -> AbstractContextManager[None]:
        """Within the block, all batches are drawn from these bags, which may be read ahead."""

    def __call__(self, batch: Sequence[Example]) -> None:
        """Set the `grad` of the network's parameters to the gradient of the batch's mean loss."""


class Autograd:
    """The `Backpropagation` of any network, on any device."""

    def __init__(self, network: nn.Module, training: Training) -> None:
        self._parameters = [parameter for _, parameter in trained(network)]
        self._network, self._training = network, training

    def optimiser(self) -> torch.optim.Optimizer:
        if self._training.optimiser == "sgd":
            return torch.optim.SGD(self._parameters, lr=self._training.learning_rate)
        return adam(self._network, self._training)

    def round_over(self, bags: Sequence[Bag]) -> AbstractContextManager[None]:
        return nullcontext()

    def __call__(self, batch: Sequence[Example]) -> None:
        for parameter in self._parameters:
            parameter.grad = None
        losses(self._network, batch, self._training).mean().backward()


def curve_of(network: nn.Module, bags: Sequence[Bag], survey: Survey, *, most_parts: int | None = None) -> Curve:
    """A network's wear curve: the mean over each cut's parts, or over `most_parts` of them, evenly spread."""
    rows = [
        (cut, part)
        for cut, bag in enumerate(bags)
        for part in np.linspace(0, len(bag) - 1, min(len(bag), most_parts or len(bag))).round().astype(int)
    ]
    sums, counts = np.zeros((len(bags), 2)), np.zeros((len(bags), 1))
    network.eval()
    for start in range(0, len(rows), ROWS_AT_ONCE):
        chunk = rows[start : start + ROWS_AT_ONCE]
        by_cut = groupby(chunk, key=lambda row: row[0])
        with torch.no_grad():
            outputs = _forward(network, ((bags[cut], np.array([part for _, part in same])) for cut, same in by_cut))
        cuts = [cut for cut, _ in chunk]
        np.add.at(sums, cuts, outputs[:, :2].cpu().numpy())
        np.add.at(counts, cuts, 1)
    return Curve(*to_root(sums / counts, survey).T)


def _forward(network: nn.Module, selection: Iterable[tuple[Bag, Array]]) -> Tensor:
    inputs = zip(*(bag.take(parts) for bag, parts in selection), strict=True)
    return network(*(torch.from_numpy(np.concatenate(rows)).to(device()) for rows in inputs))
