"""`fedwear task`."""

from pathlib import Path
from typing import Annotated

import typer

from fedwear.commands.options import ModelName, SiteFolder, TaskFile
from fedwear.terminal import console, progress_bars

app = typer.Typer()


@app.command("task")
def draft_task(
    site: SiteFolder,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The TOML file to write; it must not exist.")],
    model: ModelName = None,
    task: TaskFile = None,
    epsilon: Annotated[
        float | None, typer.Option(min=0.5, max=100, help="Turn on differential privacy, with this budget for a run.")
    ] = None,
) -> None:
    """Write a task with every setting, and a site's inputs, for you to edit."""
    from fedwear.api import as_site
    from fedwear.task_choice import named_task
    from fedwear_common.models.inputs import with_inputs
    from fedwear_common.models.optimisers import check_privacy, with_every_setting
    from fedwear_common.outputs import NEW_FILE
    from fedwear_common.task.files import task_toml

    NEW_FILE.check(out)
    chosen = named_task(task, model)
    if epsilon is not None:
        chosen = chosen.with_noise(epsilon)
        check_privacy(chosen)
    with progress_bars("Reading the site"):
        drafted = with_inputs(with_every_setting(chosen), as_site(site))
    NEW_FILE.write(out, task_toml(drafted).encode())
    console.print(f"Wrote {out}. It names the site's channels, parameters and categories: read it before sharing it.")
    if drafted.privacy.noise is not None:
        console.print("Its bounds are rounded from the data, and are public: replace any that you would not publish.")
