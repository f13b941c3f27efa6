"""Public bounds, which stand in for the survey under differential privacy."""

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.data.site import Site
from fedwear_common.history.history import training_histories
from fedwear_common.history.scale import Scale
from fedwear_common.models.survey import Survey
from fedwear_common.signals.features import feature_names
from fedwear_common.task.task import Inputs, Task

USUAL_GROWTH = 0.25
_ROUND_NUMBERS = np.array([float(f"{digit}e{power}") for power in range(-12, 13) for digit in (1, 2, 5)])
_STEPS = np.concatenate([-_ROUND_NUMBERS[::-1], [0], _ROUND_NUMBERS])


def bound_names(inputs: Inputs) -> list[str]:
    """What a task with noise needs bounds for. A channel's are those of its standard deviation while cutting.

    >>> bound_names(Inputs(features=("load",)))
    ['wear_um', 'age', 'feature load']
    """
    channels = (f"channel {channel.name}" for channel in inputs.channels)
    numbers = (f"number {name}" for name in inputs.numbers)
    return ["wear_um", "age", *channels, *numbers, *(f"feature {name}" for name in inputs.features)]


def public_survey(task: Task) -> Survey:
    """A survey made of the task alone."""
    inputs, bounds = task.given_inputs, task.given_noise.bounds
    missing = [name for name in bound_names(inputs) if name not in bounds]
    if missing:
        cause = f"differential privacy needs public bounds for {', '.join(missing)}"
        remedy = "Add them under [privacy.noise.bounds]; `fedwear task SITE --epsilon N` drafts them."
        raise task.refusal(cause, remedy)

    def between(prefix: str) -> Array:
        return np.array([bounds[name] for name in bound_names(inputs) if name.startswith(prefix)]).reshape(-1, 2).T

    signals = np.repeat(between("channel ")[..., None], len(feature_names(inputs.band_edges_hz)), axis=2)
    return Survey(
        wear_um=Scale.of_bounds(*np.array(bounds["wear_um"])),
        age=Scale.of_bounds(*np.array(bounds["age"])),
        numbers=Scale.of_bounds(*between("number ")),
        features=Scale.of_bounds(*between("feature ")),
        signals=Scale.of_bounds(*signals),
        growth=np.full(signals.shape[1:], USUAL_GROWTH),
        categories=np.array([1 / len(each.values) for each in inputs.categories for _ in each.values]),
        counts=np.full(2, np.nan),
    )


def draft_bounds(task: Task, site: Site) -> dict[str, tuple[float, float]]:
    """Round numbers around most of the data. They are a draft for a person to make public, and are not private."""
    names = bound_names(task.given_inputs)
    tables = [
        np.column_stack([each.wear_um, each.age, each.signals[:, :, 0], each.numbers, each.features])
        for each in training_histories(task, site)
    ]
    table = np.vstack([np.empty((0, len(names))), *tables])
    bounds = {name: _around(column[~np.isnan(column)]) for name, column in zip(names, table.T, strict=True)}
    return bounds | {name: (0.0, bounds[name][1]) for name in ("wear_um", "age")}


def _around(values: Array) -> tuple[float, float]:
    """The nearest round numbers below and above the middle 70% of the values.

    >>> _around(np.arange(30.0, 140.0))
    (20.0, 200.0)
    """
    low, high = np.percentile(values, [15, 85]) if len(values) else (0.5, 2.0)
    below = np.clip(np.searchsorted(_STEPS, low, side="right") - 1, 0, len(_STEPS) - 2)
    return float(_STEPS[below]), float(_STEPS[np.clip(np.searchsorted(_STEPS, high), below + 1, len(_STEPS) - 1)])
