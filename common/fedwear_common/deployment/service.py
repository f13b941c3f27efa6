"""The one long-lived process of a state folder, and child processes that cannot outlive it."""

import contextlib
import fcntl
import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from fedwear_common.errors import Problem, UserError

START_LIMIT_S = 180.0
STOP_LIMIT_S = 30.0
GRACE_S = 3.0
LOG_LIMIT_BYTES = 10_000_000

# The shell leaves a watcher in the child's process group, reading a pipe that only the supervisor holds open. However
# the supervisor ends, the pipe closes and the watcher kills the group, grandchildren included.
LIFELINE = 'exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'


class Service:
    """The process of a state folder.

    It runs while it holds the folder's lock, which the system frees however the process ends.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, folder / "lock"
        self.log = folder / "log.txt"
        """The file with the output of the process and of its children."""

    @property
    def running(self) -> bool:
        """Whether any process holds the lock."""
        if not self._lock.exists():
            return False
        with self._lock.open() as file:
            return not _locked(file.fileno(), fcntl.LOCK_SH)

    @property
    def process_id(self) -> int | None:
        """That of the running process; None if there is none, or it has not written its id yet."""
        text = self._lock.read_text() if self.running else ""
        return int(text) if text else None

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the folder's service."""
        with self._lock.open("a") as file:
            # Someone who only looks holds the lock for an instant.
            if not wait_until(lambda: _locked(file.fileno(), fcntl.LOCK_EX), 1.0):
                raise self._already_running()
            file.truncate(0)
            file.write(str(os.getpid()))
            file.flush()
            yield

    def start(self, command: Sequence[str], ready: Callable[[], bool]) -> None:
        """Run `command` in the background until it is `ready`, which may raise. A failure ends it."""
        if self.running:
            raise self._already_running()
        with self.log.open("ab") as log:
            earlier = log.tell()
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        try:
            in_time = wait_until(lambda: process.poll() is not None or ready(), START_LIMIT_S)
            if not in_time or process.poll() is not None:
                said = self.log.read_bytes()[earlier:].decode(errors="replace").strip() or "no message"
                cause = f"did not start ({said.splitlines()[-1]})"
                raise UserError(Problem(str(self.folder), cause, f"See {self.log}."))
        except BaseException:
            process.terminate()
            process.wait()
            raise

    def stop(self) -> bool:
        """End the process, by force if it must be, and return whether it was running."""
        if (process_id := self.process_id) is None:
            return False
        for request in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process_id, request)
            if wait_until(lambda: not self.running, STOP_LIMIT_S):
                break
        return True

    def trim_log(self) -> None:
        """Keep the log bounded. It is emptied in place, since every process holds it open."""
        if self.log.exists() and self.log.stat().st_size > LOG_LIMIT_BYTES:
            shutil.copyfile(self.log, self.log.with_suffix(".old.txt"))
            os.truncate(self.log, 0)

    def _already_running(self) -> UserError:
        return UserError(Problem(str(self.folder), "is already running", "Stop it first, or leave it as it is."))


def _locked(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def wait_until(condition: Callable[[], object], limit_s: float) -> bool:
    """Whether `condition` came true in time."""
    deadline = time.monotonic() + limit_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def act_as_service() -> None:
    """Log to standard error with the time, and unwind on a request to end, so that children are stopped in order."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    for package in ("fedwear", "fedwear_client", "fedwear_server"):
        logging.getLogger(package).setLevel(logging.INFO)
        logging.getLogger(package).addHandler(handler)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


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
