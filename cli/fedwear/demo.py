"""The whole product on the simulated shop."""

import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from fedwear.api import write_estimates
from fedwear.benchmark.results import BenchmarkResults
from fedwear.benchmark.run import run_benchmark
from fedwear.shop import Design, Shop, write_shop
from fedwear.simulation import Outcome, federate
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.folds import USUAL_FOLDS
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.estimate import estimate
from fedwear_common.models.inputs import with_inputs
from fedwear_common.progress import Progress, silent
from fedwear_common.storage import write_atomically
from fedwear_common.task.task import Task

MARKER = ".fedwear-demo"


@dataclass(frozen=True)
class Demo:
    """What the demo made, and where it put it."""

    shop: Shop
    outcome: Outcome
    results: BenchmarkResults
    model: Path
    estimates: Path
    report: Path

    def next_commands(self) -> list[str]:
        """Commands to try on these files, quoted for a shell."""
        site, folder = self.shop.sites[0], self.model.parent
        commands: list[tuple[str | Path, ...]] = [
            ("check", site),
            ("predict", self.model, site, "--out", folder / "my-estimates.csv"),
            ("suggest", self.model, site),
            ("life", "train", site, "--from", self.model, "--budget", "5", "--out", folder / "my-life-model"),
            ("benchmark", self.shop.dataset, "--readings-every", "2", "--folds", "3", "--out", folder / "my-benchmark"),
        ]
        join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
        return [join(["fedwear", *map(str, command)]) for command in commands]


def run_demo(folder: Path, *, progress: Progress = silent) -> Demo:
    """Write the shop, federate its sites, estimate their wear, and benchmark. A second run replaces these files."""
    _claim(folder)
    shop = write_shop(folder / "shop", Design(), progress=progress)
    dataset, sites = load_site(shop.dataset), [load_site(path) for path in shop.sites]

    outcome = federate(with_inputs(Task(), dataset), sites, progress=progress)
    outcome.model.save(folder / "model")
    for site in sites:
        write_estimates(estimate(outcome.model, site, progress=progress), folder / "estimates" / f"{site.name}.csv")

    results = run_benchmark(dataset, out=folder / "benchmark", folds=USUAL_FOLDS, progress=progress).results
    return Demo(shop, outcome, results, folder / "model", folder / "estimates", folder / "benchmark" / "report.html")


def _claim(folder: Path) -> None:
    if (folder / MARKER).is_file():
        return
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        cause = "it exists, and the demo did not make it"
        raise UserError(Problem(str(folder), cause, "Name a new or empty folder with --out."))
    write_atomically(folder / MARKER, b"`fedwear demo` made this folder, and replaces its own files here.\n")
