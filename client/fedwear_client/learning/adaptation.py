"""What adapting any model to a site involves: rescaling its survey, and trying it on held-out tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedwear_common.arrays import Array, Arrays, thinned
from fedwear_common.history.history import History, root_of, wear_of
from fedwear_common.history.scale import Scale
from fedwear_common.models.estimate import FEWEST_TOOLS
from fedwear_common.models.model import Model
from fedwear_common.models.survey import RANGE_MARGIN, SEEN, Survey, survey
from fedwear_common.models.tracking.calibration import Calibration
from fedwear_common.signals.features import AMPLITUDES
from fedwear_common.task.task import Inputs, Task

MOST_VALIDATING = 64
SOURCE_TOOLS = 4
"""In the width of a site's intervals, the source's scatter counts like that of so many of its own tools."""


@dataclass(frozen=True)
class HeldOutCurve:
    """A model's roots of wear, for the cuts of a tool that it was not fitted to."""

    history: History
    roots: Array

    @property
    def error_um(self) -> float:
        """Summed over the readings."""
        return float(np.nansum(np.abs(wear_of(self.roots) - self.history.wear_um)))

    @property
    def mean_error(self) -> float:
        """Over the readings, in the root of wear, with its sign."""
        return float(np.nanmean(self.roots - root_of(self.history.wear_um)))

    @property
    def squared_error(self) -> float:
        """The mean over the readings, in the root of wear."""
        return float(np.nanmean((self.roots - root_of(self.history.wear_um)) ** 2))


HeldOutCurves = Mapping[str, HeldOutCurve]
"""By the name of the tool."""


@dataclass(frozen=True)
class Adaptation:
    """The adapted model, and how it did on the site's held-out tools, `before` and `after`."""

    model: Model
    before: HeldOutCurves
    after: HeldOutCurves


def mae_um(trials: HeldOutCurves) -> float:
    """The mean absolute error over all readings of these tools."""
    return sum(each.error_um for each in trials.values()) / sum(each.history.measured.sum() for each in trials.values())


def validating(tools: Sequence[History]) -> Sequence[History]:
    """The tools to hold out in turn. Where enough have readings, those that were only filled in do not count."""
    measured = [history for history in tools if history.tool.readings]
    chosen = measured if len(measured) >= FEWEST_TOOLS else tools
    return chosen[thinned(len(chosen), MOST_VALIDATING)]


def recalibrated(calibration: Calibration, before: HeldOutCurves, after: HeldOutCurves) -> Calibration:
    """With intervals that suit the site.

    A few tools that happen to fit well narrow nothing: intervals shrink only by what adapting gained on them.
    """
    prior = SOURCE_TOOLS * calibration.scatter**2
    old, new = (prior + sum(each.squared_error for each in curves.values()) for curves in (before, after))
    variance = max(new / (SOURCE_TOOLS + len(after)), calibration.scatter**2 * min(new / old, 1))
    return replace(calibration, scatter=float(np.sqrt(variance)))


def adapted(
    source: Adaptation, *, site: str, task: Task, surveyed: Survey, arrays: Arrays, added: Array | float = 0
) -> Adaptation:
    """The source's model with these arrays, recalibrated. `added` are the tools and readings that it had not seen."""
    trials = source.after
    calibration = recalibrated(Calibration.from_arrays(source.model.arrays), source.before, trials)
    surveyed = replace(surveyed, counts=surveyed.counts + added)
    card = surveyed.card(task, held_out_mae_um=round(mae_um(trials), 2) if trials else None)
    arrays = {**source.model.arrays, **arrays, **surveyed.to_arrays(), **calibration.to_arrays()}
    return replace(source, model=Model(card.model_copy(update={"adapted_to": site}), arrays))


def rescaled(source: Survey, inputs: Inputs, tools: Sequence[History], *, contributed: bool = False) -> Survey:
    """The survey under which the site's unscreened histories look to a model as its training data did.

    Where a site's usual value lies outside all that the model saw, its amplifier or unit is taken to differ, and the
    value is compared with the site's own usual one. A smaller difference is left to the site's correction, and so is
    any at a site that `contributed`, since the model learned from its values as they are.
    """
    own = Survey.of(inputs, survey(inputs, tools))
    source = replace(
        source,
        age=widened(source.age, own.age),
        numbers=widened(source.numbers, own.numbers),
        categories=np.maximum(source.categories, SEEN * (own.categories > 0)),
    )
    if contributed:
        return source
    gain = own.signals.median[:, :1] / source.signals.median[:, :1]
    is_amplitude = np.arange(source.signals.median.shape[1]) < len(AMPLITUDES)
    gain = np.where(_is_foreign(own.signals, source.signals)[:, :1] & is_amplitude, gain, 1.0)
    features = np.where(_is_foreign(own.features, source.features), own.features.to_array(), source.features.to_array())
    return replace(source, signals=Scale(*source.signals.to_array() * gain), features=Scale(*features))


def rescaled_alike(part: Survey, before: Survey, after: Survey) -> Survey:
    """A tool type's survey, under the gains that took the common one from `before` to `after`.

    A gain belongs to the site, so all of its tools tell it better than the few of one type, which may be none.
    """

    def scaled(own: Scale, old: Scale, new: Scale) -> Scale:
        by_ratio = (old.low > 0) & (new.low > 0)
        return Scale(*own.to_array() * np.divide(new.median, old.median, out=np.ones(by_ratio.shape), where=by_ratio))

    signals = scaled(part.signals, before.signals, after.signals)
    return replace(part, signals=signals, features=scaled(part.features, before.features, after.features))


def _is_foreign(own: Scale, source: Scale) -> Array:
    return source.beyond(own.median, margin=RANGE_MARGIN)


def widened(source: Scale, own: Scale) -> Scale:
    """With both ranges, short of a change in how values are compared: by ratio, or by difference."""
    is_lower = (own.low < source.low) & ((own.low > 0) == (source.low > 0))
    return replace(
        source,
        low=np.where(is_lower, own.low, source.low),
        high=np.where(own.high > source.high, own.high, source.high),
    )
