"""How fast, and in how much memory, vibration becomes operations, spectra and positions.

    python -m benchmarks.vibration [--seconds 60]

Three channels at 256 kHz are read from a Parquet file, at the given length and at ten times that. Each analysis runs
in a process of its own. Speed is the length of the recording over CPU time, so that other work does not change it.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fedwear_client.machining.vibration.analysis import analyse
from fedwear_common.data.site import Channel, Source

RATE_HZ = 256_000
CHANNELS = tuple(Channel(f"acc_{axis}", "vibration", "m/s2") for axis in "xyz")
PERIOD_S, CUT_FROM_S, CUT_TO_S = 10, 2, 9


@dataclass(frozen=True)
class Result:
    cpu_s: float
    peak_mb: float
    operations: int
    edge_error_s: float


def write_recording(path: Path, seconds: int) -> None:
    random = np.random.default_rng(0)
    teeth = np.sin(2 * np.pi * 400 * np.arange(RATE_HZ) / RATE_HZ).astype(np.float32)
    schema = pa.schema([(channel.name, pa.float32()) for channel in CHANNELS])
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for second in range(seconds):
            samples = 0.1 * random.standard_normal((3, RATE_HZ), dtype=np.float32)
            samples += 5 * teeth * (CUT_FROM_S <= second % PERIOD_S < CUT_TO_S)
            writer.write_table(pa.table(list(samples), schema=schema))


def measure(path: Path) -> Result:
    start_s = time.process_time()
    analysis = analyse(Source(path, CHANNELS, RATE_HZ), with_positions=True)
    cpu_s = time.process_time() - start_s
    if analysis.positions is None:
        raise RuntimeError("the positions were not computed")
    edges_s = np.array([(operation.start_s, operation.end_s) for operation in analysis.operations]) % PERIOD_S
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return Result(cpu_s, peak_mb, len(edges_s), float(np.abs(edges_s - (CUT_FROM_S, CUT_TO_S)).max()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    seconds = parser.parse_args().seconds
    print("| Length | Times real time | Peak memory | Operations | Largest edge error |\n|---|---|---|---|---|")
    for length_s in (seconds, 10 * seconds):
        with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
            path = Path(folder) / "recording.parquet"
            write_recording(path, length_s)
            result = pool.apply(measure, (path,))
        print(
            f"| {length_s} s | {length_s / result.cpu_s:.1f} | {result.peak_mb:.0f} MB "
            f"| {result.operations} of {length_s // PERIOD_S} | {1000 * result.edge_error_s:.0f} ms |"
        )


if __name__ == "__main__":
    main()
