"""A tool's history as the scaled columns that models read, in named groups."""

from typing import Literal

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.history.history import History
from fedwear_common.models.survey import Survey
from fedwear_common.signals.faults import Fault
from fedwear_common.signals.features import AMPLITUDES, feature_names
from fedwear_common.task.task import Inputs

Group = Literal[
    "constant",
    "root of age",
    "age",
    "log of age",
    "conditions",
    "exposure",
    "changes",
    "levels",
    "shapes",
    "overall growth",
    "growth",
    "shape growth",
    # Only the default model has these.
    "ramps",
    "ramps by category",
    "root of paced age",
    "paced age",
    "paced ramps",
]
Columns = dict[Group, Array]
"""Each is (cuts, width), about one in size, and NaN where the input is missing."""

CONDITION_SPREAD = 0.5
"""Wear follows power laws in the parameters, so a few percent in one must not count like a doubling."""
SIGNAL_SPREAD = 0.1
LEAST_GROWTH = 0.02
LARGEST = 3.0
SMOOTHING = 0.5
_LOADS = ("force", "moment", "current", "power")


def widths(inputs: Inputs) -> dict[Group, int]:
    """How many columns each group has under these inputs."""
    conditions = len(inputs.numbers) + sum(len(each.values) for each in inputs.categories)
    levels = len(inputs.channels) * len(AMPLITUDES) + len(inputs.features)
    shapes = len(inputs.channels) * (len(feature_names(inputs.band_edges_hz)) - len(AMPLITUDES))
    return {
        "constant": 1,
        "root of age": 1,
        "age": 1,
        "log of age": 1,
        "conditions": conditions,
        "exposure": conditions,
        "changes": conditions,
        "levels": levels,
        "shapes": shapes,
        "overall growth": 2 if inputs.channels else 0,
        "growth": levels,
        "shape growth": shapes,
    }


def columns(inputs: Inputs, survey: Survey, history: History, *, largest: float = LARGEST) -> Columns:
    """The columns of a screened history. Signals are held within `largest` standard deviations."""
    age, running = survey.relative_age(history)[:, None], history.running
    conditions = _conditions(survey, history)

    comparable = np.where((history.faults == Fault.RESCALED)[..., None], np.nan, history.signals)
    levels = _limit(survey.signals.standardise(comparable, least_spread=SIGNAL_SPREAD), largest)
    features = survey.features.standardise(history.features, least_spread=SIGNAL_SPREAD / 2)
    growth = _growth(np.log(history.signals) / np.maximum(survey.growth, LEAST_GROWTH), history, largest)
    amplitudes = len(AMPLITUDES)
    is_load = np.array([channel.kind in _LOADS for channel in inputs.channels], dtype=bool)
    overall = [_known_mean(_flat(growth[:, kind, :amplitudes])) for kind in (is_load, ~is_load) if inputs.channels]
    return {
        "constant": np.ones_like(age),
        "root of age": np.sqrt(age) - 1,
        "age": age - 1,
        "log of age": np.log(age + 0.1),
        "conditions": conditions,
        # What the tool has been through, rather than what it does now: conditions set the pace of wear.
        "exposure": running.total(conditions * running.steps(np.sqrt(age))),
        # A heavier cut raises the signals as wear does; this lets a model tell the two apart.
        "changes": running.since_first(conditions),
        "levels": np.hstack([_flat(levels[:, :, :amplitudes]), _limit(features, largest)]),
        "shapes": _flat(levels[:, :, amplitudes:]),
        "overall growth": np.column_stack(overall) if overall else np.empty((len(age), 0)),
        "growth": np.hstack([_flat(growth[:, :, :amplitudes]), _growth(features, history, largest)]),
        "shape growth": _flat(growth[:, :, amplitudes:]),
    }


def _conditions(survey: Survey, history: History) -> Array:
    """Centred, so that a missing or unseen value stands for the average."""
    numbers = _limit(survey.numbers.standardise(history.numbers, least_spread=CONDITION_SPREAD))
    return np.nan_to_num(np.hstack([numbers, history.categories - survey.categories]))


def _growth(values: Array, history: History, largest: float) -> Array:
    """The change since the tool was new, smoothed over the cuts so far: wear is slower than the scatter of cuts."""
    if not (history.is_new and values.size):
        return np.full_like(values, np.nan)
    growth = _limit(history.running.since_first(values), largest)
    is_known = ~np.isnan(growth)
    has_earlier = history.running.total(is_known) > is_known
    kept = np.where(is_known, SMOOTHING, 1.0) * has_earlier
    smooth = history.running.decayed(kept, np.where(is_known, (1 - kept) * growth, 0.0))
    return np.where(is_known, smooth, np.nan)


def _limit(values: Array, largest: float = LARGEST) -> Array:
    return np.clip(values, -largest, largest)


def _flat(values: Array) -> Array:
    return values.reshape(len(values), values[0].size)


def _known_mean(values: Array) -> Array:
    known = (~np.isnan(values)).sum(axis=1)
    return np.nansum(values, axis=1) / np.where(known > 0, known, np.nan)
