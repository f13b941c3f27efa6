"""How the time of a simulated federation grows with its sites. Usage: python -m benchmarks.simulated_sites

Each site has six tools of the simulated shop. Each figure is the processor time of the fastest of three runs.
"""

import time
from collections.abc import Sequence

from fedwear.partition import partition
from fedwear.shop import Design, shop_in_memory
from fedwear.simulation import federate
from fedwear_common.data.site import Site
from fedwear_common.models.inputs import with_inputs
from fedwear_common.task.task import Privacy, Task

COUNTS = (10, 25, 50, 100)


def seconds(task: Task, sites: Sequence[Site], *, masked: bool) -> float:
    began = time.process_time()
    federate(task.model_copy(update={"privacy": Privacy(masked=masked)}), sites)
    return time.process_time() - began


def main() -> None:
    shop = shop_in_memory(Design(sites=max(COUNTS), sensors="features"))
    sites = partition(shop)
    # One task for every count, so that the contributions are of one size.
    task = with_inputs(Task(), shop.with_tools(tool for site in sites[: min(COUNTS)] for tool in site.tools))
    print("| Sites | Unmasked, s | Per site, ms | Masked, s | Per site, ms |\n|---|---|---|---|---|")
    for count in COUNTS:
        times = (min(seconds(task, sites[:count], masked=masked) for _ in range(3)) for masked in (False, True))
        print(f"| {count} | " + " | ".join(f"{each:.2f} | {each / count * 1e3:.0f}" for each in times) + " |")


if __name__ == "__main__":
    main()
