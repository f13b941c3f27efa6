"""`fedwear benchmark`."""

from pathlib import Path
from typing import Annotated

import typer

from fedwear.commands.options import Dataset, ModelName, Partition
from fedwear.terminal import console, progress_bars

app = typer.Typer()


@app.command()
def benchmark(
    dataset: Dataset,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for report.html, predictions.csv and results.json.")
    ],
    model: ModelName = None,
    task: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A task file or preset. Repeat it to compare tasks.")
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Run only federated, personalised, centralized, local or no-sensor. Repeatable."
        ),
    ] = None,
    partition: Partition = "site",
    readings_every: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Reveal a test tool's 1st, (N+1)th, ... reading to its later cuts."),
    ] = None,
    seeds: Annotated[
        int, typer.Option(min=1, max=100, metavar="N", help="How many seeds to repeat the training with.")
    ] = 1,
    study: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Also study fewer readings, what sites add, or a new site: readings, sites, new-site."
        ),
    ] = None,
) -> None:
    """Show whether federation is worth it: against pooling, each site alone, and trivial rules."""
    from fedwear.benchmark import run_benchmark
    from fedwear.benchmark.summary import print_summary

    with progress_bars() as progress:
        done = run_benchmark(
            dataset,
            task or (),
            model=model,
            out=out,
            methods=method or (),
            partition=partition,
            readings_every=readings_every,
            seeds=seeds,
            studies=study or (),
            progress=progress,
        )
    print_summary(done.results)
    console.print(f"\nReport: {out / 'report.html'}")
