"""From a task to its trainer. Each trainer is imported only when used, since most need torch."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fedwear_common.extras import explaining_missing_extra
from fedwear_common.models.optimisers import check_takes_no_steps
from fedwear_common.models.trainer import Trainer
from fedwear_common.task.known_models import NETWORKS, model_names, plug_in, require_packages
from fedwear_common.task.task import Task

if TYPE_CHECKING:
    from fedwear_common.models.architecture import Architecture


def trainer_for(task: Task) -> Trainer:
    """The trainer of a task that has its inputs."""
    if task.model == "features":
        check_takes_no_steps(task)
        return features_trainer(task)
    with explaining_missing_extra(f"model {task.model}"):
        if task.model in NETWORKS:
            return network_trainer(task, built_in_architecture(task))
        build = plug_in(task.model)
        if build is not None:
            trainer = build(task)
            if not getattr(trainer, "follows_strategy", False):
                check_takes_no_steps(task)
            return trainer
    remedy = f"Choose one of {', '.join(model_names())}, or install the package that provides it."
    raise task.refusal(f"there is no model named {task.model}", remedy)


def built_in_architecture(task: Task) -> "Architecture":
    """The architecture of a task that names one of fedwear's own networks."""
    require_packages(task.model)
    return resolve_name(f"fedwear_common.models.networks.{NETWORKS[task.model].architecture}")(task)


def features_trainer(task: Task) -> Trainer:
    """The trainer of the default model, which is another one if the task has noise."""
    if task.privacy.noise is None:
        from fedwear_common.models.linear.levels import LevelsTrainer

        return LevelsTrainer(task)
    from fedwear_common.models.privacy.private_features import PrivateFeaturesTrainer

    return PrivateFeaturesTrainer(task)


def network_trainer(task: Task, architecture: "Architecture") -> Trainer:
    """The trainer of any network: FedAvg with early stopping, or DP-SGD if the task has noise."""
    if task.privacy.noise is None:
        from fedwear_common.models.networks.network_trainer import NetworkTrainer

        return NetworkTrainer(task, architecture)
    from fedwear_common.models.privacy.private_network import PrivateNetworkTrainer

    return PrivateNetworkTrainer(task, architecture)
