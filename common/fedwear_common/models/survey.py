"""The first exchange of every model: histograms, whose sum gives the scaling and the training range."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from fedwear_common.arrays import Array, Arrays, Shapes, add_up, prefixed, under
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import History, root_of
from fedwear_common.history.scale import Bins, Scale
from fedwear_common.models.model import Card
from fedwear_common.signals.faults import LEVEL_TOLERANCE, Fault, against_usual, is_sound
from fedwear_common.signals.features import feature_names
from fedwear_common.task.task import Inputs, Task

VALUES = Bins(-12, 12, per_decade=48, signed=True)
AMOUNTS = Bins(-3, 7, per_decade=48)
LEVELS = Bins(-12, 12, per_decade=24)
CHANGES = Bins(-3, 1, per_decade=12)

RANGE_MARGIN = 0.1
SEEN = 1e-6
"""A share that makes a category familiar, and leaves its column centred as it was."""
RESCALED = 3
"""A level this many times beyond the training range comes from another gain or unit, not from wear."""


@dataclass(frozen=True)
class Survey:
    """What is usual in the training data."""

    wear_um: Scale
    age: Scale
    numbers: Scale
    features: Scale
    signals: Scale
    growth: Array  # (channels, features): the usual size of the logarithm of growth
    categories: Array  # each value's share of its category
    counts: Array  # tools and readings; NaN where noise hides them

    @classmethod
    def of(cls, inputs: Inputs, total: Arrays) -> "Survey":
        """From the sum of all sites' histograms."""
        check_counts(total["counts"])
        return cls(
            wear_um=Scale.of_counts(AMOUNTS, total["wear"]),
            age=Scale.of_counts(AMOUNTS, total["age"]),
            numbers=Scale.of_counts(VALUES, total["numbers"]),
            features=Scale.of_counts(VALUES, total["features"]),
            signals=Scale.of_counts(LEVELS, _without_faulty_levels(total["signals"])),
            growth=CHANGES.quantile(total["growth"], 2 / 3),
            categories=category_shares(inputs, total["categories"]),
            counts=total["counts"].round(),
        )

    def to_arrays(self) -> dict[str, Array]:
        """As a request or a model holds it."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: part.to_array() if isinstance(part, Scale) else part for name, part in parts.items()}
        # Messages and models hold finite values only, so what nobody had is marked by a flag.
        flagged = {name: np.stack([np.nan_to_num(array), np.isnan(array)]) for name, array in arrays.items()}
        return prefixed("survey/", flagged)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Survey":
        """The inverse of `to_arrays`."""
        stored = {name: np.where(unknown, np.nan, known) for name, (known, unknown) in under("survey/", arrays).items()}
        return cls(
            wear_um=Scale(*stored["wear_um"]),
            age=Scale(*stored["age"]),
            numbers=Scale(*stored["numbers"]),
            features=Scale(*stored["features"]),
            signals=Scale(*stored["signals"]),
            growth=stored["growth"],
            categories=stored["categories"],
            counts=stored["counts"],
        )

    @cached_property
    def typical_root(self) -> float:
        """The root of the median reading."""
        return float(root_of(self.wear_um.median))

    @cached_property
    def typical_age(self) -> float:
        """The median age of the cuts with a reading."""
        return max(float(np.nan_to_num(self.age.median, nan=1.0)), 1e-3)

    def relative_age(self, history: History) -> Array:
        """Over the typical age. A tool of unknown age is taken to have had that age when monitoring began."""
        return history.age / self.typical_age + (0.0 if history.age_is_known else 1.0)

    def conditions(self, numbers: Array, categories: Array) -> Array:
        """Measured from the typical cut, and NaN where unknown. Positive quantities become logarithms."""
        return np.hstack([self.numbers.distance(numbers), categories - self.categories])

    def screen(self, history: History) -> History:
        """The history as this model sees it: with its conditions, and without channels far from their usual level."""
        levels = history.signals[:, :, 0]
        faults = against_usual(history.faults, levels, self.signals.median[:, 0])
        rescaled = (levels < self.signals.low[:, 0] / RESCALED) | (levels > self.signals.high[:, 0] * RESCALED)
        faults = np.where(is_sound(faults) & rescaled, Fault.RESCALED, faults)
        signals = np.where(is_sound(faults)[..., None], history.signals, np.nan)
        return self.centre(replace(history, faults=faults, signals=signals))

    def centre(self, history: History) -> History:
        """The history with its conditions measured from this survey's typical cut."""
        return replace(history, conditions=np.nan_to_num(self.conditions(history.numbers, history.categories)))

    def is_new_to(self, numbers: Array, categories: Array) -> Array:
        """For each row of conditions, whether one of them lies outside the training data."""
        is_unseen = (categories == 1) & (self.categories < 1e-9)
        return is_unseen.any(axis=1) | self.numbers.beyond(numbers, margin=RANGE_MARGIN).any(axis=1)

    def unfamiliar(self, history: History) -> Array:
        """(cuts,): whether a condition, tool type, age or sensor scale lies outside the training data."""
        return (
            history.unlisted
            | self.is_new_to(history.numbers, history.categories)
            | (history.faults == Fault.RESCALED).any(axis=1)
            | (history.age > self.age.high * (1 + RANGE_MARGIN))
            | (not history.age_is_known)
        )

    def card(self, task: Task, *, held_out_mae_um: float | None, convergence_um: tuple[float, ...] = ()) -> Card:
        """The card of a model trained on the surveyed data."""
        inputs = task.given_inputs
        names = ("wear_um", f"age_{inputs.age_unit}", *inputs.numbers)
        lows = (0.0, 0.0, *self.numbers.low)
        highs = (self.wear_um.high, self.age.high, *self.numbers.high)
        tools, readings = (None if np.isnan(count) else int(count) for count in self.counts)
        return Card(
            task=task,
            tools=tools,
            readings=readings,
            held_out_mae_um=held_out_mae_um,
            convergence_um=convergence_um,
            training_range={
                name: (float(f"{low:.3g}"), float(f"{high:.3g}"))
                for name, low, high in zip(names, lows, highs, strict=True)
                if not np.isnan(high)
            },
        )


