"""`sensor-cnn`: the 1D-CNN of "Federated Learning for Distributed CNC Tool Wear Prediction".

The paper does not give the layers. These are few and narrow, since a federation has tens of tools.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from io import FileIO

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from fedwear_common.arrays import Array, Arrays
from fedwear_common.history.history import History
from fedwear_common.models.architecture import context_width, contexts, head, zeroed
from fedwear_common.models.survey import Survey
from fedwear_common.signals.faults import is_sound
from fedwear_common.signals.summary import Reader
from fedwear_common.task.task import Task

FOLD = 8
"""The first stride. So many samples are read as one with more channels, since processors are slow on few."""
LEAST_DEVIATION = 0.05
"""Added to a window's deviation, as a share of the usual one, before its logarithm is taken."""


def windows(samples: Array, *, size: int, stride: int) -> Array:
    """(channels, samples) as (windows, channels, size). Only a cut shorter than one window is copied, mirrored.

    >>> windows(np.arange(6)[None], size=4, stride=2)[:, 0].tolist()
    [[0, 1, 2, 3], [2, 3, 4, 5]]
    """
    if samples.shape[1] < size:
        samples = np.pad(samples, ((0, 0), (0, size - samples.shape[1])), mode="symmetric")
    return sliding_window_view(samples, size, axis=1)[:, ::stride].swapaxes(0, 1)


class StoredWindows:
    """The windows of the float32 (channels, samples) that `signals` maps from the cache, in Fortran order.

    Mapping a file again for each use costs more than the network does, and a map that is kept holds a file
    descriptor and every page that it has touched. So this notes where the samples lie, and reads just those.
    """

    def __init__(self, signals: Callable[[], Array], *, size: int, stride: int) -> None:
        self._signals, self._size, self._stride = signals, size, stride
        samples = signals()
        if not isinstance(samples, np.memmap):  # it has only now been stored
            samples = signals()
        self._count = max(samples.shape[1] - size, 0) // stride + 1
        self._file = None
        if isinstance(samples, np.memmap) and samples.shape[1] >= size:
            self._file = (str(samples.filename), samples.offset, stride * len(samples) * samples.itemsize)

    def __len__(self) -> int:
        return self._count

    def read_into(self, taken: Array, parts: Array) -> None:
        """Fill a contiguous float32 array of (parts, size, channels)."""
        if self._file is None:
            self._copy_into(taken, parts)
            return
        name, offset, stride_bytes = self._file
        try:
            with FileIO(name) as file:
                for row, part in enumerate(parts.tolist()):
                    file.seek(offset + part * stride_bytes)
                    file.readinto(taken[row])
        except FileNotFoundError:  # the cache may be deleted at any time
            self._copy_into(taken, parts)

    def _copy_into(self, taken: Array, parts: Array) -> None:
        taken[:] = windows(self._signals(), size=self._size, stride=self._stride)[parts].swapaxes(1, 2)


