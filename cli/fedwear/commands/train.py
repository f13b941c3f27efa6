"""`fedwear train` and `fedwear simulate`."""

import typer

from fedwear.options import Dataset, ModelName, ModelOut, Partition, SiteFolder, TaskFile
from fedwear.terminal import console, progress_bars

app = typer.Typer()


@app.command()
def train(site: SiteFolder, out: ModelOut, model: ModelName = None, task: TaskFile = None) -> None:
    """Train a wear model on one site's data alone."""
    from fedwear import api, summaries

    data = api.as_site(site)
    with progress_bars() as progress:
        trained = api.train(data, model=model, task=task, progress=progress)
    trained.save(out)
    console.print(*summaries.model_summary(trained, data, out), sep="\n")


@app.command()
def simulate(
    dataset: Dataset, out: ModelOut, model: ModelName = None, task: TaskFile = None, partition: Partition = "site"
) -> None:
    """Federate a dataset's sites on this machine."""
    from fedwear import api, summaries

    data = api.as_site(dataset)
    with progress_bars() as progress:
        trained = api.simulate(data, model=model, task=task, partition=partition, progress=progress)
    trained.save(out)
    console.print(*summaries.model_summary(trained, data, out), sep="\n")
