"""A benchmark's results for a person: on the terminal, and as a report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd
from rich import box
from rich.table import Table

from fedwear.benchmark.methods import METHODS, family
from fedwear.benchmark.results import BenchmarkResults, Entrant, Studies, WearErrors, WearScore
from fedwear.benchmark.scores import rows_of
from fedwear.benchmark.verdict import sharing_lines, site_gains
from fedwear.terminal import console
from fedwear_common.data.folds import as_shown
from fedwear_common.data.site import Site, Tool
from fedwear_common.web import charts
from fedwear_common.web.page import render

FAMILY_COLOURS = {
    "federated": charts.BLUE,
    "personalised": charts.SKY,
    "centralized": charts.PURPLE,
    "local": charts.ORANGE,
    "no-sensor": charts.GREEN,
    "off-the-shelf": charts.VERMILION,
}
MOST_CURVES = 120


@dataclass(frozen=True)
class Breakdown:
    """A table with a row for each group of cuts and a column for each score."""

    title: str
    heading: str
    rows: dict[str, list[WearErrors]]


@dataclass(frozen=True)
class ToolChart:
    """One tool's panel in the report."""

    tool: str
    caption: str
    figure: charts.Figure


def report_html(dataset: Site, results: BenchmarkResults, estimates: pd.DataFrame) -> str:
    """The whole report, as one page."""
    lead = results.lead
    drawn = [
        lead,
        *(
            score
            for score in results.scores
            if score is not lead and score.method == "local" and score.task == lead.task
        ),
    ]
    bars = [_bar(results, score) for score in results.scores]
    return render(
        "fedwear.benchmark",
        "benchmark.html",
        results=results,
        lead=lead,
        describe=lambda score: METHODS[family(score.method)].description,
        colour=_colour,
        errors_chart=charts.bars(bars, x_title="Mean absolute error (µm)"),
        breakdowns=list(_breakdowns(results)),
        drawn=drawn,
        curves=list(_curves(dataset, results, estimates, drawn)),
        convergence=_convergence(results),
        site_gains=site_gains(results),
        sharing=list(sharing_lines(results)),
        readings_chart=_readings(results),
    )


def _colour(entrant: Entrant) -> str:
    return FAMILY_COLOURS.get(family(entrant.method), charts.SKY if entrant.task else charts.GREY)


def _bar(results: BenchmarkResults, score: WearScore) -> charts.Bar:
    tools = [(tool, errors.mae_um) for tool, errors in score.by_tool.items()]
    return charts.Bar(results.label(score), score.mae_um, tools, _colour(score))


def _breakdowns(results: BenchmarkResults) -> Iterator[Breakdown]:
    scores, lead = results.scores, results.lead
    if sites := [site.name for site in results.dataset.sites if site.name in lead.by_site]:
        yield Breakdown("By site", "Site", {site: [score.by_site[site] for score in scores] for site in sites})
    if lead.by_wear_type:
        rows = {kind: [score.by_wear_type[kind] for score in scores] for kind in lead.by_wear_type}
        yield Breakdown("By wear type", "Wear type", rows)
    if len(lead.by_seed) > 1:
        rows = {str(seed): [score.by_seed[seed] for score in scores] for seed in lead.by_seed}
        yield Breakdown("By seed", "Seed", rows)
    yield Breakdown("By tool", "Tool", {tool: [score.by_tool[tool] for score in scores] for tool in lead.by_tool})


def _curves(
    dataset: Site, results: BenchmarkResults, estimates: pd.DataFrame, drawn: Sequence[WearScore]
) -> Iterator[ToolChart]:
    first_seed = estimates[estimates["seed"] == results.evaluation.seeds[0]]
    by_tool = [rows_of(first_seed, score).groupby("tool") for score in drawn]
    for tool in [tool for tool in dataset.tools if tool.name in drawn[0].by_tool][:MOST_CURVES]:
        tables = [groups.get_group(tool.name) for groups in by_tool]
        site, mae_um = tables[0]["site"].iloc[0], (tables[0]["wear_um"] - tables[0]["measured_um"]).abs().mean()
        caption = f"off by {mae_um:.1f} µm" if pd.isna(site) else f"site {site}, off by {mae_um:.1f} µm"
        yield ToolChart(tool.name, caption, _curve(results, tool, dataset.limit_um(tool), drawn, tables))


