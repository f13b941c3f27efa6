"""Was federation worth it? Every method estimates the wear of tools that it never saw, under the same rules."""

from fedwear.benchmark.run import Benchmark, run_benchmark

__all__ = ["Benchmark", "run_benchmark"]
