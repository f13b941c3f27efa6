"""`fedwear import`."""

from pathlib import Path
from typing import Annotated

import typer

from fedwear.terminal import console, progress_bars

app = typer.Typer()


@app.command("import")
def import_dataset(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="matwi, nasa, nuaa, phm2010 or turning.")],
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="The download: a zip file, or a folder.")],
    site: Annotated[Path, typer.Argument(metavar="SITE", help="The site folder to make.")],
) -> None:
    """Turn a public dataset's download into a site folder."""
    from fedwear_common.data.importers import catalogue

    with progress_bars() as progress:
        imported = catalogue.import_dataset(kind, source, site, progress=progress)
    cuts = [cut for _, cut in imported.site.cuts()]
    counts = {
        "tools": len(imported.site.tools),
        "cuts": len(cuts),
        "readings": sum(cut.wear_um is not None for cut in cuts),
        "recordings": sum(cut.recording is not None for cut in cuts),
        "photos": sum(cut.photo is not None for cut in cuts),
    }
    console.print(
        f"Wrote {site}. " + ", ".join(f"{name}: {count}" for name, count in counts.items()).capitalize() + "."
    )
    console.print(*imported.notes, f"The data is by {imported.credit}", sep="\n")
