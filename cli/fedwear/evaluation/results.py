"""Every figure of an evaluation, as `results.json` holds them."""

from typing import Literal

from fedwear.evaluation.scores import LifeScore
from fedwear_client.life.model import Importance
from fedwear_common.settings import Settings
from fedwear_common.task.task import Task


class LifeResults(Settings):
    """`scores` begin with the default forecaster's. `tools` counts those too that have no known life to score."""

    format: Literal[1] = 1
    site: str
    simulated: bool
    data_digest: str
    task: Task
    versions: dict[str, str]
    unit: Literal["min", "cuts"]
    split: Literal["leave-one-tool-out", "fixed"]
    readings_every: int | None
    budget_s: float
    longest_training_s: float
    tools: int
    scores: tuple[LifeScore, ...]
    importance: tuple[Importance, ...]
    group_importance: tuple[Importance, ...]
    notes: tuple[str, ...]

    def score(self, method: str) -> LifeScore | None:
        return next((each for each in self.scores if each.method == method), None)
