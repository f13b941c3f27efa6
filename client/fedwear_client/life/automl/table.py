"""A tool as one table, whose columns fall in the paper's three groups of features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.history.history import History
from fedwear_common.models.columns import columns
from fedwear_common.models.survey import Survey
from fedwear_common.task.task import Inputs

FeatureGroup = Literal["cumulative", "parameter", "instantaneous"]

_CUMULATIVE = ("root of age", "age", "log of age", "exposure")
_PARAMETER = ("conditions", "changes")


@dataclass(frozen=True)
class Typical:
    """The medians, over the training cuts, of what a survey does not cover. NaN where no cut had it."""

    volume_cm3: Array
    removal_rate: Array

    @classmethod
    def of(cls, histories: Sequence[History]) -> "Typical":
        """Over all cuts of these tools."""
        volumes, rates = [each.volume_cm3 for each in histories], [each.removal_rate for each in histories]
        return cls(known_median(np.concatenate(volumes)), known_median(np.concatenate(rates)))


def blocks_of(inputs: Inputs, survey: Survey, typical: Typical, history: History) -> dict[str, Array]:
    """Named blocks of (cuts, width); NaN where a signal is missing."""
    blocks: dict[str, Array] = dict(columns(inputs, survey, history).items())
    del blocks["constant"]
    blocks["spectra"] = history.spectra.reshape(len(history.spectra), -1)
    if typical.volume_cm3 > 0:
        rate = np.nan_to_num(history.removal_rate / typical.removal_rate, nan=1.0)
        volume = history.volume_cm3 / typical.volume_cm3
        volume = np.where(np.isnan(volume), rate * survey.relative_age(history), volume)
        blocks["volume"] = np.column_stack([np.sqrt(volume), volume, rate])
    return blocks


def group_of(block: str) -> FeatureGroup:
    """The paper's group of a block of columns."""
    if block in (*_CUMULATIVE, "volume"):
        return "cumulative"
    return "parameter" if block in _PARAMETER else "instantaneous"


def known_median(values: Array) -> Array:
    """Along the first axis; NaN where nothing is known."""
    return np.ma.filled(np.ma.median(np.ma.masked_invalid(values), axis=0), np.nan).astype(float)
