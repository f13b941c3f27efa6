"""Writing the die shop as a site folder."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path

from fedwear.shop.pockets.history import NOISE_COLUMN, PocketCut, PocketDesign, PocketLife, lives
from fedwear.shop.pockets.sensors import CHANNELS, record
from fedwear.shop.pockets.workpieces import CORNER_RADIUS_MM, TORUS, Pocket, nc_program
from fedwear.shop.sites import write_recording
from fedwear_common.data.folder.writing import write_site
from fedwear_common.data.site import Cut, Site, Source, Tool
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
    made = [(life.name, cut) for life in everyone for cut in life.cuts]
    cuts = defaultdict(list)
    for tool, cut in reporting(made, "Simulating the die shop", progress):
        cuts[tool].append(_with_files(folder, design, tool, cut))
    mill = Tool("", (), TORUS.name, TORUS.diameter_mm, CORNER_RADIUS_MM, TORUS.teeth, end_reason="worn")
    tools = tuple(replace(mill, name=name, cuts=tuple(own)) for name, own in cuts.items())
    parameters = tuple(tools[0].cuts[0].parameters)
    write_site(Site("simulated-die-shop", design.wear_limit_um, tools, CHANNELS, parameters, simulated=True), folder)
    return PocketShop(folder, {life.name: life for life in everyone})


def _with_files(folder: Path, design: PocketDesign, tool: str, cut: PocketCut) -> Cut:
    """The cut as the site lists it, once its recording and its program are written.

    Its parameters are the dimensions of a pocket, which a face has too, and the planted noise.
    """
    name, program = f"{tool}_{cut.number:03}", None
    source = Source(folder / "recordings" / f"{name}.parquet", CHANNELS, design.sample_rate_hz)
    write_recording(source, record(cut, design.sample_rate_hz, design.recording_s), compression="none")
    if design.programs:
        program = folder / "programs" / f"{name}.nc"
        program.parent.mkdir(exist_ok=True)
        program.write_text(nc_program(cut.path), encoding="ascii")
    dimensions = {f"pocket_{field.name}": getattr(cut.workpiece, field.name) for field in fields(Pocket)}
    time_min, parameters = round(cut.cutting_time_min, 4), dimensions | {NOISE_COLUMN: cut.noise}
    return Cut(cut.number, time_min, cut.reading_um, recording=source, program=program, parameters=parameters)
