"""The paper's forecaster: an LSTM reads the latest wear, then feeds on its own output until that reaches the limit.

One network is trained for each fold of tools, and they vote. They run side by side along a first axis, in code that
takes NumPy's arrays as well as torch's, so that only training needs torch.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from fedwear_client.life.budget import Budget
from fedwear_common.arrays import Array
from fedwear_common.data.folds import dealt
from fedwear_common.extras import INSTALL_TORCH, has_torch
from fedwear_common.history.history import History
from fedwear_common.models.life.future import FutureCuts

HIDDEN = 25  # the paper's
VOTERS = 4
FEWEST_CUTS = 12  # the paper's shortest window
LEAST_BUDGET_S = 15
_LARGEST_LOG_GAIN = 3.0


def obstacle(histories: Sequence[History], budget: Budget) -> str:
    """Why no LSTM can be trained on these tools; empty if one can."""
    if len(histories) < VOTERS:
        return f"it needs {VOTERS} tools with readings"
    cuts = np.median([len(history) for history in histories])
    if cuts < FEWEST_CUTS:
        return f"it needs tools of at least {FEWEST_CUTS} cuts, and these typically have {cuts:.0f}"
    if budget.seconds < LEAST_BUDGET_S:
        return f"it needs a budget of at least {LEAST_BUDGET_S} s"
    if not has_torch():
        return f"it needs torch. {INSTALL_TORCH.rstrip('.')}"
    return "the budget had run out" if budget.left_s() < LEAST_BUDGET_S / 2 else ""


def voters_of(tools: int) -> list[int]:
    """For each tool, the voter that does not learn from it."""
    return dealt(tools, VOTERS)


def roll_out(xp: ModuleType, gates: Any, head: Any, wear: Any, past: Any, future: Iterable[Any]) -> Iterator[Any]:
    """The wear after each step of `future`, (voters, batch, 1).

    `wear` is (window, voters, batch, 1). `past` and `future` describe the step that follows each wear, with its
    length first and a constant last: (steps, voters, batch, inputs). `past` has one step fewer than `wear`.
    """
    hidden = cell = xp.zeros((*wear.shape[1:3], HIDDEN), dtype=gates.dtype)

    def advance(level: Any, step: Any) -> None:
        nonlocal hidden, cell
        opened = xp.tanh(xp.concatenate([level, step, hidden], -1) @ gates)
        shares = (1 + opened[..., HIDDEN:]) / 2  # the sigmoid
        cell = shares[..., :HIDDEN] * cell + shares[..., HIDDEN : 2 * HIDDEN] * opened[..., :HIDDEN]
        hidden = shares[..., 2 * HIDDEN :] * xp.tanh(cell)

    for level, step in zip(wear[:-1], past, strict=True):
        advance(level, step)
    level = wear[-1]
    for step in future:
        advance(level, step)
        level = level + step[..., :1] * xp.exp(_LARGEST_LOG_GAIN * xp.tanh(hidden @ head))
        yield level


@dataclass(frozen=True)
class Framing:
    """How a tool becomes the network's inputs."""

    window: Array
    stride: Array  # cuts to a step
    wear_um: Array  # the unit of wear
    life: Array  # the unit of age
    steps: Array  # in such a life
    sees_time: Array  # whether it has future features at all
    condition_scales: Array  # 0 for a condition that it does not see

    def past(self, history: History, wear_um: Array) -> tuple[Array, Array]:
        """The `wear` and `past` of `roll_out` for every cut, without the axis of voters."""
        lags = int(self.stride) * np.arange(int(self.window))[::-1]
        columns = (wear_um / self.wear_um, self.age(history), history.conditions)
        wear, age, conditions = (history.running.lagged(each, lags).swapaxes(0, 1) for each in columns)
        return wear[..., None], self.step(age[:-1], age[1:], conditions[1:])

    def age(self, history: History) -> Array:
        """A tool of unknown age is taken to have been half worn when monitoring began."""
        return history.age if history.age_is_known else history.age + self.life / 2

    def step(self, start: Array, end: Array, conditions: Array) -> Array:
        """The network's inputs for a step from one age to another."""
        length = (end - start) / self.life if self.sees_time else np.full_like(end, 1 / self.steps)
        times = [length, *(self.sees_time * np.array([length * self.steps - 1, 2 * end / self.life - 1]))]
        seen = np.clip(conditions * self.condition_scales, -3, 3)
        return np.concatenate([np.stack(times, axis=-1), seen, np.ones((*end.shape, 1))], axis=-1)


@dataclass(frozen=True)
class Lstm:
    """The weights of all voters, and how they read a tool."""

    framing: Framing
    gates: Array  # (voters, 1 + inputs + HIDDEN, 4 * HIDDEN)
    head: Array  # (voters, HIDDEN, 1)
    most_steps: Array

    def voter(self, number: int) -> "Lstm":
        """One of the networks alone."""
        return replace(self, gates=self.gates[[number]], head=self.head[[number]])

    def remaining(self, history: History, future_cuts: FutureCuts, wear_um: Array, limit_um: float) -> Array:
        """(cuts,): the age left after each cut, from the wear estimated up to it."""
        framing, voters = self.framing, len(self.gates)
        operations = int(framing.stride) * np.arange(int(self.most_steps) + 1)
        ages = framing.age(history)[:, None] + future_cuts.age_after(np.tile(operations, (len(wear_um), 1)))

        def for_voters(values: Array) -> Array:
            return np.repeat(np.expand_dims(values, -3), voters, axis=-3)

        future = (
            for_voters(framing.step(start, end, future_cuts.conditions[:, (done - 1) % future_cuts.durations.shape[1]]))
            for start, end, done in zip(ages.T, ages.T[1:], operations[1:], strict=False)
        )
        wear, past = map(for_voters, framing.past(history, wear_um))
        limit, before, left = limit_um / framing.wear_um, wear[-1, ..., 0], np.zeros((voters, len(wear_um)))
        levels = roll_out(np, self.gates, self.head, wear, past, future)
        for duration, level in zip(np.diff(ages).T, levels, strict=True):
            left += duration * np.clip((limit - before) / np.maximum(level[..., 0] - before, 1e-12), 0, 1)
            before = level[..., 0]
            if before.min() >= limit:
                break
        return left.mean(axis=0)
