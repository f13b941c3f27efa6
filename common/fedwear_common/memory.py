"""Building many small objects at once."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the collector of reference cycles, which would walk the growing heap again and again and free nothing."""
    if not gc.isenabled():  # pausing it again could undo another thread's resuming it, and that for good
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
