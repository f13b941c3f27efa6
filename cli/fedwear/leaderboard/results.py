"""Every figure of a leaderboard, as its `results.json` holds them."""

from collections.abc import Sequence
from typing import Literal, Self

from fedwear.benchmark.paired import ByTool, PairedDifference, tool_means, wear_means
from fedwear.benchmark.results import WearErrors
from fedwear.evaluation.evidence import range_of_mean
from fedwear.evaluation.scores import PolicyScore
from fedwear_common.settings import Settings
from fedwear_common.task.task import Task

ENTRANT_METHODS = ("personalised", "federated", "local", "centralized")
"""An entrant is ranked by the first, which is the model that a site gets. The others stand beside it."""
COUNTER = "counter"

ToolFolds = tuple[tuple[str, ...], ...]
"""The names of the test tools of each fold."""


class ContestRules(Settings):
    """The options that hold for every dataset, partition and entrant."""

    policy: Literal["default", "one-owner"] = "default"
    readings_every: int | None = None
    seeds: tuple[int, ...] = (0,)
    folds: int | None = None
    life: bool = True


class WearResult(Settings):
    """One method's errors of wear. `cuts_without_model` were scored by a rule, for want of a tool to learn from."""

    method: str
    mae_um: float
    mae_range_um: tuple[float, float] | None
    coverage: float
    cuts_without_model: int
    by_tool: dict[str, WearErrors]


class FederationCost(Settings):
    """The mean traffic of a federated run, summed over its sites, and the privacy setting under which it ran.

    `refusals` say why the default policy refused those runs that then went on as one-owner.
    """

    runs: int
    bytes_from_sites: float
    bytes_to_sites: float
    one_owner_runs: int
    refusals: tuple[str, ...]
    masked: bool
    epsilon: float | None
    delta: float | None

    @property
    def privacy(self) -> str:
        """The setting in words."""
        policy = f"one-owner in {self.one_owner_runs} of {self.runs} runs"
        if self.one_owner_runs in (0, self.runs):
            policy = "one-owner" if self.one_owner_runs else "default policy"
        noise = "no noise" if self.epsilon is None else f"epsilon {self.epsilon:g}"
        return f"{policy}, {'masked' if self.masked else 'not masked'}, {noise}"


class Placing(Settings):
    """One row of a table: an entrant or a simple rival. `problems` say why figures are missing.

    `life` is what obeying the board gives, or for the rival `counter` what that gives.
    """

    name: str
    wear: tuple[WearResult, ...] = ()
    life: PolicyScore | None = None
    federation: FederationCost | None = None
    problems: tuple[str, ...] = ()

    @property
    def error(self) -> WearResult | None:
        """The errors by which it is ranked."""
        return self.wear[0] if self.wear else None

    @property
    def is_scored(self) -> bool:
        """Whether it has a figure of wear or of life."""
        return bool(self.wear or self.life)

    def method(self, name: str) -> WearResult | None:
        """The errors of one of its methods."""
        return next((each for each in self.wear if each.method == name), None)

    @property
    def life_used_by_tool(self) -> ByTool:
        """The share of its life that each tool was used for."""
        return tool_means((each.tool, each.life_used) for each in (self.life.outcomes if self.life else ()))

    @property
    def life_used_range(self) -> tuple[float, float] | None:
        """The 90% range of the mean share of life used."""
        shares = [share for share, _ in self.life_used_by_tool.values()]
        return range_of_mean(shares, [1] * len(shares))


class Contest(Settings):
    """The table of one dataset under one partition. `notes` say which figures the dataset cannot give, and why."""

    dataset: str
    digest: str
    simulated: bool
    tools: int
    readings: int
    partition: str
    sites: dict[str, tuple[str, ...]]
    wear_folds: ToolFolds
    life_folds: ToolFolds
    notes: tuple[str, ...]
    entrants: tuple[Placing, ...] = ()
    rivals: tuple[Placing, ...] = ()

    def with_placings(self, entrants: Sequence[Placing], rivals: Sequence[Placing]) -> Self:
        """The table with these rows, each kind in the order of its rank."""
        ranked = {"entrants": tuple(sorted(entrants, key=_rank)), "rivals": tuple(sorted(rivals, key=_rank))}
        return self.model_copy(update=ranked)

    def placing(self, name: str) -> Placing:
        """The row of an entrant or a rival."""
        return {each.name: each for each in (*self.rivals, *self.entrants)}[name]

    @property
    def best_rival(self) -> WearResult | None:
        """The simple rival with the lowest error of wear."""
        return self.rivals[0].error if self.rivals else None

    @property
    def counter(self) -> PolicyScore | None:
        """What the simple rival for life gives."""
        return next((each.life for each in self.rivals if each.life), None)

    def against_best_rival(self, entrant: Placing) -> PairedDifference | None:
        """The entrant's error less the best rival's, tool by tool."""
        if entrant.error is None or self.best_rival is None:
            return None
        return PairedDifference.of(wear_means(entrant.error.by_tool), wear_means(self.best_rival.by_tool))


def _rank(placing: Placing) -> tuple[int, float]:
    """By the error of wear. Without readings, by the cost of following the advice."""
    if placing.error:
        return 0, placing.error.mae_um
    return (1, placing.life.cost) if placing.life else (2, 0)


class NotRun(Settings):
    """A dataset that could not be run at all, or under one partition."""

    dataset: str
    partition: str | None
    why: str


class LeaderboardResults(Settings):
    """All figures of a leaderboard. `versions` include those of the packages that entrants come from."""

    format: Literal[1] = 1
    rules: ContestRules
    tasks: tuple[Task, ...]
    versions: dict[str, str]
    contests: tuple[Contest, ...]
    not_run: tuple[NotRun, ...]

    @property
    def unscored(self) -> list[str]:
        """The entrants that have no figure in any table."""
        scored = {row.name for contest in self.contests for row in contest.entrants if row.is_scored}
        return [task.name for task in self.tasks if task.name not in scored]