def survey_shapes(inputs: Inputs) -> Shapes:
    """The histograms that a site contributes."""
    signals = (len(inputs.channels), len(feature_names(inputs.band_edges_hz)))
    return {
        "counts": (2,),
        "wear": (len(AMOUNTS),),
        "age": (len(AMOUNTS),),
        "numbers": (len(inputs.numbers), len(VALUES)),
        "features": (len(inputs.features), len(VALUES)),
        "signals": (*signals, len(LEVELS)),
        "growth": (*signals, len(CHANGES)),
        "categories": (sum(len(each.values) for each in inputs.categories),),
    }


def survey(inputs: Inputs, histories: Sequence[History]) -> Arrays:
    """A site's histograms, over its cuts with a reading."""
    return add_up(survey_shapes(inputs), map(_count, histories))


def check_counts(counts: Array) -> None:
    """Raise a UserError if these counts of tools and readings leave nothing to learn from."""
    if counts[0] < 0.5:
        remedy = "Enter the flank wear of some cuts in the column wear_um, or the end_reason of tools that were worn."
        raise UserError(Problem("training data", "there is no reading to learn from, and no worn tool", remedy))


def category_shares(inputs: Inputs, counts: Array) -> Array:
    """Each value's share of its category, from the counts of all values."""
    groups = np.repeat(np.arange(len(inputs.categories)), [len(each.values) for each in inputs.categories])
    return counts / np.maximum(np.bincount(groups, counts)[groups], 1)


def growth_counts(history: History) -> Array:
    """Histograms of how far a new tool's signals had moved at its readings."""
    growth = np.abs(history.running.since_first(np.log(history.signals)))
    plausible = history.is_new & (growth[:, :, :1] < np.log(LEVEL_TOLERANCE))
    return CHANGES.count(np.where(plausible, growth, np.nan)[history.measured])


def _count(history: History) -> Arrays:
    measured = history.measured
    return {
        "counts": np.array([1.0, history.tool.readings]),
        "wear": AMOUNTS.count(history.wear_um),
        "age": AMOUNTS.count(history.age[measured & history.age_is_known]),
        "numbers": VALUES.count(history.numbers[measured]),
        "features": VALUES.count(history.features[measured]),
        "signals": LEVELS.count(history.signals[measured]),
        "growth": growth_counts(history),
        "categories": np.nansum(history.categories[measured], axis=0),
    }


def _without_faulty_levels(counts: Array) -> Array:
    """Drop what lies too far from the median to be sound: sites could not know of it when they counted."""
    ratio = LEVELS.edges[:-1] / LEVELS.quantile(counts, 1 / 2)[..., None]
    return np.where((ratio > 1 / LEVEL_TOLERANCE) & (ratio < LEVEL_TOLERANCE), counts, 0.0)
