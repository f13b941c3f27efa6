"""What masking adds to a federation's time. Usage: python -m benchmarks.masking DATASET

In one process, so that no time on a network dilutes it. Runs alternate, and each figure is the median of five.
"""

import statistics
import sys
import time
from collections.abc import Sequence

from fedwear.partition import partition
from fedwear.simulation import federate
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.site import Site
from fedwear_common.models.inputs import with_inputs
from fedwear_common.protocol.roster import Member, PrivateKeys
from fedwear_common.protocol.secure_sum import Encoding, mask
from fedwear_common.task.task import Privacy, Task, Training

REPEATS = 5
RESNET50_WEIGHTS = 23_500_000


def timed(task: Task, sites: Sequence[Site], *, masked: bool) -> tuple[float, int]:
    """Processor seconds per exchange, and the exchanges."""
    began = time.process_time()
    exchanges = federate(task.model_copy(update={"privacy": Privacy(masked=masked)}), sites).exchanges
    return (time.process_time() - began) / exchanges, exchanges


def seconds_to_mask(weights: int, peers: int) -> float:
    encoding = Encoding({"update/weights": (weights,)}, peers + 1)
    others = [Member(name=f"peer {number}", keys=PrivateKeys.generate().public) for number in range(peers)]
    words, began = encoding.zeros(), time.process_time()
    mask(words, encoding, site="site", keys=PrivateKeys.generate(), peers=others, request="benchmark")
    return time.process_time() - began


def main(folder: str) -> None:
    dataset = load_site(folder)
    sites = partition(dataset)
    print("| Model | Exchanges, plain / masked | Plain, ms each | Masked, ms each | Ratio |\n|---|---|---|---|---|")
    for task in (Task(), Task(model="sensor-cnn", training=Training(rounds=5))):
        task = with_inputs(task, dataset)
        timed(task, sites, masked=True)  # fills the caches
        pairs = [(timed(task, sites, masked=False), timed(task, sites, masked=True)) for _ in range(REPEATS)]
        plain_s, masked_s = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
        exchanges = f"{pairs[0][0][1]} / {pairs[0][1][1]}"
        print(
            f"| `{task.model}` | {exchanges} | {plain_s * 1e3:.0f} | {masked_s * 1e3:.0f} | {masked_s / plain_s:.2f} |"
        )
    print()
    for peers in (2, 9):
        seconds = statistics.median(seconds_to_mask(RESNET50_WEIGHTS, peers) for _ in range(REPEATS))
        print(f"- {RESNET50_WEIGHTS:,} weights against {peers} peers: {seconds:.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
