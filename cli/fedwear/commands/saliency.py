"""`fedwear saliency`."""

from pathlib import Path
from typing import Annotated

import typer

from fedwear.commands.options import ModelFolder, SiteFolder
from fedwear.terminal import console, progress_bars
from fedwear_common.errors import Problem, UserError
from fedwear_common.extras import require_torch

app = typer.Typer()


@app.command()
def saliency(
    model: ModelFolder,
    site: SiteFolder,
    tool: Annotated[str, typer.Option("--tool", metavar="NAME", help="The tool, as cuts.csv names it.")],
    out: Annotated[Path, typer.Option(metavar="PNG", help="The picture to write. It must not exist yet.")],
    cut: Annotated[int | None, typer.Option(metavar="N", help="The cut. Without it, the last with a photo.")] = None,
) -> None:
    """Show where in a photo the model saw wear."""
    require_torch("fedwear saliency")
    from fedwear import api
    from fedwear_common.models.networks.image import Saliency
    from fedwear_common.outputs import NEW_FILE

    NEW_FILE.check(out)
    found = [
        (each.number, each.photo, owner.crop)
        for owner, each in api.as_site(site).cuts()
        if each.photo and owner.name == tool and cut in (None, each.number)
    ]
    if not found:
        cause = f"it lists no photo of tool {tool!r}"
        if cut is not None:
            cause += f" after cut {cut}"
        raise UserError(Problem(str(site), cause, "Check --tool and --cut against cuts.csv."))
    number, photo, crop = found[-1]
    with progress_bars("Looking at the photo"):
        NEW_FILE.write(out, Saliency(api.as_model(model)).png(photo, crop))
    console.print(f"Wrote {out}: tool {tool} after cut {number}. What raises the estimate glows orange.")
