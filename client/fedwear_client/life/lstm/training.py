"""Tuning and training the LSTM: TPE proposes settings, and ASHA stops those that fall behind."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import optuna
import torch

from fedwear_client.life.budget import Budget
from fedwear_client.life.lstm.network import HIDDEN, Framing, Lstm, roll_out, voters_of
from fedwear_client.life.studies import new_study, trials_within
from fedwear_common.arrays import Array
from fedwear_common.history.history import History
from fedwear_common.progress import Progress, silent

EPOCHS, PATIENCE = 30, 5  # the paper's most epochs
MOST_BATCHES = 8
MOST_STEPS_PER_LIFE = 40
MOST_VALIDATION_WINDOWS = 64
HORIZON_LIVES = 3
SECONDS_PER_TRIAL = 10
MOST_TRIALS = 24
BUDGET_SHARE = 0.85


@dataclass(frozen=True)
class _Windows:
    """Examples along the second axis. `wanted` is NaN after a tool's last reading."""

    wear: torch.Tensor
    past: torch.Tensor
    future: torch.Tensor
    wanted: torch.Tensor
    voters: Array  # for each example, the voter that validates on it

    def errors(self, weights: Sequence[torch.Tensor], examples: Array, steps: int) -> torch.Tensor:
        """Each voter's mean absolute error on its row of `examples`."""
        rows = torch.from_numpy(examples)
        gates, head = weights
        levels = roll_out(torch, gates, head, self.wear[:, rows], self.past[:, rows], self.future[:steps, rows])
        wanted = self.wanted[:steps, rows]
        known = ~wanted.isnan()
        misses = (torch.stack(list(levels))[..., 0] - wanted.nan_to_num()).abs() * known
        return misses.sum(dim=(0, 2)) / known.sum(dim=(0, 2)).clamp(min=1)


def train_lstm(
    histories: Sequence[History],
    budget: Budget,
    *,
    future_features: bool = True,
    seed: int = 0,
    progress: Progress = silent,
) -> Lstm | None:
    """None if the budget ends before a first network has learned."""
    framing = _framing(histories, future_features=future_features)
    half_life = max(int(framing.steps) // 2, 2)
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=3, reduction_factor=2)
    study = new_study(seed, startup_trials=3, pruner=pruner)
    best: tuple[float, Lstm | None] = (np.inf, None)
    study.enqueue_trial({"window": 2, "output": half_life, "batch": 32, "rate": 0.01, "conditions": False})
    planned = int(np.clip(budget.seconds // SECONDS_PER_TRIAL, 1, MOST_TRIALS))
    for trial in trials_within(study, planned, budget, BUDGET_SHARE):
        sees_conditions = trial.suggest_categorical("conditions", [False, True]) and future_features
        framed = replace(
            framing,
            window=np.array(trial.suggest_int("window", 2, half_life)),
            condition_scales=framing.condition_scales * sees_conditions,
        )
        windows = _windows(histories, framed, steps=half_life)
        for epoch, (error, gates, head) in enumerate(_epochs(trial, windows, seed), start=1):
            if error < best[0] and epoch > 2:
                best = (error, Lstm(framed, gates, head, HORIZON_LIVES * framing.steps))
            trial.report(error, epoch)
            is_behind = trial.should_prune()
            if is_behind or budget.left_s(BUDGET_SHARE) < 0:
                break
        if is_behind:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            study.tell(trial, error)
        progress("Tuning the LSTM", trial.number + 1, planned)
    progress("Tuning the LSTM", planned, planned)
    return best[1]


def _framing(histories: Sequence[History], *, future_features: bool) -> Framing:
    cuts = np.median([len(history.age) for history in histories])
    stride = np.ceil(cuts / MOST_STEPS_PER_LIFE)
    spreads = np.vstack([each.conditions for each in histories]).std(axis=0)
    return Framing(
        window=np.array(2),
        stride=stride,
        wear_um=np.array(np.median([history.limit_um for history in histories])),
        life=np.array(max(np.median([history.age[-1] for history in histories]), 1e-3)),
        steps=np.array(cuts // stride),
        sees_time=np.array(float(future_features)),
        condition_scales=0.5 * (spreads > 1e-6) / np.maximum(spreads, 1e-6),
    )


def _windows(histories: Sequence[History], framing: Framing, steps: int) -> _Windows:
    """One for each step of each tool. Between readings, wear is taken to run straight."""
    parts, voters, stride = [], [], int(framing.stride)
    for history, voter in zip(histories, voters_of(len(histories)), strict=True):
        wear_um = np.interp(history.age, *history.flank_curve(), right=np.nan)
        origins = np.flatnonzero(~np.isnan(wear_um))[::stride]
        rows = origins + stride * np.arange(steps + 1)[:, None]
        wanted = np.append(wear_um, np.nan)[np.minimum(rows[1:], len(wear_um))] / framing.wear_um
        rows = np.minimum(rows, len(wear_um) - 1)
        age = framing.age(history)[rows]
        wear, past = (each[:, origins] for each in framing.past(history, wear_um))
        parts.append((wear, past, framing.step(age[:-1], age[1:], history.conditions[rows[1:]]), wanted))
        voters += [voter] * len(origins)
    joined = [torch.from_numpy(np.concatenate(each, axis=1)).float() for each in zip(*parts, strict=True)]
    return _Windows(joined[0], joined[1], joined[2], joined[3], np.array(voters))


def _epochs(trial: optuna.Trial, windows: _Windows, seed: int) -> Iterator[tuple[float, Array, Array]]:
    """After each epoch: the error on held-out tools, and each voter's weights as they were at its best."""
    steps, batch = len(windows.future), trial.suggest_int("batch", 8, 32, log=True)
    output = trial.suggest_int("output", 1, steps)
    random = np.random.default_rng([seed, trial.number])
    voters = np.arange(windows.voters.max() + 1)
    learned = [np.flatnonzero(windows.voters != voter) for voter in voters]
    held = [np.flatnonzero(windows.voters == voter) for voter in voters]
    held_out = np.array([each[np.linspace(0, len(each) - 1, MOST_VALIDATION_WINDOWS).astype(int)] for each in held])

    shapes = ((len(voters), 1 + windows.future.shape[-1] + HIDDEN, 4 * HIDDEN), (len(voters), HIDDEN, 1))
    kept = [random.uniform(-1, 1, shape) / np.sqrt(HIDDEN) for shape in shapes]
    weights = [torch.tensor(each, dtype=torch.float32, requires_grad=True) for each in kept]
    optimiser = torch.optim.Adam(weights, trial.suggest_float("rate", 1e-3, 3e-2, log=True))
    least, idle = np.full(len(voters), np.inf), 0
    for _ in range(EPOCHS):
        for _ in range(min(math.ceil(len(windows.voters) / batch), MOST_BATCHES)):
            examples = np.array([random.choice(each, batch) for each in learned])
            optimiser.zero_grad()
            windows.errors(weights, examples, output).sum().backward()
            optimiser.step()
        with torch.no_grad():
            errors = windows.errors(weights, held_out, steps).numpy()
        better, least = errors < least, np.fmin(errors, least)
        kept = [np.where(better[:, None, None], new.detach(), old) for new, old in zip(weights, kept, strict=True)]
        yield float(least.mean()), kept[0], kept[1]
        idle = 0 if better.any() else idle + 1
        if idle >= PATIENCE:
            return
