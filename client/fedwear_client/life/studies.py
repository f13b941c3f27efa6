"""What the two searches share: a quiet, seeded TPE study that stops in time."""

import time
from collections.abc import Iterator

import optuna

from fedwear_client.life.budget import Budget


def new_study(seed: int, *, startup_trials: int, pruner: optuna.pruners.BasePruner | None = None) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=startup_trials)
    return optuna.create_study(study_name="fedwear", sampler=sampler, pruner=pruner)


def trials_within(study: optuna.Study, planned: int, budget: Budget, share: float) -> Iterator[optuna.Trial]:
    """The planned trials, for as long as one like the last would end within this share of the budget."""
    last_s = 0.0
    for _ in range(planned):
        if budget.left_s(share) < last_s:
            return
        started = time.monotonic()
        yield study.ask()
        last_s = time.monotonic() - started
