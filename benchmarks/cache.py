"""A second training run over 1,000 MATWI-sized recordings, beside the first. Usage: python -m benchmarks.cache

The recordings are copies of a simulated site's, each a file of its own. Each run is `fedwear train` in a new process.
"""

import os
import shutil
import tempfile
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path

from benchmarks.matwi_sized import matwi_sized_site
from benchmarks.startup import seconds
from benchmarks.table import header, row
from fedwear_common.data.folder.writing import write_site
from fedwear_common.data.site import Site

RECORDINGS = 1000


def multiplied(site: Site, folder: Path) -> Site:
    tools, left = [], RECORDINGS
    for number, tool in zip(count(), cycle(site.tools)):
        cuts = []
        for cut in tool.cuts[:left]:
            path = Path(shutil.copyfile(cut.recording.path, folder / f"{number}_{cut.number}.csv"))
            cuts.append(replace(cut, recording=replace(cut.recording, path=path)))
        tools.append(replace(tool, name=f"T{number}", cuts=tuple(cuts)))
        if not (left := left - len(cuts)):
            break
    return site.with_tools(tools)


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["FEDWEAR_CACHE"] = Path(name), f"{name}/cache"
        write_site(multiplied(matwi_sized_site(folder / "source"), folder), folder)
        first_s, second_s = (seconds("-m", "fedwear", "train", name, "--out", f"{name}/model") for _ in range(2))
    header("First run", "Second run", "Times faster")
    row(f"{first_s:.1f} s", f"{second_s:.1f} s", first_s / second_s)
