"""Waiting for what another process does."""

import time

PATIENCE_S = 180


def eventually(condition, limit_s=PATIENCE_S):
    """The first true value that `condition` returns. It fails if there is none in time."""
    deadline_s = time.monotonic() + limit_s
    while not (found := condition()):
        assert time.monotonic() < deadline_s, f"still not so after {limit_s} s"
        time.sleep(0.05)
    return found
