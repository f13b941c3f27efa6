"""The gradient of `sensor-cnn`, written out by hand for training on a processor.

The network is so small that autograd, the modules and an optimiser over many tensors cost about as much as its
arithmetic. So this calls torch's kernels directly, does the small sums in NumPy, and keeps all parameters in one
tensor. `SensorNetwork` remains the definition: it makes every estimate, and tests hold this gradient equal to its own.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor, nn

from fedwear_common.arrays import Array
from fedwear_common.models.architecture import Bag
from fedwear_common.models.networks.loop import Example
from fedwear_common.models.networks.sensor_cnn import SensorNetwork, Windows
from fedwear_common.models.networks.sensor_inputs import (
    HeldInputs,
    LayerInputs,
    Selection,
    is_worth_holding,
    read_inputs,
)
from fedwear_common.task.task import Training

_aten = torch.ops.aten
_PEAK_OF_NORMAL = (2 * np.pi) ** -0.5


class SensorGradient:
    """The `Backpropagation` of a `SensorNetwork` that has no frozen layer."""

    def __init__(self, network: SensorNetwork, training: Training) -> None:
        self._parameter, self._training = _flattened(network), training
        layers: list[Any] = list(network.signals.convolutions)
        self._blocks = [_Block(*pair) for pair in zip(layers[::3], layers[1::3], strict=True)]
        self._curve, self._hidden, self._last = map(_Linear, (network.curve, network.head[0], network.head[2]))
        self._inputs_of: Callable[[Selection], LayerInputs] = read_inputs

    @contextmanager
    def round_over(self, bags: Sequence[Bag]) -> Iterator[None]:
        windows = cast("Sequence[Windows]", bags)
        if is_worth_holding(windows, self._training):
            self._inputs_of = HeldInputs(windows)
        try:
            yield
        finally:
            self._inputs_of = read_inputs

    def optimiser(self) -> torch.optim.Optimizer:
        kind = torch.optim.SGD if self._training.optimiser == "sgd" else _FlatAdam
        return kind([self._parameter], lr=self._training.learning_rate)

    def __call__(self, batch: Sequence[Example]) -> None:
        # Training that diverges is refused later, by its contribution.
        with torch.inference_mode(), np.errstate(all="ignore"):
            inputs = self._inputs_of([(cast("Windows", example.bag), example.parts) for example in batch])
            maps, passes = _as_picture(inputs.folded), []
            for block in self._blocks:
                maps, kept = block.forward(maps)
                passes.append(kept)

            _, width, _, length = maps.shape
            shape = maps.numpy()[:, :, 0] @ np.full(length, 1 / length, np.float32)
            by_features = self._through_head(shape, inputs, batch)
            gradient = _as_picture((by_features[:, None, :width] / length).repeat(length, axis=1))

            for block, kept in zip(reversed(self._blocks), reversed(passes), strict=True):
                gradient = block.backward(gradient, kept, to_input=block is not self._blocks[0])

    def _through_head(self, shape: Array, inputs: LayerInputs, batch: Sequence[Example]) -> Array:
        """Go on to the loss and back, and return its gradient by the head's features, of which `shape` is the first."""
        _, levels, context, has_signals = inputs
        features = np.concatenate([shape, levels, context], axis=1)
        hidden = self._hidden.forward(features)
        gate = ndtr(hidden)
        activated = hidden * gate  # GELU
        by_context = self._curve.forward(context)
        outputs = np.concatenate([by_context + self._last.forward(activated) * has_signals, by_context], axis=1)

        by_outputs = _huber_gradient(outputs, batch, self._training.huber_delta)
        self._curve.backward(by_outputs.sum(axis=1, keepdims=True), context)
        by_activated = self._last.backward(by_outputs[:, :1] * has_signals, activated)
        slope_of_gelu = gate + hidden * np.exp(-0.5 * hidden**2) * _PEAK_OF_NORMAL
        return self._hidden.backward(by_activated * slope_of_gelu, features)


def _huber_gradient(outputs: Array, batch: Sequence[Example], delta: float) -> Array:
    """The gradient of the mean of `loop.losses`, by each part's row of outputs."""
    parts = len(outputs) // len(batch)
    targets = np.array([example.target for example in batch], np.float32)
    residuals = outputs.reshape(len(batch), parts, -1).sum(axis=1) / parts - targets[:, None]
    return (residuals.clip(-delta, delta) / outputs.size).repeat(parts, axis=0)


def _as_picture(values: Array) -> Tensor:
    """(windows, length, channels) as torch's (windows, channels, 1, length), with the channels last in memory."""
    windows, length, channels = values.shape
    return torch.from_numpy(values).view(windows, 1, length, channels).permute(0, 3, 1, 2)


