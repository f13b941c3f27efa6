"""`sensor-cnn`: the 1D-CNN of "Federated Learning for Distributed CNC Tool Wear Prediction".

The paper does not give the layers. These are few and narrow, since a federation has tens of tools.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import get_args

import numpy as np
import torch
from torch import Tensor, nn

from fedwear_common.data.site import WearType
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.architecture import to_target
from fedwear_common.models.catalogue import network_trainer
from fedwear_common.models.columns import Group, columns, widths
from fedwear_common.models.history import History
from fedwear_common.models.survey import Survey
from fedwear_common.models.trainer import Trainer
from fedwear_common.protocol.contribution import Array
from fedwear_common.protocol.task import Signals, Task
from fedwear_common.signals.faults import is_sound
from fedwear_common.signals.summary import Reader
from fedwear_common.signals.windows import windows

_CONDITIONS: tuple[Group, ...] = ("root of age", "age", "conditions", "exposure")
_WEAR_TYPES = get_args(WearType)


class Network(nn.Module):
    """A curve from the context alone, which is all there is without a recording, plus what the window adds."""

    def __init__(self, channels: int, context: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            *_block(channels, 16, kernel=16, stride=8),
            *_block(16, 32, kernel=5, stride=4),
            *_block(32, 32, kernel=5, stride=2),
        )
        self.curve = nn.Linear(context, 1)
        self.head = nn.Sequential(nn.Linear(32 + 2 * channels + context, 32), nn.GELU(), nn.Linear(32, 1))
        for layer in (self.curve, self.head[-1]):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def forward(self, window: Tensor, sound: Tensor, context: Tensor) -> Tensor:
        deviation, mean = torch.std_mean(window, dim=2)
        # GroupNorm removes the amplitude, which says most about wear, so the head is told it directly.
        levels = [torch.log(deviation + 0.05) * sound, torch.asinh(mean)]
        shape = self.convolutions(window - mean[..., None]).mean(dim=2)
        blind = self.curve(context)
        added = self.head(torch.cat([shape, *levels, context], dim=1)) * sound.amax(dim=1, keepdim=True)
        return torch.cat([blind + added, blind], dim=1)


def _block(inputs: int, outputs: int, *, kernel: int, stride: int) -> list[nn.Module]:
    return [nn.Conv1d(inputs, outputs, kernel, stride, padding=kernel // 2), nn.GroupNorm(4, outputs), nn.GELU()]


@dataclass(frozen=True)
class Windows:
    """A cut's windows. Its signals are mapped from the cache for each use, so that no site's data fills memory."""

    signals: Callable[[], Array] | None
    count: int
    settings: Signals
    sound: Array  # (channels,)
    usual: Array  # (2, channels): the usual deviation and rms
    context: Array

    def __len__(self) -> int:
        return self.count

    def take(self, parts: Array) -> Sequence[Array]:
        taken = np.zeros((len(parts), len(self.sound), self.settings.window), np.float32)
        if self.signals is not None:
            raw = windows(self.signals(), size=self.settings.window, stride=self.settings.stride)[parts]
            mean = raw.mean(axis=2, keepdims=True)
            deviation, rms = self.usual[..., None]
            np.copyto(taken, (raw - mean) / deviation + mean / rms, where=self.sound[:, None])
        return taken, *(np.tile(each.astype(np.float32), (len(parts), 1)) for each in (self.sound, self.context))


class SensorCnn:
    def __init__(self, task: Task) -> None:
        self.task, self.inputs = task, task.given_inputs
        self.reader = Reader.of(self.inputs, air_cut_removal=task.signals.air_cut_removal)
        self.spans_cuts = task.training.context != "none"
        if not self.inputs.channels:
            remedy = "List recordings in cuts.csv and their channels in site.toml, or use the model features."
            raise UserError(Problem(f"task {task.name}", "sensor-cnn needs recordings", remedy))

    def build(self) -> nn.Module:
        conditions = sum(widths(self.inputs)[group] for group in _CONDITIONS)
        context = {"conditions": conditions, "paper": 1 + len(_WEAR_TYPES), "none": 1}[self.task.training.context]
        return Network(len(self.inputs.channels), context)

    def bags(self, survey: Survey, history: History) -> Sequence[Windows]:
        settings, usual = self.task.signals, survey.signals.median[:, :2].T.astype(np.float32)
        bags = []
        for cut, faults, context in zip(history.tool.cuts, history.faults, self._context(survey, history), strict=True):
            sound = is_sound(faults) & ~np.isnan(usual[0])
            signals = partial(self.reader.signals, cut.recording) if cut.recording and sound.any() else None
            count = len(windows(signals(), size=settings.window, stride=settings.stride)) if signals else 1
            bags.append(Windows(signals, count, settings, sound, usual, context))
        return bags

    def _context(self, survey: Survey, history: History) -> Array:
        """(cuts, width)."""
        match self.task.training.context:
            case "conditions":
                scaled = columns(self.inputs, survey, history)
                return np.hstack([scaled[group] for group in _CONDITIONS])
            case "paper":
                latest = np.maximum.accumulate(np.where(history.measured, np.arange(1, len(history.age) + 1), 0))
                previous_um = np.append(0.0, history.wear_um)[np.append(0, latest[:-1])]
                types = [[cut.wear_type == each for each in _WEAR_TYPES] for cut in history.tool.cuts]
                return np.column_stack([to_target(previous_um, survey), types])
            case "none":
                return np.zeros((len(history.age), 1))


def trainer(task: Task) -> Trainer:
    return network_trainer(task, SensorCnn(task))
