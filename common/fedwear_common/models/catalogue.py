"""The models by name. Each is imported only when used, since most need torch."""

from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING

from fedwear_common.errors import Problem, UserError
from fedwear_common.models.trainer import Trainer
from fedwear_common.task.task import Task

if TYPE_CHECKING:
    from fedwear_common.models.architecture import Architecture

GROUP = "fedwear.models"
"""An installed package adds a model with an entry point in this group: a function from a task to its trainer."""

_BUILT_IN = {
    "features": "fedwear_common.models.catalogue:features_trainer",
    "sensor-cnn": "fedwear_common.models.networks.sensor_cnn:trainer",
    "image": "fedwear_common.models.networks.image:trainer",
    "fusion": "fedwear_common.models.networks.fusion:trainer",
    "force-mlp": "fedwear_common.models.networks.force_mlp:trainer",
}


def model_names() -> tuple[str, ...]:
    return tuple(dict.fromkeys([*_BUILT_IN, *entry_points(group=GROUP).names]))


def trainer_for(task: Task) -> Trainer:
    """The trainer of a task that has its inputs."""
    if task.model in _BUILT_IN:
        entry = EntryPoint(task.model, _BUILT_IN[task.model], GROUP)
    elif task.model in (installed := entry_points(group=GROUP)).names:
        entry = installed[task.model]
    else:
        remedy = f"Choose one of {', '.join(model_names())}, or install the package that provides it."
        raise UserError(Problem(f"task {task.name}", f"there is no model named {task.model}", remedy))
    build: Callable[[Task], Trainer] = entry.load()
    return build(task)


def features_trainer(task: Task) -> Trainer:
    if task.privacy.noise is None:
        from fedwear_common.models.features import FeaturesTrainer

        return FeaturesTrainer(task)
    from fedwear_common.models.privacy.private_features import PrivateFeaturesTrainer

    return PrivateFeaturesTrainer(task)


def network_trainer(task: Task, architecture: "Architecture") -> Trainer:
    """All that a new network needs: FedAvg with early stopping, or DP-SGD if the task has noise."""
    if task.privacy.noise is None:
        from fedwear_common.models.networks.network_trainer import NetworkTrainer

        return NetworkTrainer(task, architecture)
    from fedwear_common.models.privacy.private_network import PrivateNetworkTrainer

    return PrivateNetworkTrainer(task, architecture)
