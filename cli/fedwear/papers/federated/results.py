"""The paper's published errors, and the reproduced tables as `results.json` holds them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fedwear.benchmark.attempt import Guess
from fedwear.benchmark.results import WearErrors
from fedwear_common.data.site import Cut
from fedwear_common.settings import Settings
from fedwear_common.task.task import Task


class PublishedError(NamedTuple):
    """The mean and standard deviation of the absolute error, as the paper gives them for MATWI's sets 4, 9 and 13."""

    mae_um: float
    std_um: float | None


TOTAL = "total"
ROWS = ("adhesion", "flank", "flank+adhesion", TOTAL)
_COLUMNS: dict[tuple[str, str], tuple[tuple[float, float | None] | None, ...]] = {
    # Table 1
    ("sensor", "centralized"): ((58.36, 55.74), (11.36, 12.04), (23.66, 18.37), (16.40, 22.24)),
    ("sensor", "federated"): ((70.75, 52.05), (12.50, 12.58), (22.96, 9.70), (17.90, 22.32)),
    ("sensor", "local:A"): ((56.26, 63.40), (13.67, 13.39), (30.27, 19.03), (19.21, 23.95)),
    ("sensor", "local:B"): ((57.62, 40.14), (27.56, 27.84), (49.45, 25.64), (33.28, 30.21)),
    ("sensor", "local:C"): ((62.33, 55.78), (16.63, 20.84), (62.52, 26.32), (27.58, 32.02)),
    # Table 2
    ("image", "centralized"): ((35.19, 40.43), (13.64, 11.20), (31.08, 21.42), (18.06, 18.42)),
    ("image", "federated"): ((26.73, 44.21), (14.05, 13.98), (36.00, 31.38), (18.73, 22.73)),
    ("image", "local:A"): ((39.17, 52.70), (28.15, 21.73), (34.58, 31.82), (29.97, 26.83)),
    ("image", "local:B"): ((36.39, 40.06), (31.43, 23.79), (53.61, 30.31), (35.68, 27.62)),
    ("image", "local:C"): ((39.60, 36.82), (40.65, 20.41), (108.62, 169.62), (52.69, 78.76)),
    # Section 3.2, whose text gives only these
    ("air cuts", "kept"): (None, (26.02, None), None, (26.24, None)),
    ("air cuts", "removed"): (None, (11.36, None), None, (16.40, None)),
}


def published(table: str, method: str) -> dict[str, PublishedError]:
    """The paper's errors for a method, by wear type and in total.

    >>> published("sensor", "federated")[TOTAL]
    PublishedError(mae_um=17.9, std_um=22.32)
    """
    by_row = zip(ROWS, _COLUMNS.get((table, method), ()), strict=False)
    return {row: PublishedError(*figures) for row, figures in by_row if figures}


Scored = Mapping[tuple[str, int], Cut]
"""The cuts that count in a table, by tool and number."""


class MethodColumn(Settings):
    """One method's errors in a table. `errors` and `published` are by wear type, and in total."""

    method: str
    errors: dict[str, WearErrors]
    published: dict[str, PublishedError]
    by_tool: dict[str, WearErrors]

    @classmethod
    def of(cls, table: str, method: str, guesses: Sequence[Guess], scored: Scored) -> "MethodColumn":
        """Score the guesses of all seeds together, on the cuts that count."""
        pairs = [(guess, scored[guess.tool, guess.cut]) for guess in guesses if (guess.tool, guess.cut) in scored]
        tool_names = dict.fromkeys(tool for tool, _ in scored)
        types = {row: [(guess, cut) for guess, cut in pairs if row in (cut.wear_type, TOTAL)] for row in ROWS}
        tools = {tool: [(guess, cut) for guess, cut in pairs if guess.tool == tool] for tool in tool_names}
        return cls(
            method=method,
            errors={row: _errors(own) for row, own in types.items() if own},
            published=published(table, method),
            by_tool={tool: _errors(own) for tool, own in tools.items()},
        )


class ErrorTable(Settings):
    """One of the paper's tables or figures, with a column for each method."""

    title: str
    columns: tuple[MethodColumn, ...]

    def lines(self) -> Iterator[str]:
        """The total errors, as the command prints them."""
        yield f"{self.title}, mean error in µm on {self.columns[0].errors[TOTAL].cuts} cuts:"
        for column in self.columns:
            ours, theirs = column.errors[TOTAL], column.published.get(TOTAL)
            beside = f"   published {theirs.mae_um:.2f}" if theirs else ""
            yield f"  {column.method:<20}{ours.mae_um:7.2f} ± {ours.std_um:6.2f}{beside}"


class FederatedPaperResults(Settings):
    """Every figure of the experiment, as `results.json` holds them. `notices` say how it differs from the paper's."""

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
