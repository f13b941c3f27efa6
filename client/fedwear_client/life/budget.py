"""The time that training may take, and when spending it is worth while.

How much is tried follows from the budget and the data, so that a faster machine gives the same model sooner. The clock
only cuts that short.
"""

import math
import time
from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from fedwear_common.arrays import Array
from fedwear_common.errors import Problem, UserError

DEFAULT_S = 60.0
CONFIDENCE = 0.95
LEAST_GAIN = 0.03
"""A share of the error. A smaller gain is none that a shop would notice."""


@dataclass(frozen=True)
class Budget:
    """The clock runs from when this value is made."""

    seconds: float
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if not 0 <= self.seconds < math.inf:
            raise UserError(Problem("--budget", f"{self.seconds:g} is not a time", "Give it in seconds, such as 60."))

    @property
    def is_generous(self) -> bool:
        """Whether it is more than the default, which asks for the search and the LSTM however little they promise."""
        return self.seconds > DEFAULT_S

    def left_s(self, share: float = 1.0) -> float:
        """Until this share of the budget is used up."""
        return self.started + share * self.seconds - time.monotonic()


def is_promising(errors: Array, errors_so_far: Array) -> bool:
    """Whether the errors of held-out tools are lower than so far: noticeably, and by a one-sided paired t-test.

    >>> so_far = np.full(3, 10.0)
    >>> is_promising(np.array([8.0, 9.0, 7.0]), so_far), is_promising(np.array([2.0, 14.0, 8.0]), so_far)
    (True, False)
    """
    gains = errors_so_far - errors
    margin = stdtrit(len(gains) - 1, CONFIDENCE) * gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > max(margin, LEAST_GAIN * errors_so_far.mean()))
