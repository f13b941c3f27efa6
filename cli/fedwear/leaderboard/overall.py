"""One line for each entrant, over all tables."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean

from fedwear.benchmark.verdict import SAME_UM
from fedwear.evaluation.scores import PolicyScore
from fedwear.leaderboard.results import Contest, LeaderboardResults


@dataclass(frozen=True)
class OverallLife:
    """The share of life used, the share of tools that were changed late, and the readings for each tool."""

    used: float
    late: float
    readings: float


@dataclass(frozen=True)
class OverallRow:
    """`error_ratio` is the entrant's error over the best rival's. `better` and `worse` count clear differences."""

    name: str
    error_ratio: float | None
    better: int
    worse: int
    life: OverallLife | None


@dataclass(frozen=True)
class Overall:
    """The entrants in the order of their rank, and the tables that the ranking rests on.

    Those are the tables that all of them finished, so that none gains by failing on a hard dataset. An entrant that
    finished none is left out. Simulated data counts only where there is no other. Each dataset weighs the same.
    """

    rows: Sequence[OverallRow]
    counter: OverallLife | None
    wear_tables: int
    life_tables: int

    @classmethod
    def of(cls, results: LeaderboardResults) -> "Overall":
        contests = [each for each in results.contests if not each.simulated] or results.contests
        finished = {row.name for each in contests for row in each.entrants if row.is_scored}
        names = [task.name for task in results.tasks if task.name in finished]
        wear = [each for each in contests if each.best_rival and all(each.placing(name).wear for name in names)]
        life = [each for each in contests if each.counter and all(each.placing(name).life for name in names)]
        rows = sorted((_row(name, wear, life) for name in names), key=lambda row: row.error_ratio or 0)
        return cls(rows, _life(life, lambda each: each.counter), len(wear), len(life))


def _row(name: str, wear: Sequence[Contest], life: Sequence[Contest]) -> OverallRow:
    ratios, signs = defaultdict(list), []
    for contest in wear:
        if difference := contest.against_best_rival(contest.placing(name)):
            ratios[contest.dataset].append(max(difference.first, SAME_UM) / max(difference.second, SAME_UM))
            signs.append(difference.sign)
    ratio = geometric_mean(map(geometric_mean, ratios.values())) if ratios else None
    return OverallRow(name, ratio, signs.count(-1), signs.count(1), _life(life, lambda each: each.placing(name).life))


def _life(contests: Sequence[Contest], score_in: Callable[[Contest], PolicyScore | None]) -> OverallLife | None:
    by_dataset = defaultdict(list)
    for contest in contests:
        if score := score_in(contest):
            by_dataset[contest.dataset].append(score)

    def mean(figure: Callable[[PolicyScore], float]) -> float:
        return fmean(fmean(map(figure, scores)) for scores in by_dataset.values())

    if not by_dataset:
        return None
    return OverallLife(mean(lambda s: s.life_used), mean(lambda s: s.late / s.tools), mean(lambda s: s.readings))
