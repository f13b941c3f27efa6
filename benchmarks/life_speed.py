"""How long tool-life models take, against release 0.1 and against the size of the site.

    python -m benchmarks.life_speed training DATASET...   `life train`, here and in 0.1
    python -m benchmarks.life_speed adoption TOOLS        `serve --from`, until every tool has its forecast
    python -m benchmarks.life_speed evaluation            `life evaluate`, for four times the tools or the cuts

All run with their default settings, but for the evaluation's budget of 0. Times are processor seconds.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil

from benchmarks.table import header, row
from fedwear import evaluate_life
from fedwear.shop import Design, shop_in_memory
from fedwear_common.data.folder.writing import write_site
from fedwear_common.data.folds import as_shown
from fedwear_common.data.site import Site
from tests.client.service.harness import serve

FIRST_RELEASE = "c12c948"
REPOSITORY = Path(__file__).parents[1]
PACKAGES = ("cli", "client", "common", "server")
CUTS, OTHER_TOOLS = 100, 30


def releases(folder: Path) -> dict[str, Path]:
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, *PACKAGES], cwd=REPOSITORY)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / "0.1", filter="data")
    return {"0.1": folder / "0.1", "now": REPOSITORY}


@contextmanager
def using(code: Path) -> Iterator[None]:
    """Within the block, new processes run this checkout."""
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(str(code / name) for name in PACKAGES)):
        yield


def fedwear(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "fedwear", *map(str, arguments)], check=True, capture_output=True)


def processor_s(work: Callable[..., object], *arguments: object) -> float:
    """Of this process, and of those that the work starts and waits for."""
    before = sum(os.times()[:4])
    work(*arguments)
    return sum(os.times()[:4]) - before


def training(folder: Path, *datasets: str) -> None:
    header("Dataset", "0.1, s", "Now, s", "Times as fast")
    both = releases(folder)
    for dataset in datasets:
        times_s = []
        for name, code in both.items():
            with using(code):
                fedwear("life", "train", dataset, "--budget", 0, "--out", folder / f"plain {name}")  # fills the cache
                times_s.append(processor_s(fedwear, "life", "train", dataset, "--out", folder / f"life {name}"))
        row(Path(dataset).name, *times_s, times_s[0] / times_s[1])


def write_large_site(folder: Path, tools: int) -> Site:
    """The tools in use have 100 cuts each. Others teach the wear model, and yet others are returned for testing."""
    design = Design(sites=1, cuts_per_life=2 * CUTS, sensors="features", reading_share=0.1, half_worn_share=0)
    shop = shop_in_memory(replace(design, tools=2 * OTHER_TOOLS + tools * 5 // 4))
    teaching, tested, rest = (
        shop.tools[:OTHER_TOOLS],
        shop.tools[OTHER_TOOLS:][:OTHER_TOOLS],
        shop.tools[2 * OTHER_TOOLS :],
    )
    in_use = [replace(tool, cuts=tool.cuts[:CUTS], end_reason=None) for tool in rest if len(tool.cuts) >= CUTS][:tools]
    assert len(in_use) == tools
    write_site(shop.with_tools(teaching), folder / "teacher")
    write_site(shop.with_tools(in_use), folder / "site")
    write_site(shop.with_tools(as_shown(tool, None) for tool in tested), folder / "tested")
    return shop.with_tools(tested)


def adoption_s(folder: Path, state: Path) -> float:
    with serve(folder / "site", state, "--from", folder / "wear") as service:
        while (stage := service.get("/models/1")["stage"]) != "in use" or service.get("/tools?limit=1")["unassessed"]:
            assert stage != "failed"
            time.sleep(1)
        return sum(psutil.Process(service.process.pid).cpu_times()[:4])


def error_min(folder: Path, model: Path, tested: Site) -> float:
    """The mean over the tested tools that reached the limit of the error in their remaining life."""
    fedwear("life", "predict", model, folder / "tested", "--out", forecasts := model.parent / "forecasts.csv")
    lefts, errors_min = pd.read_csv(forecasts).groupby("tool")["remaining_min"], []
    for tool in (tool for tool in tested.tools if tool.reaches(tested.wear_limit_um)):
        ages_min = np.array([cut.cutting_time_min for cut in tool.cuts])
        life_min = next(cut.cutting_time_min for cut in tool.cuts if (cut.flank_um or 0) >= tested.wear_limit_um)
        errors_min.append(np.abs(lefts.get_group(tool.name) - (life_min - ages_min))[ages_min < life_min].mean())
    return float(np.mean(errors_min))


def adoption(folder: Path, tools: str) -> None:
    tested, both, times_s = write_large_site(folder, int(tools)), releases(folder), []
    with using(both["0.1"]):
        fedwear("train", folder / "teacher", "--out", folder / "wear")
    header(f"Adopting a model at {int(tools):,} tools", "Time, s", "Error of remaining life, min")
    for name, code in both.items():
        with using(code):
            times_s.append(adoption_s(folder, state := folder / f"state {name}"))
            row(name, times_s[-1], f"{error_min(folder, next(state.rglob('models/1/life.json')).parent, tested):.2f}")
    print(f"\nThat is {times_s[0] / times_s[1]:.1f} times as fast.")


def evaluation(folder: Path) -> None:
    def evaluation_s(tools: int, cuts: int) -> float:
        site = shop_in_memory(Design(sites=1, tools=tools, cuts_per_life=cuts, sensors="features", half_worn_share=0))
        return processor_s(lambda: evaluate_life(site, budget_s=0, out=folder / "report", folds=5))

    evaluation_s(5, 5)  # loads the libraries
    header("Tools", "Cuts in a life", "Time, s", "Times as long")
    for sizes in ([(30, 12), (120, 12)], [(6, 150), (6, 600)]):
        times_s = [evaluation_s(*size) for size in sizes]
        for size, time_s in zip(sizes, times_s, strict=True):
            row(*size, time_s, time_s / times_s[0])


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is not compiled at every start
    with tempfile.TemporaryDirectory() as scratch:
        {"training": training, "adoption": adoption, "evaluation": evaluation}[sys.argv[1]](
            Path(scratch), *sys.argv[2:]
        )
