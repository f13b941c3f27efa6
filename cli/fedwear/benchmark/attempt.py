"""What a method hands in for one fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fedwear_common.errors import Problem

NO_MODEL = "no-model"
"""The status of a cut whose site had no other tool to learn from."""


class Guess(NamedTuple):
    """A model's estimate for a cut, or a rule's."""

    tool: str
    cut: int
    wear_um: float
    low_um: float
    high_um: float
    status: str = "ok"


class Traffic(NamedTuple):
    """What one federated run cost, over all sites."""

    exchanges: int
    bytes_from_sites: int
    bytes_to_sites: int


@dataclass(frozen=True)
class Attempt:
    """`site` names whose model it is, where a method has several for the same cuts."""

    guesses: Sequence[Guess]
    site: str | None = None
    convergence_um: tuple[float, ...] = ()
    traffic: Traffic | None = None
    problems: Sequence[Problem] = ()
