"""`fedwear nc`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedwear.terminal import console

if TYPE_CHECKING:
    from fedwear_client.machining.nc.summary import Summary

app = typer.Typer()

Entries = list[str] | None
_COLUMNS = (
    ("feed_length_mm", "Path", "mm", ".1f"),
    ("cutting_time_min", "Time", "min", ".2f"),
    ("spindle_rpm", "Spindle", "rpm", ".0f"),
    ("feed_mm_min", "Feed", "mm/min", ".0f"),
    ("cutting_speed_m_min", "vc", "m/min", ".0f"),
    ("feed_per_tooth_mm", "fz", "mm", ".3f"),
    ("depth_of_cut_mm", "ap", "mm", ".2f"),
    ("lowest_z_mm", "Z min", "mm", ".2f"),
    ("removed_volume_mm3", "Volume", "mm3", ".0f"),
)


@app.command()
def nc(
    program: Annotated[Path, typer.Argument(help="A Fanuc-style milling program.")],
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
    block_delete: Annotated[bool, typer.Option("--block-delete", help="Skip blocks that start with /.")] = False,
) -> None:
    """Cutting time, path, parameters and removed volume for each tool of an NC program."""
    from fedwear_client.machining.nc.options import setup_from_options
    from fedwear_client.machining.nc.program import read_program
    from fedwear_client.machining.nc.summary import summarise

    setup = setup_from_options(
        diameters=diameter or (),
        teeth=teeth or (),
        corner_radii=corner_radius or (),
        point_angles=point_angle or (),
        stock=stock,
        radius_offsets=radius_offset or (),
        variables=variable or (),
        block_delete=block_delete,
    )
    summary = summarise(read_program(program, setup))
    if as_json:
        typer.echo(json.dumps(summary.as_json(), indent=2))
    else:
        _print(summary)


def _print(summary: "Summary") -> None:
    rows = [["Tool", *(title for _, title, _, _ in _COLUMNS)], ["", *(unit for _, _, unit, _ in _COLUMNS)]]
    for use in summary.tools:
        values = ((getattr(use, name), style) for name, _, _, style in _COLUMNS)
        cells = ["-" if value is None else format(value, style) for value, style in values]
        rows.append(["-" if use.tool is None else f"T{use.tool}", *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        console.print("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))
    console.print(f"\n{sum(use.cutting_time_min for use in summary.tools):.2f} min at feed in all.")
    if any(None in (use.diameter_mm, use.teeth, use.removed_volume_mm3) for use in summary.tools):
        console.print(
            "vc needs --diameter, fz needs --teeth, and volume and a measured ap need --diameter and --stock."
        )
    for note in summary.notes:
        console.print(f"Note: {note}")
