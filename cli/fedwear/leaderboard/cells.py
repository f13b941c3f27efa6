"""The finished parts of a leaderboard, from which an interrupted or extended run goes on.

A cell is one entrant's result on one dataset under one partition. Its file is named by a digest of all that it rests
on, so a cell that rests on anything else is never found. Each file appears whole or not at all.
"""

import hashlib
import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from fedwear_common.storage import write_atomically

Value = TypeVar("Value")

FOLDER = "cells"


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


def _digest(basis: object) -> str:
    """Half of a SHA-256, since Windows limits the length of a path."""
    return hashlib.sha256(json.dumps(to_jsonable_python(basis), sort_keys=True).encode()).hexdigest()[:32]