def _flattened(network: nn.Module) -> nn.Parameter:
    """One parameter, of which the network's own become views, and their gradients views of its gradient.

    A convolution's weights get their input channels last, or its kernels would reorder them in every step.
    """
    values = torch.empty(sum(each.numel() for each in network.parameters()))
    gradients, start = torch.zeros_like(values), 0
    for parameter in network.parameters():
        strides = parameter.stride()
        if parameter.dim() == 3:
            _, channels, taps = parameter.shape
            strides = (taps * channels, 1, channels)
        parameter.data = values.as_strided(parameter.shape, strides, start).copy_(parameter.detach())
        parameter.grad = gradients.as_strided(parameter.shape, strides, start)
        start += parameter.numel()
    flat = nn.Parameter(values)
    flat.grad = gradients
    return flat


class _FlatAdam(torch.optim.Optimizer):
    """torch's Adam with its defaults, for one parameter. torch's own spends most of a step on looking up its state."""

    BETAS, EPSILON = (0.9, 0.999), 1e-8

    def __init__(self, parameters: list[nn.Parameter], lr: float) -> None:
        super().__init__(parameters, {"lr": lr})
        (parameter,) = parameters
        self._values, self._gradient = parameter.detach().numpy(), cast("Tensor", parameter.grad).numpy()
        self._first, self._second = np.zeros_like(self._values), np.zeros_like(self._values)
        self._steps = 0

    @np.errstate(all="ignore")
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        self._steps += 1
        beta_1, beta_2 = self.BETAS
        self._first += (1 - beta_1) * (self._gradient - self._first)
        self._second += (1 - beta_2) * (self._gradient**2 - self._second)
        root = np.sqrt(self._second / (1 - beta_2**self._steps))
        self._values -= self.defaults["lr"] / (1 - beta_1**self._steps) * self._first / (root + self.EPSILON)


def _gradients_of(layer: nn.Module) -> list[Tensor]:
    """Where the gradients of a layer's weight and bias belong."""
    return [cast("Tensor", parameter.grad) for parameter in layer.parameters()]


class _Linear:
    def __init__(self, layer: nn.Module) -> None:
        self._weight, self._bias = (parameter.detach().numpy() for parameter in layer.parameters())
        self._by_weight, self._by_bias = (gradient.numpy() for gradient in _gradients_of(layer))

    def forward(self, rows: Array) -> Array:
        return rows @ self._weight.T + self._bias

    def backward(self, by_output: Array, rows: Array) -> Array:
        """Store the gradients of the layer's parameters, and return that of its input `rows`."""
        np.matmul(by_output.T, rows, out=self._by_weight)
        by_output.sum(axis=0, out=self._by_bias)
        return by_output @ self._weight


class _Pass(NamedTuple):
    """What the way back through a block needs of the way forward."""

    maps: Tensor
    convolved: Tensor
    normalised: Tensor
    mean: Tensor
    per_deviation: Tensor


class _Block:
    """A convolution, GroupNorm and GELU."""

    def __init__(self, convolution: nn.Conv1d, norm: nn.GroupNorm) -> None:
        weight, self._bias = (parameter.detach() for parameter in convolution.parameters())
        self._kernel = _as_picture(weight.numpy().swapaxes(1, 2))
        self._steps = (1, convolution.stride[0]), (0, int(convolution.padding[0]))
        self._gain, self._offset = (parameter.detach() for parameter in norm.parameters())
        self._groups, self._epsilon = norm.num_groups, norm.eps
        by_weight, by_bias = _gradients_of(convolution)
        places = (by_weight[:, :, None], by_bias, *_gradients_of(norm))
        self._gradients = [each.numpy() for each in places]

    def forward(self, maps: Tensor) -> tuple[Tensor, _Pass]:
        convolved = _channels_last(torch.conv2d(maps, self._kernel, self._bias, *self._steps))
        sizes = self._sizes(convolved)
        normalised, *moments = torch.native_group_norm(convolved, self._gain, self._offset, *sizes, self._epsilon)
        return nn.functional.gelu(normalised), _Pass(maps, convolved, normalised, *moments)

    def backward(self, by_output: Tensor, kept: _Pass, *, to_input: bool) -> Tensor:
        """Store the gradients of the block's parameters. That of its input is worked out only if `to_input`."""
        by_normalised = _channels_last(_aten.gelu_backward.default(by_output, kept.normalised))
        sizes = self._sizes(kept.convolved)
        by_convolved, *of_norm = _aten.native_group_norm_backward.default(
            by_normalised, kept.convolved, kept.mean, kept.per_deviation, self._gain, *sizes, (True, True, True)
        )
        plain = (1, 1), False, (0, 0), 1  # no dilation, not transposed, no padding of the output, one group
        by_input, *of_convolution = _aten.convolution_backward.default(
            by_convolved, kept.maps, self._kernel, self._bias.shape, *self._steps, *plain, (to_input, True, True)
        )
        for place, gradient in zip(self._gradients, (*of_convolution, *of_norm), strict=True):
            place[...] = gradient.numpy()
        return by_input

    def _sizes(self, maps: Tensor) -> tuple[int, int, int, int]:
        windows, channels, _, length = maps.shape
        return windows, channels, length, self._groups


def _channels_last(picture: Tensor) -> Tensor:
    """GroupNorm's kernels take all their pictures to be laid out alike. Usually this has nothing to do."""
    return picture.contiguous(memory_format=torch.channels_last)
