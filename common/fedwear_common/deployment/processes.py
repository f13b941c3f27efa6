"""Locks between processes, and worker processes that cannot outlive their parent, alike on Linux and Windows."""

import contextlib
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO

import portalocker
import psutil

GRACE_S = 3.0
_PARENT_VARIABLE = "FEDWEAR_PARENT_ID"
_LOW_PRIORITY = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)  # a class on Windows, and elsewhere a niceness


def wait_until(condition: Callable[[], object], limit_s: float, *, every_s: float = 0.05) -> bool:
    """Whether `condition` came true in time."""
    deadline = time.monotonic() + limit_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(every_s)
    return True


@contextlib.contextmanager
def locked(path: Path, *, limit_s: float = float("inf")) -> Iterator[None]:
    """Hold the lock in `path`, which the system frees however the process ends. Raises TimeoutError after `limit_s`."""
    with path.open("ab") as file:
        if not wait_until(lambda: _take(file, portalocker.LockFlags.EXCLUSIVE), limit_s):
            raise TimeoutError(path)
        try:
            yield
        finally:
            portalocker.unlock(file)


def is_locked(path: Path) -> bool:
    """Whether any process holds the lock in `path`. Asking takes it for an instant, shared with others who ask."""
    if not path.exists():
        return False
    with path.open("rb") as file:
        if not _take(file, portalocker.LockFlags.SHARED):
            return True
        portalocker.unlock(file)
    return False


def _take(file: IO[bytes], kind: portalocker.LockFlags) -> bool:
    try:
        portalocker.lock(file, kind | portalocker.LockFlags.NON_BLOCKING)
    except portalocker.AlreadyLocked:
        return False
    return True


def python(module: str, *arguments: str | Path | int) -> list[str]:
    """The command that runs an installed module. With -P, no file in the working folder can stand in for it."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


class Worker:
    """One of fedwear's modules, run in a process that ends when this one does, however that happens."""

    def __init__(self, module: str, *arguments: str | Path | int, environment: Mapping[str, str] | None = None) -> None:
        self._process = subprocess.Popen(
            python(__name__, module, *arguments),
            stdin=subprocess.DEVNULL,
            env={**os.environ, **(environment or {}), _PARENT_VARIABLE: str(os.getpid())},
        )

    @property
    def exit_code(self) -> int | None:
        """How it ended, or None while it runs."""
        return self._process.poll()

    def give_way(self) -> None:
        """Lower its priority now, so that even its imports let other work go first."""
        lower_priority(self._process.pid)

    def close(self) -> None:
        """Ask it to end, and then kill it and whatever it started."""
        if self.exit_code is not None:
            return
        descendants = _descendants(self._process.pid)
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE_S)
        self._process.kill()
        self._process.wait()
        _kill(descendants)


def parent_id() -> int:
    """In a worker, the process that started it. On Windows `os.getppid` names a launcher in between."""
    return int(os.environ[_PARENT_VARIABLE])


def lower_priority(process_id: int | None = None) -> None:
    """Let all other work go first. Call it before the work starts its threads, which take the priority over."""
    with contextlib.suppress(psutil.AccessDenied, psutil.NoSuchProcess):  # it is lower already, or has ended
        psutil.Process(process_id).nice(_LOW_PRIORITY)


def _descendants(process_id: int) -> list[psutil.Process]:
    with contextlib.suppress(psutil.NoSuchProcess):
        return list(psutil.Process(process_id).children(recursive=True))
    return []


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def _end_with_parent() -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id())
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    _kill([*_descendants(os.getpid()), psutil.Process()])


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends its workers in order
    threading.Thread(target=_end_with_parent, daemon=True).start()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
