"""`image`: the ResNet regressor of "Federated Learning for Distributed CNC Tool Wear Prediction"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from fedwear_common.arrays import Array, Arrays, prefixed
from fedwear_common.history.history import History
from fedwear_common.models.architecture import context_width, contexts, zeroed
from fedwear_common.models.networks import backbones
from fedwear_common.models.survey import Survey
from fedwear_common.signals.crops import crop_of, has_sound_photo
from fedwear_common.task.task import Task


class ImageNetwork(nn.Module):
    """A curve from the context alone, which is all there is without a photo, plus what the photo adds."""

    def __init__(self, backbone: backbones.Backbone, context: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.curve = zeroed(nn.Linear(context, 1))
        self.head = zeroed(nn.Linear(backbone.width + context, 1))

    def forward(self, pixels: Tensor, marks: Tensor, context: Tensor) -> Tensor:
        """`marks` says of each part whether its cut has a photo, and whether that is the next one in `pixels`."""
        has_photo, is_next = marks.unbind(dim=1)
        by_context = self.curve(context)
        if not len(pixels):
            return torch.cat([by_context, by_context], dim=1)
        features = self.backbone(pixels)[is_next.cumsum(dim=0) - 1]
        added = self.head(torch.cat([features, context], dim=1)) * has_photo[:, None]
        return torch.cat([by_context + added, by_context], dim=1)


@dataclass(frozen=True)
class Photo:
    """A bag of one part. Its crop is read from the cache for each use, and given once however often it is drawn."""

    pixels: Callable[[], Array] | None
    size: int
    context: Array  # (1, width)

    def __len__(self) -> int:
        return 1

    def take(self, parts: Array) -> Sequence[Array]:
        pixels = self.pixels()[None] if self.pixels else np.empty((0, self.size, self.size, 3), np.uint8)
        marks = np.zeros((len(parts), 2), bool)
        marks[:, 0] = marks[0, 1] = self.pixels is not None
        return pixels, marks, self.context.repeat(len(parts), axis=0)


class Image:
    """The architecture. It reads each cut's photo, unless that is faulty, and its context."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.spans_cuts = task.training.context != "none"
        if not task.given_inputs.photos:
            remedy = "List them in the column photo of cuts.csv, or use the model features."
            raise task.refusal("image needs photos", remedy)

    def build(self) -> ImageNetwork:
        backbone = backbones.backbone(self.task.photos, private=self.task.privacy.noise is not None)
        return ImageNetwork(backbone, context_width(self.task))

    def pretrained(self) -> Arrays:
        return prefixed("backbone.", backbones.pretrained(self.task.photos))

    def bags(self, survey: Survey, history: History) -> Sequence[Photo]:
        tool, size, bags = history.tool, self.task.photos.size, []
        for cut, context in zip(tool.cuts, contexts(self.task, survey, history), strict=True):
            pixels = None
            if cut.photo and has_sound_photo(tool, cut, size):
                pixels = partial(crop_of, cut.photo, tool.crop, size)
            bags.append(Photo(pixels, size, context))
        return bags
