"""`fusion`: signals and photos in one model, which the federated paper leaves as future work.

Each input has a branch that is trained to tell the wear by itself, so a cut or a site with only one of them both
teaches the model and gets the most from it. How far to trust the photo over the signals is learned with them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fedwear_common.arrays import Array, Arrays, prefixed
from fedwear_common.history.history import History
from fedwear_common.models.architecture import Architecture
from fedwear_common.models.networks import image, sensor_cnn
from fedwear_common.models.survey import Survey
from fedwear_common.task.task import Task

FIRST_TRUST = 0.9
"""A photo shows the wear itself, and its branch is at its best rounds before that of the signals has learned much."""
TRUST_PACE = 50.0
"""Adam moves every weight about equally far. This one has further to go than those of a layer."""


class FusionNetwork(nn.Module):
    """A weighted mean of the two branches' estimates, where a cut has both inputs.

    wear = (1 - share) * by signals + share * by photo,   share = sigmoid(TRUST_PACE * trust)
    """

    def __init__(self, signals: sensor_cnn.SensorNetwork, photos: image.ImageNetwork) -> None:
        super().__init__()
        self.trust = nn.Parameter(torch.tensor([FIRST_TRUST]).logit() / TRUST_PACE)
        self.signals, self.photos = signals, photos

    def forward(self, raw: Tensor, scaling: Tensor, context: Tensor, pixels: Tensor, marks: Tensor) -> Tensor:
        by_signals, by_photo = self.signals(raw, scaling, context), self.photos(pixels, marks, context)
        has_signals, has_photo = scaling[:, 0].any(dim=1), marks[:, 0]
        share = has_photo * torch.where(has_signals, torch.sigmoid(TRUST_PACE * self.trust), 1.0)
        # Detached, or the branches would learn to make up for each other, and fail alone.
        both = torch.lerp(by_signals[:, 0].detach(), by_photo[:, 0].detach(), share)
        return torch.column_stack([both, by_signals[:, 1], by_signals[:, 0], by_photo])


@dataclass(frozen=True)
class WindowsWithPhoto:
    """A bag whose parts are a cut's windows, each with the cut's photo."""

    windows: sensor_cnn.Windows
    photo: image.Photo

    def __len__(self) -> int:
        return len(self.windows)

    def take(self, parts: Array) -> Sequence[Array]:
        pixels, marks, _ = self.photo.take(parts)
        return *self.windows.take(parts), pixels, marks


class Fusion:
    """The architecture for a task that has both recordings and photos."""

    def __init__(self, task: Task) -> None:
        self.signals, self.photos = sensor_cnn.SensorCnn(task), image.Image(task)
        self.spans_cuts = self.signals.spans_cuts

    def build(self) -> FusionNetwork:
        return FusionNetwork(self.signals.build(), self.photos.build())

    def pretrained(self) -> Arrays:
        return prefixed("photos.", self.photos.pretrained())

    def bags(self, survey: Survey, history: History) -> Sequence[WindowsWithPhoto]:
        return list(map(WindowsWithPhoto, self.signals.bags(survey, history), self.photos.bags(survey, history)))


def architecture(task: Task) -> Architecture:
    """The architecture for the task's inputs: just one branch, if no site has the other or the census left it out."""
    inputs = task.given_inputs
    if not (inputs.channels or inputs.photos):
        remedy = "List them in cuts.csv, or use the model features."
        raise task.refusal("fusion needs recordings or photos", remedy)
    if not inputs.photos:
        return sensor_cnn.SensorCnn(task)
    return Fusion(task) if inputs.channels else image.Image(task)
