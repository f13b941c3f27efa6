"""`fedwear train`, `predict` and `suggest`: a wear model at one site."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fedwear.commands.options import ModelFolder, ModelName, ModelOut, SiteFolder, TaskFile
from fedwear.terminal import console, progress_bars
from fedwear_common.errors import Problem, UserError

app = typer.Typer()


@app.command()
def train(
    site: SiteFolder,
    out: ModelOut,
    model: ModelName = None,
    task: TaskFile = None,
    source: Annotated[
        Path | None, typer.Option("--from", metavar="MODEL", help="Adapt this model to the site.")
    ] = None,
    strategy: Annotated[
        Literal["plain", "random", "active", "transfer", "random-transfer", "active-transfer"],
        typer.Option(
            metavar="NAME", help="plain, or active or random for a share of the readings. --from adds transfer."
        ),
    ] = "plain",
    share: Annotated[
        float, typer.Option(min=0.01, max=1, help="The share of readings that active and random use.")
    ] = 0.3,
    rule: Annotated[Literal["variance", "uncertainty", "paper"], typer.Option(help="How active chooses.")] = "variance",
    freeze: Annotated[bool, typer.Option("--freeze", help="With --from: train only a network's last layers.")] = False,
    use: Annotated[
        Literal["shared", "personalised", "own"] | None,
        typer.Option(help="With --from: save this one, whichever is best."),
    ] = None,
) -> None:
    """Train a wear model on one site's data alone, or adapt a model to it."""
    from fedwear import api
    from fedwear.commands import summaries
    from fedwear_client.learning.strategy import LocalStrategy
    from fedwear_common.models.model import MODEL_OUTPUT

    for flag, is_given in {"--freeze": freeze, "--use": use}.items():
        if is_given and source is None:
            raise UserError(Problem(flag, "it needs a model to start from", "Add --from."))
    if source is not None and source.resolve() == out.resolve():
        raise UserError(Problem("--out", "it would replace the model to start from", "Name another folder."))
    MODEL_OUTPUT.check(out)
    local = LocalStrategy(strategy=strategy, share=share, rule=rule, freeze=freeze)
    with progress_bars("Training a wear model") as progress:
        data = api.as_site(site)
        if source is None:
            trained = api.train(data, model=model, task=task, strategy=local, progress=progress)
            lines = summaries.model_summary(trained, data, out)
        else:
            choice = api.adapt(source, data, model=model, task=task, strategy=local, use=use, progress=progress)
            trained, lines = choice.model, summaries.choice_summary(choice, data, out)
    trained.save(out)
    console.print(*lines, sep="\n")


@app.command()
def predict(
    model: ModelFolder,
    site: SiteFolder,
    out: Annotated[Path, typer.Option(metavar="CSV", help="The file to write the estimates to.")],
) -> None:
    """Estimate the wear after every cut, with a 90% interval."""
    from fedwear import api
    from fedwear.commands import summaries

    api.ESTIMATES_OUTPUT.check(out)
    with progress_bars("Estimating wear") as progress:
        estimates = api.predict(model, site, progress=progress)
        api.write_estimates(estimates, out)
    remedy = "`fedwear check` lists them all"
    faults = summaries.fault_summary(estimates, "recordings or photos", most=10, remedy=remedy)
    console.print(*faults, f"Wrote {len(estimates)} estimates to {out}: {summaries.statuses(estimates)}.", sep="\n")


@app.command()
def suggest(
    model: ModelFolder,
    site: SiteFolder,
    count: Annotated[int, typer.Option(min=1, metavar="N", help="How many tools to list at most.")] = 5,
) -> None:
    """Say which tools to measure next, and why."""
    from fedwear.api import as_site, life
    from fedwear.commands import summaries

    with progress_bars("Choosing tools to measure") as progress:
        data = as_site(site)
        suggestions = life.suggest(model, data, progress=progress)
    console.print(*summaries.suggestion_summary(suggestions, count, data.cut_word), sep="\n")
