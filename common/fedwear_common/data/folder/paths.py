"""Finding the files that a table names, also where it was written on Windows."""

import os
import re
import unicodedata
from pathlib import Path

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:/|//")


class FileFinder:
    """Lists each folder once, however many files in it are asked for."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._listings: dict[str, tuple[set[str], dict[str, str]]] = {}

    def find(self, written: str) -> Path:
        """The file that is meant, or the path as written where there is none.

        Backslashes, letter case and spaces are forgiven. Of a path on another PC, the longest end that exists counts.
        """
        text = written.strip('"').replace("\\", "/")
        parts = [part for part in text.split("/") if part not in ("", ".")]
        is_absolute = bool(_WINDOWS_ROOT.match(text)) or text.startswith("/")
        if is_absolute and not text.startswith("//") and os.path.isfile(text):  # noqa: PTH113 (never raises)
            return Path(text).absolute()
        for first in range(len(parts) if is_absolute else 1):
            if found := self._walk(parts[first:]):
                return Path(found)
        return self._folder / text

    def _walk(self, parts: list[str]) -> str | None:
        path = str(self._folder)
        for part in parts:
            if path not in self._listings:
                names = sorted(os.listdir(path)) if os.path.isdir(path) and os.access(path, os.R_OK) else []  # noqa: PTH112, PTH208
                self._listings[path] = ({*names, ".."}, {_loosely(name): name for name in names})
            exact, loose = self._listings[path]
            name = part if part in exact else loose.get(_loosely(part))
            if name is None:
                return None
            path = f"{path}/{name}"
        return path


def _loosely(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
