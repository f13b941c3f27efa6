"""The results of an evaluation: each method's replays summed up, as a researcher counts and as a shop does."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fedwear.evaluation.evidence import range_of_mean
from fedwear_client.life.counters import Unit
from fedwear_client.life.model import Importance
from fedwear_client.life.scores import Changes, Decision, Errors, Replay
from fedwear_common.arrays import Array
from fedwear_common.data.site import Costs
from fedwear_common.history.history import History
from fedwear_common.settings import Settings
from fedwear_common.task.task import Task

ALPHA = 0.2
LAMBDAS = (0.25, 0.5, 0.75)


class Repeat(NamedTuple):
    """One tool under the models of one seed."""

    tool: str
    seed: int


class LifeScore(Errors):
    """One method's figures. Errors are means over tools, in the unit of the results; what it does not give is None.

    `alpha_lambda` is the share of tools forecast within `ALPHA` of the truth, at each share of life in `LAMBDAS`.
    """

    method: str
    mae_range: tuple[float, float] | None
    alpha_lambda: tuple[float, ...]
    coverage: float | None
    width: float | None
    changes: Changes
    cautious_changes: Changes | None  # at the first sign: the board's first Measure, or a counter's low end
    by_tool: dict[str, Errors]
    by_seed: dict[int, float]
    wear_um: Errors | None
    wear_um_by_tool: dict[str, Errors]


def life_score(method: str, replays: Mapping[Repeat, Replay]) -> LifeScore:
    """Over each tool's cuts before its limit. Every replay has some."""

    def by_tool(misses: Callable[[Replay], Array]) -> dict[str, Errors]:
        repeats = defaultdict(list)
        for repeat, replay in replays.items():
            repeats[repeat.tool].append(Errors.of(misses(replay)[replay.is_scored]))
        means = {tool: Errors.mean(errors) for tool, errors in repeats.items()}
        return {tool: errors for tool, errors in means.items() if errors}

    def pooled(values: Callable[[Replay], Array]) -> Array:
        return np.concatenate([values(replay)[replay.is_scored] for replay in replays.values()])

    def changes(calls: Callable[[Replay], Array]) -> Changes:
        return Changes.of((each.life or 0, each.age_at_first(calls(each))) for each in replays.values())

    life, wear = by_tool(lambda r: r.left.value - r.actual), by_tool(lambda r: r.wear_um - r.measured_um)
    by_seed = defaultdict(list)
    for repeat, replay in replays.items():
        by_seed[repeat.seed].append(np.nanmean(np.abs(replay.left.value - replay.actual)))
    widths = pooled(lambda r: r.left.high - r.left.low)
    is_held = pooled(lambda r: (r.left.low <= r.actual) & (r.actual <= r.left.high))
    has_interval, maes = not np.isnan(widths).any(), [errors.mae for errors in life.values()]
    return LifeScore(
        method=method,
        mae=np.mean(maes),
        rmse=np.mean([errors.rmse for errors in life.values()]),
        mae_range=range_of_mean(maes, np.ones(len(maes))),
        alpha_lambda=tuple(np.mean([_is_accurate(each, share) for each in replays.values()]) for share in LAMBDAS),
        coverage=is_held.mean() if has_interval else None,
        width=widths.mean() if has_interval else None,
        changes=changes(lambda r: r.stops),
        cautious_changes=changes(lambda r: r.warns) if has_interval else None,
        by_tool=life,
        by_seed={seed: np.mean(errors) for seed, errors in by_seed.items()},
        wear_um=Errors.mean(wear.values()),
        wear_um_by_tool=wear,
    )


def _is_accurate(replay: Replay, share: float) -> bool:
    row = np.nanargmin(np.abs(replay.age / (replay.age + replay.actual) - share))
    return bool(abs(replay.left.value[row] - replay.actual[row]) <= ALPHA * replay.actual[row])


class ToolOutcome(Settings):
    """What became of one tool under one policy. It is `late` if it was changed only once its life was over."""

    policy: str
    tool: str
    seed: int
    changed_after_cut: int
    readings: int
    late: bool
    life_used: float

    @classmethod
    def of(cls, policy: str, seed: int, whole: History, life: float, decision: Decision) -> "ToolOutcome":
        """A late tool has used all of its life."""
        age, cut = float(whole.age[decision.row]), whole.tool.cuts[decision.row].number
        shares = {"late": age >= life, "life_used": min(age / life, 1)}
        return cls(
            policy=policy, tool=whole.tool.name, seed=seed, changed_after_cut=cut, readings=decision.readings, **shares
        )


class PolicyScore(Settings):
    """What a shop counts, over its tools. `cost` is in tools for each whole life of cutting, by the site's costs."""

    policy: str
    tools: int
    late: float
    life_used: float
    readings: float
    cost: float
    outcomes: tuple[ToolOutcome, ...]

    @classmethod
    def of(cls, outcomes: Sequence[ToolOutcome], costs: Costs) -> "PolicyScore":
        """From one policy's outcomes. With several seeds, `late` is the mean number of tools."""
        late, used, readings = np.mean([(each.late, each.life_used, each.readings) for each in outcomes], axis=0)
        tools, spent = (
            len({each.tool for each in outcomes}),
            1 + costs.late_change * late + (costs.reading or 0) * readings,
        )
        return cls(
            policy=outcomes[0].policy,
            tools=tools,
            late=round(late * tools, 2),
            life_used=used,
            readings=readings,
            cost=spent / max(used, 1e-3),
            outcomes=tuple(outcomes),
        )


class LifeResults(Settings):
    """All figures of an evaluation of tool life.

    `scores` begin with the default forecaster's. `tools` counts those too that have no known life to score.
    """

    format: Literal[1, 2] = 2
    site: str
    simulated: bool
    data_digest: str
    task: Task
    versions: dict[str, str]
    unit: Unit
    split: Literal["leave-one-tool-out", "folds", "fixed"]
    folds: tuple[tuple[str, ...], ...] = ()  # the tested tools of each; none in format 1
    readings_every: int | None
    budget_s: float
    longest_training_s: float
    tools: int
    policies: tuple[PolicyScore, ...] = ()  # none in format 1
    scores: tuple[LifeScore, ...]
    importance: tuple[Importance, ...]
    group_importance: tuple[Importance, ...]
    notes: tuple[str, ...]

    def score(self, method: str) -> LifeScore | None:
        """That of a method, if it took part."""
        return next((each for each in self.scores if each.method == method), None)
