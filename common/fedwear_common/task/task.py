"""The task: what is trained, and the inputs that every site's data is brought to.

It is data, never code. `files` reads and writes it as TOML.
"""

import hashlib
from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fedwear_common.data.site import ChannelKind
from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import GrownSettings, Identifier, Label, Settings
from fedwear_common.task.known_models import reads_of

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


Backbone = Literal["resnet50", "resnet18", "small"]


class Photos(Settings):
    """How photos are read: the backbone, and the side in pixels of the square that a crop is resized to.

    The ResNets start from ImageNet. `small` is a few layers that start from nothing, and need no download.
    """

    backbone: Backbone = "resnet50"
    size: Annotated[int, Field(ge=32, le=512)] = 224
    frozen: bool = True
    """Whether a ResNet stays as it came, so that each photo passes through it once. `small` is always trained."""


Detector = Literal["levels", "paper"]
"""What tells cutting from air: the levels of all channels, or the federated paper's wavelet detail of two."""


class Signals(Settings):
    """How recordings are cut up. The window and the stride are the federated paper's."""

    air_cut_removal: bool = True
    detector: Detector = "levels"
    window: Annotated[int, Field(ge=256, le=65_536)] = 2048
    stride: Annotated[int, Field(ge=64, le=65_536)] = 1024


class Classes(Settings):
    """Where `force-mlp` parts low, middle and high wear. The defaults lie between its paper's 0, 100 and 300 µm."""

    thresholds_um: Annotated[tuple[Annotated[float, Field(gt=0)], ...], Field(min_length=1, max_length=15)] = (
        50.0,
        200.0,
    )

    @model_validator(mode="after")
    def _thresholds_rise(self) -> Self:
        if list(self.thresholds_um) != sorted(set(self.thresholds_um)):
            raise ValueError("thresholds_um must rise")
        return self


class Training(GrownSettings):
    """How a network is trained. `features` is fitted in closed form and reads none of it."""

    ADDED = ("optimiser",)

    rounds: Annotated[int, Field(ge=1, le=1000)] = 40
    epochs: Annotated[int, Field(ge=1, le=100)] = 2
    patience: Annotated[int, Field(ge=1, le=1000)] = 10
    batch: Annotated[int, Field(ge=1, le=1024)] = 8
    windows_per_cut: Annotated[int, Field(ge=1, le=64)] | Literal["all"] = 2
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 2e-3
    huber_delta: Annotated[float, Field(gt=0)] = 1.0
    context: Literal["conditions", "none", "paper"] = "conditions"
    optimiser: Literal["adam", "sgd"] = "adam"


def _single_value(given: object) -> object:
    """Gives one message where the union of types would give one for each."""
    is_number = isinstance(given, int | float) and abs(given) < 2**63
    if not (is_number or (isinstance(given, str) and given.isprintable() and len(given) <= 120)):
        raise ValueError("it must be a finite number, true, false, or a text of up to 120 characters")
    return given


OptimiserSetting = Annotated[bool | int | float | str, BeforeValidator(_single_value)]


class Strategy(GrownSettings):
    """How the coordinator combines a network's updates, and what step it then takes. Only the mean can be masked.

    `proximal` is FedProx's µ: how hard each site's training is pulled back to the weights that it was sent.
    `settings` are the optimiser's own. It validates them when it is made, as it may come from another package.
    """

    ADDED = ("settings",)

    aggregation: Literal["mean", "median", "trimmed-mean"] = "mean"
    trim: Annotated[float, Field(gt=0, lt=0.5)] = 0.2
    optimiser: Identifier = "fedavg"
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.01
    proximal: Annotated[float, Field(ge=0, le=1e4)] = 0.0
    settings: dict[Label, OptimiserSetting] = Field(default={}, max_length=64)

    def __hash__(self) -> int:
        return hash(self.optimiser)

    @property
    def has_control_variates(self) -> bool:
        """Whether the sites correct their gradients, as SCAFFOLD has them do."""
        return self.optimiser == "scaffold"


class Noise(Settings):
    """Differential privacy: what a whole run may spend at each site, and the public bounds that it clips to."""

    epsilon: Annotated[float, Field(ge=0.5, le=100)]
    delta: Annotated[float, Field(ge=1e-12, le=1e-2)] = 1e-5
    bounds: dict[Label, tuple[float, float]] = Field(default_factory=dict, max_length=512)

    @model_validator(mode="after")
    def _bounds_rise(self) -> Self:
        for name, (low, high) in self.bounds.items():
            if not -1e12 <= low < high <= 1e12 or (name in ("wear_um", "age") and low < 0):
                raise ValueError(f"the bounds of {name} must be a possible low and a higher high")
            if name.startswith("channel ") and low <= 0:
                raise ValueError(f"the bounds of {name} are those of its standard deviation, and must be above zero")
        return self


class Privacy(Settings):
    """How a site's contributions are hidden: masks hide them within a sum, and noise hides its tools or cuts."""

    masked: bool = True
    noise: Noise | None = None


class Task(Settings):
    """What is trained, and how. Without `inputs`, it takes them from the site folder that it is first used on."""

    format: Literal[1] = 1
    name: Label = "default"
    model: Identifier = "features"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    inputs: Inputs | None = None
    signals: Signals = Signals()
    photos: Photos = Photos()
    classes: Classes = Classes()
    training: Training = Training()
    strategy: Strategy = Strategy()
    privacy: Privacy = Privacy()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.strategy.aggregation != "mean" and self.privacy.masked:
            raise ValueError(
                f"the {self.strategy.aggregation} needs each site's own update: set privacy.masked = false"
            )
        if self.privacy.noise and self.training.windows_per_cut == "all":
            raise ValueError("noise protects cuts or tools, never windows: give training.windows_per_cut a number")
        return self

    @property
    def given_noise(self) -> Noise:
        """The noise of a task that is known to have some."""
        if self.privacy.noise is None:
            raise ValueError("the task has no noise")
        return self.privacy.noise

    def with_noise(self, epsilon: float) -> "Task":
        """The task under differential privacy. Any delta and bounds that it had are kept.

        >>> Task().with_noise(3.0).given_noise.epsilon
        3.0
        """
        noise = (self.privacy.noise or Noise(epsilon=epsilon)).model_copy(update={"epsilon": epsilon})
        return self.model_copy(update={"privacy": Privacy(masked=self.privacy.masked, noise=noise)})

    def for_one_site(self) -> "Task":
        """The task without its privacy and strategy, which only matter where contributions leave a site."""
        return self.model_copy(update={"privacy": Privacy(), "strategy": Strategy()})

    @property
    def given_inputs(self) -> Inputs:
        """The inputs of a task that is known to have them."""
        if self.inputs is None:
            raise ValueError("the task has no inputs yet")
        return self.inputs

    @property
    def reads_photos(self) -> bool:
        """Whether the inputs have photos, and the model reads them."""
        return self.given_inputs.photos and reads_of(self.model).photos

    @property
    def reads_signals(self) -> bool:
        """Whether the inputs have recordings or a site's own features of them, and the model reads those."""
        return bool(self.given_inputs.channels or self.given_inputs.features) and reads_of(self.model).signals

    def refusal(self, cause: str, remedy: str) -> UserError:
        """The error for a task that cannot be carried out as it is."""
        return UserError(Problem(f"task {self.name}", cause, remedy))

    def digest(self) -> str:
        """The SHA-256 of all its settings."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()
