"""The paper's tables, filled from evaluations, beside the figures that it published."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from fedwear.evaluation import results as life
from fedwear_client.life.scores import Errors
from fedwear_common.settings import Settings

TRAINING_SETS = ("Set 1: with ref2", "Set 2: without")
_NAMES = {
    "spectra-forest": "Random forest on spectra",
    "default": "fedwear's default",
    "default-future": "fedwear's default, future features",
    "lstm": "LSTM, no future features",
    "lstm-future": "LSTM, future features",
    "counter": "Fixed counter",
    "taylor": "Taylor's equation",
}
_LIFE_METHODS = ("lstm", "lstm-future", "default", "default-future", "taylor", "counter")
# MAE and RMSE, in µm or minutes: the mean of tables 2 and 3, and each training set of tables 4 and 5.
_PUBLISHED: dict[tuple[int, str], tuple[tuple[float, float], ...]] = {
    (2, "spectra-forest"): ((130, 167),),
    (2, "default"): ((42, 59),),
    (3, "lstm"): ((7.8, 9.5),),
    (3, "lstm-future"): ((6.1, 6.5),),
    (4, "default"): ((41, 54), (78, 108)),
    (5, "lstm"): ((12.7, 14.9), (3.5, 4.9)),
    (5, "lstm-future"): ((19.3, 22.8), (1.8, 2.2)),
}


class MethodRow(Settings):
    """`published` belongs to the last columns, and comes from the paper's own data."""

    method: str
    name: str
    cells: tuple[Errors | None, ...]
    published: tuple[Errors, ...]


class PaperTable(Settings):
    """The last `main_columns` sum the table up."""

    number: int
    title: str
    unit: str
    columns: tuple[str, ...]
    main_columns: int
    rows: tuple[MethodRow, ...]

    def lines(self) -> Iterator[str]:
        shown = " / ".join(self.columns[-self.main_columns :])
        yield f"Table {self.number}. {self.title}, MAE in {self.unit} ({shown})"
        for row in self.rows:
            published = f"  (paper, on its own data: {_maes(row.published)})" if row.published else ""
            yield f"  {row.name:36}{_maes(row.cells[-self.main_columns :])}{published}"


class ToolLifePaperResults(Settings):
    format: Literal[1] = 1
    paper: Literal["tool-life"] = "tool-life"
    tables: tuple[PaperTable, ...]
    left_out: life.LifeResults
    extrapolations: tuple[life.LifeResults, ...]
    notes: tuple[str, ...]


def left_out_tables(results: life.LifeResults) -> tuple[PaperTable, PaperTable]:
    tools = tuple(results.scores[0].by_tool)
    columns = [*(_Column(tool, results, tool) for tool in tools), _Column("Mean", results)]
    return (
        _table(2, "Wear of the tool left out", ("spectra-forest", "default"), columns, is_wear=True),
        _table(3, "Remaining life of the tool left out", _LIFE_METHODS, columns, is_wear=False),
    )


def extrapolation_tables(by_set: Sequence[life.LifeResults]) -> tuple[PaperTable, PaperTable]:
    columns = [_Column(name, results) for name, results in zip(TRAINING_SETS, by_set, strict=True)]
    return (
        _table(4, "Wear of the faster tool ref1", ("spectra-forest", "default"), columns, is_wear=True),
        _table(5, "Remaining life of the faster tool ref1", _LIFE_METHODS, columns, is_wear=False),
    )


@dataclass(frozen=True)
class _Column:
    """One tool of an evaluation, or the mean of all."""

    name: str
    results: life.LifeResults
    tool: str | None = None

    def errors(self, method: str, *, is_wear: bool) -> Errors | None:
        if (score := self.results.score(method)) is None:
            return None
        if self.tool is not None:
            return (score.wear_um_by_tool if is_wear else score.by_tool).get(self.tool)
        return score.wear_um if is_wear else Errors(mae=score.mae, rmse=score.rmse)


def _table(number: int, title: str, methods: Sequence[str], columns: Sequence[_Column], *, is_wear: bool) -> PaperTable:
    unit = "µm" if is_wear else columns[0].results.unit
    rows = (
        MethodRow(
            method=method,
            name="AutoML ensemble, all features" if is_wear and method == "default" else _NAMES[method],
            cells=tuple(column.errors(method, is_wear=is_wear) for column in columns),
            published=tuple(
                Errors(mae=mae, rmse=rmse) for mae, rmse in _PUBLISHED.get((number, method), ()) if unit != "cuts"
            ),
        )
        for method in methods
    )
    return PaperTable(
        number=number,
        title=title,
        unit=unit,
        columns=tuple(column.name for column in columns),
        main_columns=sum(column.tool is None for column in columns),
        rows=tuple(row for row in rows if any(row.cells)),
    )


def _maes(cells: Sequence[Errors | None]) -> str:
    return " / ".join(f"{each.mae:.1f}" if each else "none" for each in cells)
