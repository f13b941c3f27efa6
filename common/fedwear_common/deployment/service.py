"""The one long-lived process of a state folder."""

import contextlib
import logging
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import psutil

from fedwear_common.deployment.processes import is_locked, locked, wait_until
from fedwear_common.errors import Problem, UserError
from fedwear_common.storage import despite_a_full_disk

START_LIMIT_S = 180.0
STOP_LIMIT_S = 30.0
LOG_LIMIT_BYTES = 10_000_000
PART_BYTES = 2**20
"""Messages travel in parts, two at a time. Both cross 64 kbit/s within the five minutes that a signature holds."""
SLOWEST_BYTES_PER_S = 3500
"""What each of those two gets of such a line, after the overhead of TCP and TLS."""

_IN_BACKGROUND = getattr(subprocess, "CREATE_NO_WINDOW", 0)  # on Windows, away from the console and its Ctrl-C


class Service:
    """The process of a state folder.

    It runs while it holds the folder's lock, which the system frees however the process ends.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._lock = folder, folder / "lock"
        self._id_file = folder / "process-id"  # Windows lets nobody read a locked file
        self.log = folder / "log.txt"
        """The file with the output of the process and of its children."""

    @property
    def running(self) -> bool:
        """Whether any process holds the lock."""
        return is_locked(self._lock)

    @property
    def process_id(self) -> int | None:
        """That of the running process; None if there is none, or it has not written its id yet."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            return int(self._id_file.read_bytes()) if self.running else None
        return None

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the folder's service."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(locked(self._lock, limit_s=1.0))  # someone who only looks holds it for an instant
            except TimeoutError:
                raise self._already_running() from None
            self._id_file.write_bytes(b"%d" % os.getpid())
            yield

    def start(self, command: Sequence[str], ready: Callable[[], bool]) -> None:
        """Run `command` in the background until it is `ready`, which may raise. A failure ends it."""
        if self.running:
            raise self._already_running()
        with self.log.open("ab") as log:
            earlier = log.tell()
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                creationflags=_IN_BACKGROUND,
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
        for end in (psutil.Process.terminate, psutil.Process.kill):
            with contextlib.suppress(psutil.NoSuchProcess):
                end(psutil.Process(process_id))
            if wait_until(lambda: not self.running, STOP_LIMIT_S):
                break
        return True

    def trim_log(self) -> None:
        """Keep the log bounded. It is emptied in place, since every process holds it open."""
        if self.log.exists() and self.log.stat().st_size > LOG_LIMIT_BYTES:
            with despite_a_full_disk():
                shutil.copyfile(self.log, self.log.with_suffix(".old.txt"))
            os.truncate(self.log, 0)

    def _already_running(self) -> UserError:
        return UserError(Problem(str(self.folder), "is already running", "Stop it first, or leave it as it is."))


def act_as_service() -> None:
    """Log to standard error with the time, and unwind on a request to end, so that children are stopped in order."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    for package in ("fedwear", "fedwear_client", "fedwear_server"):
        logging.getLogger(package).setLevel(logging.INFO)
        logging.getLogger(package).addHandler(handler)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def flower_environment(folder: Path) -> dict[str, str]:
    """Keeps Flower from calling home, and its files inside `folder`."""
    return {
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_HOME": str(folder / "flower"),
        "FLWR_LOG_LEVEL": "ERROR",
        "FLWR_PRIVATE_MAX_ARRAY_CHUNK_SIZE": str(PART_BYTES),
    }
