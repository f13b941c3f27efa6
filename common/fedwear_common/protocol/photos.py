"""The part of a task that says how photos are read, and by which network."""

from typing import Annotated, Literal

from pydantic import Field

from fedwear_common.protocol.settings import Settings

Backbone = Literal["resnet50", "resnet18", "small"]


class Photos(Settings):
    """The ResNets start from ImageNet. `small` is a few layers that start from nothing, and need no download."""

    backbone: Backbone = "resnet50"
    size: Annotated[int, Field(ge=32, le=512)] = 224
    frozen: bool = True
    """Whether a ResNet stays as it came, so that each photo passes through it once. `small` is always trained."""
