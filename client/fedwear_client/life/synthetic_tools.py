"""Tools that exist only in a wear model. They give a wear law where the site has hardly any readings of its own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fedwear_client.life.automl.ensemble import Ensemble
from fedwear_client.life.learned import Learned
from fedwear_client.life.validation import Blend
from fedwear_client.machining.parameters import role_of
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.history.history import History
from fedwear_common.history.wear_scale import wear_of
from fedwear_common.models.estimate import Estimator
from fedwear_common.models.life.fit import LawFit, fit_law
from fedwear_common.models.life.future import UsualWork
from fedwear_common.models.life.law import JobEffect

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


def law_of(estimator: Estimator, histories: Sequence[History]) -> LawFit:
    """The wear law of these tools, over the wear model's conditions."""
    return fit_law(estimator.survey, histories, [role_of(name) for name in estimator.inputs.numbers])


def learned_from(estimator: Estimator) -> Learned:
    """All that forecasting needs, from a wear model alone. Nothing of it is validated, so intervals are assumed."""
    tools = synthetic_tools(estimator, float(estimator.survey.wear_um.high))
    law = law_of(estimator, tools).law
    usual_work, jobs = UsualWork.as_latest(len(law.exponents)), JobEffect.learn(law, [])
    return Learned(Ensemble.of_first(tools), estimator.calibration, usual_work, law, jobs, None, Blend.assumed(tools))


def _variations(estimator: Estimator) -> Iterator[Mapping[str, float | str]]:
    inputs, numbers = estimator.inputs, estimator.survey.numbers
    yield {}
    for name, lower, upper in zip(inputs.numbers, numbers.lower.tolist(), numbers.upper.tolist(), strict=True):
        yield from ({name: value} for value in (lower, upper) if not np.isnan(value))
    for category in inputs.categories:
        yield from ({category.name: value} for value in category.values)
