"""What every model implements. Training alone and in a federation both drive these two protocols."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

from fedwear_common.arrays import Arrays, Shapes
from fedwear_common.data.site import Site
from fedwear_common.history.history import History
from fedwear_common.models.model import Model
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.progress import Progress, silent


@dataclass(frozen=True)
class Request:
    """What every site is asked in one exchange. `round` counts the repeats of a `step`."""

    step: str
    round: int = 0
    arrays: Arrays = field(default_factory=dict)


@dataclass(frozen=True)
class State:
    """All that the coordinator knows between two exchanges; saving it is a checkpoint.

    `request` is the next one, or None when training is over. `kept` is not sent to the sites.
    """

    request: Request | None
    kept: Arrays = field(default_factory=dict)


@dataclass(frozen=True)
class Release:
    """What a contribution costs in privacy: `steps` Gaussian mechanisms, each on a Poisson sample of the units."""

    noise_multiplier: float
    sample_rate: float = 1.0
    steps: int = 1


Unit = Literal["tool", "cut"]
Predictor = Callable[[History], Curve]
"""A model's wear curve for one tool. Each cut's value may rest on that cut and earlier ones only."""


class Learner(Protocol):
    """Runs at a site, and is the only part of training that sees its data."""

    def contribute(self, request: Request) -> Arrays:
        """The site's float64 share of the sum, in the trainer's shapes, with its noise if the task has any."""


class Trainer(Protocol):
    """One model's training, for one task. All but `learner` runs at the coordinator and is free of side effects.

    A trainer that follows the task's optimiser and proximal term has the attribute `follows_strategy = True`.
    """

    @property
    def most_exchanges(self) -> int:
        """How many exchanges a run takes at most."""

    @property
    def protected_unit(self) -> Unit:
        """What the task's noise hides, if it has any."""

    def shapes(self, step: str) -> Shapes:
        """The arrays of a contribution to `step`. Raises KeyError for a step that this model does not have."""

    def release(self, step: str) -> Release | None:
        """What one contribution to `step` costs in privacy; None where it carries no noise."""

    def start(self) -> State:
        """The state that holds the first request."""

    def advance(self, state: State, total: Arrays) -> State:
        """The state after an exchange. Raises UserError where the sum shows that there is nothing to learn from."""

    def finish(self, state: State) -> Model:
        """The model of a state that has no request left."""

    def learner(self, site: Site, *, alone: bool = False, progress: Progress = silent) -> Learner:
        """Prepare a site's data. Unless `alone`, no answer of the learner depends on an earlier request."""

    def predictor(self, model: Model) -> Predictor:
        """A trained model, ready to estimate."""
