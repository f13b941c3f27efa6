"""The experiment of "Explainable Remaining Tool Life Prediction for Individualized Production": tables 2 to 5.

They are filled from evaluations, beside the figures that the paper published.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fedwear.evaluation.report import COLOURS, importance_chart, life_chart
from fedwear.evaluation.run import Evaluation, evaluations, folds_of
from fedwear.evaluation.scores import LifeResults
from fedwear.papers import Effort
from fedwear.shop.pockets import REFERENCE_TOOLS, write_pocket_shop
from fedwear_client.life.budget import DEFAULT_S
from fedwear_client.life.scores import Errors
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.folds import Fold
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.progress import Progress
from fedwear_common.settings import Settings
from fedwear_common.task.task import Task
from fedwear_common.web.page import ReportOutput, render

TRAINING_SETS = ("Set 1: with ref2", "Set 2: without")
_WEAR_METHODS = {"spectra-forest": "Random forest on spectra", "default": "AutoML ensemble, all features"}
_LIFE_METHODS = {
    "lstm": "LSTM, no future features",
    "lstm-future": "LSTM, future features",
    "default": "fedwear's default",
    "default-future": "fedwear's default, future features",
    "taylor": "Taylor's equation",
    "counter": "Fixed counter",
}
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
    """One method's errors in a table. `published` belongs to the last columns, and comes from the paper's own data."""

    method: str
    name: str
    cells: tuple[Errors | None, ...]
    published: tuple[Errors, ...]


class PaperTable(Settings):
    """One of the paper's tables 2 to 5. Its last `main_columns` sum it up."""

    number: int
    title: str
    unit: str
    columns: tuple[str, ...]
    main_columns: int
    rows: tuple[MethodRow, ...]

    def lines(self) -> Iterator[str]:
        """The main columns, as the command prints them."""
        shown = " / ".join(self.columns[-self.main_columns :])
        yield f"Table {self.number}. {self.title}, MAE in {self.unit} ({shown})"
        for row in self.rows:
            published = f"  (paper, on its own data: {_maes(row.published)})" if row.published else ""
            yield f"  {row.name:36}{_maes(row.cells[-self.main_columns :])}{published}"


class ToolLifePaperResults(Settings):
    """The tables and the evaluations that they were filled from, as `results.json` holds them."""

    format: Literal[1] = 1
    paper: Literal["tool-life"] = "tool-life"
    tables: tuple[PaperTable, ...]
    left_out: LifeResults
    extrapolations: tuple[LifeResults, ...]
    notes: tuple[str, ...]


def left_out_tables(results: LifeResults) -> tuple[PaperTable, ...]:
    """Tables 2 and 3: wear and life of each tool when it is left out of training, and their mean."""
    tools = tuple(results.scores[0].by_tool)
    columns = [*(_Column(tool, results, tool) for tool in tools), _Column("Mean", results)]
    return _wear_and_life(2, "the tool left out", columns)


def extrapolation_tables(by_set: Sequence[LifeResults]) -> tuple[PaperTable, ...]:
    """Tables 4 and 5: wear and life of the faster tool, with a column for each training set."""
    columns = [_Column(name, results) for name, results in zip(TRAINING_SETS, by_set, strict=True)]
    return _wear_and_life(4, "the faster tool ref1", columns)


@dataclass(frozen=True)
class _Column:
    """One tool of an evaluation, or the mean of all."""

    name: str
    results: LifeResults
    tool: str | None = None

    def errors(self, method: str, unit: str) -> Errors | None:
        """A method's errors in wear if the unit is µm, and else in life."""
        score = self.results.score(method)
        if score is None:
            return None
        if unit == "µm":
            return score.wear_um if self.tool is None else score.wear_um_by_tool.get(self.tool)
        return Errors(mae=score.mae, rmse=score.rmse) if self.tool is None else score.by_tool.get(self.tool)


