"""A model's survey, brought to another site: its sensors' gains, and the conditions that it now learns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.history.history import History
from fedwear_common.history.scale import Scale
from fedwear_common.models.survey import Survey, survey
from fedwear_common.signals.features import AMPLITUDES
from fedwear_common.task.inputs import Inputs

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
