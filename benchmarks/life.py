"""What the board's advice is worth on real tools, and the errors of its forecasts.

    python -m benchmarks.life DATASET... [--budget 60] [--seeds 1]

This is `fedwear life evaluate` without a tool's readings and with every fourth, from one training for each fold.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from fedwear.evaluation.policies import POLICIES
from fedwear.evaluation.run import evaluations, folds_of
from fedwear.evaluation.scores import LifeResults, PolicyScore
from fedwear_client.life.budget import DEFAULT_S
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.site import Costs
from fedwear_common.task.task import Task


def policy_rows(by_dataset: dict[str, list[LifeResults]]) -> Iterator[str]:
    """The last row sums up the datasets in which the board took a reading."""
    yield f"| Dataset | Tools | {' | '.join(POLICIES)} |"
    yield "|---|---|---|---|---|"
    scores = {name: results[0].policies for name, results in by_dataset.items()}
    measured = [policies for policies in scores.values() if policies[0].readings]
    pooled = [[outcome for score in same for outcome in score.outcomes] for same in zip(*measured, strict=True)]
    for name, policies in scores.items():
        yield _policy_row(name, policies[0].tools, policies)
    if len(measured) > 1:
        tools = sum(policies[0].tools for policies in measured)
        yield _policy_row("all with readings", tools, [PolicyScore.of(outcomes, Costs()) for outcomes in pooled])


def _policy_row(name: str, tools: int, policies: Sequence[PolicyScore]) -> str:
    def cell(score: PolicyScore) -> str:
        late = tools * sum(each.late for each in score.outcomes) / len(score.outcomes)
        readings = f", {score.readings:.1f} readings" if score.readings else ""
        return f"{score.life_used:.1%} used, {late:g} late{readings}"

    return f"| {name} | {tools} | {' | '.join(map(cell, policies))} |"


def error_rows(by_dataset: dict[str, list[LifeResults]]) -> Iterator[str]:
    yield "| Dataset | Readings | MAE (90% range) | In 90% interval | Others | Longest training, s |"
    yield "|---|---|---|---|---|---|"
    for name, both in by_dataset.items():
        for results in both if both[0].policies[0].readings else both[:1]:
            own, *others = results.scores
            bounds = " ({:.1f} to {:.1f})".format(*own.mae_range) if own.mae_range else ""
            yield (
                f"| {name} | {'every 4th' if results.readings_every else 'none'} "
                f"| {own.mae:.2f} {results.unit}{bounds} | {own.coverage:.0%} "
                f"| {', '.join(f'{each.method} {each.mae:.1f}' for each in others)} "
                f"| {results.longest_training_s:.0f} |"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+")
    parser.add_argument("--budget", type=float, default=DEFAULT_S)
    parser.add_argument("--seeds", type=int, default=1)
    given, by_dataset = parser.parse_args(), {}
    for folder in given.datasets:
        site = load_site(folder)
        done = evaluations(site, folds_of(site), [None, 4], budget_s=given.budget, seeds=given.seeds, task=Task())
        by_dataset[folder.name] = [each.results for each in done]
    print(*policy_rows(by_dataset), "", *error_rows(by_dataset), sep="\n")


if __name__ == "__main__":
    main()
