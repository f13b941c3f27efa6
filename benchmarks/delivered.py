"""What the board is worth at a site that lives by a federation's model.

python -m benchmarks.delivered DATASET...
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.table import header, row
from fedwear import load_site, train_life
from fedwear.benchmark.attempt import WearModels
from fedwear.benchmark.folds import partitioned
from fedwear.evaluation.policies import outcome, replayable
from fedwear.evaluation.run import folds_of
from fedwear.evaluation.scores import PolicyScore, ToolOutcome
from fedwear.partition import partition
from fedwear_client.life.forecast import Forecaster
from fedwear_common.data.site import Costs, Site
from fedwear_common.progress import silent
from fedwear_common.task.task import Task

COLUMNS = {
    ("partner", "board"): "A partner, measuring",
    ("partner", "board-unmeasured"): "A partner, never measuring",
    ("partner", "counter"): "A partner's counter",
    ("new", "board"): "A new shop, measuring",
    ("new", "board-unmeasured"): "A new shop, never measuring",
}
Outcomes = list[tuple[tuple[str, str], ToolOutcome]]


def outcomes_of(dataset: Site) -> Iterator[tuple[tuple[str, str], ToolOutcome]]:
    """A partner has its other tools and the site's model. A new shop has nothing but the model as it is delivered."""
    task, sites = Task(), partition(dataset)
    for fold in folds_of(dataset):
        models = WearModels(partitioned(fold, sites, None), silent, "default")
        for site, _ in models.fold.homes():
            tested = [tool for tool in fold.tested if models.fold.owners[tool.name] == site.name]
            shops = {
                "partner": train_life(site, budget_s=0, source=models.personalised(task, site)),
                "new": train_life(site.with_tools(()), budget_s=0, source=models.federated(task).model),
            }
            for shop, policy in COLUMNS:
                forecaster = Forecaster(shops[shop])
                for whole in replayable(forecaster, site, tested):
                    yield (shop, policy), outcome(policy, forecaster, whole, task.seed)


def cell(outcomes: Sequence[ToolOutcome]) -> str:
    score = PolicyScore.of(outcomes, Costs())
    readings = f", {score.readings:.1f} readings" if score.readings else ""
    return f"{score.life_used:.1%} used, {sum(each.late for each in outcomes)} late{readings}"


def report(name: str, found: Outcomes) -> None:
    by_column = [[each for key, each in found if key == column] for column in COLUMNS]
    row(name, len(by_column[0]), *map(cell, by_column))


if __name__ == "__main__":
    header("Dataset", "Tools", *COLUMNS.values())
    everything: Outcomes = []
    for folder in map(Path, sys.argv[1:]):
        found = list(outcomes_of(load_site(folder)))
        report(folder.name, found)
        everything += found
    report("all", everything)
