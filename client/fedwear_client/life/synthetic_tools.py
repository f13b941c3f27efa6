"""Tools that exist only in a wear model. They give a wear curve to a site that has hardly any readings of its own."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fedwear_client.life.record import Record, Spectra, records_of
from fedwear_client.machining.evidence import Evidence
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.history.wear_scale import wear_of
from fedwear_common.models.estimate import Estimator
from fedwear_common.progress import silent

CUTS = 16
FEWEST_READINGS = 3


def synthetic_tools(estimator: Estimator, limit_um: float) -> list[Record]:
    """A typical tool, and one for each condition varied alone, with the model's curves as their readings."""
    survey, in_minutes = estimator.survey, estimator.model.task.given_inputs.age_unit == "min"
    oldest = float(np.nan_to_num(survey.age.high, nan=CUTS))
    ages = oldest * (np.arange(1, CUTS + 1) / CUTS) ** 1.5  # closer at first, for conditions that wear fast
    numbers = range(1, CUTS + 1) if in_minutes else np.unique(np.append(1, np.ceil(ages))).astype(int).tolist()
    tools = [
        Tool(
            f"imagined {index}",
            tuple(
                Cut(number, age if in_minutes else None, parameters=parameters)
                for number, age in zip(numbers, [*ages.tolist(), oldest], strict=False)
            ),
        )
        for index, parameters in enumerate(_variations(estimator))
    ]
    site, records = Site("imagined", limit_um, tuple(tools)), []
    evidence = {(tool.name, cut.number): Evidence() for tool, cut in site.cuts()}
    for record in records_of(site, evidence, [estimator], Spectra(), silent):
        wear_um = wear_of(estimator.predict(record.history).blind)
        is_learned = (wear_um <= survey.wear_um.high) | (np.arange(len(wear_um)) < FEWEST_READINGS)
        records.append(
            replace(record, histories=(replace(record.history, wear_um=np.where(is_learned, wear_um, np.nan)),))
        )
    return records


def _variations(estimator: Estimator) -> Iterator[Mapping[str, float | str]]:
    inputs, numbers = estimator.model.task.given_inputs, estimator.survey.numbers
    yield {}
    for name, lower, upper in zip(inputs.numbers, numbers.lower.tolist(), numbers.upper.tolist(), strict=True):
        yield from ({name: value} for value in (lower, upper) if not np.isnan(value))
    for category in inputs.categories:
        yield from ({category.name: value} for value in category.values)
