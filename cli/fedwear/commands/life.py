"""`fedwear life`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fedwear.commands.options import (
    Folds,
    Jobs,
    ModelFolder,
    ModelOut,
    ReadingsEvery,
    ReportOut,
    Seeds,
    SiteFolder,
    TaskFile,
)
from fedwear.terminal import console, progress_bars
from fedwear_common.errors import Problem, UserError

app = typer.Typer(name="life", help="Forecast how long tools will last, and see why.", no_args_is_help=True)

Source = Annotated[
    Path | None, typer.Option("--from", metavar="MODEL", help="A wear model, such as a federated one, to draw on.")
]


@app.command()
def train(
    site: SiteFolder,
    out: ModelOut,
    budget: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="The most time to train for.")] = 60,
    source: Source = None,
    task: TaskFile = None,
) -> None:
    """Train the tool-life model of a site."""
    from fedwear.api import as_site, life
    from fedwear.commands import summaries
    from fedwear_client.life.model import LIFE_MODEL_OUTPUT

    LIFE_MODEL_OUTPUT.check(out)
    with progress_bars("Training a tool-life model") as progress:
        data = as_site(site)
        model = life.train_life(data, budget_s=budget, source=source, task=task, progress=progress)
    model.save(out)
    console.print(*summaries.card_summary(model.card, data.cut_unit), f"Saved in {out}", sep="\n")


@app.command()
def predict(
    model: ModelFolder,
    site: SiteFolder,
    out: Annotated[Path, typer.Option(metavar="CSV", help="The file to write the forecasts to.")],
    limit_um: Annotated[
        float | None, typer.Option("--wear-limit-um", metavar="UM", help="The wear limit, in place of each tool's own.")
    ] = None,
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The operations to come: a table, or an NC program.")
    ] = None,
    change: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="What if a parameter had this value from here on? Repeatable."
        ),
    ] = None,
) -> None:
    """Forecast the life left after every cut, with a 90% interval."""
    from fedwear.api import as_site, life
    from fedwear.commands import summaries

    life.FORECASTS_OUTPUT.check(out)
    changes = dict(map(_change, change or ()))
    with progress_bars("Forecasting tool life") as progress:
        trained, data = life.as_life_model(model), as_site(site)
        forecasts, latest = life.past_and_latest(life.projected(trained, data, limit_um, plan, changes, progress))
        life.write_forecasts(forecasts, out)
    in_service = {tool.name for tool in data.tools if not tool.end_reason}
    remedy = "`fedwear check` and `fedwear nc` tell all"
    faults = summaries.fault_summary(forecasts, "recordings or programs", most=3, remedy=remedy)
    notes = dict.fromkeys(note for each in latest for note in each.notes)
    tools = summaries.tools_summary([each for each in latest if each.tool in in_service])
    written = f"Wrote {len(forecasts)} forecasts to {out}: {summaries.statuses(forecasts)}."
    console.print(*faults, *notes, *tools, written, sep="\n")


@app.command()
def explain(
    model: ModelFolder,
    site: SiteFolder,
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="The tool's name in cuts.csv.", show_default=False)],
    cut: Annotated[int | None, typer.Option(metavar="N", help="An earlier cut, in place of the tool now.")] = None,
) -> None:
    """Give the reasons for one tool's estimated wear."""
    from fedwear.api import as_site, life
    from fedwear.commands import summaries

    with progress_bars("Explaining the estimate"):
        trained, data = life.as_life_model(model), as_site(site)
        explanation = life.explain_life(trained, data, tool, cut)
    console.print(*summaries.explanation_summary(explanation, data.cut_word), sep="\n")


@app.command()
def counters(
    site: SiteFolder,
    as_json: Annotated[bool, typer.Option("--json", help="Print the counters as JSON.")] = False,
) -> None:
    """Say what to type into the controller's tool-life counter, for each tool type and job."""
    from fedwear.api import as_site, life
    from fedwear.commands import summaries

    with progress_bars("Working out the counters", as_json=as_json):
        data = as_site(site)
        found = life.life_counters(data)
    if as_json:
        typer.echo(json.dumps({"format": 1, "site": data.name, "counters": [*map(asdict, found)]}))
    else:
        console.print(*summaries.counters_summary(found, data), sep="\n")


@app.command()
def evaluate(
    site: SiteFolder,
    out: ReportOut,
    readings_every: ReadingsEvery = None,
    budget: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="The most time to train each fold for.")] = 60,
    seeds: Seeds = 1,
    folds: Folds = None,
    jobs: Jobs = None,
    source: Source = None,
    task: TaskFile = None,
) -> None:
    """Test the advice and the forecasts on tools that were left out, against a well-set counter and other rivals."""
    from fedwear.evaluation.report import print_results
    from fedwear.evaluation.run import evaluate_life

    with progress_bars("Evaluating tool life") as progress:
        done = evaluate_life(
            site,
            out=out,
            readings_every=readings_every,
            budget_s=budget,
            seeds=seeds,
            folds=folds,
            jobs=jobs,
            source=source,
            task=task,
            progress=progress,
        )
    print_results(done.results)
    console.print(f"\nReport: {out / 'report.html'}")


def _change(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name.strip() and value.strip()):
        raise UserError(Problem("--set", f"{text!r} is not NAME=VALUE", "Write it like feed_mm_rev=0.3."))
    return name.strip(), value.strip()
