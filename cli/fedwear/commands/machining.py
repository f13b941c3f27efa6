"""`fedwear nc` and `fedwear operations`: what an NC program or a vibration recording says."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from fedwear.terminal import console, progress_bars

if TYPE_CHECKING:
    from fedwear_client.machining.nc.program import Summary, ToolUse

app = typer.Typer()

Entries = list[str] | None


class _ToolColumn(NamedTuple):
    """A column of the table of tools, which shows one field of `ToolUse`."""

    field: str
    title: str
    unit: str
    template: str

    def cell(self, use: "ToolUse") -> str:
        value = getattr(use, self.field)
        return "-" if value is None else self.template.format(value)


_COLUMNS = (
    _ToolColumn("tool", "Tool", "", "T{}"),
    _ToolColumn("feed_length_mm", "Path", "mm", "{:.1f}"),
    _ToolColumn("cutting_time_min", "Time", "min", "{:.2f}"),
    _ToolColumn("spindle_rpm", "Spindle", "rpm", "{:.0f}"),
    _ToolColumn("feed_mm_min", "Feed", "mm/min", "{:.0f}"),
    _ToolColumn("cutting_speed_m_min", "vc", "m/min", "{:.0f}"),
    _ToolColumn("feed_per_tooth_mm", "fz", "mm", "{:.3f}"),
    _ToolColumn("depth_of_cut_mm", "ap", "mm", "{:.2f}"),
    _ToolColumn("lowest_z_mm", "Z min", "mm", "{:.2f}"),
    _ToolColumn("removed_volume_mm3", "Volume", "mm3", "{:.0f}"),
)
_LATHE_COLUMNS = (*_COLUMNS[:6], _ToolColumn("feed_per_revolution_mm", "f", "mm", "{:.3f}"), *_COLUMNS[7:9])


@app.command()
def nc(
    program: Annotated[Path, typer.Argument(help="A Fanuc-style milling or turning program.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    diameter: Annotated[Entries, typer.Option(metavar="T=MM", help="As in T3=10; 10 alone is for every tool.")] = None,
    teeth: Annotated[Entries, typer.Option(metavar="T=N", help="As in T3=4.")] = None,
    corner_radius: Annotated[Entries, typer.Option(metavar="T=MM", help="Half the diameter for a ball.")] = None,
    point_angle: Annotated[Entries, typer.Option(metavar="T=DEG", help="For a drill, as in T5=118.")] = None,
    stock: Annotated[
        str | None, typer.Option(metavar="X,Y,Z,X,Y,Z", help="Two opposite corners in mm, or the Z of the top alone.")
    ] = None,
    radius_offset: Annotated[Entries, typer.Option(metavar="D=MM", help="What G41 and G42 find in a register.")] = None,
    variable: Annotated[Entries, typer.Option(metavar="N=VALUE", help="A # variable that the control holds.")] = None,
    block_delete: Annotated[bool, typer.Option("--block-delete", help="Skip the code after a /.")] = False,
    control: Annotated[
        Entries, typer.Option(metavar="SETTING", help="As in lathe, haas, increments or max_rpm=4000.")
    ] = None,
    site: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="A site whose site.toml states the control.")
    ] = None,
    machine: Annotated[str | None, typer.Option(help="Which of that site's machines runs the program.")] = None,
) -> None:
    """Cutting time, path, parameters and removed volume for each tool of an NC program."""
    from fedwear_client.machining.nc.program import read_program, summarise
    from fedwear_client.machining.nc.setup import setup_from_options, stated_control

    setup = setup_from_options(
        diameters=diameter or (),
        teeth=teeth or (),
        corner_radii=corner_radius or (),
        point_angles=point_angle or (),
        stock=stock,
        radius_offsets=radius_offset or (),
        variables=variable or (),
        block_delete=block_delete,
        control=control or (),
        stated=stated_control(site, machine),
    )
    with progress_bars("Running the program", as_json=as_json):
        summary = summarise(read_program(program, setup))
    if as_json:
        typer.echo(json.dumps(summary.as_json(), indent=2))
    else:
        _print_tools(summary)


def _print_tools(summary: "Summary") -> None:
    columns = _LATHE_COLUMNS if summary.kind == "lathe" else _COLUMNS
    rows = [[column.title for column in columns], [column.unit for column in columns]]
    rows += [[column.cell(use) for column in columns] for use in summary.tools]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        console.print("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))
    console.print(f"\n{sum(use.cutting_time_min for use in summary.tools):.2f} min at feed in all.")
    if summary.kind == "lathe":
        console.print("The program was read as turning.")
    elif any(None in (use.diameter_mm, use.teeth, use.removed_volume_mm3) for use in summary.tools):
        console.print(
            "vc needs --diameter, fz needs --teeth, and volume and a measured ap need --diameter and --stock."
        )
    for note in summary.notes:
        console.print(f"Note: {note}")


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
    from fedwear_client.machining.vibration.splitting import source_in, split_recording, write_rows
    from fedwear_common.outputs import NEW_FILE
    from fedwear_common.signals.edges import Detection

    if out:
        NEW_FILE.check(out)
    detection = Detection(rise_db, shortest_s, pause_s)
    with progress_bars("Splitting the recording"):
        source = source_in(site, recording, machine)
        rows = split_recording(source, detection, first_cut=first_cut, prior_min=prior_min)
    console.print(f"{'Cut':>5}{'From (s)':>12}{'To (s)':>12}{'Total (min)':>13}")
    for row in rows:
        console.print(f"{row.cut:5}{row.start_s:12.2f}{row.end_s:12.2f}{row.cutting_time_min:13.3f}")
    if out:
        write_rows(out, rows, tool=tool or recording.stem, folder=site, source=source, machine=machine)
        console.print(f"Wrote {out}.")
