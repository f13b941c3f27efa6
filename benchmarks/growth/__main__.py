"""How CPU time grows with ten times the input. Usage: python -m benchmarks.growth commands|routes|files

Everything runs in this process, on simulated data, so no time includes the start of Python. The usual size is run
twice, to load the libraries, and its lesser time counts. A command's time stands for the Python function that it calls.
Works that end within `QUICK_S` at every size share one row.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.growth import files, site
from benchmarks.growth.inputs import site_of
from benchmarks.growth.stopwatch import Stopwatch
from benchmarks.table import header, row
from fedwear_common.data.folder.writing import write_site

QUICK_S = 0.02


def sizes_from(tools: int, cuts: int) -> list[tuple[int, int]]:
    return [(tools, cuts), (10 * tools, cuts), (tools, 10 * cuts)]


def measure(work: Callable[..., None], sizes: Sequence[tuple[int, ...]]) -> list[dict[str, float]]:
    watches = [Stopwatch() for _ in sizes]
    for watch, size in [(watches[0], sizes[0]), *zip(watches, sizes, strict=True)]:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["FEDWEAR_CACHE"] = str(Path(folder, "cache"))
            work(watch, Path(folder), *size)
    return [watch.times_s for watch in watches]


def report(usual: dict[str, float], *larger: dict[str, float]) -> None:
    quick = [name for name in usual if all(times_s[name] < QUICK_S for times_s in (usual, *larger))]
    for name, time_s in usual.items():
        if name not in quick:
            row(name, f"{1000 * time_s:.0f} ms", *(times_s[name] / time_s for times_s in larger))
    if quick:
        worst = (max(times_s[name] / usual[name] for name in quick) for times_s in larger)
        row(f"{len(quick)} others, at most", f"{1000 * max(map(usual.get, quick)):.0f} ms", *worst)


def commands() -> None:
    header("Command or call", "Usual size", "Ten times the tools", "Ten times the cuts")
    report(*measure(site.time_commands, sizes_from(site.STUDIED_TOOLS, site.CUTS)))


def routes() -> None:
    with tempfile.TemporaryDirectory() as name:
        served, trained = Path(name, "site"), Path(name, "state")
        site.prepare_service(served, trained)

        def time_routes(watch: Stopwatch, folder: Path, tools: int, cuts: int) -> None:
            write_site(site_of(tools, cuts), served)
            site.time_service(watch, served, shutil.copytree(trained, folder / "state"))

        header("Work or route", "Usual size", "Ten times the tools", "Ten times the cuts")
        report(*measure(time_routes, sizes_from(site.SERVED_TOOLS, site.CUTS)))


def of_files() -> None:
    header("Work, at its usual size", "Time", "Ten times the size")
    usual, larger = {}, {}
    for part in files.PARTS:
        for times_s, own in zip((usual, larger), measure(part, [(1,), (10,)]), strict=True):
            times_s |= own
    report(usual, larger)


if __name__ == "__main__":
    {"commands": commands, "routes": routes, "files": of_files}[sys.argv[1]]()
