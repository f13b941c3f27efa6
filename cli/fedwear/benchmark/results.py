"""Every figure of a benchmark, as `results.json` holds them."""

from collections.abc import Sequence
from statistics import median
from typing import Literal

from pydantic import Field

from fedwear.evaluation.evidence import Finding
from fedwear_common.models.classes import Metrics
from fedwear_common.settings import Settings
from fedwear_common.task.task import Task


class Holding(Settings):
    """How much data a site or a dataset has."""

    name: str
    tools: int
    cuts: int
    readings: int


class Dataset(Holding):
    """The data that a benchmark ran on."""

    digest: str
    simulated: bool
    has_sensors: bool
    wear_limit_um: float
    sites: tuple[Holding, ...]


class Scheme(Settings):
    """How the data was split, and what a tested tool showed of itself. Several folders have no `partition`.

    `folds` names the test tools of each fold. Results from before it was recorded have none.
    """

    split: Literal["leave-one-tool-out", "folds", "fixed"]
    folds: tuple[tuple[str, ...], ...] = ()
    partition: str
    sites: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # the tools of each; none in format 1
    readings_every: int | None
    seeds: tuple[int, ...]
    policy: Literal["default", "one-owner"] = "one-owner"

    @property
    def split_in_words(self) -> str:
        """Which tools were tested, as a sentence."""
        return {
            "fixed": "The tools marked 'test' were kept out of training.",
            "folds": f"The tools were dealt into {len(self.folds)} folds, and each in turn was kept out of training.",
            "leave-one-tool-out": "Each tool in turn was kept out of training.",
        }[self.split]


class WearErrors(Settings):
    """The mean and standard deviation of the absolute error over cuts and seeds. `cuts` counts each cut once."""

    mae_um: float
    std_um: float
    cuts: int


class Entrant(Settings):
    """A method under a task. A baseline has no task."""

    method: str
    task: str | None


def lead_of(entrants: Sequence[Entrant], task: str | None) -> Entrant:
    """Of one task's entrants, the site's model if that meets only its site's tools, and else the first."""
    own = [entrant for entrant in entrants if entrant.task == task]
    return next((entrant for entrant in own if entrant.method == "personalised"), own[0])


class WearScore(Entrant, WearErrors):
    """One entrant's errors, overall and broken down.

    `coverage` is the share of readings within the 90% interval, and `width_um` its mean width.
    """

    tools: int
    rmse_um: float
    bias_um: float
    coverage: float
    width_um: float
    mae_range_um: tuple[float, float] | None
    by_site: dict[str, WearErrors]
    by_wear_type: dict[str, WearErrors]
    by_tool: dict[str, WearErrors]
    by_seed: dict[int, WearErrors]
    statuses: dict[str, int]

    @property
    def spread_over_tools_um(self) -> tuple[float, float, float]:
        """The error on the best, the median and the worst tool."""
        errors_um = [errors.mae_um for errors in self.by_tool.values()]
        return min(errors_um), median(errors_um), max(errors_um)


class Comparison(Settings):
    """Two entrants on the same cuts. `gain_range_um` bounds how much lower the first one's error is."""

    entrant: Entrant
    rival: Entrant
    mae_um: float
    rival_mae_um: float
    gain_range_um: tuple[float, float] | None
    tools: int
    tools_better: int


class TrainingCost(Entrant):
    """What one entrant's training took.

    `convergence_um` has the held-out error after each round, for each fold and seed. Traffic is per run.
    `sharing` says under which rules the runs shared what at which level, with the number of runs for each account.
    """

    convergence_um: tuple[tuple[float, ...], ...]
    most_exchanges: int | None = None
    mean_bytes_from_sites: float | None = None
    mean_bytes_to_sites: float | None = None
    sharing: dict[str, int] = Field(default_factory=dict)


class ClassScore(Entrant, Metrics):
    """How well the estimates tell the wear classes apart."""


class CurvePoint(Settings):
    """A local strategy at one share. `readings` is the mean number that a run was trained on."""

    strategy: str
    share: float
    readings: float
    mae_um: float
    by_seed: dict[int, float]


class SiteWorth(Settings):
    """The error on the other sites' tools, with this site in the federation and without it."""

    site: str
    with_um: float
    without_um: float


class NewSite(Settings):
    """The errors of a site with one measured tool."""

    alone_um: float
    shared_um: float
    transfer_um: float


class Studies(Settings):
    """The findings of the studies that were asked for."""

    readings: tuple[CurvePoint, ...] = ()
    sites: tuple[SiteWorth, ...] = ()
    new_site: NewSite | None = None


class BenchmarkResults(Settings):
    """All figures of a benchmark.

    `notices` qualify all figures; `problems` name the faulty recordings of the test tools.
    """

    format: Literal[1, 2] = 2
    dataset: Dataset
    evaluation: Scheme
    tasks: tuple[Task, ...]
    versions: dict[str, str]
    notices: tuple[str, ...] = ()
    verdict: tuple[Finding, ...] = ()
    scores: tuple[WearScore, ...]
    comparisons: tuple[Comparison, ...]
    training: tuple[TrainingCost, ...]
    problems: tuple[str, ...]
    classes: tuple[ClassScore, ...] = ()
    studies: Studies = Studies()

    def score(self, method: str, task: str | None = None) -> WearScore:
        """A method's score under the named task, or else under the first."""
        for score in self.scores:
            if score.method == method and (task is None or score.task in (task, None)):
                return score
        raise KeyError(method)

    @property
    def lead(self) -> WearScore:
        """The score that the verdict is about."""
        first = lead_of(self.scores, self.scores[0].task)
        return self.score(first.method, first.task)

    def label(self, entrant: Entrant) -> str:
        """The method, and its task where there are several."""
        return f"{entrant.method} ({entrant.task})" if entrant.task and len(self.tasks) > 1 else entrant.method
