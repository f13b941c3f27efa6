"""The coordinator's step from the sites' mean change to a network's next weights, and the checks of a strategy.

An optimiser is a function, or a class of `Settings` whose instances are such functions. The task's `strategy.settings`
fill the fields of the class.
"""

import logging
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Annotated, Any

import numpy as np
from pydantic import Field, ValidationError

from fedwear_common.arrays import Array, Arrays, prefixed
from fedwear_common.data.names import did_you_mean
from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import Settings, key_and_cause
from fedwear_common.task.task import Strategy, Task

Optimiser = Callable[[Arrays, Arrays, Strategy], tuple[Arrays, Arrays]]
"""From the mean change and its memory, which is empty at first, to the step and its next memory."""

GROUP = "fedwear.strategies"
"""An installed package adds an `Optimiser`, or a class of them, with an entry point in this group."""

_Decay = Annotated[float, Field(ge=0, lt=1)]
_StepSize = Annotated[float, Field(gt=0, le=100)]


def fedavg(change: Arrays, memory: Arrays, strategy: Strategy) -> tuple[Arrays, Arrays]:
    """FedAvg: the step is the sites' mean change.

    >>> fedavg({"weight": np.array([0.5])}, {}, Strategy())
    ({'weight': array([0.5])}, {})
    """
    return change, {}


class FedAvgM(Settings):
    """FedAvg with momentum at the coordinator (Hsu et al., 2019), in the heavy-ball form that Flower has.

    velocity = momentum * velocity + change,   step = step_size * velocity
    """

    momentum: _Decay = 0.9
    step_size: _StepSize = 1.0

    def __call__(self, change: Arrays, memory: Arrays, strategy: Strategy) -> tuple[Arrays, Arrays]:
        velocity = {name: self.momentum * memory.get(name, 0.0) + values for name, values in change.items()}
        return {name: self.step_size * values for name, values in velocity.items()}, velocity


class FedAdam(Settings):
    """Adam at the coordinator: algorithm 2 of Reddi et al., "Adaptive Federated Optimization" (2021).

        m = beta_1 m + (1 - beta_1) change,   v = beta_2 v + (1 - beta_2) change²,   starting from 0 and tau²
        step = learning_rate * m / (sqrt(v) + tau)

    >>> step, _ = FedAdam()({"weight": np.array([2.0, -50.0])}, {}, Strategy(learning_rate=0.01))
    >>> step["weight"].round(3)
    array([ 0.01, -0.01])
    """

    beta_1: _Decay = 0.9
    beta_2: _Decay = 0.99
    tau: Annotated[float, Field(ge=1e-12, le=1)] = 1e-3

    def __call__(self, change: Arrays, memory: Arrays, strategy: Strategy) -> tuple[Arrays, Arrays]:
        first, second = {}, {}
        for name, values in change.items():
            first[name] = self.beta_1 * memory.get(f"first/{name}", 0.0) + (1 - self.beta_1) * values
            second[name] = self._second_moment(memory.get(f"second/{name}", self.tau**2), values**2)
        step = {name: strategy.learning_rate * first[name] / (np.sqrt(second[name]) + self.tau) for name in change}
        return step, prefixed("first/", first) | prefixed("second/", second)

    def _second_moment(self, before: Array | float, square: Array) -> Array:
        return self.beta_2 * before + (1 - self.beta_2) * square


class FedYogi(FedAdam):
    """FedAdam with Yogi's second moment, which falls more slowly. It is from the same algorithm.

    v = v - (1 - beta_2) change² sign(v - change²)
    """

    def _second_moment(self, before: Array | float, square: Array) -> Array:
        return before - (1 - self.beta_2) * square * np.sign(before - square)


class Scaffold(Settings):
    """The coordinator's step in SCAFFOLD, which is `step_size` times the mean change.

    The control variates are in `networks.control_variates`.
    """

    step_size: _StepSize = 1.0

    def __call__(self, change: Arrays, memory: Arrays, strategy: Strategy) -> tuple[Arrays, Arrays]:
        return {name: self.step_size * values for name, values in change.items()}, {}


_BUILT_IN: dict[str, Optimiser | type[Settings]] = {
    "fedavg": fedavg,
    "fedavgm": FedAvgM,
    "fedadam": FedAdam,
    "fedyogi": FedYogi,
    "scaffold": Scaffold,
}
_WITHOUT_LEARNING_RATE = ("fedavg", "fedavgm", "scaffold")
_NOT_IN_FIRST_RELEASE = ("fedavgm", "fedyogi", "scaffold")


