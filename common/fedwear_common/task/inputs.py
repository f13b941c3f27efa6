"""The inputs of a task: what every site's data is brought to, whatever its own units and sample rates."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fedwear_common.data.site import ChannelKind
from fedwear_common.settings import Label, Settings

PHOTOS = "photos"
"""Their key among the inputs."""


class ChannelInput(Settings):
    """A sensor signal, in the unit that every site's is converted to."""

    name: Label
    kind: ChannelKind
    unit: Label | None = None


class CategoryInput(Settings):
    """A condition that is one of a few names, such as the material."""

    name: Label
    values: Annotated[tuple[Label, ...], Field(max_length=64)]


class Inputs(Settings):
    """What a task's model reads.

    `numbers` and `categories` are planned conditions and facts about the tool; `features` are a site's own.
    """

    age_unit: Literal["min", "cuts"] = "min"
    sample_rate_hz: Annotated[float, Field(ge=1, le=1e7)] | None = None
    band_edges_hz: Annotated[tuple[Annotated[float, Field(ge=0)], ...], Field(max_length=17)] = ()
    channels: Annotated[tuple[ChannelInput, ...], Field(max_length=32)] = ()
    numbers: Annotated[tuple[Label, ...], Field(max_length=64)] = ()
    categories: Annotated[tuple[CategoryInput, ...], Field(max_length=16)] = ()
    features: Annotated[tuple[Label, ...], Field(max_length=256)] = ()
    photos: bool = False

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.channels and self.sample_rate_hz is None:
            raise ValueError("channels need a sample_rate_hz")
        if list(self.band_edges_hz) != sorted(set(self.band_edges_hz)):
            raise ValueError("band_edges_hz must rise")
        twice = [key for key, count in Counter(self.keys()).items() if count > 1]
        if twice:
            raise ValueError(f"listed twice: {', '.join(twice)}")
        return self

    def keys(self) -> tuple[str, ...]:
        """A name for each thing that a site may hold or lack, such as `channel Fx` or `material = steel`."""
        return (
            *(f"channel {channel.name}" for channel in self.channels),
            *(f"number {name}" for name in self.numbers),
            *(f"{category.name} = {value}" for category in self.categories for value in category.values),
            *(f"feature {name}" for name in self.features),
            *((PHOTOS,) if self.photos else ()),
        )

    def keeping(self, keys: frozenset[str]) -> "Inputs":
        """These inputs, less those whose key is not among `keys`."""
        categories = (
            CategoryInput(name=each.name, values=tuple(v for v in each.values if f"{each.name} = {v}" in keys))
            for each in self.categories
        )
        return self.model_copy(
            update={
                "channels": tuple(channel for channel in self.channels if f"channel {channel.name}" in keys),
                "numbers": tuple(name for name in self.numbers if f"number {name}" in keys),
                "categories": tuple(category for category in categories if category.values),
                "features": tuple(name for name in self.features if f"feature {name}" in keys),
                "photos": self.photos and PHOTOS in keys,
            }
        )
