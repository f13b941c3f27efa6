"""Tasks as TOML: a user's file, or one of the presets that come with fedwear."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import IN_FULL, key_and_cause
from fedwear_common.task.task import Task

LARGEST_FILE_BYTES = 1_000_000
_PRESETS = files(__package__) / "presets"


def preset_names() -> list[str]:
    """The names of the tasks that come with fedwear."""
    return sorted(entry.name.removesuffix(".toml") for entry in _PRESETS.iterdir() if entry.name.endswith(".toml"))


def load_task(source: Path | str) -> Task:
    """Read a task from a file, or from the preset of that name. Unless it names itself, it takes that name."""
    place, path = str(source), Path(source)
    found = path if path.is_file() else _PRESETS / f"{place}.toml"
    if not path.is_file() and place not in preset_names():
        raise UserError(Problem(place, "no such task", f"Name a TOML file, or a preset: {', '.join(preset_names())}."))
    with found.open("rb") as file:
        content = file.read(LARGEST_FILE_BYTES + 1)
    if len(content) > LARGEST_FILE_BYTES:
        raise UserError(Problem(place, "over 1 MB, too large for a task", "Check that it is the right file."))
    try:
        return Task.model_validate({"name": path.stem} | tomllib.loads(content.decode("utf-8-sig")))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(Problem(place, f"not valid TOML in UTF-8 ({error})", "Correct it and save it so.")) from error
    except ValidationError as error:
        raise UserError(*(_problem(place, each) for each in error.errors())) from error


def _problem(place: str, error: Mapping[str, Any]) -> Problem:
    key, cause = key_and_cause(error)
    remedy = "docs/tasks.md lists the settings."
    if error["type"] == "extra_forbidden":
        cause = "no such setting"
        if key.startswith("strategy."):
            remedy = f"An optimiser's own settings go under [strategy.settings]. {remedy}"
    return Problem(", ".join(filter(None, (place, key))), cause, remedy)


def task_toml(task: Task) -> str:
    """The text of a file that loads as this task."""
    return tomli_w.dumps(task.model_dump(mode="json", exclude_none=True, context=IN_FULL))
