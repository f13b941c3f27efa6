"""`fedwear suggest`."""

from typing import Annotated

import typer

from fedwear.commands.options import ModelFolder, SiteFolder
from fedwear.terminal import console, progress_bars

app = typer.Typer()


@app.command()
def suggest(
    model: ModelFolder,
    site: SiteFolder,
    count: Annotated[int, typer.Option(min=1, metavar="N", help="How many tools to list at most.")] = 5,
) -> None:
    """Say which tools to measure next, and why."""
    from fedwear.api import life
    from fedwear.commands import summaries

    with progress_bars() as progress:
        suggestions = life.suggest(model, site, progress=progress)
    console.print(*summaries.suggestion_summary(suggestions, count), sep="\n")
