"""A tool's life as arrays in the terms of a task, a row per cut. No row depends on a later one."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.errors import Problem
from fedwear_common.progress import Progress, silent
from fedwear_common.signals.inspection import own_signals
from fedwear_common.signals.summary import Reader
from fedwear_common.task.inputs import Inputs
from fedwear_common.task.task import Task


@dataclass(frozen=True)
class History:
    """What is not known is NaN."""

    tool: Tool
    age: Array  # (cuts,), after the cut, in the task's unit; since monitoring began unless `age_is_known`
    age_is_known: bool
    wear_um: Array  # (cuts,)
    numbers: Array  # (cuts, numbers)
    categories: Array  # (cuts, values of all categories), one-hot
    unlisted: Array  # (cuts,), whether it has a category's value that the task does not list
    features: Array  # (cuts, the site's own features)
    signals: Array  # (cuts, channels, features)
    faults: Array  # (cuts, channels)
    unreadable: dict[int, tuple[Problem, ...]]

    @property
    def is_new(self) -> bool:
        return self.tool.prior_time_min == 0

    @property
    def measured(self) -> Array:
        return ~np.isnan(self.wear_um)


def histories(task: Task, site: Site, progress: Progress = silent) -> list[History]:
    """The history of each tool that has cuts."""
    inputs = task.given_inputs
    cuts = [cut for _, cut in site.cuts()]
    reader = Reader.of(inputs, air_cut_removal=task.signals.air_cut_removal)
    summaries = reader.summarise([cut.recording if task.reads_signals else None for cut in cuts], progress)
    untimed = [cut.recording if cut.cutting_time_min is None and inputs.age_unit == "min" else None for cut in cuts]
    durations_s = Reader.of(own_signals(site), air_cut_removal=True).summarise(untimed, progress).duration_s

    tools = [tool for tool in site.tools if tool.cuts]
    bounds = pairwise(accumulate((len(tool.cuts) for tool in tools), initial=0))
    result = []
    for tool, (start, stop) in zip(tools, bounds, strict=True):
        numbers, categories, unlisted = _conditions(tool, inputs)
        in_minutes = inputs.age_unit == "min"
        result.append(
            History(
                tool=tool,
                age=_minutes(tool, durations_s[start:stop] / 60) if in_minutes else _cuts_made(tool),
                age_is_known=tool.prior_time_min is not None if in_minutes else tool.prior_time_min == 0,
                wear_um=np.array([cut.wear_um for cut in tool.cuts], dtype=float),
                numbers=numbers,
                categories=categories,
                unlisted=unlisted,
                features=np.array([[cut.features.get(name) for name in inputs.features] for cut in tool.cuts], float),
                signals=summaries.features[start:stop],
                faults=summaries.faults[start:stop],
                unreadable={
                    i - start: summaries.unreadable[i] for i in range(start, stop) if i in summaries.unreadable
                },
            )
        )
    return result


def training_histories(task: Task, site: Site, progress: Progress = silent) -> list[History]:
    """Those that a model may learn from: tools with a reading, outside the test split."""
    return histories(task, site.with_tools(t for t in site.tools if t.readings and t.split != "test"), progress)


def conditions(tool: Tool, cut: Cut) -> dict[str, float | str]:
    """What is known of a cut before it runs: its parameters, its machine, and the kind of tool."""
    facts: dict[str, float | str | None] = {
        "machine": cut.machine,
        "tool_type": tool.tool_type,
        "diameter_mm": tool.diameter_mm,
        "corner_radius_mm": tool.corner_radius_mm,
        "teeth": tool.teeth,
    }
    return {name: value for name, value in facts.items() if value is not None} | dict(cut.parameters)


def spelled_as(inputs: Inputs, given: dict[str, float | str]) -> dict[str, float | str]:
    """The conditions, with `STEEL` as the task's `steel`."""
    spelled = dict(given)
    for category in inputs.categories:
        if isinstance(own := given.get(category.name), str) and own not in category.values:
            spelled[category.name] = next((each for each in category.values if each.casefold() == own.casefold()), own)
    return spelled


def _cuts_made(tool: Tool) -> Array:
    numbers = np.array([cut.number for cut in tool.cuts], dtype=float)
    return numbers - numbers[0] + 1


def _minutes(tool: Tool, durations_min: Array) -> Array:
    """Logged times where there are any; elsewhere the recording's duration, or else the pace of the cuts before."""
    prior = tool.prior_time_min or 0.0
    logged = next((cut.cutting_time_min for cut in tool.cuts if cut.cutting_time_min is not None), None)
    # A log that starts below the prior time cannot include it, and so counts from the start of monitoring.
    shift = prior if logged is not None and logged <= prior else 0.0
    ages, age, pace = [], prior, 0.0
    for cut, steps, duration in zip(tool.cuts, np.diff(_cuts_made(tool), prepend=0), durations_min, strict=True):
        if steps and cut.cutting_time_min is not None:
            pace = max(cut.cutting_time_min + shift - age, 0.0) / steps
        elif steps and not np.isnan(duration):
            pace = duration / steps
        age += pace * steps
        ages.append(age)
    return np.array(ages)


def _conditions(tool: Tool, inputs: Inputs) -> tuple[Array, Array, Array]:
    numbers, categories, unlisted = [], [], []
    for cut in tool.cuts:
        given = spelled_as(inputs, conditions(tool, cut))
        numbers.append([None if isinstance(value := given.get(name), str) else value for name in inputs.numbers])
        categories.append(
            [
                given[each.name] == value if each.name in given else None
                for each in inputs.categories
                for value in each.values
            ]
        )
        unlisted.append(any(each.name in given and given[each.name] not in each.values for each in inputs.categories))
    return np.array(numbers, dtype=float), np.array(categories, dtype=float), np.array(unlisted)
