"""The models that a task can name, built in or installed, and what each of them reads.

This is all that is known of a model before its trainer is made, which `models.catalogue` does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from typing import Any, NamedTuple, TypeVar

from fedwear_common.extras import explaining_missing_extra, require_torch

GROUP = "fedwear.models"
"""An installed package adds a model with an entry point in this group: a function from a task to its trainer."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True, kw_only=True)
class Reads:
    """What a model reads of a cut besides its age and conditions. A plug-in's function is decorated with this.

    `signals` are recordings, or a site's own features of them.

    >>> @Reads(signals=False, photos=True)
    ... def trainer(task): ...
    >>> trainer.reads
    Reads(signals=False, photos=True)
    """

    signals: bool = True
    photos: bool = False

    def __call__(self, function: _Function) -> _Function:
        vars(function)["reads"] = self
        return function


class BuiltInNetwork(NamedTuple):
    """A built-in network. Its architecture is given by name, so that the rest is known without importing torch."""

    architecture: str
    reads: Reads = Reads()


NETWORKS = {
    "sensor-cnn": BuiltInNetwork("sensor_cnn:SensorCnn"),
    "image": BuiltInNetwork("image:Image", Reads(signals=False, photos=True)),
    "fusion": BuiltInNetwork("fusion:architecture", Reads(photos=True)),
    "force-mlp": BuiltInNetwork("force_mlp:ForceMlp"),
}
"""Each name is that of a module in `models.networks`, and of its class or function that takes the task."""

BUILT_IN = ("features", *NETWORKS)


def model_names() -> tuple[str, ...]:
    """The built-in models, and then those of installed packages."""
    return tuple(dict.fromkeys([*BUILT_IN, *entry_points(group=GROUP).names]))


def require_packages(model: str) -> None:
    """Raise a UserError if the model needs torch and that is missing. Only a plug-in is imported to find out."""
    if model in NETWORKS:
        require_torch(f"model {model}")
    plug_in(model)


def plug_in(model: str) -> Callable[..., Any] | None:
    """An installed package's function from a task to this model's trainer. None for a built-in or unknown model."""
    if model in BUILT_IN:
        return None
    installed = entry_points(group=GROUP)
    with explaining_missing_extra(f"model {model}"):
        return installed[model].load() if model in installed.names else None


@cache
def reads_of(model: str) -> Reads:
    """What the model declares. One that declares nothing reads signals, and no photos.

    >>> reads_of("features"), reads_of("image")
    (Reads(signals=True, photos=False), Reads(signals=False, photos=True))
    """
    if model in NETWORKS:
        return NETWORKS[model].reads
    return getattr(plug_in(model), "reads", Reads())
