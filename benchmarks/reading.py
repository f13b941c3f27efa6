"""How fast recordings and site folders are read, and how that grows with their size.

    python -m benchmarks.reading

Recordings have PHM 2010's shape: seven channels without a header, about 220,000 rows. Times are the least of several
runs, in which both readers may use every core. Memory is the growth of the peak in a process of its own.
"""

import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from benchmarks.table import header
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.recordings import read_blocks, read_recording
from fedwear_common.data.site import Channel, Source

PHM_ROWS = 220_000
RATE_HZ = 50_000
CHANNELS = tuple(Channel(name, "other") for name in ("Fx", "Fy", "Fz", "ax", "ay", "az", "ae"))


def least_s(works: Sequence[Callable[[], object]], runs: int) -> NDArray[np.float64]:
    """For each work, its least elapsed and least CPU time. They take turns, so that other load hits them alike."""
    times = np.empty((runs, len(works), 2))
    for run in times:
        for own, work in zip(run, works, strict=True):
            own[:] = -time.perf_counter(), -time.process_time()
            work()
            own += time.perf_counter(), time.process_time()
    return times.min(axis=0)


def peak_mb() -> float:
    """Linux only. Unlike `getrusage`, this does not inherit the parent's peak."""
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


def measure_growth_mb(work: Callable[[], object], warm_up: Source) -> float:
    read_recording(warm_up)
    before = peak_mb()
    work()
    return peak_mb() - before


def growth_mb(work: Callable[[], object], warm_up: Source) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure_growth_mb, work, warm_up).result()


def write_recording(path: Path, rows: int, copies: int = 1, *, german: bool = False) -> Source:
    samples = np.random.default_rng(0).normal(size=(rows, 7)) * [10, 10, 10, 0.3, 0.3, 0.3, 0.1]
    text = pd.DataFrame(samples.round(3)).to_csv(header=False, index=False)
    path.write_text(copies * (text.replace(",", ";").replace(".", ",") if german else text))
    return Source(path, CHANNELS, RATE_HZ)


def in_blocks(source: Source) -> int:
    return sum(block.samples.shape[1] for block in read_blocks(source, RATE_HZ))


def write_site(folder: Path, cuts: int) -> Path:
    folder.mkdir()
    settings = 'sample_rate_hz = 1000\nparameters = ["ap_mm", "material"]\nchannels.Fx.kind = "force"\n'
    (folder / "site.toml").write_text(settings)
    rows = (
        f"T{n // 100},{n % 100},{1.5 * (n % 100)},{20 + n % 100}.{n % 97},rec/{n}.csv,1.5,steel\n" for n in range(cuts)
    )
    (folder / "cuts.csv").write_text("tool,cut,cutting_time_min,wear_um,recording,ap_mm,material\n" + "".join(rows))
    return folder


def main() -> None:
    pa.set_cpu_count(os.cpu_count())  # Arrow would heed OMP_NUM_THREADS, and pandas does not
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tiny = write_recording(folder / "tiny.csv", 10)
        reference = f"pandas {pd.__version__}"
        header("Recording", "CPU", reference, "Ratio", "Ratio, elapsed", "Memory, whole", "Memory, in blocks")
        for title, rows, copies, german in (
            ("9,000 rows", 9000, 1, False),
            ("PHM 2010's size", PHM_ROWS, 1, False),
            ("The same, with decimal commas", PHM_ROWS, 1, True),
            ("Ten times PHM 2010's size", PHM_ROWS, 10, False),
        ):
            source = write_recording(folder / "cut.csv", rows, copies, german=german)
            theirs = partial(pd.read_csv, source.path, header=None, sep=",;"[german], decimal=".,"[german])
            np.testing.assert_allclose(read_recording(source).samples.T, theirs())
            own_s, pandas_s = least_s([partial(read_recording, source), theirs], runs=20 // copies + 3)
            whole, blocks = (growth_mb(partial(read, source), tiny) for read in (read_recording, in_blocks))
            elapsed, cpu = own_s / pandas_s
            times = f"{1000 * own_s[1]:.1f} ms | {1000 * pandas_s[1]:.1f} ms | {cpu:.2f} | {elapsed:.2f}"
            print(f"| {title} | {times} | {whole:.0f} MB | {blocks:.0f} MB |")

        print("\n| Cuts in a site folder | CPU | Memory |\n|---|---|---|")
        for cuts in (10_000, 100_000):
            load = partial(load_site, write_site(folder / str(cuts), cuts))
            print(f"| {cuts:,} | {least_s([load], runs=2)[0, 1]:.2f} s | {growth_mb(load, tiny):.0f} MB |")


if __name__ == "__main__":
    main()
