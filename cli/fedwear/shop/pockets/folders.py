"""Writing the die shop as a site folder."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path

import tomli_w

from fedwear.shop.pockets.history import NOISE_COLUMN, PocketCut, PocketDesign, PocketLife, lives
from fedwear.shop.pockets.sensors import CHANNELS, record
from fedwear.shop.pockets.workpieces import CORNER_RADIUS_MM, TORUS, Pocket, nc_program
from fedwear.shop.sites import write_recording
from fedwear_common.data.export import write_csv
from fedwear_common.data.site import Source
from fedwear_common.progress import Progress, reporting, silent

DEFAULT = PocketDesign()


@dataclass(frozen=True)
class PocketShop:
    """Where the site folder lies, and the truth behind it by the name of each tool."""

    folder: Path
    lives: Mapping[str, PocketLife]


def write_pocket_shop(folder: Path | str, design: PocketDesign = DEFAULT, *, progress: Progress = silent) -> PocketShop:
    """Write a site folder. Its table holds the workpieces' parameters, and its NC programs the cutting parameters."""
    folder, everyone = Path(folder), lives(design)
    cuts = [(life.name, cut) for life in everyone for cut in life.cuts]
    rows = []
    for tool, cut in reporting(cuts, "Simulating the die shop", progress):
        known = {"tool": tool, "cut": cut.number, "cutting_time_min": round(cut.cutting_time_min, 4)}
        rows.append(known | {"wear_um": cut.reading_um} | _write_files(folder, design, tool, cut) | _parameters(cut))
    write_csv(folder / "cuts.csv", list(rows[0]), [list(row.values()) for row in rows])
    write_csv(
        folder / "tools.csv",
        ["tool", "tool_type", "diameter_mm", "corner_radius_mm", "teeth", "end_reason"],
        [[life.name, TORUS.name, TORUS.diameter_mm, CORNER_RADIUS_MM, TORUS.teeth, "worn"] for life in everyone],
    )
    settings = {
        "name": "simulated-die-shop",
        "simulated": True,
        "wear_limit_um": design.wear_limit_um,
        "sample_rate_hz": design.sample_rate_hz,
        "parameters": list(_parameters(cuts[0][1])),
        "channels": {channel.name: {"kind": channel.kind, "unit": channel.unit} for channel in CHANNELS},
    }
    (folder / "site.toml").write_text(tomli_w.dumps(settings), encoding="utf-8")
    return PocketShop(folder, {life.name: life for life in everyone})


def _parameters(cut: PocketCut) -> dict[str, float]:
    """A column for each dimension of a pocket, which a face has too, and the planted noise."""
    dimensions = {f"pocket_{field.name}": getattr(cut.workpiece, field.name) for field in fields(Pocket)}
    return dimensions | {NOISE_COLUMN: cut.noise}


def _write_files(folder: Path, design: PocketDesign, tool: str, cut: PocketCut) -> dict[str, str]:
    files = {"recording": f"recordings/{tool}_{cut.number:03}.parquet"}
    source = Source(folder / files["recording"], CHANNELS, design.sample_rate_hz)
    write_recording(source, record(cut, design.sample_rate_hz, design.recording_s), compression="none")
    if design.programs:
        files["program"] = f"programs/{tool}_{cut.number:03}.nc"
        (folder / "programs").mkdir(exist_ok=True)
        (folder / files["program"]).write_text(nc_program(cut.path), encoding="ascii")
    return files
