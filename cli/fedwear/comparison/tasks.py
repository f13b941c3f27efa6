"""How two tasks differ, under the keys of a task file."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from fedwear_common.data.names import listing
from fedwear_common.task.task import Task


def differing_settings(first: Task, second: Task) -> list[str]:
    """Each setting with its two values. The seed is left out, since it belongs to the run.

    So are the inputs where a task leaves them to the dataset: results record those only in some kinds of run.

    >>> differing_settings(Task(), Task(model="force-mlp", seed=1).with_noise(3))[:2]
    ['model: "features" and "force-mlp"', 'privacy.noise.epsilon: not set and 3']
    """
    ignored = {"seed"} if first.inputs and second.inputs else {"seed", "inputs"}
    own, other = (dict(_by_key(task.model_dump(mode="json", exclude=ignored))) for task in (first, second))
    differing = (key for key in own | other if own.get(key) != other.get(key))
    return [f"{key}: {_in_words(own.get(key), other.get(key))}" for key in differing]


def _by_key(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _by_key(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _in_words(first: object, second: object) -> str:
    """Lists of inputs may be long, so only the members that one of them lacks are named."""
    if isinstance(first, list) and isinstance(second, list):
        extras = {
            "first": [each for each in first if each not in second],
            "second": [each for each in second if each not in first],
        }
        parts = [f"only the {run} has {listing(map(_written, own))}" for run, own in extras.items() if own]
        if parts:
            return ", and ".join(parts)
    return f"{_written(first)} and {_written(second)}"


def _written(value: object) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False).removesuffix(".0")
