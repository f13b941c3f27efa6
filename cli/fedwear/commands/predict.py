"""`fedwear predict`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from fedwear.commands.options import ModelFolder, SiteFolder
from fedwear.terminal import console, progress_bars

app = typer.Typer()


@app.command()
def predict(
    model: ModelFolder,
    site: SiteFolder,
    out: Annotated[Path, typer.Option(metavar="CSV", help="The file to write the estimates to.")],
) -> None:
    """Estimate the wear after every cut, with a 90% interval."""
    from fedwear import api
    from fedwear.commands import summaries

    with progress_bars() as progress:
        estimates = api.predict(model, site, progress=progress)
    api.write_estimates(estimates, out)
    for line in summaries.fault_summary(problem for each in estimates for problem in each.problems):
        console.print(line)
    statuses = ", ".join(f"{count} {status}" for status, count in Counter(e.status for e in estimates).most_common())
    console.print(f"Wrote {len(estimates)} estimates to {out}: {statuses}.")
