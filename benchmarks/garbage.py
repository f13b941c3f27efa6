"""One site of five sends garbage. Usage: python -m benchmarks.garbage DATASET

Three seeds of four folds by tool. The training tools are dealt to four sites; the fifth has none, or sends random
numbers in place of its updates, or in place of everything. `sensor-cnn` has its default settings, and no test tool's
reading is revealed.
"""

import sys
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal
from unittest.mock import patch

import numpy as np

from fedwear.simulation import federate
from fedwear_common.arrays import UPDATE, Arrays
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.site import Site, Tool
from fedwear_common.errors import UserError
from fedwear_common.models.estimate import estimate
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.model import Model
from fedwear_common.models.networks.network_trainer import NetworkTrainer
from fedwear_common.models.trainer import Learner, Request, Trainer
from fedwear_common.progress import Progress, silent
from fedwear_common.task.task import Privacy, Strategy, Task

FOLDS = HONEST_SITES = 4
SEEDS = 3
CLAIMED_CUTS = 30.0
Garbage = Literal["nothing", "updates", "everything"]


@dataclass
class Poisoner:
    """Moves each weight by a standard normal number, and claims about as many cuts as an honest site has."""

    trainer: Trainer
    garbage: Garbage
    rng: np.random.Generator

    def contribute(self, request: Request) -> Arrays:
        shapes = self.trainer.shapes(request.step) if self.garbage != "nothing" else {}
        arrays = {
            name: CLAIMED_CUTS * self.rng.normal(size=shape)
            for name, shape in shapes.items()
            if name.startswith(UPDATE) or self.garbage == "everything"
        }
        return arrays | ({"cuts": np.array([CLAIMED_CUTS])} if "cuts" in shapes else {})


def errors_um(model: Model, dataset: Site, tool: Tool) -> list[float]:
    hidden = replace(tool, cuts=tuple(replace(cut, wear_um=None) for cut in tool.cuts))
    pairs = zip(estimate(model, dataset.with_tools([hidden])), tool.cuts, strict=True)
    return [abs(each.wear_um - cut.wear_um) for each, cut in pairs if cut.wear_um is not None]


def score(task: Task, dataset: Site, garbage: Garbage) -> str:
    fifth, honest_learner = replace(dataset, name="fifth"), NetworkTrainer.learner

    def learner(trainer: NetworkTrainer, site: Site, *, progress: Progress = silent) -> Learner:
        return Poisoner(trainer, garbage, np.random.default_rng(0)) if site is fifth else honest_learner(trainer, site)

    by_tool = []
    for seed, fold in product(range(SEEDS), range(FOLDS)):
        tested = dataset.tools[fold::FOLDS]
        trained = [tool for tool in dataset.tools if tool not in tested]
        sites = [dataset.with_tools(trained[first::HONEST_SITES]) for first in range(HONEST_SITES)]
        try:
            with patch.object(NetworkTrainer, "learner", learner):
                model = federate(task.model_copy(update={"seed": seed}), [*sites, fifth]).model
        except UserError:
            return "the run fails"
        by_tool += [errors_um(model, dataset, tool) for tool in tested if tool.readings]
    return f"{np.concatenate(by_tool).mean():.0f} ({np.std([np.mean(each) for each in by_tool]):.0f})"


def main(folder: str) -> None:
    dataset = load_site(folder)
    task = with_inputs(Task(model="sensor-cnn", privacy=Privacy(masked=False)), dataset)
    print("MAE in µm, with the standard deviation over tools and seeds\n")
    print("| Rule | No garbage | Garbage updates | Garbage in every array |\n|---|---|---|---|")
    for rule in ("mean", "median", "trimmed-mean"):
        ruled = task.model_copy(update={"strategy": Strategy(aggregation=rule)})
        kinds: tuple[Garbage, ...] = ("nothing", "updates", "everything")
        print(f"| {rule} | {' | '.join(score(ruled, dataset, garbage) for garbage in kinds)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
