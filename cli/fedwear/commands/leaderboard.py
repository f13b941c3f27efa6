"""`fedwear leaderboard` and `compare`: many entrants on many datasets, and one run against another."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fedwear.commands.options import PARTITION_HELP, Folds, Jobs, ReadingsEvery, Seeds
from fedwear.commands.research import SimulatedPolicy
from fedwear.terminal import console, progress_bars
from fedwear_common.errors import Problem, UserError

app = typer.Typer()


@app.command()
def leaderboard(
    data: Annotated[
        list[Path], Argument(metavar="DATA...", help="A folder of datasets, or a dataset.", show_default=False)
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for report.html, leaderboard.csv and results.json.")],
    model: Annotated[
        list[str] | None, Option(metavar="NAME", help="A model to enter; features by default. Repeatable.")
    ] = None,
    task: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="A task file or preset to enter, by default with the first --model. Repeatable."),
    ] = None,
    partition: Annotated[
        list[str] | None,
        Option(metavar="SITES", help=f"{PARTITION_HELP} Repeatable; by default site, and each way with 3 sites."),
    ] = None,
    policy: SimulatedPolicy = "default",
    readings_every: ReadingsEvery = None,
    seeds: Seeds = 1,
    folds: Folds = None,
    no_life: Annotated[bool, Option("--no-life", help="Score wear alone, without replaying the board.")] = False,
    jobs: Jobs = None,
) -> None:
    """Rank models on every dataset in a folder, under each partition, beside the simple rivals. It resumes."""
    with progress_bars("Leaderboard") as progress:
        from fedwear.leaderboard.report import print_leaderboard
        from fedwear.leaderboard.run import run_leaderboard

        done = run_leaderboard(
            data,
            task or (),
            models=model or (),
            out=out,
            partitions=partition or (),
            policy=policy,
            readings_every=readings_every,
            seeds=seeds,
            folds=folds,
            life=not no_life,
            jobs=jobs,
            progress=progress,
        )
    print_leaderboard(done.results)
    console.print(f"\nReport: {out / 'report.html'}\nCells computed: {done.computed}. Reused: {done.reused}.")
    if unscored := done.results.unscored:
        remedy = "The reasons are listed above."
        raise UserError(*(Problem(f"entrant {name}", "it could be scored on no dataset", remedy) for name in unscored))


@app.command()
def compare(
    first: Annotated[
        Path, Argument(metavar="FIRST", help="The results of leaderboard, benchmark or life evaluate, or their folder.")
    ],
    second: Annotated[Path, Argument(metavar="SECOND", help="Those of another run.")],
    method: Annotated[
        str | None, Option(metavar="NAME", help="Whose error of wear: personalised, federated, local or centralized.")
    ] = None,
    across_partitions: Annotated[
        bool, Option("--across-partitions", help="Also compare runs whose tools belonged to other sites.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print the comparison as JSON.")] = False,
) -> None:
    """Compare two runs tool by tool, provided that their data and folds agree."""
    with progress_bars("Comparing", as_json=as_json):
        from fedwear.comparison.report import print_comparison
        from fedwear.comparison.run import compare_results

        comparison = compare_results(first, second, method=method, across_partitions=across_partitions)
    if as_json:
        console.print(json.dumps(comparison.model_dump(mode="json"), indent=2))
    else:
        print_comparison(comparison)