class SignalEncoder(nn.Module):
    """From windows to rows of `width`: their shape, and each channel's levels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.width = 32 + 2 * channels
        self.convolutions = nn.Sequential(
            *_block(_Convolution(FOLD * channels, 16, kernel_size=2, padding=1)),
            *_block(_Convolution(16, 32, kernel_size=5, stride=4, padding=2)),
            *_block(_Convolution(32, 32, kernel_size=5, stride=2, padding=2)),
        )

    def forward(self, raw: Tensor, scaling: Tensor) -> Tensor:
        """`raw` is (windows, samples, channels), and is overwritten."""
        sound, per_deviation, per_rms = scaling.unbind(dim=1)
        samples = raw.shape[1] // FOLD * FOLD
        folded = raw[:, :samples].reshape(len(raw), 1, samples // FOLD, -1)

        def total(values: Tensor) -> Tensor:
            return values.sum(dim=2).view(len(raw), FOLD, -1).sum(dim=1)

        mean = total(folded) / samples
        folded.sub_(mean.repeat(1, FOLD)[:, None, None]).mul_(per_deviation.repeat(1, FOLD)[:, None, None])
        deviation = (total(folded.square()) / (samples - 1)).sqrt()
        # GroupNorm removes the amplitude, which says most about wear, so it is passed on directly.
        levels = [torch.log(deviation + LEAST_DEVIATION) * sound, torch.asinh(mean * per_rms)]
        maps = self.convolutions(folded.permute(0, 3, 1, 2))
        shape = nn.functional.avg_pool2d(maps, maps.shape[2:])  # unlike `mean`, its gradient keeps the channels last
        return torch.cat([shape.flatten(1), *levels], dim=1)


class SensorNetwork(nn.Module):
    """A curve from the context alone, which is all there is without a recording, plus what the window adds."""

    def __init__(self, channels: int, context: int) -> None:
        super().__init__()
        self.signals = SignalEncoder(channels)
        self.curve = zeroed(nn.Linear(context, 1))
        self.head = head(self.signals.width + context)

    def forward(self, raw: Tensor, scaling: Tensor, context: Tensor) -> Tensor:
        by_context, has_signals = self.curve(context), scaling[:, 0].amax(dim=1, keepdim=True)
        added = self.head(torch.cat([self.signals(raw, scaling), context], dim=1)) * has_signals
        return torch.cat([by_context + added, by_context], dim=1)


class _Convolution(nn.Conv1d):
    """On a channels-last picture one pixel high. Conv1d itself would reorder its input and output in every pass."""

    def forward(self, picture: Tensor) -> Tensor:
        stride, padding = (1, self.stride[0]), (0, int(self.padding[0]))
        return nn.functional.conv2d(picture, self.weight[:, :, None], self.bias, stride, padding)


def _block(convolution: nn.Conv1d) -> list[nn.Module]:
    return [convolution, nn.GroupNorm(4, convolution.out_channels), nn.GELU()]


@dataclass(frozen=True)
class Windows:
    """A cut's windows, read from the cache when they are wanted, so that no site's data fills memory."""

    signals: StoredWindows | None
    size: int
    scaling: Array  # (1, 3, channels): whether each is sound, and one over its usual deviation and rms
    faulty: list[int]
    context: Array  # (1, width)

    def __len__(self) -> int:
        return len(self.signals) if self.signals else 1

    @property
    def channels(self) -> int:
        return self.scaling.shape[2]

    def read_into(self, taken: Array, parts: Array) -> None:
        """Fill a contiguous float32 array of (parts, size, channels). A faulty channel is all zeros."""
        if self.signals is None:
            taken[:] = 0
            return
        self.signals.read_into(taken, parts)
        for channel in self.faulty:
            taken[:, :, channel] = 0

    def take(self, parts: Array) -> Sequence[Array]:
        """The windows, their scaling and their context."""
        taken = np.empty((len(parts), self.size, self.channels), np.float32)
        self.read_into(taken, parts)
        if len(parts) == 1:
            return taken, self.scaling, self.context
        return taken, self.scaling.repeat(len(parts), axis=0), self.context.repeat(len(parts), axis=0)


class SensorCnn:
    """The architecture. It reads windows of each cut's sound channels, and its context."""

    def __init__(self, task: Task) -> None:
        self.task, self.inputs = task, task.given_inputs
        self.reader = Reader.of(
            self.inputs, air_cut_removal=task.signals.air_cut_removal, detector=task.signals.detector
        )
        self.spans_cuts = task.training.context != "none"
        if not self.inputs.channels:
            remedy = "List recordings in cuts.csv and their channels in site.toml, or use the model features."
            raise task.refusal("sensor-cnn needs recordings", remedy)

    def build(self) -> SensorNetwork:
        return SensorNetwork(len(self.inputs.channels), context_width(self.task))

    def pretrained(self) -> Arrays:
        return {}

    def bags(self, survey: Survey, history: History) -> Sequence[Windows]:
        size, stride = self.task.signals.window, self.task.signals.stride
        usual, bags = survey.signals.median[:, :2].T, []
        sounds = is_sound(history.faults) & ~np.isnan(usual[0])
        for cut, sound, context in zip(history.tool.cuts, sounds, contexts(self.task, survey, history), strict=True):
            signals = None
            if cut.recording and sound.any():
                signals = StoredWindows(partial(self.reader.signals, cut.recording), size=size, stride=stride)
            scaling = np.array([[sound, *np.nan_to_num(1 / usual)]], np.float32)
            bags.append(Windows(signals, size, scaling, np.flatnonzero(~sound).tolist(), context))
        return bags
