"""The site's model: the like sites' model as the site adapted it, blended with the site's own.

Its inputs are those of both. It holds a survey and a calibration of its own, and for each level a model and a weight.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.history.history import History
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.linear.tool_types import parts_of, prefix_of
from fedwear_common.models.model import Model
from fedwear_common.models.survey import SEEN, Survey
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.models.trainer import Predictor
from fedwear_common.signals.faults import Fault
from fedwear_common.signals.features import feature_names
from fedwear_common.task.task import Inputs

WEIGHTS = "level weights"
STRANGER_WEIGHT = 0.1
"""A level's weight is multiplied by this for a cut of a kind that it has not seen."""
LEAST_TOOLS = 0.25
"""A value of a category with fewer readings than this share of a typical tool's is as good as unseen."""


def blend_predictor(model: Model) -> Predictor:
    """Each level speaks by its weight for the tool's type."""
    inputs, parts = model.task.given_inputs, parts_of(model)
    levels = [_speaker(inputs, model.level(level)) for level in model.card.levels]

    def curve(history: History) -> Curve:
        weights = parts.get(prefix_of(inputs, history.tool) or "", model).arrays[WEIGHTS]
        curves, is_strange = zip(*(level(history) for level in levels), strict=True)
        shares = weights[:, None] * np.where(is_strange, STRANGER_WEIGHT, 1)
        shares /= shares.sum(axis=0)
        full, without_signals = np.sum(shares[:, None] * [[each.full, each.without_signals] for each in curves], axis=0)
        return Curve(full, without_signals)

    return curve


def heaviest_level(model: Model) -> Model:
    """Of a site's model, the level that has the most weight; any other model as it is."""
    if not model.card.levels:
        return model
    return model.level(model.card.levels[model.arrays[WEIGHTS].argmax()])


def _speaker(inputs: Inputs, level: Model) -> Callable[[History], tuple[Curve, Array]]:
    """A level's curve, and for each cut whether it is of a value of a category that the level has not seen."""
    own_inputs, predict = level.task.given_inputs, trainer_for(level.task).predictor(level)
    survey = Survey.from_arrays(level.arrays)
    is_glimpsed = (survey.categories > SEEN) & (survey.categories * survey.counts[0] < LEAST_TOOLS)

    def speak(history: History) -> tuple[Curve, Array]:
        own = survey.screen(narrowed(history, inputs, own_inputs))
        is_new = own.unlisted | survey.is_new_to(own.numbers, own.categories)
        return predict(own), is_new | (own.categories[:, is_glimpsed] == 1).any(axis=1)

    return speak


def narrowed(history: History, inputs: Inputs, wanted: Inputs) -> History:
    """A history under `inputs`, as it would be under the `wanted` ones. What it lacks is unknown."""
    if inputs == wanted:
        return history
    if inputs.age_unit != wanted.age_unit:
        history = _in_cuts(history)
    channels = [channel.name for channel in inputs.channels], [channel.name for channel in wanted.channels]
    categories = taken(history.categories, values_of(inputs), values_of(wanted))
    names = np.array([name for name, _ in values_of(wanted)], str)
    unlisted = np.zeros(len(history), bool)
    for category in wanted.categories:
        unlisted |= categories[:, names == category.name].sum(axis=1) == 0
    signals = np.full((len(history), len(wanted.channels), len(feature_names(wanted.band_edges_hz))), np.nan)
    if inputs.band_edges_hz == wanted.band_edges_hz:
        signals = taken(history.signals, *channels)
    return replace(
        history,
        numbers=taken(history.numbers, inputs.numbers, wanted.numbers),
        categories=categories,
        unlisted=unlisted,
        features=taken(history.features, inputs.features, wanted.features),
        signals=signals,
        faults=taken(history.faults, *channels, missing=Fault.ABSENT),
    )


def _in_cuts(history: History) -> History:
    """A history in minutes, with its age counted in cuts."""
    steps = history.running.steps(history.age, 0.0 if history.is_new else history.age[0] - history.durations[0])
    made = np.divide(steps, history.durations, out=np.ones(len(history)), where=history.durations > 0)
    age = history.running.total(made)
    return replace(history, age=age, age_is_known=history.is_new, durations=np.ones(len(history)))


def values_of(inputs: Inputs) -> list[tuple[str, str]]:
    """The category and the value of each one-hot column."""
    return [(category.name, value.casefold()) for category in inputs.categories for value in category.values]


def taken(table: Array, names: Sequence[object], wanted: Sequence[object], *, missing: float = np.nan) -> Array:
    """The columns of a table in the order of the `wanted` names.

    >>> taken(np.array([[1.0, 2.0]]), ["a", "b"], ["b", "c"]).tolist()
    [[2.0, nan]]
    """
    places = {name: place for place, name in enumerate(names)}
    padded = np.concatenate([table, np.full((len(table), 1, *table.shape[2:]), missing, table.dtype)], axis=1)
    return padded[:, [places.get(name, -1) for name in wanted]]
