"""Where training starts: the wear models of a life model, and the site's tools as they see them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedwear_client.life.budget import Budget
from fedwear_client.life.histories import Spectra, completed, life_histories
from fedwear_client.machining.parameters import with_programmed
from fedwear_common.data.folds import folds_by_tool
from fedwear_common.data.site import Site
from fedwear_common.history.history import History
from fedwear_common.models.alone import train_alone
from fedwear_common.models.estimate import FEWEST_TOOLS, Estimator
from fedwear_common.models.model import Model
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.progress import Progress, reporting
from fedwear_common.task.task import Task

MOST_FOLDS = 8
FOLDS_SHARE = 0.5
FOLD_S, FOLD_S_PER_CUT = 0.1, 0.001
"""About what training the default wear model once more takes."""


@dataclass(frozen=True)
class Start:
    """The tools to learn from, and the wear models by name: those trained here first, and then a given one."""

    site: Site
    estimators: dict[str, Estimator]
    histories: Sequence[History]
    spectra: Spectra
    trains_own: bool

    @classmethod
    def of(cls, site: Site, task: Task, given: Model | None, budget: Budget, progress: Progress) -> "Start":
        """With a given model, the site trains its own only if it has a budget and enough tools."""
        site = teaching_site(site)
        trains_own = given is None or (budget.seconds > 0 and len(site.tools) >= FEWEST_TOOLS)
        spectra = Spectra.of(site) if trains_own else Spectra()
        evidence, estimators = spectra.evidence(site, progress), {}
        if trains_own:
            uses = (each.programmed for each in evidence.values() if each.programmed)
            site = completed(site, evidence, with_programmed(site.parameters, uses))
            # Any other model is too slow to train again for each fold, so it joins the default as a finished one.
            tasks = {"features": Task(seed=task.seed)} | {task.model: task}
            estimators = {f"{n} model": Estimator(train_alone(t, site, progress=progress)) for n, t in tasks.items()}
        if given:
            estimators[f"given {given.task.model} model"] = Estimator(given)
        histories = life_histories(site, evidence, list(estimators.values()), spectra, progress)
        return cls(site, estimators, histories, spectra, trains_own)

    @property
    def first(self) -> Estimator:
        """The wear model that sets the terms for everything else: the unit of age, the parameters and their scaling."""
        return next(iter(self.estimators.values()))

    def affordable_folds(self, budget: Budget) -> int:
        """It follows from the budget and the data, never from the clock, so that a busy machine trains the same."""
        fold_s = FOLD_S + FOLD_S_PER_CUT * sum(map(len, self.histories))
        return int(np.clip(FOLDS_SHARE * budget.seconds // fold_s, FEWEST_TOOLS, MOST_FOLDS))

    def out_of_fold(self, count: int, progress: Progress) -> list[Curve]:
        """The first wear model's curve for each tool, trained again without that tool's fold."""
        folds = folds_by_tool(self.site, self.site.tools, count)
        estimators: dict[str, Estimator] = {}
        for fold in reporting(folds, "Validating the wear model", progress):
            estimator = Estimator(train_alone(self.first.model.task, fold.training))
            estimators |= {tool.name: estimator for tool in fold.tested}
        return [estimators[history.tool.name].predict(history) for history in self.histories]


def teaching_site(site: Site) -> Site:
    """The tools to learn from. Each takes its turn at validating, whatever its split."""
    return site.with_tools(replace(t, split=None) for t in site.tools if t.split != "test" and t.latest_measured)