def _wear_and_life(number: int, subject: str, columns: Sequence[_Column]) -> tuple[PaperTable, ...]:
    """The table of wear with this number, and the table of life that follows it."""
    names, main_columns = tuple(column.name for column in columns), sum(column.tool is None for column in columns)

    def table(number: int, title: str, unit: str, methods: Mapping[str, str]) -> PaperTable:
        rows = []
        for method, name in methods.items():
            cells = tuple(column.errors(method, unit) for column in columns)
            if any(cells):
                published = _published(number, method, unit)
                rows.append(MethodRow(method=method, name=name, cells=cells, published=published))
        return PaperTable(
            number=number, title=title, unit=unit, columns=names, main_columns=main_columns, rows=tuple(rows)
        )

    return (
        table(number, f"Wear of {subject}", "µm", _WEAR_METHODS),
        table(number + 1, f"Remaining life of {subject}", columns[0].results.unit, _LIFE_METHODS),
    )


def _published(number: int, method: str, unit: str) -> tuple[Errors, ...]:
    if unit in ("cuts", "parts"):  # the paper counts minutes
        return ()
    return tuple(Errors(mae=mae, rmse=rmse) for mae, rmse in _PUBLISHED.get((number, method), ()))


def _maes(cells: Sequence[Errors | None]) -> str:
    return " / ".join(f"{each.mae:.1f}" if each else "none" for each in cells)


SHOP = "die-shop"
NO_REFERENCES = f"Tables 4 and 5 need two faster tools named {' and '.join(REFERENCE_TOOLS)}, the first one worn out."


OUTPUT = ReportOutput(ToolLifePaperResults)


def reproduce(dataset: Path | None, out: Path, effort: Effort, *, progress: Progress) -> list[str]:
    """Fill the paper's tables. Without a dataset, the simulated die shop is written into `out` and left there."""
    if effort.epochs:
        raise UserError(Problem("--epochs", "this paper's training is bounded by time", "Use --budget."))
    OUTPUT.check(out)
    if dataset is None and not (out / SHOP / "site.toml").is_file():
        write_pocket_shop(out / SHOP, progress=progress)
    site, budget_s = load_site(dataset or out / SHOP), effort.budget_s or DEFAULT_S

    def evaluate(site: Site, folds: list[Fold]) -> Evaluation:
        seeds = effort.seeds or 1
        return next(evaluations(site, folds, [None], budget_s=budget_s, seeds=seeds, task=Task(), progress=progress))

    usual = site.with_tools(tool for tool in site.tools if tool.name not in REFERENCE_TOOLS)
    left_out = evaluate(usual, folds_of(usual))
    faster = [evaluate(site, [fold]).results for fold in _extrapolations(site, usual)]
    tables, notes = left_out_tables(left_out.results), left_out.results.notes
    if faster:
        tables += extrapolation_tables(faster)
    else:
        notes += (NO_REFERENCES,)
    results = ToolLifePaperResults(tables=tables, left_out=left_out.results, extrapolations=tuple(faster), notes=notes)
    OUTPUT.write(out, results, _page(results, left_out))
    lines = [line for table in tables for line in table.lines()]
    if site.simulated:
        lines.insert(0, "Simulated data: these figures show that the software works, not how accurate it is.")
    return [*lines, *_ranking(results), *notes]


def _extrapolations(site: Site, usual: Site) -> list[Fold]:
    """The paper's training sets 1 and 2, both tested on its first reference tool."""
    tested, other = ([tool for tool in site.tools if tool.name == name] for name in REFERENCE_TOOLS)
    if not (tested and other and tested[0].reaches(site.limit_um(tested[0]))):
        return []
    return [Fold(site.with_tools([*usual.tools, *extra]), (tested[0],)) for extra in (other, ())]


def _ranking(results: ToolLifePaperResults) -> list[str]:
    rankings = {"groups": results.left_out.group_importance, "features": results.left_out.importance}
    return [
        f"Importance of {name}: {', '.join(f'{each.name} {each.share:z.1%}' for each in ranking)}."
        for name, ranking in rankings.items()
        if ranking
    ]


def _page(results: ToolLifePaperResults, left_out: Evaluation) -> str:
    first = left_out.forecasts[left_out.forecasts["seed"] == 0]
    methods, unit = ("lstm", "lstm-future", "default"), results.left_out.unit
    return render(
        __name__,
        "tool_life.html",
        results=results,
        colours=COLOURS,
        importance_chart=importance_chart(results.left_out.importance),
        curves={tool: life_chart(rows, unit, methods) for tool, rows in first.groupby("tool", sort=False)},
    )
