"""The coordinator's programs, each in a process group that cannot outlive its supervisor. They need Linux."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from fedwear_common.deployment.processes import GRACE_S

# The shell leaves a watcher in the child's process group, reading a pipe that only the supervisor holds open. However
# the supervisor ends, the pipe closes and the watcher kills the group, grandchildren included.
LIFELINE = 'exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'


class Child:
    """A running program, in a process group of its own. When it is closed, it has `grace_s` to end by itself."""

    def __init__(
        self,
        command: Sequence[str | Path | int],
        environment: Mapping[str, str] | None = None,
        *,
        grace_s: float = GRACE_S,
    ) -> None:
        self._grace_s = grace_s
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", LIFELINE, "sh", *map(str, command)],
            stdin=subprocess.PIPE,
            env={**os.environ, **(environment or {})},
            start_new_session=True,
        )

    @property
    def exit_code(self) -> int | None:
        """How it ended: None while it runs, and negative where a signal ended it."""
        return self._process.poll()

    def send(self, request: signal.Signals) -> None:
        """Signal the program itself, and not its group."""
        self._process.send_signal(request)

    def close(self) -> None:
        """Ask it to end, then kill what is left of its group."""
        assert self._process.stdin is not None
        if self._process.stdin.closed:
            return
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(self._grace_s)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)  # the watcher keeps the group's id from being reused
        self._process.stdin.close()
        self._process.wait()
