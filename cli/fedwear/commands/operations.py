"""`fedwear operations`."""

from pathlib import Path
from typing import Annotated

import typer

from fedwear.terminal import console
from fedwear_common.errors import Problem, UserError

app = typer.Typer()


@app.command()
def operations(
    site: Annotated[Path, typer.Argument(help="The site folder, whose site.toml names the vibration channels.")],
    recording: Annotated[Path, typer.Argument(help="A continuous recording of one tool, of any length.")],
    out: Annotated[Path | None, typer.Option(metavar="CSV", help="A new file for the rows of cuts.csv.")] = None,
    tool: Annotated[str | None, typer.Option(help="The tool's name; by default that of the recording.")] = None,
    first_cut: Annotated[int, typer.Option(min=0, help="The number of the first cut.")] = 1,
    prior_min: Annotated[float, typer.Option(min=0, max=1e6, help="The tool's cutting time until now.")] = 0.0,
    machine: Annotated[str | None, typer.Option(help="Which of the site's machines made the recording.")] = None,
    rise_db: Annotated[float, typer.Option(min=1, max=100, help="How much louder cutting is than air.")] = 10.0,
    shortest_s: Annotated[float, typer.Option(min=0, help="Anything shorter is a knock, not a cut.")] = 0.2,
    pause_s: Annotated[float, typer.Option(min=0, help="A shorter pause does not end an operation.")] = 0.25,
) -> None:
    """Split a continuous vibration recording into cutting operations, as rows for cuts.csv."""
    from fedwear_client.machining.vibration.edges import Detection
    from fedwear_client.machining.vibration.splitting import source_in, split_recording, write_rows

    if out and out.exists():
        raise UserError(Problem(str(out), "exists already", "Name a new file, and paste its rows into cuts.csv."))
    source = source_in(site, recording, machine)
    rows = split_recording(source, Detection(rise_db, shortest_s, pause_s), first_cut=first_cut, prior_min=prior_min)
    console.print(f"{'Cut':>5}{'From (s)':>12}{'To (s)':>12}{'Total (min)':>13}")
    for row in rows:
        console.print(f"{row.cut:5}{row.start_s:12.2f}{row.end_s:12.2f}{row.cutting_time_min:13.3f}")
    if out:
        write_rows(out, rows, tool=tool or recording.stem, folder=site, source=source, machine=machine)
        console.print(f"Wrote {out}.")
