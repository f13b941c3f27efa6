"""How the time of `fedwear benchmark` grows with the tools. Usage: python -m benchmarks.many_tools TOOLS...

Each number of tools is compared with four times as many, at three sites of the simulated shop. All settings are the
defaults, but that everything runs in one process. Times are processor seconds, with the libraries already loaded.
"""

import math
import sys
import time
from itertools import chain, islice

from benchmarks.table import header, row
from fedwear import run_benchmark
from fedwear.partition import partition
from fedwear.shop import Design, shop_in_memory

SITES = 3


def measure(tools: int) -> tuple[int, float]:
    """The number of folds, and the seconds."""
    shop = shop_in_memory(Design(sites=SITES, tools=math.ceil(tools / SITES), sensors="features"))
    in_turn = chain(*zip(*(site.tools for site in partition(shop)), strict=True))
    shop = shop.with_tools(islice(in_turn, tools))
    began_s = time.process_time()
    folds = run_benchmark(shop).results.evaluation.folds
    return len(folds), time.process_time() - began_s


if __name__ == "__main__":
    header("Tools", "Folds", "Time, s", "Four times the tools", "Folds", "Time, s", "Ratio")
    for few in map(int, sys.argv[1:]):
        (few_folds, few_s), (many_folds, many_s) = measure(few), measure(4 * few)
        row(few, few_folds, few_s, 4 * few, many_folds, many_s, many_s / few_s)
