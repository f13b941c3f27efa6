"""A federated `sensor-cnn` run beside plain PyTorch. Usage: python -m benchmarks.windows DATASET [ROUNDS]

The reference is what one would write first: the same layers in float32, every window copied into one tensor, a
DataLoader, and FedAvg as a loop. It has no messages, masks, audit log or calibration, and fedwear's time includes
them. Both take the same number of steps on batches of the same size, and find the recordings already read.
Runs alternate, and each time is the processor time of the fastest of three. Memory is the peak of what Python and
NumPy allocate during a run.
"""

import copy
import sys
import time
import tracemalloc
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import DataLoader, TensorDataset

from fedwear.partition import partition
from fedwear.simulation import federate
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.site import Site
from fedwear_common.history.history import training_histories
from fedwear_common.models.architecture import context_width
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.networks.network_learner import hold_out
from fedwear_common.models.networks.sensor_cnn import windows
from fedwear_common.signals.summary import Reader
from fedwear_common.task.files import load_task
from fedwear_common.task.task import Task

REPEATS = 3


class PlainNetwork(nn.Module):
    def __init__(self, channels: int, context: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs, kernel, stride in ((channels, 16, 16, 8), (16, 32, 5, 4), (32, 32, 5, 2)):
            layers += [nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2), nn.GroupNorm(4, outputs), nn.GELU()]
        self.convolutions, self.curve = nn.Sequential(*layers), nn.Linear(context, 1)
        self.head = nn.Sequential(nn.Linear(32 + 2 * channels + context, 32), nn.GELU(), nn.Linear(32, 1))

    def forward(self, window: Tensor, context: Tensor) -> Tensor:
        mean, deviation = window.mean(dim=2), window.std(dim=2)
        shape = self.convolutions(window - mean[..., None]).mean(dim=2)
        levels = [torch.log(deviation + 0.05), torch.asinh(mean)]
        return (self.curve(context) + self.head(torch.cat([shape, *levels, context], dim=1)))[:, 0]


def copied_windows(task: Task, site: Site) -> tuple[TensorDataset, TensorDataset]:
    """Of the tools that fedwear trains on, and of those that it holds out."""
    settings = task.signals
    reader = Reader.of(task.given_inputs, air_cut_removal=settings.air_cut_removal, detector=settings.detector)
    datasets = []
    for histories in hold_out(task, training_histories(task, site)):
        cuts = [cut for each in histories for cut in each.tool.cuts if cut.recording and cut.wear_um is not None]
        views = [windows(reader.signals(c.recording), size=settings.window, stride=settings.stride) for c in cuts]
        copied = np.concatenate(views) if views else np.empty((0, 1, 1), np.float32)
        np.clip(np.nan_to_num(copied, copy=False), -1e3, 1e3, out=copied)
        wear_mm = np.repeat([cut.wear_um for cut in cuts], [len(view) for view in views]).astype(np.float32) / 1000
        context = torch.zeros(len(copied), context_width(task))
        datasets.append(TensorDataset(torch.from_numpy(copied), context, torch.from_numpy(wear_mm)))
    return datasets[0], datasets[1]


def plain_run(task: Task, sites: Sequence[Site]) -> None:
    training, data = task.training, [copied_windows(task, site) for site in sites]
    shared = PlainNetwork(len(task.given_inputs.channels), context_width(task))
    for _ in range(training.rounds):
        states = []
        for trained, held in data:
            network = copy.deepcopy(shared)
            with torch.no_grad():
                for window, context, _ in DataLoader(held, training.batch):
                    network(window, context)
            optimiser = torch.optim.Adam(network.parameters(), training.learning_rate)
            for _ in range(training.epochs):
                for window, context, wear in DataLoader(trained, training.batch, shuffle=True):
                    optimiser.zero_grad()
                    nn.functional.huber_loss(network(window, context), wear).backward()
                    optimiser.step()
            states.append((len(trained), network.state_dict()))
        total = sum(count for count, _ in states)
        shared.load_state_dict({name: sum(n * state[name] for n, state in states) / total for name in states[0][1]})


def timed(run: Callable[[], object]) -> tuple[float, int]:
    """Processor seconds, and the optimiser's steps."""
    steps: list[None] = []
    with register_optimizer_step_post_hook(lambda *_: steps.append(None)):
        began = time.process_time()
        run()
        return time.process_time() - began, len(steps)


def peak_mb(run: Callable[[], object]) -> float:
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main(folder: str, rounds: str = "3") -> None:
    dataset = load_site(folder)
    sites, paper = partition(dataset), with_inputs(load_task("paper-sensor"), dataset)

    def lasting(rounds: int) -> Task:
        changes = {"rounds": rounds, "patience": rounds}
        return paper.model_copy(update={"training": paper.training.model_copy(update=changes)})

    task, one_round = lasting(int(rounds)), lasting(1)
    runs = {"plain PyTorch": plain_run, "fedwear": federate}
    for run in runs.values():
        run(one_round, sites)  # fills the caches
    times = [{name: timed(lambda run=run: run(task, sites)) for name, run in runs.items()} for _ in range(REPEATS)]
    print("| | Steps | Time, s | Peak memory, MB |\n|---|---|---|---|")
    for name, run in runs.items():
        seconds, steps = min(each[name] for each in times)
        print(f"| {name} | {steps} | {seconds:.2f} | {peak_mb(lambda run=run: run(one_round, sites)):.1f} |")
    plain_s, own_s = (min(each[name][0] for each in times) for name in runs)
    print(f"\nfedwear is {plain_s / own_s:.2f} times as fast.")


if __name__ == "__main__":
    main(*sys.argv[1:])
