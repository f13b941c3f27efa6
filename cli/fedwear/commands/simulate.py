"""`fedwear simulate`."""

import typer

from fedwear.commands.options import Dataset, ModelName, ModelOut, Partition, TaskFile
from fedwear.terminal import console, progress_bars

app = typer.Typer()


@app.command()
def simulate(
    dataset: Dataset, out: ModelOut, model: ModelName = None, task: TaskFile = None, partition: Partition = "site"
) -> None:
    """Federate a dataset's sites on this machine."""
    from fedwear import api
    from fedwear.commands import summaries

    data = api.as_site(dataset)
    with progress_bars() as progress:
        trained = api.simulate(data, model=model, task=task, partition=partition, progress=progress)
    trained.save(out)
    console.print(*summaries.model_summary(trained, data, out), sep="\n")
