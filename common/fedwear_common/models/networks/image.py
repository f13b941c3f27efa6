"""`image`: the ResNet regressor of "Federated Learning for Distributed CNC Tool Wear Prediction", and its saliency."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image
import torch
from torch import Tensor, nn

from fedwear_common.arrays import Array, Arrays, prefixed, under
from fedwear_common.data.photos import Crop, read_photo
from fedwear_common.history.history import History
from fedwear_common.models.architecture import context_width, contexts, zeroed
from fedwear_common.models.catalogue import built_in_architecture
from fedwear_common.models.model import Model
from fedwear_common.models.networks import backbones
from fedwear_common.models.networks.loop import device, network_with
from fedwear_common.models.networks.network_learner import WEIGHTS
from fedwear_common.models.survey import Survey
from fedwear_common.signals.crops import crop_of, has_sound_photo
from fedwear_common.task.known_models import NETWORKS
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


SHOWN_SIDE = 640
GLOW = (255, 80, 0)
MOST_OPACITY = 0.65


class Saliency:
    """Shows where in a photo a model looked: a class activation map (Zhou et al., 2016).

    The head is linear in the mean of the backbone's maps, so the photo's part of an estimate is exactly the mean of
    what each place says by itself. Nothing is approximated, though a place also sees its surroundings.
    """

    def __init__(self, model: Model) -> None:
        task = model.task
        if not (task.reads_photos and task.model in NETWORKS):
            cause = f"this {task.model} model reads no photos that saliency can show"
            raise task.refusal(cause, "Train one with --model image or fusion.")
        whole = network_with(built_in_architecture(task), under(WEIGHTS, model.arrays)).eval()
        self._network = next(part for part in whole.modules() if isinstance(part, ImageNetwork))
        self._size = task.photos.size

    def heat(self, photo: Path, crop: Crop | None) -> Array:
        """(rows, columns): how much more wear each place speaks for than the middling one, from 0 to 1."""
        backbone, pixels = self._network.backbone, torch.from_numpy(crop_of(photo, crop, self._size)).to(device())
        with torch.no_grad():
            weights = self._network.head.weight[0, : backbone.width]
            activation = torch.einsum("c,chw->hw", weights, backbone.maps(pixels[None])[0]).cpu().numpy()
        above = np.maximum(activation - np.median(activation), 0)
        return above / max(above.max(), 1e-12)

    def png(self, photo: Path, crop: Crop | None) -> bytes:
        """The crop, glowing where it raises the estimate. Raises UserError for a photo that the model leaves out."""
        heat, picture = self.heat(photo, crop), read_photo(photo, crop)
        scale = SHOWN_SIDE / max(picture.size)
        picture = picture.resize((max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)))
        # Strided convolutions centre each place on the top left corner of its cell.
        (rows, columns), padded = heat.shape, np.pad(heat, (0, 1), mode="edge")
        opacity = PIL.Image.fromarray((255 * MOST_OPACITY * padded).astype(np.uint8))
        picture.paste(GLOW, mask=opacity.resize(picture.size, box=(0.5, 0.5, columns + 0.5, rows + 0.5)))
        content = io.BytesIO()
        picture.save(content, "PNG")
        return content.getvalue()
