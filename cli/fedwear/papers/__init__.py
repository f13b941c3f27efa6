"""Each paper's own experiment, beside its published figures and a fair protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from fedwear_common.errors import Problem, UserError
from fedwear_common.extras import require_torch
from fedwear_common.progress import Progress, silent

PAPERS = {
    "active-learning": "fedwear.papers.active_learning",
    "federated": "fedwear.papers.federated",
    "tool-life": "fedwear.papers.tool_life",
}
"""Each module has `reproduce(dataset, out, effort, *, progress)`, which returns the lines to print."""

_WITH_NETWORKS = ("active-learning", "federated")


@dataclass(frozen=True)
class Effort:
    """How much work to spend. None leaves it to the paper."""

    seeds: int | None = None
    epochs: int | None = None  # the most passes over the data for each network
    budget_s: float | None = None  # for each AutoML search


def reproduce(
    paper: str,
    dataset: Path | str | None = None,
    *,
    out: Path | str,
    effort: Effort | None = None,
    progress: Progress = silent,
) -> Sequence[str]:
    """Write report.html and results.json into `out`, and return a summary. Without a dataset, data is simulated."""
    if paper not in PAPERS:
        raise UserError(Problem("PAPER", f"there is no paper named {paper}", f"Choose from {', '.join(PAPERS)}."))
    if paper in _WITH_NETWORKS:
        require_torch(f"paper {paper}")
    if dataset is not None:
        dataset = Path(dataset)
    return import_module(PAPERS[paper]).reproduce(dataset, Path(out), effort or Effort(), progress=progress)
