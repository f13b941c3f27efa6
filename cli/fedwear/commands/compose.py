"""`fedwear compose`, and the command by which its containers set themselves up."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from fedwear.commands.options import Dataset, ModelName, Partition, TaskFile
from fedwear.terminal import console, progress_bars

app = typer.Typer()

Sites = Annotated[int | None, Option(min=1, metavar="N", help="Short for --partition even:N.")]


def _spelling(partition: str, sites: int | None) -> str:
    return partition if sites is None else f"even:{sites}"


@app.command()
def compose(
    dataset: Dataset,
    out: Annotated[Path, Option(help="Where to write docker-compose.yml and task.toml.")] = Path("fedwear-compose"),
    partition: Partition = "site",
    sites: Sites = None,
    model: ModelName = None,
    task: TaskFile = None,
    source: Annotated[Path, Option(help="The fedwear checkout to build the image from.")] = Path(),
) -> None:
    """Write a Docker Compose file that federates a dataset's sites, one container each."""
    from fedwear.containers.compose import write_compose
    from fedwear.task_choice import named_task
    from fedwear_common.task.known_models import NETWORKS

    checkout = None
    if (source / "deploy" / "Dockerfile").is_file():
        checkout = source
    chosen = named_task(task, model)
    with progress_bars("Reading the dataset"):
        names = write_compose(dataset, out, chosen, column=_spelling(partition, sites), source=checkout)
    console.print("\n".join(f"Container {service} holds site {name}." for service, name in names.items()))
    if checkout is None:
        variable = "FEDWEAR_EXTRA=torch " if chosen.model in NETWORKS else ""
        build = f"{variable}docker compose build"
        console.print(f"No checkout was found (--source), so build the image first: `{build}` in one.")
    console.print(f"Now run `docker compose up` in {out}")


@app.command(hidden=True)
def provision(root: Path, dataset: Path | None = None, partition: Partition = "site", sites: Sites = None) -> None:
    """Fill the volumes of a compose file."""
    from fedwear.containers import provision

    names = provision.provision(root, dataset, _spelling(partition, sites))
    remark = "" if dataset else ", with simulated data"
    console.print(f"Provisioned {', '.join(names)}{remark}.")
