"""What adapting any model to a site involves: rescaling its survey, and trying it on held-out tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedwear_common.arrays import Array, Arrays
from fedwear_common.history.history import History, root_of, wear_of
from fedwear_common.history.scale import Scale
from fedwear_common.models.model import Model
from fedwear_common.models.survey import Survey, survey
from fedwear_common.models.tracking.calibration import Calibration
from fedwear_common.signals.features import AMPLITUDES
from fedwear_common.task.task import Inputs, Task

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
    return sum(each.error_um for each in trials.values()) / sum(each.history.tool.readings for each in trials.values())


def adapted(
    source: Adaptation, *, site: str, task: Task, surveyed: Survey, arrays: Arrays, new: Sequence[History]
) -> Adaptation:
    """The source's model with these arrays, and with intervals that suit the site. `new` are tools it had not seen.

    A few tools that happen to fit well narrow nothing: intervals shrink only by what adapting gained on them.
    """
    calibration, trials = Calibration.from_arrays(source.model.arrays), source.after
    prior = SOURCE_TOOLS * calibration.scatter**2
    before, after = (prior + sum(each.squared_error for each in curves.values()) for curves in (source.before, trials))
    variance = max(after / (SOURCE_TOOLS + len(trials)), calibration.scatter**2 * min(after / before, 1))
    calibration = replace(calibration, scatter=float(np.sqrt(variance)))
    added = np.array([len(new), sum(history.tool.readings for history in new)])
    surveyed = replace(surveyed, counts=surveyed.counts + added)
    card = surveyed.card(task, held_out_mae_um=round(mae_um(trials), 2) if trials else None)
    arrays = {**source.model.arrays, **arrays, **surveyed.to_arrays(), **calibration.to_arrays()}
    return replace(source, model=Model(card.model_copy(update={"adapted_to": site}), arrays))


_SEEN = 1e-6
"""A share that makes a category familiar, and leaves its column centred as it was."""


def rescaled(source: Survey, inputs: Inputs, tools: Sequence[History]) -> Survey:
    """The survey under which the site's unscreened histories look to a model as its training data did.

    Where a site's usual value lies outside all that the model saw, its amplifier or unit is taken to differ, and the
    value is compared with the site's own usual one. A smaller difference is left to the site's correction.
    """
    own = Survey.of(inputs, survey(inputs, tools))
    gain = own.signals.median[:, :1] / source.signals.median[:, :1]
    is_amplitude = np.arange(source.signals.median.shape[1]) < len(AMPLITUDES)
    gain = np.where(_is_foreign(own.signals, source.signals)[:, :1] & is_amplitude, gain, 1.0)
    features = np.where(_is_foreign(own.features, source.features), own.features.to_array(), source.features.to_array())
    return replace(
        source,
        signals=Scale(*source.signals.to_array() * gain),
        features=Scale(*features),
        age=_widened(source.age, own.age),
        numbers=_widened(source.numbers, own.numbers),
        categories=np.maximum(source.categories, _SEEN * (own.categories > 0)),
    )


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
    return source.beyond(own.median, margin=0.0)


def _widened(source: Scale, own: Scale) -> Scale:
    """With both ranges, short of a change in how values are compared: by ratio, or by difference."""
    is_lower = (own.low < source.low) & ((own.low > 0) == (source.low > 0))
    return replace(
        source,
        low=np.where(is_lower, own.low, source.low),
        high=np.where(own.high > source.high, own.high, source.high),
    )
