"""Noticing that a recording in the site folder was overwritten. The service's own copies never change."""

import os
from dataclasses import dataclass
from pathlib import Path

from fedwear_common.cache import cache_key
from fedwear_common.data.site import Tool


@dataclass(frozen=True, eq=False)
class RecordingStamps:
    """The `cache_key` that each recording of a site folder's tool had before it was read."""

    tool: Tool | None
    keys: dict[Path, str]

    @classmethod
    def of(cls, tool: Tool | None) -> "RecordingStamps":
        """As the files are now. None stands for a tool that the site folder does not have."""
        paths = {cut.recording.path for cut in tool.cuts if cut.recording} if tool else ()
        return cls(tool, {path: cache_key(path) for path in paths})

    def are_outdated(self) -> bool:
        """Whether a file has changed since. What was read of one that is missing still holds: its share may be away."""
        changed = (path for path, key in self.keys.items() if cache_key(path) != key)
        return any(map(os.path.isfile, changed))  # `Path.is_file` raises where a share's host is down