def _curve(
    results: BenchmarkResults, tool: Tool, limit_um: float, drawn: Sequence[WearScore], tables: Sequence[pd.DataFrame]
) -> charts.Figure:
    timed = all(cut.cutting_time_min is not None for cut in tool.cuts)
    ages = [cut.cutting_time_min if timed else cut.number for cut in tool.cuts]
    traces = [charts.band("interval", ages, list(tables[0]["low_um"]), list(tables[0]["high_um"]), _colour(drawn[0]))]
    traces.append(charts.line("limit", [0, ages[-1]], [limit_um] * 2, charts.VERMILION, dash="dot"))
    for score, table in reversed(list(zip(drawn, tables, strict=True))):
        traces.append(charts.line(results.label(score), ages, list(table["wear_um"]), _colour(score)))
    shown_um = [cut.wear_um for cut in as_shown(tool, results.evaluation.readings_every).cuts]
    hidden_um = [cut.wear_um if shown is None else None for cut, shown in zip(tool.cuts, shown_um, strict=True)]
    size = 3 if tool.readings > 40 else 6
    traces.append(charts.dots("hidden reading", ages, hidden_um, size=size, hollow=True))
    traces.append(charts.dots("revealed reading", ages, shown_um, size=size))
    x_title = "Cutting time (min)" if timed else "Cut"
    return charts.plot(traces, x_title=x_title, y_title="Flank wear (µm)", height=220, legend=False)


def _readings(results: BenchmarkResults) -> charts.Figure:
    traces = []
    for choice, colour in (("active", charts.BLUE), ("random", charts.ORANGE)):
        for name, whole in ((choice, "plain"), (f"{choice}-transfer", "transfer")):
            points = [each for each in results.studies.readings if each.strategy in (name, whole)]
            counts, errors_um = [each.readings for each in points], [each.mae_um for each in points]
            trace = charts.line(name, counts, errors_um, colour, dash="solid" if whole == "plain" else "dash")
            traces.append(trace | {"mode": "lines+markers"})
    return charts.plot(traces, x_title="Readings trained on", y_title="Mean absolute error (µm)")


def _convergence(results: BenchmarkResults) -> dict[str, charts.Figure]:
    """For each task that trains in rounds, a line for each run."""
    figures = {}
    for task in results.tasks:
        traces = [
            charts.line(each.method, range(1, len(errors_um) + 1), errors_um, _colour(each))
            | {"legendgroup": charts.as_text(each.method), "showlegend": run == 0, "opacity": 0.6}
            for each in results.training
            if each.task == task.name
            for run, errors_um in enumerate(each.convergence_um)
        ]
        if traces:
            figure = charts.plot(traces, x_title="Round", y_title="Error on held-out tools (µm)")
            figures[task.name] = figure | {"layout": figure["layout"] | {"hovermode": "closest"}}
    return figures


def print_summary(results: BenchmarkResults) -> None:
    """The table of errors, the studies and the verdict."""
    if results.dataset.simulated:
        console.print("Simulated data: these figures show that the software works, not how accurate it is.")
    for notice in results.notices:
        console.print(notice, style="yellow")
    console.print(results.evaluation.split_in_words)

    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("Method", overflow="fold")
    for heading in ("Error (µm)", "Per tool (µm)", "In 90% interval", "Cuts"):
        table.add_column(heading, justify="right")
    for score in results.scores:
        best_um, _, worst_um = score.spread_over_tools_um
        error, spread = f"{score.mae_um:.1f} ± {score.std_um:.1f}", f"{best_um:.1f} to {worst_um:.1f}"
        table.add_row(results.label(score), error, spread, f"{score.coverage:.0%}", str(score.cuts))
    console.print(table)

    if not results.evaluation.partition:
        for site, (alone_um, joined_um) in site_gains(results).items():
            console.print(f"{site}: {alone_um:.1f} µm alone, {joined_um:.1f} µm after joining.")
    for line in (*sharing_lines(results), *_study_lines(results.studies)):
        console.print(line)
    for finding in results.verdict:
        console.print(finding.headline, style={"good": "green", "bad": "red", "neutral": None}[finding.tone])
    if results.problems:
        console.print(f"Faults in the recordings, worked around and named in the report: {len(results.problems)}.")


def _study_lines(studies: Studies) -> Iterator[str]:
    for share in sorted({point.share for point in studies.readings}):
        points = [point for point in studies.readings if point.share == share]
        errors = ", ".join(f"{point.strategy} {point.mae_um:.1f}" for point in points)
        yield f"With {share:.0%} of the readings ({points[0].readings:.0f}): {errors} µm."
    for worth in studies.sites:
        yield f"The other sites' error: {worth.with_um:.1f} µm with {worth.site}, {worth.without_um:.1f} µm without."
    if new := studies.new_site:
        yield (
            f"A new site with one measured tool: {new.alone_um:.1f} µm alone, {new.shared_um:.1f} µm with the others' "
            f"model, {new.transfer_um:.1f} µm once adapted."
        )
