"""`fedwear simulate`, `benchmark` and `reproduce`: experiments with a dataset on one machine."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fedwear import papers
from fedwear.commands.options import (
    Folds,
    Jobs,
    ModelName,
    ModelOut,
    Partition,
    ReadingsEvery,
    ReportOut,
    Seeds,
    TaskFile,
)
from fedwear.terminal import console, progress_bars

app = typer.Typer()

Datasets = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATASET...",
        help="A site folder whose tools belong to several sites, or several folders that are a site each.",
        show_default=False,
    ),
]
SimulatedPolicy = Annotated[
    Literal["default", "one-owner"],
    typer.Option("--policy", help="Whose rules apply: those between companies, or those of one owner's plants."),
]


@app.command()
def simulate(
    datasets: Datasets,
    out: ModelOut,
    model: ModelName = None,
    task: TaskFile = None,
    partition: Partition = "site",
    policy: SimulatedPolicy = "default",
) -> None:
    """Federate a dataset's sites on this machine."""
    from fedwear import api
    from fedwear.commands import summaries
    from fedwear.task_choice import choose_task
    from fedwear_common.models.model import MODEL_OUTPUT

    MODEL_OUTPUT.check(out)
    chosen = choose_task(task, model)
    with progress_bars("Simulating a federation") as progress:
        data, sites = api.as_sites(datasets, partition)
        outcome = api.simulation(chosen, data, sites, policy, progress)
    outcome.model.save(out)
    console.print(*outcome.lines(), *summaries.model_summary(outcome.model, data, out), sep="\n")


@app.command()
def benchmark(
    datasets: Datasets,
    out: ReportOut,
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
    policy: SimulatedPolicy = "default",
    readings_every: ReadingsEvery = None,
    folds: Folds = None,
    seeds: Seeds = 1,
    study: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Also study fewer readings, what sites add, or a new site: readings, sites, new-site."
        ),
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Show whether federation is worth it: against pooling, each site alone, a stock model and trivial rules."""
    from fedwear.benchmark.report import print_summary
    from fedwear.benchmark.run import run_benchmark

    with progress_bars("Benchmarking") as progress:
        done = run_benchmark(
            datasets,
            task or (),
            model=model,
            out=out,
            methods=method or (),
            partition=partition,
            policy=policy,
            readings_every=readings_every,
            seeds=seeds,
            studies=study or (),
            folds=folds,
            jobs=jobs,
            progress=progress,
        )
    print_summary(done.results)
    console.print(f"\nReport: {out / 'report.html'}")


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
    effort = papers.Effort(seeds, epochs, budget)
    with progress_bars("Reproducing the paper") as progress:
        lines = papers.reproduce(paper, dataset, out=out, effort=effort, progress=progress)
    console.print(*lines, sep="\n")
    console.print(f"\nReport: {out / 'report.html'}")
