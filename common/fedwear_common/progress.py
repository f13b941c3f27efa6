"""How long work tells its caller where it stands."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how many parts are finished, and how many there are at most."""


def silent(activity: str, done: int, total: int) -> None:
    """Report progress to nobody."""
