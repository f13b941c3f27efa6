"""The experiment of "Learning More with Less Data in Manufacturing": its tables 3 to 5, beside the published ones."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, pstdev
from typing import Literal

from fedwear.papers import Effort
from fedwear.papers.active_learning import protocols
from fedwear.papers.active_learning.companies import REPEATS, LabelledForces, company_a
from fedwear.papers.active_learning.protocols import FairProtocol, PaperProtocol, ProtocolOutcome
from fedwear_common.data.digest import digest
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.folder.writing import write_site
from fedwear_common.models.classes import Metrics
from fedwear_common.progress import Progress
from fedwear_common.settings import Settings
from fedwear_common.task.files import load_task
from fedwear_common.task.task import Training
from fedwear_common.web.page import ReportOutput, render

Company = Literal["A", "B"]
Protocol = Literal["paper", "fair"]


class Published(Metrics):
    """A method's scores as the paper gives them, with the number of its table and of the labels used."""

    table: int
    labels: int


def _published(table: int, labels: int, accuracy: float, precision: float, recall: float, f1: float) -> Published:
    return Published(table=table, labels=labels, accuracy=accuracy, precision=precision, recall=recall, f1=f1)


PUBLISHED = {
    ("A", protocols.PLAIN): _published(3, 480, 0.86, 0.83, 0.87, 0.85),
    ("B", protocols.PLAIN): _published(3, 229, 0.82, 0.87, 0.86, 0.83),
    ("A", protocols.ACTIVE): _published(4, 210, 0.92, 0.85, 0.92, 0.88),
    ("B", protocols.ACTIVE): _published(4, 126, 1, 1, 1, 1),
    ("A", protocols.TRANSFER): _published(5, 200, 0.93, 0.86, 0.93, 0.89),
    ("B", protocols.TRANSFER): _published(5, 146, 1, 1, 1, 1),
}


class ProtocolScore(Settings):
    """One method's means over the seeds. `scored` counts the seeds that left a row to score, which are in `metrics`."""

    company: Company
    protocol: Protocol
    method: str
    labels: float
    of: int
    scored: int
    metrics: Metrics | None
    accuracy_std: float | None
    published: Published | None

    @classmethod
    def of_seeds(cls, company: Company, protocol: Protocol, outcomes: Sequence[ProtocolOutcome]) -> "ProtocolScore":
        """Average one method's outcomes, one from each seed."""
        method, scores = outcomes[0].method, [each.metrics for each in outcomes if each.metrics]
        means = accuracy_std = None
        if scores:
            means = Metrics(**{name: fmean(getattr(each, name) for each in scores) for name in Metrics.model_fields})
            accuracy_std = pstdev(each.accuracy for each in scores)
        return cls(
            company=company,
            protocol=protocol,
            method=method,
            labels=fmean(each.labels for each in outcomes),
            of=outcomes[0].of,
            scored=len(scores),
            metrics=means,
            accuracy_std=accuracy_std,
            published=PUBLISHED.get((company, method)) if protocol == "paper" else None,
        )

    def __str__(self) -> str:
        score = f"accuracy {self.metrics.accuracy:.3f}" if self.metrics else "no row left to score"
        line = f"{self.method}: {score} from {self.labels:.0f} of {self.of} labels"
        if self.published:
            line += f" (published: {self.published.accuracy:.2f} from {self.published.labels})"
        return line


class ActiveLearningResults(Settings):
    """Every figure of the experiment, as `results.json` holds them. `data_digest` is company B's."""

    format: Literal[1] = 1
    paper: Literal["active-learning"] = "active-learning"
    seeds: int
    epochs: int
    data_digest: str | None
    rows: tuple[ProtocolScore, ...]

    def tables(self) -> dict[tuple[Company, Protocol], list[ProtocolScore]]:
        """The rows by company and protocol, with the paper's protocol first."""
        keys = sorted({(row.company, row.protocol) for row in self.rows}, key=lambda key: (key[0], key[1] != "paper"))
        return {key: [row for row in self.rows if (row.company, row.protocol) == key] for key in keys}


SEEDS = 10
PROTOCOLS: dict[Protocol, type[PaperProtocol | FairProtocol]] = {"paper": PaperProtocol, "fair": FairProtocol}
TITLES = {"paper": "the paper's protocol", "fair": "a fixed test set"}
_COMPANIES = {"A": "Company A (simulated)", "B": "Company B"}


OUTPUT = ReportOutput(ActiveLearningResults)


def reproduce(dataset: Path | None, out: Path, effort: Effort, *, progress: Progress) -> list[str]:
    """Run both protocols. `dataset` is company B; company A is generated for each seed, and its first left in `out`."""
    rows_b = data_digest = None
    if dataset:
        site_b = load_site(dataset)
        rows_b, data_digest = LabelledForces.of(site_b, REPEATS), digest(site_b)
    OUTPUT.check(out)
    training, seeds = load_task("paper-force").training, effort.seeds or SEEDS
    training = training.model_copy(update={"rounds": effort.epochs or training.rounds})
    scores = _experiment(rows_b, training, seeds, progress)
    results = ActiveLearningResults(seeds=seeds, epochs=training.rounds, data_digest=data_digest, rows=scores)
    OUTPUT.write(out, results, render(__name__, "active_learning.html", results=results, titles=TITLES))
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
