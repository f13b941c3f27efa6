"""`fedwear reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from fedwear import papers
from fedwear.terminal import console, progress_bars

app = typer.Typer()


@app.command()
def reproduce(
    paper: Annotated[str, typer.Argument(metavar="PAPER", help=f"One of {', '.join(papers.PAPERS)}.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for report.html and results.json.")],
    dataset: Annotated[
        Path | None, typer.Argument(metavar="[DATASET]", help="A site folder. Without one, data is simulated.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, max=100, metavar="N", help="Repeat with this many seeds, not the paper's.")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Train each network for at most this many epochs.")
    ] = None,
    budget: Annotated[
        float | None, typer.Option(min=1, metavar="SECONDS", help="The time for each AutoML search.")
    ] = None,
) -> None:
    """Run a paper's own experiment, beside its published figures and a fair protocol."""
    with progress_bars() as progress:
        lines = papers.reproduce(
            paper, dataset, out=out, effort=papers.Effort(seeds, epochs, budget), progress=progress
        )
    console.print(*lines, sep="\n")
    console.print(f"\nReport: {out / 'report.html'}")
