"""Where in a photo a model looked: a class activation map (Zhou et al., 2016).

The head is linear in the mean of the backbone's maps, so the photo's part of an estimate is exactly the mean of what
each place says by itself. Nothing is approximated, though a place also sees its surroundings.
"""

import io
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from fedwear_common.arrays import Array, under
from fedwear_common.data.photos import Crop, read_photo
from fedwear_common.models.catalogue import built_in_architecture
from fedwear_common.models.model import Model
from fedwear_common.models.networks import image
from fedwear_common.models.networks.loop import device, network_with
from fedwear_common.models.networks.network_learner import WEIGHTS
from fedwear_common.signals.crops import crop_of
from fedwear_common.task.known_models import NETWORKS

SHOWN_SIDE = 640
GLOW = (255, 80, 0)
MOST_OPACITY = 0.65


class Saliency:
    """A model made ready to show many photos."""

    def __init__(self, model: Model) -> None:
        task = model.task
        if not (task.reads_photos and task.model in NETWORKS):
            cause = f"this {task.model} model reads no photos that saliency can show"
            raise task.refusal(cause, "Train one with --model image or fusion.")
        whole = network_with(built_in_architecture(task), under(WEIGHTS, model.arrays)).eval()
        self._network = next(part for part in whole.modules() if isinstance(part, image.ImageNetwork))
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
        opacity = Image.fromarray((255 * MOST_OPACITY * padded).astype(np.uint8))
        picture.paste(GLOW, mask=opacity.resize(picture.size, box=(0.5, 0.5, columns + 0.5, rows + 0.5)))
        content = io.BytesIO()
        picture.save(content, "PNG")
        return content.getvalue()
