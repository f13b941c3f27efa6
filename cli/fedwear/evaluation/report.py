"""An evaluation's results for a person: the verdict, on the terminal and as a report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from rich import box
from rich.table import Table

from fedwear.evaluation.evidence import Finding, range_of_mean
from fedwear.evaluation.fold_models import METHODS
from fedwear.evaluation.policies import POLICIES
from fedwear.evaluation.scores import ALPHA, LAMBDAS, LifeResults, LifeScore, PolicyScore
from fedwear.terminal import console
from fedwear_client.life.model import Importance
from fedwear_common.web import charts
from fedwear_common.web.page import render

MOST_CURVES = 120
MOST_FEATURES = 25
COLOURS = dict.fromkeys(METHODS, charts.SKY) | {
    "default": charts.BLUE,
    "lstm": charts.PURPLE,
    "lstm-future": charts.VERMILION,
    "spectra-forest": charts.GREY,
    "taylor": charts.GREEN,
    "counter": charts.ORANGE,
}
GROUP_COLOURS = {"cumulative": charts.BLUE, "parameter": charts.GREEN, "instantaneous": charts.ORANGE}
_RIVALS = {"counter": "the mean life", "taylor": "Taylor's equation", "spectra-forest": "a forest on spectra alone"}


def findings(results: LifeResults) -> Iterator[Finding]:
    """The board against the counter, and then the default forecaster against each rival."""
    if results.policies:
        *boards, counter = results.policies
        yield from (_against_counter(board, counter) for board in boards)
    yield from _against_rivals(results)


def _against_counter(board: PolicyScore, counter: PolicyScore) -> Finding:
    """It is better only if it uses clearly more life and is no more often late."""
    gains = defaultdict(list)
    for own, other in zip(board.outcomes, counter.outcomes, strict=True):
        gains[own.tool].append(own.life_used - other.life_used)
    bounds = range_of_mean([np.mean(each) for each in gains.values()], np.ones(len(gains)))
    subject = "Obeying the board" if board.policy == "board" else "Without any reading, the board"
    detail = f"It used {board.life_used:.0%} of tool life against {counter.life_used:.0%}, "
    detail += f"and {board.late:g} of {board.tools} changes were late against {counter.late:g}."
    if bounds is None:
        return Finding(tone="neutral", headline=f"{subject} cannot be judged on so few tools.", detail=detail)
    if bounds[0] > 0 and board.late <= counter.late:
        return Finding(tone="good", headline=f"{subject} beats a well-set counter.", detail=detail)
    if bounds[1] < 0 and board.late >= counter.late:
        return Finding(tone="bad", headline=f"{subject} does worse than a well-set counter.", detail=detail)
    return Finding(
        tone="neutral", headline=f"{subject} does not clearly differ from a well-set counter.", detail=detail
    )


def _against_rivals(results: LifeResults) -> Iterator[Finding]:
    """On the tools that both forecast."""
    own, unit = results.scores[0].by_tool, results.unit
    for method, name in _RIVALS.items():
        rival = results.score(method)
        if rival is None:
            continue
        gains = np.array([errors.mae - own[tool].mae for tool, errors in rival.by_tool.items()])
        bounds = range_of_mean(gains, np.ones(len(gains)))
        detail = f"Off by {rival.mae - gains.mean():.1f} {unit} against {rival.mae:.1f}, "
        detail += f"and closer for {(gains > 0).sum()} of {len(gains)} tools."
        if bounds is None:
            headline = f"Too few worn tools to compare the forecast with {name}."
            yield Finding(tone="neutral", headline=headline, detail=detail)
        elif bounds[0] > 0:
            yield Finding(tone="good", headline=f"The forecast beats {name}.", detail=detail)
        elif bounds[1] < 0:
            yield Finding(tone="bad", headline=f"The forecast does worse than {name}.", detail=detail)
        else:
            yield Finding(tone="neutral", headline=f"These tools cannot tell the forecast from {name}.", detail=detail)


def report_html(results: LifeResults, forecasts: pd.DataFrame) -> str:
    """The whole report, as one page."""
    first = forecasts[forecasts["seed"] == forecasts["seed"].iloc[0]]
    tools = list(first.groupby("tool", sort=False))[:MOST_CURVES]
    return render(
        "fedwear.evaluation",
        "evaluation.html",
        results=results,
        findings=list(findings(results)),
        methods=METHODS,
        policies=POLICIES,
        used_chart=charts.bars([*map(_used_bar, results.policies)], x_title="Tool life used (%)"),
        colours=COLOURS,
        alpha=ALPHA,
        lambdas=LAMBDAS,
        errors_chart=charts.bars([*map(_bar, results.scores)], x_title=f"Mean absolute error ({results.unit})"),
        importance_chart=importance_chart(results.importance),
        curves={tool: life_chart(rows, results.unit, ("counter", "taylor", "default")) for tool, rows in tools},
    )


def importance_chart(ranking: Sequence[Importance]) -> charts.Figure:
    """A bar for each of the most important features."""
    shown = ranking[:MOST_FEATURES]
    bars = [charts.Bar(each.name, 100 * each.share, (), GROUP_COLOURS[each.group]) for each in shown]
    figure = charts.bars(bars, x_title="Share of importance (%)")
    figure["data"][0]["error_x"] = {"array": [100 * each.spread for each in shown], "color": charts.GREY}
    figure["layout"]["height"] = 70 + 24 * len(shown)
    figure["layout"]["xaxis"]["rangemode"] = "nonnegative"
    return figure


def life_chart(rows: pd.DataFrame, unit: str, methods: Sequence[str]) -> charts.Figure:
    """One tool's true life left, the default's interval, and the forecasts of these methods."""
    own = rows[rows["method"] == "default"].round(2)
    ages, life = own["age"].tolist(), own["age"].iloc[0] + own["actual"].iloc[0]
    traces = [charts.band("interval", ages, own["low"].tolist(), own["high"].tolist(), charts.BLUE)]
    traces.append(charts.line("true", [*ages, life], [*own["actual"], 0], charts.INK, dash="dot"))
    for method in methods:
        left = rows.loc[rows["method"] == method, "left"].round(2).tolist()
        if left:
            traces.append(charts.line(method, ages, left, COLOURS[method]))
    x_title = "Cutting time (min)" if unit == "min" else f"{unit.capitalize()} made"
    return charts.plot(traces, x_title=x_title, y_title=f"Life left ({unit})", height=220, legend=False)


def _bar(score: LifeScore) -> charts.Bar:
    tools = [(tool, errors.mae) for tool, errors in score.by_tool.items()]
    return charts.Bar(score.method, score.mae, tools, COLOURS[score.method])


def _used_bar(score: PolicyScore) -> charts.Bar:
    tools = [(each.tool + (", late" if each.late else ""), 100 * each.life_used) for each in score.outcomes]
    return charts.Bar(score.policy, 100 * score.life_used, tools, COLOURS.get(score.policy, charts.BLUE))


def _policy_table(results: LifeResults) -> Table:
    table = Table(box=box.SIMPLE_HEAD, collapse_padding=True)
    table.add_column("Policy", no_wrap=True)
    for heading in ("Life\nused", "Per tool", "Late\nchanges", "Readings\na tool", "Cost in tools\nfor a life"):
        table.add_column(heading, justify="right")
    for score in results.policies:
        used = [each.life_used for each in score.outcomes]
        cells = (f"{score.life_used:.0%}", f"{min(used):.0%} to {max(used):.0%}", f"{score.late:g} of {score.tools}")
        table.add_row(score.policy, *cells, f"{score.readings:.1f}", f"{score.cost:.2f}")
    return table


def print_results(results: LifeResults) -> None:
    """The tables of policies and of methods, and the verdict."""
    if results.simulated:
        console.print("Simulated data: these figures show that the software works, not how accurate it is.")
    console.print(_policy_table(results))
    table = Table(box=box.SIMPLE_HEAD, collapse_padding=True)
    table.add_column("Method", no_wrap=True)
    for heading in (f"MAE\n({results.unit})", "RMSE", "Per tool", "In 90%\ninterval"):
        table.add_column(heading, justify="right")
    for score in results.scores:
        errors = [each.mae for each in score.by_tool.values()]
        table.add_row(
            score.method,
            f"{score.mae:.2f}",
            f"{score.rmse:.2f}",
            f"{min(errors):.1f} to {max(errors):.1f}",
            "" if score.coverage is None else f"{score.coverage:.0%}",
        )
    console.print(table)
    for finding in findings(results):
        console.print(finding.headline, style={"good": "green", "bad": "red", "neutral": None}[finding.tone])
    for note in results.notes:
        console.print(note)
