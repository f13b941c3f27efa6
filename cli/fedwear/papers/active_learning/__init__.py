"""The experiment of "Learning More with Less Data in Manufacturing": its tables 3 to 5."""

from collections import defaultdict
from pathlib import Path

from fedwear.papers import Effort
from fedwear.papers.active_learning.protocols import (
    REPEATS,
    FairProtocol,
    LabelledForces,
    PaperProtocol,
    ProtocolOutcome,
    company_a,
)
from fedwear.papers.active_learning.results import ActiveLearningResults, Company, Protocol, ProtocolScore
from fedwear_common.data.digest import digest
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.folder.writing import write_site
from fedwear_common.progress import Progress
from fedwear_common.task.task import Training, load_task
from fedwear_common.web.page import make_room, render, write_report

SEEDS = 10
PROTOCOLS: dict[Protocol, type[PaperProtocol | FairProtocol]] = {"paper": PaperProtocol, "fair": FairProtocol}
TITLES = {"paper": "the paper's protocol", "fair": "a fixed test set"}
_COMPANIES = {"A": "Company A (simulated)", "B": "Company B"}


def reproduce(dataset: Path | None, out: Path, effort: Effort, *, progress: Progress) -> list[str]:
    """Run both protocols. `dataset` is company B; company A is generated for each seed, and its first left in `out`."""
    rows_b = data_digest = None
    if dataset:
        site_b = load_site(dataset)
        rows_b, data_digest = LabelledForces.of(site_b, REPEATS), digest(site_b)
    make_room(out, ActiveLearningResults)
    training, seeds = load_task("paper-force").training, effort.seeds or SEEDS
    training = training.model_copy(update={"rounds": effort.epochs or training.rounds})
    scores = _experiment(rows_b, training, seeds, progress)
    results = ActiveLearningResults(seeds=seeds, epochs=training.rounds, data_digest=data_digest, rows=scores)
    write_report(out, results, render(__name__, "active_learning.html", results=results, titles=TITLES))
    if not (out / "company-a").exists():
        write_site(company_a(), out / "company-a")

    lines = []
    for (company, protocol), rows in results.tables().items():
        lines += [f"{_COMPANIES[company]}, {TITLES[protocol]}:", *(f"  {row}" for row in rows)]
    if not dataset:
        lines.append("Company B and transfer need DATASET, from `fedwear import turning`.")
    return lines


def _experiment(
    rows_b: LabelledForces | None, training: Training, seeds: int, progress: Progress
) -> tuple[ProtocolScore, ...]:
    found: dict[tuple[Company, Protocol, str], list[ProtocolOutcome]] = defaultdict(list)
    for seed in range(seeds):
        progress("Seeds", seed, seeds)
        companies: dict[Company, LabelledForces | None] = {"A": LabelledForces.of(company_a(seed)), "B": rows_b}
        for name, protocol in PROTOCOLS.items():
            runs = {company: protocol(rows, training, seed) for company, rows in companies.items() if rows}
            for company, run in runs.items():
                source = next((other.weights for other in runs.values() if other is not run), None)
                for outcome in run.outcomes(source):
                    found[company, name, outcome.method].append(outcome)
    return tuple(ProtocolScore.of_seeds(company, name, outcomes) for (company, name, _), outcomes in found.items())
