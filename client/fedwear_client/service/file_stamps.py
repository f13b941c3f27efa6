"""Noticing that a cut's file in the site folder was overwritten. The service's own copies never change."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fedwear_common.cache import cache_key
from fedwear_common.data.site import Tool


@dataclass(frozen=True, eq=False)
class FileStamps:
    """The `cache_key` that each recording, photo and NC program of a site folder's tool had before it was read."""

    tool: Tool | None
    keys: dict[Path, str]

    @classmethod
    def of(cls, tool: Tool | None) -> "FileStamps":
        """As the files are now. None stands for a tool that the site folder does not have."""
        paths = set(_files_of(tool)) if tool else ()
        return cls(tool, {path: cache_key(path) for path in paths})

    def are_outdated(self) -> bool:
        """Whether a file has changed since. What was read of one that is missing still holds: its share may be away."""
        changed = (path for path, key in self.keys.items() if cache_key(path) != key)
        return any(map(os.path.isfile, changed))  # `Path.is_file` raises where a share's host is down


def _files_of(tool: Tool) -> Iterator[Path]:
    for cut in tool.cuts:
        if cut.recording:
            yield cut.recording.path
        yield from filter(None, (cut.photo, cut.program))
