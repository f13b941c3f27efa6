"""The models that a task can name, built in or installed, and what each of them reads.

This is all that is known of a model before its trainer is made, which `models.catalogue` does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, TypeVar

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


@dataclass(frozen=True)
class _BuiltIn:
    """`function` is given by its name, so that the rest is known without importing torch."""

    function: str
    reads: Reads
    needs_torch: bool = True


_BUILT_IN = {
    "features": _BuiltIn("fedwear_common.models.catalogue:features_trainer", Reads(), needs_torch=False),
    "sensor-cnn": _BuiltIn("fedwear_common.models.networks.sensor_cnn:trainer", Reads()),
    "image": _BuiltIn("fedwear_common.models.networks.image:trainer", Reads(signals=False, photos=True)),
    "fusion": _BuiltIn("fedwear_common.models.networks.fusion:trainer", Reads(photos=True)),
    "force-mlp": _BuiltIn("fedwear_common.models.networks.force_mlp:trainer", Reads()),
}


def model_names() -> tuple[str, ...]:
    """The built-in models, and then those of installed packages."""
    return tuple(dict.fromkeys([*_BUILT_IN, *entry_points(group=GROUP).names]))


def is_built_in_network(model: str) -> bool:
    """Whether the model is one of fedwear's own that need torch.

    >>> is_built_in_network("features"), is_built_in_network("sensor-cnn")
    (False, True)
    """
    return model in _BUILT_IN and _BUILT_IN[model].needs_torch


def require_packages(model: str) -> None:
    """Raise a UserError if the model needs torch and that is missing. Only a plug-in is imported to find out."""
    if is_built_in_network(model):
        require_torch(f"model {model}")
    elif model not in _BUILT_IN:
        trainer_function(model)


def trainer_function(model: str) -> Callable[..., Any] | None:
    """The model's function from a task to its trainer, or None if no such model is installed."""
    with explaining_missing_extra(f"model {model}"):
        if model in _BUILT_IN:
            return resolve_name(_BUILT_IN[model].function)
        installed = entry_points(group=GROUP)
        return installed[model].load() if model in installed.names else None


@cache
def reads_of(model: str) -> Reads:
    """What the model declares. A plug-in that declares nothing reads signals, and no photos.

    >>> reads_of("fusion")
    Reads(signals=True, photos=True)
    """
    if model in _BUILT_IN:
        return _BUILT_IN[model].reads
    declared = getattr(trainer_function(model), "reads", None)
    return declared if isinstance(declared, Reads) else Reads()
