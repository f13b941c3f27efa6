"""What the commands that train and estimate tell the user afterwards."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fedwear_client.learning.personalisation import Choice
from fedwear_client.life.suggestions import Suggestion
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem
from fedwear_common.models.estimate import FEWEST_TOOLS
from fedwear_common.models.model import Model

MOST_PROBLEMS = 10


def model_summary(model: Model, site: Site, folder: Path) -> Iterator[str]:
    card, noise = model.card, model.task.privacy.noise
    data = f"{site.name} (simulated data)" if site.simulated else site.name
    counts = "" if card.tools is None else f": {card.readings} readings of {card.tools} tools"
    yield f"Trained {card.task.model} on {data}{counts}."
    if noise is not None:
        yield f"Differential privacy is on: epsilon {noise.epsilon:g}, delta {noise.delta:g} at each site."
    if card.held_out_mae_um is not None:
        yield (
            f"Mean error on held-out tools: {card.held_out_mae_um:.0f} µm. They also chose the model's settings; "
            "`fedwear benchmark` gives an independent figure."
        )
    if card.tools is not None and card.tools < FEWEST_TOOLS:
        yield f"With under {FEWEST_TOOLS} tools, every estimate has the status too-few-readings."
    yield f"Saved in {folder}"


def choice_summary(choice: Choice, site: Site, folder: Path) -> Iterator[str]:
    if site.simulated:
        yield f"{site.name} holds simulated data."
    yield choice.reason
    if choice.chosen != "shared":
        yield "No mask or noise hides this site's data in it: keep it here."
    yield f"Saved in {folder}"


def suggestion_summary(suggestions: Sequence[Suggestion], count: int) -> Iterator[str]:
    if not suggestions:
        yield "No tool is in service: each has an end_reason, or no cut yet."
        return
    due = sum(each.is_due for each in suggestions)
    yield f"Tools in service: {len(suggestions)}. Worth stopping for a reading now: {due or 'none'}."
    for rank, each in enumerate(suggestions[:count], start=1):
        wear = f"{each.wear_um:.0f} µm ({each.low_um:.0f} to {each.high_um:.0f})"
        advice = "measure now" if each.is_due else "can wait"
        if each.action == "change":
            advice = "change it"
        yield f"{rank}. {each.tool}: {advice}. After cut {each.cut}, about {wear}."
        yield f"   {each.reason}"
    yield "Enter a reading in cuts.csv, and the tool's next estimates use it. No training is needed."


def fault_summary(problems: Iterable[Problem]) -> Iterator[str]:
    distinct = list(dict.fromkeys(problems))
    if distinct:
        yield f"Faults in recordings or photos, worked around ({len(distinct)}):"
    yield from (f"  {problem}" for problem in distinct[:MOST_PROBLEMS])
    if len(distinct) > MOST_PROBLEMS:
        yield f"  and {len(distinct) - MOST_PROBLEMS} more; `fedwear check` lists them all."