def optimiser_names() -> tuple[str, ...]:
    """The built-in optimisers, and then those of installed packages."""
    return tuple(dict.fromkeys([*_BUILT_IN, *entry_points(group=GROUP).names]))


def optimiser_for(task: Task) -> Optimiser:
    """The optimiser that the task names, with the task's settings. Raises UserError if it cannot run as asked."""
    strategy, found = task.strategy, _find(task)
    if strategy.optimiser in _WITHOUT_LEARNING_RATE and strategy.learning_rate != Strategy().learning_rate:
        remedy = "Leave it out. fedavgm and scaffold scale their step by strategy.settings.step_size."
        _object_to_unused(task, f"{strategy.optimiser} does not read strategy.learning_rate", remedy)
    if isinstance(found, type) and issubclass(found, Settings):
        return _configured(found, task)
    if isinstance(found, type):
        cause = f"the class of the optimiser {strategy.optimiser} does not declare its settings"
        raise task.refusal(cause, "Derive it from fedwear_common.settings.Settings.")
    if strategy.settings:
        cause = f"{strategy.optimiser} takes no settings, but is given {', '.join(strategy.settings)}"
        raise task.refusal(cause, "Leave strategy.settings out, or name another strategy.optimiser.")
    return found


def with_every_setting(task: Task) -> Task:
    """The task, with its optimiser's defaults written into `strategy.settings`."""
    optimiser = optimiser_for(task)
    if not isinstance(optimiser, Settings):
        return task
    settings = {name: value for name, value in optimiser if isinstance(value, int | float | str)}
    return task.model_copy(update={"strategy": task.strategy.model_copy(update={"settings": settings})})


def check_strategy(task: Task) -> None:
    """Raise a UserError for a strategy that cannot run. It needs neither the task's inputs nor torch."""
    optimiser_for(task)
    if task.model == "features":
        check_takes_no_steps(task)
    check_privacy(task)


def check_takes_no_steps(task: Task) -> None:
    """Object to an optimiser or a proximal term, for a model that is not trained in rounds of gradient steps."""
    strategy = task.strategy
    if strategy.optimiser != "fedavg":
        unused = f"the optimiser {strategy.optimiser}"
    elif strategy.proximal:
        unused = "strategy.proximal"
    else:
        return
    cause = f"{unused} has no effect on the model {task.model}, which is not trained by gradient steps"
    _object_to_unused(task, cause, "Choose a network, such as with --model sensor-cnn, or leave [strategy] out.")


def check_privacy(task: Task) -> None:
    """Refuse control variates with noise or without masks. Each site checks this for itself."""
    if not task.strategy.has_control_variates:
        return
    if task.privacy.noise:
        cause = "scaffold's control variates are gradients without noise, which differential privacy does not cover"
        raise task.refusal(cause, "Leave the noise out, or choose another strategy.optimiser.")
    if not task.privacy.masked:
        cause = "scaffold's control variates are a site's own gradients, and may leave it only in a masked sum"
        raise task.refusal(cause, "Set privacy.masked = true with the mean, or choose another strategy.optimiser.")


def _find(task: Task) -> Any:
    name = task.strategy.optimiser
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    installed = entry_points(group=GROUP)
    if name not in installed.names:
        remedy = f"Choose one of {', '.join(optimiser_names())}, or install the package that provides it."
        raise task.refusal(f"there is no optimiser named {name}", remedy)
    return installed[name].load()


def _configured(kind: type[Settings], task: Task) -> Any:
    name = task.strategy.optimiser

    def problem(error: Mapping[str, Any]) -> Problem:
        key, cause = key_and_cause(error)
        remedy = f"The settings of {name} are: {', '.join(kind.model_fields) or 'none'}."
        if error["type"] == "extra_forbidden":
            cause, remedy = f"{name} has no such setting", did_you_mean(key, kind.model_fields) + remedy
        place = f"task {task.name}, strategy.settings.{key}".removesuffix(".")
        return Problem(place, cause, remedy)

    try:
        return kind.model_validate(task.strategy.settings)
    except ValidationError as error:
        raise UserError(*map(problem, error.errors())) from error


def _object_to_unused(task: Task, cause: str, remedy: str) -> None:
    """Refuse a setting that would have no effect. A task that release 0.1 accepted still runs, with a warning."""
    refusal = task.refusal(cause, remedy)
    if task.strategy.settings or task.strategy.optimiser in _NOT_IN_FIRST_RELEASE:
        raise refusal
    _warn_once(str(refusal))


@cache
def _warn_once(text: str) -> None:
    logging.getLogger(__name__).warning(text)
