"""Tools that exist only in a wear model. They give a wear law where the site has hardly any readings of its own."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.history.history import History, wear_of
from fedwear_common.models.estimate import Estimator

CUTS = 16
FEWEST_READINGS = 3


def synthetic_tools(estimator: Estimator, limit_um: float) -> list[History]:
    """A typical tool, and one for each condition varied alone, with the model's curves as their readings."""
    oldest = float(np.nan_to_num(estimator.survey.age.high, nan=CUTS))
    ages = oldest * (np.arange(1, CUTS + 1) / CUTS) ** 1.5  # closer at first, for conditions that wear fast
    if estimator.inputs.age_unit == "min":
        cuts = [Cut(number, age) for number, age in enumerate(ages.tolist(), start=1)]
    else:
        cuts = [Cut(int(number)) for number in np.unique(np.append(1, np.ceil(ages)))]
    tools = tuple(
        Tool(f"synthetic {index}", tuple(replace(cut, parameters=parameters) for cut in cuts))
        for index, parameters in enumerate(_variations(estimator))
    )

    def with_readings(history: History) -> History:
        wear_um = wear_of(estimator.predict(history).without_signals)
        is_learned = (wear_um <= estimator.survey.wear_um.high) | (np.arange(len(history)) < FEWEST_READINGS)
        return replace(history, wear_um=np.where(is_learned, wear_um, np.nan))

    return [*map(with_readings, estimator.histories(Site("synthetic", limit_um, tools)))]


def _variations(estimator: Estimator) -> Iterator[Mapping[str, float | str]]:
    inputs, numbers = estimator.inputs, estimator.survey.numbers
    yield {}
    for name, lower, upper in zip(inputs.numbers, numbers.lower.tolist(), numbers.upper.tolist(), strict=True):
        yield from ({name: value} for value in (lower, upper) if not np.isnan(value))
    for category in inputs.categories:
        yield from ({category.name: value} for value in category.values)
