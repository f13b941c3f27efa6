"""Training as explicit state: each exchange turns a state and a summed contribution into the next state."""

from dataclasses import dataclass, field

from fedwear_common.protocol.contribution import Arrays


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
