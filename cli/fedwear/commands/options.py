"""Arguments and options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

SiteFolder = Annotated[Path, typer.Argument(metavar="SITE", help="A site folder.", show_default=False)]
Dataset = Annotated[
    Path,
    typer.Argument(metavar="DATASET", help="A site folder whose tools belong to several sites.", show_default=False),
]
ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="A trained model's folder.", show_default=False)]
ModelOut = Annotated[Path, typer.Option("--out", metavar="MODEL", help="The folder to save the model in.")]
ModelName = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="NAME", help="features (the default), sensor-cnn, image, fusion, force-mlp, or your own."
    ),
]
TaskFile = Annotated[str | None, typer.Option("--task", metavar="FILE", help="A task file, or the name of a preset.")]
PARTITION_HELP = (
    "The column of cuts.csv that names each tool's site, or a way to deal the tools to N sites: even:N, sizes:N or "
    "conditions:N, with settings as in sizes:5,alpha=0.1,seed=2."
)
Partition = Annotated[str, typer.Option("--partition", metavar="SITES", help=PARTITION_HELP)]
ReportOut = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="The folder for report.html, predictions.csv and results.json.")
]
ReadingsEvery = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Reveal a test tool's 1st, (N+1)th, ... reading to its later cuts."),
]
Folds = Annotated[
    int | None,
    typer.Option(
        min=2, metavar="N", help="Test the tools in N folds. By default, up to 20 are left out singly, and more in 5."
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Use at most N processes. By default, the cores are used where that pays."),
]
Seeds = Annotated[int, typer.Option(min=1, max=100, metavar="N", help="How many seeds to repeat the training with.")]

Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback gets HTTPS and a login.")]
Certificate = Annotated[Path | None, typer.Option(metavar="PEM", help="Serve HTTPS with this one.")]
PrivateKey = Annotated[Path | None, typer.Option(metavar="PEM", help="The certificate's key.")]
PlainHttp = Annotated[bool, typer.Option("--plain", help="No HTTPS with --host, as behind a proxy.")]
