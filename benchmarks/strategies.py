"""The federated strategies on `sensor-cnn`, as their presets have them.

Usage: python -m benchmarks.strategies DATASET FOLDS

Folds, seeds and scoring are those of `benchmarks.networks`. The range is that of the seeds' errors.
"""

import sys

from benchmarks.networks import scored_cuts
from fedwear_common.data.folder.loading import load_site
from fedwear_common.task.files import load_task
from fedwear_common.task.task import Task

PRESETS = ("fedprox", "fedavgm", "fedadam", "fedyogi", "scaffold")


def main(folder: str, count: str) -> None:
    dataset = load_site(folder)
    print("| Strategy | MAE, µm | Range over seeds |\n|---|---|---|")
    for task in (Task(name="fedavg"), *map(load_task, PRESETS)):
        cuts = scored_cuts(dataset, int(count), task.model_copy(update={"model": "sensor-cnn"}), ("federated",))
        by_seed = cuts[cuts["method"] == "federated"].groupby("seed")["error_um"].mean()
        print(f"| `{task.name}` | {by_seed.mean():.1f} | {by_seed.min():.1f} to {by_seed.max():.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
