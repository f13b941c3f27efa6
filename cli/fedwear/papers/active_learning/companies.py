"""The paper's two companies, as rows of two forces and a wear class."""

from dataclasses import dataclass

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.errors import Problem, UserError
from fedwear_common.models.classes import classes_of
from fedwear_common.task.task import Classes

FORCES = ("Fx", "Fz")
LEVELS_UM = (0.0, 100.0, 300.0)
TOOLS, CUTS_PER_LEVEL = 20, 10
# The paper gives the form of its generator and no constants. With these, a plain model scores about as it reports.
FIRST_N, STEP_N, SLOPE, INTERCEPT_N, NOISE_N = 100.0, 60.0, 0.6, 20.0, 13.0
REPEATS = 6
"""Company B's file has a row for each of six roughness measurements of a run, all with the same forces."""


def company_a(seed: int = 0) -> Site:
    """600 simulated cuts along a line: three classes of 200, which noise on both forces makes overlap."""
    rng, levels = np.random.default_rng(seed), np.repeat(np.arange(len(LEVELS_UM)), CUTS_PER_LEVEL)
    tools = []
    for number in range(1, TOOLS + 1):
        along_n = FIRST_N + STEP_N * np.sort(levels + rng.random(len(levels)))
        forces_n = np.column_stack([along_n, SLOPE * along_n + INTERCEPT_N]) + rng.normal(0, NOISE_N, (len(levels), 2))
        cuts = (
            Cut(index + 1, wear_um=LEVELS_UM[level], features=dict(zip(FORCES, pair, strict=True)))
            for index, (level, pair) in enumerate(zip(levels, forces_n.round(2).tolist(), strict=True))
        )
        tools.append(Tool(f"A{number:02}", tuple(cuts), labels={"site": "ABC"[number % 3]}))
    return Site("company-a", LEVELS_UM[-1], tuple(tools), features=FORCES, simulated=True)


@dataclass(frozen=True)
class LabelledForces:
    """Rows of two forces and a wear class. Each row is trained on `repeats` times in an epoch."""

    forces: Array  # (rows, 2)
    classes: Array  # (rows,)
    repeats: int = 1

    @classmethod
    def of(cls, site: Site, repeats: int = 1) -> "LabelledForces":
        """A site's cuts that have a reading and both forces."""
        cuts = [cut for _, cut in site.cuts() if cut.wear_um is not None and cut.features.keys() >= set(FORCES)]
        if len(cuts) < 20:
            cause = f"it has {len(cuts)} readings with the features {' and '.join(FORCES)}, and the experiment needs 20"
            raise UserError(Problem(site.name, cause, "Name the folder that `fedwear import turning` wrote."))
        forces = np.array([[cut.features[name] for name in FORCES] for cut in cuts])
        return cls(forces, classes_of(np.array([cut.wear_um for cut in cuts]), Classes().thresholds_um), repeats)

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, chosen: Array) -> "LabelledForces":
        return LabelledForces(self.forces[chosen], self.classes[chosen], self.repeats)

    def written_out(self) -> "LabelledForces":
        """The rows with each repeat as a row of its own, which is how the paper split them."""
        return LabelledForces(np.repeat(self.forces, self.repeats, axis=0), np.repeat(self.classes, self.repeats))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """A mask of so many random rows."""
        return rng.permutation(len(self)) < count
