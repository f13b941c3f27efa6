"""The training process. It has a low priority, so that the page and the watched folder always go first."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from fedwear_client.federation.frozen_snapshot import stored_snapshot
from fedwear_client.federation.state import open_state
from fedwear_client.learning.personalisation import personalise
from fedwear_client.life import model as life
from fedwear_client.life.forecast import Forecaster
from fedwear_client.life.training import train_life
from fedwear_client.service.models.comparison import ModelComparison, ToolScore, ToolScores, score
from fedwear_client.service.models.folder import ModelFolder, Step, TrainingOrder
from fedwear_client.store.folder import ServiceFolder
from fedwear_client.store.snapshot import load_snapshot
from fedwear_common.data.site import Site, Tool
from fedwear_common.errors import UserError
from fedwear_common.models.model import load_model
from fedwear_common.progress import Progress
from fedwear_common.storage import write_atomically

FOLDS = 3
MOST_SCORED = 60
SHARED = "It starts from a model that may have learned from these tools, which would flatter it."


class TrainingRun:
    """The model itself takes the first half of the bar, and trying it the second."""

    def __init__(self, folder: ServiceFolder, number: int, order: TrainingOrder) -> None:
        self.folder, self.order, self.shop = folder, order, ModelFolder(folder.model(number))
        self.site = load_snapshot(order.site_folder, folder.state)
        self.is_finished = (self.shop.start / life.CARD).exists()
        self.start = load_model(self.shop.start) if order.origin != "own" and not self.is_finished else None
        self.notes = [] if order.origin == "own" else [SHARED]

    def run(self) -> None:
        measured = [tool for tool in self.site.tools if tool.readings]
        tools = measured[:: -(-len(measured) // MOST_SCORED) or 1]
        if self.is_finished:
            model = life.load_life_model(self.shop.start)
            forecaster = Forecaster(model)
            scores = [score(forecaster, self.site, tool) for tool in tools]
        else:
            model = self._fit(self.site, self.order.budget_s, self._progress("", 0, 0.5), is_final=True)
            scores = list(self._held_out(tools))
        model.save(self.shop.folder)
        tried = {each.tool for each in scores}
        rival = self._rival([tool for tool in tools if tool.name in tried])
        trial = ModelComparison(
            learned=tuple(tool.name for tool in measured),
            own=ToolScores(unit=model.card.unit, tools=tuple(scores)),
            rival=rival,
            rival_number=self.order.rival if rival else None,
            notes=tuple(self.notes),
        )
        write_atomically(self.shop.trial_file, trial.model_dump_json().encode())

    def _fit(self, site: Site, budget_s: float, progress: Progress, *, is_final: bool = False) -> life.LifeModel:
        wear_model = self.start
        if wear_model and not budget_s:
            choice = personalise(wear_model, site, contributed=self._contributed(), progress=progress)
            wear_model = choice.model
            self.notes += [choice.reason] if is_final else []
        return train_life(site, budget_s=budget_s, wear_model=wear_model, with_importance=is_final, progress=progress)

    def _held_out(self, tools: Sequence[Tool]) -> Iterator[ToolScore]:
        """Each tool under a model made in the same way, but without it, and in a third of the time."""
        folds = min(FOLDS, len(tools))
        for fold in range(folds):
            names = {tool.name for tool in tools[fold::folds]}
            rest = self.site.with_tools(tool for tool in self.site.tools if tool.name not in names)
            progress = self._progress(f"Trial {fold + 1} of {folds}: ", 0.5 + fold / folds / 2, 0.5 / folds)
            with suppress(UserError):  # too little is left to learn from
                forecaster = Forecaster(self._fit(rest, self.order.budget_s / FOLDS, progress))
                yield from [score(forecaster, self.site, tool) for tool in tools[fold::folds]]

    def _rival(self, tools: Sequence[Tool]) -> ToolScores | None:
        """Where the model in use has learned from a tool, what it scored without that tool counts."""
        if self.order.rival is None or not tools:
            return None
        shop, scores = ModelFolder(self.folder.model(self.order.rival)), []
        try:
            forecaster, trial = Forecaster(life.load_life_model(shop.folder)), shop.trial()
            earlier = {(each.tool, each.readings, each.limit_um): each for each in trial.own.tools}
            for tool in tools:
                known = earlier.get((tool.name, tool.readings, self.site.limit_um(tool)))
                flattery = {"is_flattered": tool.name in trial.learned}
                scores.append(known or score(forecaster, self.site, tool).model_copy(update=flattery))
        except UserError as error:
            self.notes.append(f"Model {self.order.rival} could not be tried on the same tools. {error}")
            return None
        return ToolScores(unit=trial.own.unit, tools=tuple(scores))

    def _contributed(self) -> Site | None:
        if self.order.origin != "federated":
            return None
        with closing(open_state(self.folder.state).database) as database:
            snapshot = stored_snapshot(database)
        return snapshot.selected if snapshot else self.site.with_tools(())

    def _progress(self, prefix: str, first: float, span: float) -> Progress:
        """Activities come and go, so the bar follows the clock, and slows down towards the end of its part."""
        began_s = last_s = time.monotonic()
        expected_s = self.order.budget_s * span + 2

        def report(activity: str, done: int, total: int) -> None:
            nonlocal last_s
            if (now_s := time.monotonic()) - last_s > 0.3:
                last_s, share = now_s, (now_s - began_s) / (now_s - began_s + expected_s)
                self.shop.report(Step(activity=f"{prefix}{activity} ({done} of {total})", share=first + span * share))

        return report


def main(state: str, number: str, order: str) -> None:
    os.nice(10)
    folder = ServiceFolder(Path(state))
    try:
        TrainingRun(folder, int(number), TrainingOrder.model_validate_json(order)).run()
    except (UserError, OSError) as error:
        ModelFolder(folder.model(int(number))).report(Step(failure=str(error)))


if __name__ == "__main__":
    main(*sys.argv[1:])
