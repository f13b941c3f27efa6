"""Work that goes on beside the requests."""

import logging
import threading
import time
from collections.abc import Callable

log = logging.getLogger(__name__)


class PeriodicTask:
    """Runs `step` every `period_s`, when woken, and at once again if it returns True. A failure is tried again.

    With `rest`, it pauses that many times as long as a step took, so that slow work leaves the processor to others.
    """

    def __init__(self, name: str, step: Callable[[], bool | None], period_s: float, *, rest: float = 0.0) -> None:
        self.name, self._step, self._period_s, self._rest = name, step, period_s, rest
        self.failure = ""
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopped.set()
        self._woken.set()
        self._thread.join(timeout=10)

    def _run(self) -> None:
        while not self._stopped.is_set():
            self._woken.clear()
            began_s, has_more = time.monotonic(), None
            try:
                has_more, self.failure = self._step(), ""
            except Exception as error:
                failure = str(getattr(error, "orig", None) or getattr(error, "strerror", None) or repr(error))
                if failure != self.failure:
                    log.exception("%s failed, and will be tried again.", self.name)
                self.failure = failure
            self._stopped.wait(1.0 if self.failure else self._rest * (time.monotonic() - began_s))
            if not has_more:
                self._woken.wait(self._period_s)
