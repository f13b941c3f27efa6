"""The default model's errors. Usage: python -m benchmarks.wear DATA, the folder of the real datasets"""

import sys
import time
from pathlib import Path

from benchmarks.table import header, row
from fedwear import run_benchmark

METHODS = ("federated", "personalised", "centralized", "local", "no-sensor", "off-the-shelf", "last-reading", "mean")
BY_CONDITION = ("nasa", "nuaa", "ksf")
DATASETS = (*BY_CONDITION, "hannover", "vicomtech")


def measure(folder: Path, partition: str, every: int | None) -> None:
    began_s = time.perf_counter()
    results = run_benchmark(folder, partition=partition, readings_every=every, policy="one-owner", jobs=None).results
    errors_um = {score.method: score.mae_um for score in results.scores}
    own = results.score("personalised" if "personalised" in errors_um else "federated")
    row(
        f"{folder.name}{', by condition' * (partition != 'site')}",
        {None: "none", 1: "all earlier", 4: "every 4th"}[every],
        *(errors_um.get(method, "") for method in METHODS),
        "{:.0f}, {:.0f}, {:.0f}".format(*own.spread_over_tools_um),
        f"{own.coverage:.0%}",
        f"{time.perf_counter() - began_s:.0f} s",
    )


if __name__ == "__main__":
    header("MAE, µm", "Readings", *METHODS, "Best, median, worst tool", "In 90% interval", "Time")
    for name in DATASETS:
        measure(Path(sys.argv[1], name), "site", None)
        if name in BY_CONDITION:
            measure(Path(sys.argv[1], name), "site_by_condition", None)
        measure(Path(sys.argv[1], name), "site", 4)
    measure(Path(sys.argv[1], "matwi-readings"), "site", 1)
