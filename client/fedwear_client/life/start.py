"""Where training starts: the wear models, and the tools as they see them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedwear_client.life.budget import Budget
from fedwear_client.life.record import Record, Spectra, completed, records_of
from fedwear_client.machining.parameters import with_programmed
from fedwear_common.arrays import Array
from fedwear_common.data.site import Site, Tool
from fedwear_common.models.alone import train_alone
from fedwear_common.models.estimate import FEWEST_TOOLS, Estimator
from fedwear_common.models.model import Model
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.progress import Progress
from fedwear_common.task.task import Task

MOST_FOLDS = 8
FOLDS_SHARE = 0.5


@dataclass(frozen=True)
class Start:
    """`own_s` is None unless the first wear model was trained here; then it is about what that takes again."""

    site: Site
    estimators: Sequence[Estimator]
    names: Sequence[str]
    records: Sequence[Record]
    spectra: Spectra
    own_s: float | None

    @classmethod
    def of(cls, site: Site, task: Task, given: Model | None, budget: Budget, progress: Progress) -> "Start":
        site = teaching_site(site)
        trains_own = given is None or (budget.seconds > 0 and len(site.tools) >= FEWEST_TOOLS)
        spectra = Spectra.of(site) if trains_own else Spectra()
        evidence, own, own_s = spectra.evidence(site, progress), [], None
        if trains_own:
            uses = (each.programmed for each in evidence.values() if each.programmed)
            site = completed(site, evidence, with_programmed(site.parameters, uses))
            # Any other model is too slow to train again for each fold, so it joins as a finished one.
            tasks = [task] if task.model == "features" else [Task(seed=task.seed), task]
            own = [train_alone(each, site, progress=progress) for each in tasks]
        models = {f"{each.task.model} model": each for each in own}
        models |= {f"given {given.task.model} model": given} if given else {}
        estimators, started = [Estimator(model) for model in models.values()], time.monotonic()
        records = records_of(site, evidence, estimators, spectra, progress)
        if trains_own:
            own_s = 3 * (time.monotonic() - started)
        return cls(site, estimators, list(models), records, spectra, own_s)

    @property
    def first(self) -> Estimator:
        """It sets the terms for everything else: the unit of age, the parameters and their scaling."""
        return self.estimators[0]

    def folds(self, budget: Budget) -> Array:
        """(tools,): each one's fold. There are as many as the budget affords."""
        affordable = budget.left_s(FOLDS_SHARE) // ((self.own_s or 0) + 1e-3)
        return np.arange(len(self.records)) % int(np.clip(affordable, FEWEST_TOOLS, MOST_FOLDS))

    def left_out(self, folds: Array, progress: Progress) -> list[Curve]:
        """The first wear model's estimates of each tool, trained again without that tool's fold."""
        tools, estimators = list(zip(self.records, folds, strict=True)), []
        for fold in range(folds.max() + 1):
            others = self.site.with_tools(record.tool for record, own in tools if own != fold)
            estimators.append(Estimator(train_alone(self.first.model.task, others)))
            progress("Validating the wear model", fold + 1, folds.max() + 1)
        return [estimators[fold].predict(record.history) for record, fold in tools]


def teaching_site(site: Site) -> Site:
    """The tools to learn from. Each takes its turn at validating, whatever its split."""
    return site.with_tools(replace(tool, split=None) for tool in site.tools if _teaches(tool))


def _teaches(tool: Tool) -> bool:
    return tool.split != "test" and any(cut.wear_um is not None and cut.wear_type != "adhesion" for cut in tool.cuts)
