"""What the training of a tool-life model starts from: the site's tools, and the wear models that read them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fedwear_client.life.budget import Budget
from fedwear_client.life.histories import Spectra, completed, life_histories
from fedwear_client.machining.parameters import with_programmed
from fedwear_common.arrays import thinned
from fedwear_common.data.folds import folds_by_tool, sample_of
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.errors import Problem, UserError
from fedwear_common.history.history import History, wear_of
from fedwear_common.models.alone import train_alone
from fedwear_common.models.estimate import FEWEST_TOOLS, Estimator
from fedwear_common.models.life.fit import require_ages, tells_wear, with_telling_lives
from fedwear_common.models.model import Model
from fedwear_common.models.tracking.tracker import Curve
from fedwear_common.progress import Progress, reporting
from fedwear_common.task.task import Task

CUTS = 16
FEWEST_READINGS = 3
MOST_JUDGES = 200
MOST_UNMEASURED_JUDGES = 60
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
        site = with_telling_lives(site)
        telling = sum(map(partial(tells_wear, site), site.tools))
        if not (telling or given):
            cause = "no tool has a flank reading, and none was changed as worn or broken"
            raise UserError(Problem(site.name, cause, "Enter readings in cuts.csv, or an end_reason in tools.csv."))
        trains_own = given is None or (budget.seconds > 0 and telling >= FEWEST_TOOLS)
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
        if trains_own:
            require_ages(site, histories)
        return cls(site, estimators, histories, spectra, trains_own)

    @property
    def first(self) -> Estimator:
        """The wear model that sets the terms for everything else: the unit of age, the parameters and their scaling."""
        return next(iter(self.estimators.values()))

    @cached_property
    def measured(self) -> list[History]:
        """The tools with a flank reading."""
        return [history for history in self.histories if history.tool.latest_measured]

    @cached_property
    def judges(self) -> list[History]:
        """The tools on which estimates of wear are judged: measured ones, or else some whose life has ended."""
        if len(self.measured) >= FEWEST_TOOLS:
            drawn = sample_of((history.tool.name for history in self.measured), MOST_JUDGES)
            return [history for history in self.measured if history.tool.name in drawn]
        ended = [each for each in self.histories if tells_wear(self.site, each.tool)]
        return ended[thinned(len(ended), MOST_UNMEASURED_JUDGES)]

    def affordable_folds(self, budget: Budget) -> int:
        """It follows from the budget and the data, never from the clock, so that a busy machine trains the same."""
        fold_s = FOLD_S + FOLD_S_PER_CUT * sum(map(len, self.histories))
        return int(np.clip(FOLDS_SHARE * budget.seconds // fold_s, FEWEST_TOOLS, MOST_FOLDS))

    def out_of_fold(self, count: int, progress: Progress) -> list[Curve]:
        """The first wear model's curve for each of the `judges`, trained again without that tool's fold.

        A fold leaves out one in `count` of the measured tools, so a sample of those needs fewer folds.
        """
        count = min(count, math.ceil(count * len(self.judges) / max(len(self.measured), 1)))
        names = {history.tool.name for history in self.judges}
        folds = folds_by_tool(self.site, [tool for tool in self.site.tools if tool.name in names], count)
        estimators: dict[str, Estimator] = {}
        for fold in reporting(folds, "Validating the wear model", progress):
            estimator = Estimator(train_alone(self.first.model.task, fold.training))
            estimators |= {tool.name: estimator for tool in fold.tested}
        return [estimators[history.tool.name].predict(history) for history in self.judges]


def synthetic_tools(estimator: Estimator, limit_um: float) -> list[History]:
    """A typical tool, and one for each condition varied alone, with the model's curves as their readings."""
    oldest = float(np.nan_to_num(estimator.survey.age.high, nan=CUTS))
    ages = oldest * (np.arange(1, CUTS + 1) / CUTS) ** 1.5  # closer at first, for conditions that wear fast
    if estimator.inputs.age_unit == "min":
        cuts = [Cut(number, age) for number, age in enumerate(ages.tolist(), start=1)]
    else:
        cuts = [Cut(int(number)) for number in np.unique(np.append(1, np.ceil(ages)))]
    tools = tuple(
        Tool(f"synthetic {index}", tuple(replace(cut, parameters=parameters) for cut in cuts))
        for index, parameters in enumerate(_variations(estimator))
    )

    def with_readings(history: History) -> History:
        wear_um = wear_of(estimator.predict(history).without_signals)
        is_learned = (wear_um <= estimator.survey.wear_um.high) | (np.arange(len(history)) < FEWEST_READINGS)
        return replace(history, wear_um=np.where(is_learned, wear_um, np.nan))

    return [*map(with_readings, estimator.histories(Site("synthetic", limit_um, tools)))]


def _variations(estimator: Estimator) -> Iterator[Mapping[str, float | str]]:
    inputs, numbers = estimator.inputs, estimator.survey.numbers
    yield {}
    for name, lower, upper in zip(inputs.numbers, numbers.lower.tolist(), numbers.upper.tolist(), strict=True):
        yield from ({name: value} for value in (lower, upper) if not np.isnan(value))
    for category in inputs.categories:
        yield from ({category.name: value} for value in category.values)
