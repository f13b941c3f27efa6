"""`fedwear train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fedwear.commands.options import ModelName, ModelOut, SiteFolder, TaskFile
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

    if source is None and (freeze or use):
        raise UserError(Problem("--freeze" if freeze else "--use", "it needs a model to start from", "Add --from."))
    if source is not None and source.resolve() == out.resolve():
        raise UserError(Problem("--out", "it would replace the model to start from", "Name another folder."))
    data, local = api.as_site(site), LocalStrategy(strategy=strategy, share=share, rule=rule, freeze=freeze)
    with progress_bars() as progress:
        if source is None:
            trained = api.train(data, model=model, task=task, strategy=local, progress=progress)
            lines = summaries.model_summary(trained, data, out)
        else:
            choice = api.adapt(source, data, model=model, task=task, strategy=local, use=use, progress=progress)
            trained, lines = choice.model, summaries.choice_summary(choice, data, out)
    trained.save(out)
    console.print(*lines, sep="\n")
