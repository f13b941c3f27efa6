"""The errors of remaining-life forecasts on real tools, and how long training takes.

    python -m benchmarks.life DATASET... [--budget 60] [--seeds 1]

This is `fedwear life evaluate` without a tool's readings and with every fourth, from one training for each fold.
"""

import argparse
from pathlib import Path

from fedwear.evaluation.run import evaluations, folds_of
from fedwear_client.life.budget import DEFAULT_S
from fedwear_common.data.folder.loading import load_site
from fedwear_common.task.task import Task


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+")
    parser.add_argument("--budget", type=float, default=DEFAULT_S)
    parser.add_argument("--seeds", type=int, default=1)
    given = parser.parse_args()
    print("| Dataset | Readings | MAE (90% range) | In 90% interval | Others | Longest training over budget |")
    print("|---|---|---|---|---|---|")
    for folder in given.datasets:
        site = load_site(folder)
        for done in evaluations(site, folds_of(site), [None, 4], budget_s=given.budget, seeds=given.seeds, task=Task()):
            results, (own, *others) = done.results, done.results.scores
            bounds = " ({:.1f} to {:.1f})".format(*own.mae_range) if own.mae_range else ""
            print(
                f"| {folder.name} | {'every 4th' if results.readings_every else 'none'} "
                f"| {own.mae:.2f} {results.unit}{bounds} | {own.coverage:.0%} "
                f"| {', '.join(f'{each.method} {each.mae:.1f}' for each in others)} "
                f"| {results.longest_training_s / max(given.budget, 1e-9):.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
