"""`fedwear import` and `fedwear download`."""

from pathlib import Path
from typing import Annotated

import typer

from fedwear.commands.machines import SignalChoices, ToolAhead, import_logs
from fedwear.terminal import console, progress_bars
from fedwear_common.errors import Problem, UserError

app = typer.Typer()


@app.command("import")
def import_dataset(
    kind: Annotated[
        str,
        typer.Argument(
            metavar="KIND", help="mtconnect; or matwi, nasa, nuaa, phm2010, piecuch, turning, vicomtech or your own."
        ),
    ],
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="A folder of logs, or a download: a zip file, folder or table.")
    ],
    site: Annotated[Path, typer.Argument(metavar="SITE", help="The site folder to make.")],
    device: Annotated[str | None, typer.Option(metavar="NAME", help="mtconnect: read only this machine.")] = None,
    signal: SignalChoices = None,
    tool_ahead: ToolAhead = False,
) -> None:
    """Turn a machine's MTConnect logs, or a public dataset's download, into a site folder."""
    if kind.casefold() == "mtconnect":
        return import_logs(source, site, device, signal or (), tool_ahead=tool_ahead)
    if device or signal or tool_ahead:
        raise UserError(Problem(kind, "--device, --signal and --tool-ahead are for mtconnect alone", "Leave them out."))
    from fedwear.datasets import catalogue
    from fedwear_client.onboarding.checkup import headline

    with progress_bars("Importing") as progress:
        imported = catalogue.import_dataset(kind, source, site, progress=progress)
    console.print(headline(imported.site), *imported.notes, sep="\n")
    console.print(f"The data is by {imported.credit}\nSaved in {site}")
    return None


@app.command()
def download(
    name: Annotated[str, typer.Argument(metavar="NAME", help="matwi, or ImageNet weights: resnet50 or resnet18.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to. Without it, weights go to Hugging Face's cache.")
    ] = None,
    sets: Annotated[str, typer.Option(metavar="LIST", help="MATWI's sets, such as 1,4-6, or none.")] = "1-13",
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="A Dataverse that mirrors MATWI, instead of KU Leuven's.")
    ] = None,
) -> None:
    """Fetch MATWI from KU Leuven, or a ResNet's weights from Hugging Face. No other command downloads anything."""
    from fedwear.datasets import matwi
    from fedwear_common.models.networks import imagenet

    if name in imagenet.REPOSITORIES:
        console.print(f"Saved in {imagenet.download(name, out)}")
        if out:
            console.print(f"To train with them, set {imagenet.FOLDER_VARIABLE} to {out}.")
        return
    if name != "matwi":
        remedy = f"Choose from matwi, {', '.join(imagenet.REPOSITORIES)}. docs/datasets.md says where the others are."
        raise UserError(Problem("NAME", f"there is no download named {name}", remedy))
    if out is None:
        raise UserError(Problem("--out", "it is missing", "Name a folder for the files, which take up to 19 GB."))
    from fedwear.datasets.dataverse import fetch

    with progress_bars("Downloading") as progress:
        fetch(server or matwi.SERVER, matwi.DOI, matwi.published_files(sets), out, progress=progress)
    console.print(f"The data is by {matwi.CREDIT}\nSaved in {out}. Next: fedwear import matwi {out} SITE")
