"""What a long run has finished so far, so that the same command goes on from there."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, ValidationError

from fedwear.benchmark.attempt import Attempt
from fedwear_common.storage import write_atomically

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
        if self._folder is None:
            return list(make())
        path = self._folder / (hashlib.sha256(repr((self._basis, key)).encode()).hexdigest() + _ENDING)
        with suppress(FileNotFoundError, ValidationError):
            return _ATTEMPTS.validate_json(path.read_bytes())
        attempts = list(make())
        write_atomically(path, _ATTEMPTS.dump_json(attempts))
        return attempts

    def discard(self) -> None:
        if self._folder:
            for path in self._folder.glob(f"*{_ENDING}"):
                path.unlink()
            with suppress(OSError):  # it was never made, or holds the user's own files
                self._folder.rmdir()
