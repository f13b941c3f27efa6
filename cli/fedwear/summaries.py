"""What the commands that train and estimate tell the user afterwards."""

from collections.abc import Iterable, Iterator
from pathlib import Path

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


def fault_summary(problems: Iterable[Problem]) -> Iterator[str]:
    distinct = list(dict.fromkeys(problems))
    if distinct:
        yield f"Faults in the recordings, worked around ({len(distinct)}):"
    yield from (f"  {problem}" for problem in distinct[:MOST_PROBLEMS])
    if len(distinct) > MOST_PROBLEMS:
        yield f"  and {len(distinct) - MOST_PROBLEMS} more; `fedwear check` lists them all."
