"""How soon commands answer, beside importing torch. Usage: python -m benchmarks.startup DATASET

The commands take turns, and each time is the median of seven. `predict` finds the recordings' features in the cache.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.table import header, row
from fedwear import train


def seconds(*arguments: str) -> float:
    began_s = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began_s


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryDirectory() as folder:
        train(sys.argv[1]).save(model := f"{folder}/model")
        commands = {
            "import torch": ("-c", "import torch"),
            "fedwear --help": ("-m", "fedwear", "--help"),
            "fedwear predict": ("-m", "fedwear", "predict", model, sys.argv[1], "--out", f"{folder}/estimates.csv"),
        }
        runs = [[seconds(*arguments) for arguments in commands.values()] for _ in range(7)]
    times_s = [statistics.median(each) for each in zip(*runs, strict=True)]
    header("Command", "Time", "Ratio")
    for name, time_s in zip(commands, times_s, strict=True):
        row(f"`{name}`", f"{time_s:.2f} s", f"{time_s / times_s[0]:.2f}")
