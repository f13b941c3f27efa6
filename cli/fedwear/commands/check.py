"""`fedwear check`."""

from pathlib import Path
from typing import Annotated

import typer

from fedwear.terminal import console, progress_bars
from fedwear_common.errors import UserError

app = typer.Typer()


@app.command()
def check(site: Annotated[Path, typer.Argument(help="The site folder.")]) -> None:
    """Say what a site folder holds, and everything that is wrong with it.

    Mistakes end with exit code 2. Faulty recordings are only named, since training works around them.
    """
    from fedwear_client.onboarding.account import account, counted
    from fedwear_client.onboarding.checkup import check_folder

    with progress_bars() as progress:
        checkup = check_folder(site, progress=progress)
    console.print(f"{account(checkup, site)}\n")
    if checkup.mistakes:
        console.print(f"{counted(len(checkup.mistakes), 'mistake')} to mend before the folder can be used:")
        raise UserError(*checkup.mistakes)
    console.print("No mistakes: the folder can be used.")
