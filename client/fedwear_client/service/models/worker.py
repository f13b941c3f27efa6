"""The training process. It has a low priority, so that the page and the watched folder always go first."""

import sys
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from fedwear_client.federation.site_model import personalised, update_site_model
from fedwear_client.federation.state import open_state
from fedwear_client.learning.personalisation import personalise
from fedwear_client.life.model import LifeModel, load_any_model
from fedwear_client.life.training import train_life
from fedwear_client.service.models.folder import (
    FEWEST_TOOLS,
    ModelFolder,
    Step,
    TrainingOrder,
    TrainingRecord,
    exiting_on_a_full_disk,
)
from fedwear_client.service.models.trial import FOLDS, run_trial, trial_folds
from fedwear_client.store.folder import ServiceFolder
from fedwear_client.store.snapshot import load_snapshot
from fedwear_common.data.folds import Fold
from fedwear_common.data.site import Site, Tool
from fedwear_common.deployment.processes import lower_priority
from fedwear_common.errors import UserError
from fedwear_common.models.life.fit import tells_wear
from fedwear_common.models.model import Model, load_model
from fedwear_common.progress import Progress
from fedwear_common.storage import write_atomically

SHARED = "It starts from a model that may have learned from these tools, which would flatter it."


class TrainingRun:
    """Trains one model and its folds, and tries it beside the others."""

    def __init__(self, folder: ServiceFolder, number: int, order: TrainingOrder) -> None:
        self.folder, self.number, self.order, self.files = folder, number, order, ModelFolder(folder.model(number))
        self.site = load_snapshot(order.site_folder, folder.state)
        self.start: LifeModel | Model | None = None
        self.notes: list[str] = []
        if order.origin != "own":
            self.start, self.notes = load_any_model(self.files.start), [SHARED]

    def run(self) -> None:
        """Write the model and its folds, then the trial, and last the record that marks it as done."""
        site = self.site
        telling = [tool for tool in site.tools if tells_wear(site, tool)]
        folds: list[Fold] = []
        if isinstance(self.start, LifeModel):
            self.start.save(self.files.folder)
            learned = telling if self.start.card.site == site.name else []
        else:
            self._fit(site, self.order.budget_s, self._progress("", 0, 0.45)).save(self.files.folder)
            learned, folds = telling, self._train_folds()
        is_sound = self.start is not None or len(telling) >= FEWEST_TOOLS
        record = TrainingRecord(
            learned=self._names(learned),
            folds=tuple(self._names(fold.tested) for fold in folds),
            notes=tuple(self.notes),
            is_sound=is_sound,
            knows_a_life=is_sound or any(self._has_ended(tool) for tool in telling),
        )
        self.files.report(Step(activity="Trying it on this site's tools", share=0.9))
        run_trial(self.folder, site, self.order, {self.number: record})
        write_atomically(self.files.record_file, record.model_dump_json().encode())

    def _names(self, tools: Iterable[Tool]) -> tuple[str, ...]:
        return tuple(self.order.first_names.get(tool.name, tool.name) for tool in tools)

    def _has_ended(self, tool: Tool) -> bool:
        return tool.reaches(self.site.limit_um(tool)) or self.site.end_of(tool) == "worn"

    def _fit(self, site: Site, budget_s: float, progress: Progress) -> LifeModel:
        is_final, wear_model = site is self.site, None
        if isinstance(self.start, Model):
            wear_model, reason = self._personalised(self.start, site, progress)
            if is_final:
                self.notes.append(reason)
        return train_life(site, budget_s=budget_s, wear_model=wear_model, with_importance=is_final, progress=progress)

    def _personalised(self, start: Model, site: Site, progress: Progress) -> tuple[Model, str]:
        """The wear model to build on, and why. For a delivered one it is the site's model, or one made like it."""
        if start.card.adapted_to == site.name:
            return start, "It was already adapted to this site."
        if self.order.origin == "given":
            choice = personalise(start, site, progress=progress)
            return choice.model, choice.reason
        state = open_state(self.folder.state)
        with closing(state.database):
            if site is self.site:
                own = update_site_model(state, self.order.source, site, progress)
                return load_model(own.folder), own.reason
            choice = personalised(state, start, site, progress)
            return choice.model, choice.reason

    def _train_folds(self) -> list[Fold]:
        """Each is made in the same way, in a third of the time."""
        folds = trial_folds(self.site, self.order)
        for index, fold in enumerate(folds):
            span = 0.45 / len(folds)
            progress = self._progress(f"Trial {index + 1} of {len(folds)}: ", 0.45 + index * span, span)
            with suppress(UserError):  # too little is left to learn from
                self._fit(fold.training, self.order.budget_s / FOLDS, progress).save(self.files.fold(index))
        return folds

    def _progress(self, prefix: str, first: float, span: float) -> Progress:
        """Activities come and go, so the bar follows the clock, and slows down towards the end of its part."""
        began_s = last_s = time.monotonic()
        expected_s = self.order.budget_s * span + 2

        def report(activity: str, done: int, total: int) -> None:
            nonlocal last_s
            now_s = time.monotonic()
            if now_s - last_s > 0.3:
                last_s, share = now_s, (now_s - began_s) / (now_s - began_s + expected_s)
                self.files.report(Step(activity=f"{prefix}{activity} ({done} of {total})", share=first + span * share))

        return report


def main(state: str, number: str, order: str) -> None:
    """Run one order. A mistake in the data is reported as its failure."""
    lower_priority()
    folder = ServiceFolder(Path(state))
    try:
        with exiting_on_a_full_disk():
            TrainingRun(folder, int(number), TrainingOrder.model_validate_json(Path(order).read_bytes())).run()
    except (UserError, OSError) as error:
        ModelFolder(folder.model(int(number))).report(Step(failure=str(error)))


if __name__ == "__main__":
    main(*sys.argv[1:])
