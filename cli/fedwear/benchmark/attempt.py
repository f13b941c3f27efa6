"""What a method hands in for one fold, and the journal from which an interrupted run goes on."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from pydantic import ConfigDict, TypeAdapter, ValidationError

from fedwear_common.errors import Problem
from fedwear_common.storage import write_atomically

NO_MODEL = "no-model"
"""The status of a cut whose site had no other tool to learn from."""


class Guess(NamedTuple):
    """A model's estimate for a cut, or a rule's."""

    tool: str
    cut: int
    wear_um: float
    low_um: float
    high_um: float
    status: str = "ok"


class Traffic(NamedTuple):
    """What one federated run cost, over all sites."""

    exchanges: int
    bytes_from_sites: int
    bytes_to_sites: int


@dataclass(frozen=True)
class Attempt:
    """One model's or rule's estimates for a fold, with what its training cost.

    `site` names whose model it is, where a method has several for the same cuts.
    """

    guesses: Sequence[Guess]
    site: str | None = None
    convergence_um: tuple[float, ...] = ()
    traffic: Traffic | None = None
    problems: Sequence[Problem] = ()


FOLDER = "unfinished"
_ENDING = ".attempts-1.json"
_ATTEMPTS = TypeAdapter(list[Attempt], config=ConfigDict(ser_json_inf_nan="constants"))


class Journal:
    """Kept in a report's folder until the report is written. Without a folder, nothing is kept.

    `basis` is what all the attempts rest on, such as the data's digest. Its reprs, and those of keys, must be stable.
    """

    def __init__(self, out: Path | None, *basis: object) -> None:
        self._folder, self._basis = out and out / FOLDER, (version("fedwear"), basis)

    def attempts(self, key: object, make: Callable[[], Iterable[Attempt]]) -> list[Attempt]:
        """Those that are on record under this key, or else new ones, which go on record."""
        if self._folder is None:
            return list(make())
        path = self._folder / (hashlib.sha256(repr((self._basis, key)).encode()).hexdigest() + _ENDING)
        with suppress(FileNotFoundError, ValidationError):
            return _ATTEMPTS.validate_json(path.read_bytes())
        attempts = list(make())
        write_atomically(path, _ATTEMPTS.dump_json(attempts))
        return attempts

    def discard(self) -> None:
        """Forget the run, once its results are saved."""
        if self._folder:
            for path in self._folder.glob(f"*{_ENDING}"):
                path.unlink()
            with suppress(OSError):  # it was never made, or holds the user's own files
                self._folder.rmdir()
