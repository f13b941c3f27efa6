"""Child processes that cannot outlive their supervisor."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

# The shell leaves a watcher in the child's process group, reading a pipe that only the supervisor holds open. However
# the supervisor ends, the pipe closes and the watcher kills the group, grandchildren included.
LIFELINE = 'exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'

GRACE_S = 3.0


class Child:
    """A running program, in a process group of its own."""

    def __init__(self, command: Sequence[str | Path | int], environment: Mapping[str, str] | None = None) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", LIFELINE, "sh", *map(str, command)],
            stdin=subprocess.PIPE,
            env={**os.environ, **(environment or {})},
            start_new_session=True,
        )

    @property
    def exit_code(self) -> int | None:
        """None while it runs; negative where a signal ended it."""
        return self._process.poll()

    def send(self, request: signal.Signals) -> None:
        self._process.send_signal(request)

    def close(self) -> None:
        """Ask it to end, then kill what is left of its group."""
        assert self._process.stdin is not None
        if self._process.stdin.closed:
            return
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE_S)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)  # the watcher keeps the group's id from being reused
        self._process.stdin.close()
        self._process.wait()


def python(module: str, *arguments: str | Path | int) -> list[str]:
    """The command that runs an installed module. With -P, no file in the working folder can stand in for it."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def flower_environment(folder: Path) -> dict[str, str]:
    """Keeps Flower from calling home, and its files inside `folder`."""
    return {
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_HOME": str(folder / "flower"),
        "FLWR_LOG_LEVEL": "ERROR",
        "FLWR_PRIVATE_MAX_ARRAY_CHUNK_SIZE": str(2 * 2**20),  # small enough to cross a slow line within its time limit
    }
