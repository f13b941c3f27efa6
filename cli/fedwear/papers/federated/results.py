"""The reproduced tables, as `results.json` holds them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import numpy as np

from fedwear.benchmark.attempt import Guess
from fedwear.benchmark.results import WearErrors
from fedwear.papers.federated.published import ROWS, TOTAL, published
from fedwear_common.data.site import Cut
from fedwear_common.settings import Settings
from fedwear_common.task.task import Task

Scored = Mapping[tuple[str, int], Cut]
"""The cuts that count in a table, by tool and number."""


class MethodColumn(Settings):
    """`errors` and `published` are by wear type, and in total."""

    method: str
    errors: dict[str, WearErrors]
    published: dict[str, tuple[float, float | None]]
    by_tool: dict[str, WearErrors]

    @classmethod
    def of(cls, table: str, method: str, guesses: Sequence[Guess], scored: Scored) -> "MethodColumn":
        """`guesses` are those of all seeds."""
        pairs = [(guess, scored[guess.tool, guess.cut]) for guess in guesses if (guess.tool, guess.cut) in scored]
        types = {row: [pair for pair in pairs if row in (pair[1].wear_type, TOTAL)] for row in ROWS}
        tools = {tool: [pair for pair in pairs if pair[0].tool == tool] for tool, _ in dict.fromkeys(scored)}
        return cls(
            method=method,
            errors={row: _errors(own) for row, own in types.items() if own},
            published=published(table, method),
            by_tool={tool: _errors(own) for tool, own in tools.items()},
        )


class ErrorTable(Settings):
    title: str
    columns: tuple[MethodColumn, ...]

    def lines(self) -> Iterator[str]:
        yield f"{self.title}, mean error in µm on {self.columns[0].errors[TOTAL].cuts} cuts:"
        for column in self.columns:
            ours, theirs = column.errors[TOTAL], column.published.get(TOTAL)
            beside = f"   published {theirs[0]:.2f}" if theirs else ""
            yield f"  {column.method:<20}{ours.mae_um:7.2f} ± {ours.std_um:6.2f}{beside}"


class FederatedPaperResults(Settings):
    """`notices` say how this run differs from the paper's."""

    format: Literal[1] = 1
    paper: Literal["federated-tool-wear"] = "federated-tool-wear"
    dataset: str
    data_digest: str
    simulated: bool
    seeds: tuple[int, ...]
    tasks: tuple[Task, ...]
    notices: tuple[str, ...]
    tables: dict[str, ErrorTable]


def _errors(pairs: Sequence[tuple[Guess, Cut]]) -> WearErrors:
    errors_um = np.abs([guess.wear_um - (cut.wear_um or 0) for guess, cut in pairs])
    cuts = len({(guess.tool, guess.cut) for guess, _ in pairs})
    return WearErrors(mae_um=errors_um.mean(), std_um=errors_um.std(), cuts=cuts)
