"""The finished parts of a leaderboard, from which an interrupted or extended run goes on.

A cell is one entrant's result on one dataset under one partition. Its file is named by a digest of all that it rests
on, so a cell that rests on anything else is never found. Each file appears whole or not at all.
"""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from fedwear.benchmark.run import LIBRARIES
from fedwear.evaluation.evidence import versions
from fedwear_common.models import optimisers
from fedwear_common.outputs import sha256_of
from fedwear_common.storage import write_atomically
from fedwear_common.task import known_models
from fedwear_common.task.task import Task

Value = TypeVar("Value")

FOLDER = "cells"
_OWN_PACKAGES = ("fedwear", "fedwear_client", "fedwear_common", "fedwear_server")


@dataclass(frozen=True)
class CellStore:
    """Values in a folder, each under the digest of what it rests on. Without a folder, nothing is kept."""

    folder: Path | None

    def remembered(self, basis: object, kind: type[Value], make: Callable[["CellStore"], Value]) -> tuple[Value, bool]:
        """The value, and whether it was on record. `make` gets a store for its own steps, which goes when it ends."""
        if self.folder is None:
            return make(self), False
        key = _digest(basis)
        path, steps, adapter = self.folder / f"{key}.json", self.folder / key, TypeAdapter(kind)
        try:
            value, was_kept = adapter.validate_json(path.read_bytes()), True
        except (FileNotFoundError, ValidationError):
            value, was_kept = make(CellStore(steps)), False
            write_atomically(path, adapter.dump_json(value))
        with suppress(FileNotFoundError):
            shutil.rmtree(steps)
        return value, was_kept


def software(tasks: Iterable[Task] = ()) -> dict[str, str]:
    """The versions of fedwear, of its libraries, and of the packages that these tasks' plug-ins come from."""
    distributions = [each.dist.name for task in tasks for each in _plug_ins(task) if each.dist]
    return versions([*LIBRARIES, "opacus", "pandas", *distributions])


def code_digest(task: Task | None = None) -> str:
    """That of fedwear's source or, given a task, of its plug-ins' source. An edit leaves a version as it was."""
    packages = _OWN_PACKAGES if task is None else [each.module.partition(".")[0] for each in _plug_ins(task)]
    return _digest([sha256_of(path) for package in packages for path in _source_files(package)])


def _plug_ins(task: Task) -> list[EntryPoint]:
    model = entry_points(group=known_models.GROUP, name=task.model)
    return [*model, *entry_points(group=optimisers.GROUP, name=task.strategy.optimiser)]


def _source_files(package: str) -> list[Path]:
    spec = find_spec(package)
    if spec and spec.submodule_search_locations:
        return sorted(path for folder in spec.submodule_search_locations for path in Path(folder).rglob("*.py"))
    return [Path(spec.origin)] if spec and spec.origin and Path(spec.origin).is_file() else []


def _digest(basis: object) -> str:
    """Half of a SHA-256, since Windows limits the length of a path."""
    return hashlib.sha256(json.dumps(to_jsonable_python(basis), sort_keys=True).encode()).hexdigest()[:32]
