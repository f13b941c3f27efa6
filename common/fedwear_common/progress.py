"""How long work tells its caller where it stands."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Progress = Callable[[str, int, int], None]
"""Called with what is being done, how many parts are finished, and how many there are at most.

An activity ends when the two numbers are equal, so one that stops early reports its last count twice.
"""


def silent(activity: str, done: int, total: int) -> None:
    """Report progress to nobody."""


def reporting(items: Sequence[Item], activity: str, progress: Progress) -> Iterator[Item]:
    """The items, with each reported as done when the next is asked for."""
    if items:
        progress(activity, 0, len(items))
    for done, item in enumerate(items, start=1):
        yield item
        progress(activity, done, len(items))
