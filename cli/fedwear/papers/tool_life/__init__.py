"""The experiment of "Explainable Remaining Tool Life Prediction for Individualized Production": tables 2 to 5."""

from pathlib import Path

from fedwear.evaluation.report import COLOURS, importance_chart, life_chart
from fedwear.evaluation.run import Evaluation, evaluations, folds_of
from fedwear.papers import Effort
from fedwear.papers.tool_life.tables import ToolLifePaperResults, extrapolation_tables, left_out_tables
from fedwear.shop.pockets import REFERENCE_TOOLS, write_pocket_shop
from fedwear_client.life.budget import DEFAULT_S
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.folds import Fold
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError
from fedwear_common.progress import Progress
from fedwear_common.task.task import Task
from fedwear_common.web.page import make_room, render, write_report

SHOP = "die-shop"
NO_REFERENCES = f"Tables 4 and 5 need two faster tools named {' and '.join(REFERENCE_TOOLS)}, the first one worn out."


def reproduce(dataset: Path | None, out: Path, effort: Effort, *, progress: Progress) -> list[str]:
    """Fill the paper's tables. Without a dataset, the simulated die shop is written into `out` and left there."""
    if effort.epochs:
        raise UserError(Problem("--epochs", "this paper's training is bounded by time", "Use --budget."))
    make_room(out, ToolLifePaperResults)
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
    write_report(out, results, _page(results, left_out))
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
