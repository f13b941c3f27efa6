"""Tasks as TOML files, and the presets that come with fedwear."""

import tomllib
from importlib.resources import files
from pathlib import Path

import tomli_w
from pydantic import ValidationError

from fedwear_common.errors import Problem, UserError
from fedwear_common.task.task import Task

LARGEST_FILE_BYTES = 1_000_000
_PRESETS = files(__package__) / "presets"


def preset_names() -> list[str]:
    return sorted(entry.name.removesuffix(".toml") for entry in _PRESETS.iterdir() if entry.name.endswith(".toml"))


def load_task(source: Path | str) -> Task:
    """Read a task from a file, or from the preset of that name. Unless it names itself, it takes that name."""
    place, path = str(source), Path(source)
    if not path.is_file() and place not in preset_names():
        raise UserError(Problem(place, "no such task", f"Name a TOML file, or a preset: {', '.join(preset_names())}."))
    with (path if path.is_file() else _PRESETS / f"{place}.toml").open("rb") as file:
        content = file.read(LARGEST_FILE_BYTES + 1)
    if len(content) > LARGEST_FILE_BYTES:
        raise UserError(Problem(place, "over 1 MB, too large for a task", "Check that it is the right file."))
    try:
        return Task.model_validate({"name": path.stem} | tomllib.loads(content.decode("utf-8-sig")))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(Problem(place, f"not valid TOML in UTF-8 ({error})", "Correct it and save it so.")) from error
    except ValidationError as error:
        raise UserError(*problems_of(error, place)) from error


def problems_of(error: ValidationError, place: str) -> list[Problem]:
    return [
        Problem(
            ", ".join(filter(None, (place, ".".join(map(str, each["loc"]))))),
            "no such setting" if each["type"] == "extra_forbidden" else each["msg"].removeprefix("Value error, "),
            "docs/tasks.md lists the settings.",
        )
        for each in error.errors()
    ]


def task_toml(task: Task) -> str:
    return tomli_w.dumps(task.model_dump(mode="json", exclude_none=True))
