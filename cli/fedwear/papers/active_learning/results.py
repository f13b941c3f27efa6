"""The experiment's figures, beside the published ones."""

from collections.abc import Sequence
from statistics import fmean, pstdev
from typing import Literal

from fedwear.papers.active_learning.protocols import ACTIVE, PLAIN, TRANSFER, ProtocolOutcome
from fedwear_common.models.classes import Metrics
from fedwear_common.settings import Settings

Company = Literal["A", "B"]
Protocol = Literal["paper", "fair"]


class Published(Metrics):
    """A method's scores as the paper gives them, with the number of its table and of the labels used."""

    table: int
    labels: int


def _published(table: int, labels: int, accuracy: float, precision: float, recall: float, f1: float) -> Published:
    return Published(table=table, labels=labels, accuracy=accuracy, precision=precision, recall=recall, f1=f1)


PUBLISHED = {
    ("A", PLAIN): _published(3, 480, 0.86, 0.83, 0.87, 0.85),
    ("B", PLAIN): _published(3, 229, 0.82, 0.87, 0.86, 0.83),
    ("A", ACTIVE): _published(4, 210, 0.92, 0.85, 0.92, 0.88),
    ("B", ACTIVE): _published(4, 126, 1, 1, 1, 1),
    ("A", TRANSFER): _published(5, 200, 0.93, 0.86, 0.93, 0.89),
    ("B", TRANSFER): _published(5, 146, 1, 1, 1, 1),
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
