"""The part of a task that says how photos are read, and by which network."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fedwear_common.protocol.settings import Settings

Backbone = Literal["resnet50", "resnet18", "small"]


class Photos(Settings):
    """The ResNets start from ImageNet. `small` is a few layers that start from nothing, and need no download."""

    backbone: Backbone = "resnet50"
    size: Annotated[int, Field(ge=32, le=512)] = 224
    frozen: bool = True
    """Whether a ResNet stays as it came, so that each photo passes through it once. `small` is always trained."""
    batch_statistics: bool = False
    """Whether a ResNet's BatchNorm learns the photos' statistics, as in the paper, or keeps ImageNet's."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.batch_statistics and (self.frozen or self.backbone == "small"):
            raise ValueError("batch_statistics needs a ResNet with frozen = false")
        return self
