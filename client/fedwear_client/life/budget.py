"""The time that training may take.

How much is tried follows from the budget alone, so that a faster machine gives the same model sooner. The clock only
cuts that short.
"""

import math
import time
from dataclasses import dataclass, field

from fedwear_common.errors import Problem, UserError

DEFAULT_S = 60.0


@dataclass(frozen=True)
class Budget:
    """The clock runs from when this value is made."""

    seconds: float
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if not 0 <= self.seconds < math.inf:
            raise UserError(Problem("--budget", f"{self.seconds:g} is not a time", "Give it in seconds, such as 60."))

    def left_s(self, share: float = 1.0) -> float:
        """Until this share of the budget is used up."""
        return self.started + share * self.seconds - time.monotonic()
