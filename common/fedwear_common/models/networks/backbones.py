"""The layers that turn a crop into features, and gather their statistics in a form that can be federated."""

import hashlib
from collections import OrderedDict
from functools import cache, partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from fedwear_common.arrays import Array, Arrays, prefixed
from fedwear_common.cache import cached
from fedwear_common.models.networks.imagenet import imagenet_weights
from fedwear_common.task.task import Photos

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SMALL_WIDTHS = (3, 16, 32, 32, 64)
_STAGES = ("conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3", "layer4")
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


class Backbone(nn.Module):
    """From bytes of (photos, size, size, 3) to rows of `width`: the mean of each of its `maps`."""

    def __init__(self, layers: nn.Sequential, width: int) -> None:
        super().__init__()
        self.layers, self.width = layers, width

    def maps(self, pixels: Tensor) -> Tensor:
        """(photos, width, rows, columns). Estimates are in float32, so that they are the same on every machine."""
        mean, deviation = torch.tensor([IMAGENET_MEAN, IMAGENET_DEVIATION], device=pixels.device)
        channels_last = ((pixels / 255 - mean) / deviation).permute(0, 3, 1, 2)
        kind = pixels.device.type
        is_learning = self.training and next(self.layers.parameters()).requires_grad
        with torch.autocast(kind, torch.bfloat16, enabled=is_learning and has_bfloat16(kind)):
            return self.layers(channels_last).float()

    def forward(self, pixels: Tensor) -> Tensor:
        return self.maps(pixels).mean(dim=(2, 3))


class FrozenBackbone(Backbone):
    """A backbone that is not trained.

    Its features are cached by pixels and weights, so each photo passes through it once, however many runs follow.
    """

    def __init__(self, layers: nn.Sequential, width: int, *, private: bool) -> None:
        super().__init__(layers.requires_grad_(False), width)
        self.centre, self._digest = Centre(width, learns=not private), b""
        self.register_load_state_dict_post_hook(FrozenBackbone._note_weights)

    def forward(self, pixels: Tensor) -> Tensor:
        keys = (hashlib.sha256(self._digest + photo.cpu().numpy().tobytes()).hexdigest() for photo in pixels)
        rows = [cached(key, partial(self._features, photo)) for key, photo in zip(keys, pixels, strict=True)]
        # Adam moves each of the head's many weights about equally far, so a wider row has to be smaller.
        return self.centre(torch.from_numpy(np.stack(rows)).to(pixels.device)) * (10 / self.width**0.5)

    def _features(self, photo: Tensor) -> Array:
        return super().forward(photo[None])[0].cpu().numpy()

    def _note_weights(self, _: object) -> None:
        digest = hashlib.sha256(b"features 1")
        for values in self.layers.state_dict().values():
            digest.update(values.cpu().numpy().data)
        self._digest = digest.digest()


def backbone(photos: Photos, *, private: bool) -> Backbone:
    """The backbone that the task names. A ResNet's weights are left empty, for those of `pretrained` or a model."""
    if photos.backbone == "small":
        layers = nn.Sequential()
        for before, after in pairwise(SMALL_WIDTHS):
            layers.extend([nn.Conv2d(before, after, 3, stride=2, padding=1), nn.GroupNorm(4, after), nn.GELU()])
        return Backbone(layers, SMALL_WIDTHS[-1])
    layers = _resnet(photos, learns=not (photos.frozen or private)).to_empty(device="cpu")
    width = [layer for layer in layers.modules() if isinstance(layer, nn.Conv2d)][-1].out_channels
    return FrozenBackbone(layers, width, private=private) if photos.frozen else Backbone(layers, width)


def pretrained(photos: Photos) -> Arrays:
    """The backbone's ImageNet weights, under the names that `Backbone` gives them. `small` has none."""
    if photos.backbone == "small":
        return {}
    state = _resnet(photos, learns=False).state_dict()
    shapes = {name.replace("running_square", "running_var"): tuple(values.shape) for name, values in state.items()}
    return prefixed("layers.", with_mean_squares(imagenet_weights(photos.backbone, shapes)))


@cache
def has_bfloat16(kind: str) -> bool:
    """Whether this kind of device has bfloat16 in hardware. Emulated, it is slower than float32."""
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def _resnet(photos: Photos, *, learns: bool) -> nn.Sequential:
    """A ResNet's stages, without weights.

    A frozen one ends a stage early: the last tells ImageNet's objects apart, and holds most of the weights.
    """
    from torchvision.models import get_model

    with torch.device("meta"):
        whole = get_model(photos.backbone, norm_layer=partial(BatchNorm, learns=learns))
    stages = _STAGES[:-1] if photos.frozen else _STAGES
    return nn.Sequential(OrderedDict((name, getattr(whole, name)) for name in stages))
