"""The coordinator's step from the sites' mean change to a network's next weights."""

from collections.abc import Callable
from importlib.metadata import entry_points

import numpy as np

from fedwear_common.arrays import Arrays, prefixed
from fedwear_common.task.task import Strategy, Task

Optimiser = Callable[[Arrays, Arrays, Strategy], tuple[Arrays, Arrays]]
"""From the mean change and its memory, which is empty at first, to the step and its next memory."""

GROUP = "fedwear.strategies"
"""An installed package adds an `Optimiser` with an entry point in this group."""

# From Reddi et al., "Adaptive Federated Optimization" (2021), algorithm 2.
MOMENTUM, SQUARES, ADAPTIVITY = 0.9, 0.99, 1e-3


def fedavg(change: Arrays, memory: Arrays, strategy: Strategy) -> tuple[Arrays, Arrays]:
    """FedAvg: the step is the sites' mean change.

    >>> fedavg({"weight": np.array([0.5])}, {}, Strategy())
    ({'weight': array([0.5])}, {})
    """
    return change, {}


def fedadam(change: Arrays, memory: Arrays, strategy: Strategy) -> tuple[Arrays, Arrays]:
    """FedAdam: Adam at the coordinator, with the mean change in place of a gradient.

        m = 0.9 m + 0.1 change,   v = 0.99 v + 0.01 change²,   step = learning_rate * m / (sqrt(v) + 0.001)

    >>> step, _ = fedadam({"weight": np.array([2.0, -50.0])}, {}, Strategy(learning_rate=0.01))
    >>> step["weight"].round(3)
    array([ 0.01, -0.01])
    """
    first, second = {}, {}
    for name, values in change.items():
        first[name] = MOMENTUM * memory.get(f"first/{name}", 0.0) + (1 - MOMENTUM) * values
        second[name] = SQUARES * memory.get(f"second/{name}", ADAPTIVITY**2) + (1 - SQUARES) * values**2
    step = {name: strategy.learning_rate * first[name] / (np.sqrt(second[name]) + ADAPTIVITY) for name in change}
    return step, prefixed("first/", first) | prefixed("second/", second)


_BUILT_IN: dict[str, Optimiser] = {"fedavg": fedavg, "fedadam": fedadam}


def optimiser_for(task: Task) -> Optimiser:
    """The optimiser that the task names, built in or installed."""
    name = task.strategy.optimiser
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    installed = entry_points(group=GROUP)
    if name not in installed.names:
        remedy = f"Choose one of {', '.join([*_BUILT_IN, *installed.names])}, or install the package that provides it."
        raise task.refusal(f"there is no optimiser named {name}", remedy)
    return installed[name].load()
