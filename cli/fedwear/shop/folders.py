"""Writing the shop as site folders, and around them one dataset that shares their recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fedwear.shop.design import Design
from fedwear.shop.history import Life, Plant, plants
from fedwear.shop.photos import crop_of, photograph, wear_type
from fedwear.shop.sensors import CHANNELS, FAULTS, Fault, record, spoil
from fedwear.shop.snapshot import as_tool, without_tools
from fedwear_common.data.folder.writing import write_site
from fedwear_common.data.site import Source, Tool
from fedwear_common.progress import Progress, silent

DEFAULT = Design()


@dataclass(frozen=True)
class Shop:
    """Where a shop lies. `faults` says which recordings were spoilt, by tool and cut."""

    dataset: Path
    sites: tuple[Path, ...]
    faults: Mapping[tuple[str, int], Fault]


def write_shop(
    folder: Path | str, design: Design = DEFAULT, *, seed: int | None = None, progress: Progress = silent
) -> Shop:
    """Make `folder` a dataset with a `site` column, holding one site folder for each site."""
    folder = Path(folder)
    design = design if seed is None else replace(design, seed=seed)
    everyone = plants(design)
    faults = _choose_faults(design, everyone)
    whole, tools = without_tools(design), []
    for done, plant in enumerate(everyone, start=1):
        home = folder / plant.name
        own = [_with_files(home, design, plant, life, faults) for life in plant.lives]
        write_site(replace(whole, name=plant.name, tools=tuple(replace(tool, labels={}) for tool in own)), home)
        tools += own
        progress("Simulating the shop", done, len(everyone))
    write_site(whole.with_tools(tools), folder)
    return Shop(folder, tuple(folder / plant.name for plant in everyone), faults)


def _choose_faults(design: Design, everyone: Sequence[Plant]) -> dict[tuple[str, int], Fault]:
    if design.sensors != "recordings":
        return {}
    cuts = [(life.name, cut.number) for plant in everyone for life in plant.lives for cut in life.passes]
    chosen = np.random.default_rng(design.seed).permutation(len(cuts))[: design.faults]
    return {cuts[index]: fault for index, fault in zip(chosen, cycle(FAULTS))}


def _with_files(
    folder: Path, design: Design, plant: Plant, life: Life, faults: Mapping[tuple[str, int], Fault]
) -> Tool:
    """The tool, once its recordings and photos are written."""
    tool, cuts = as_tool(design, plant, life), []
    for cut, made in zip(tool.cuts, life.passes, strict=True):
        name, source, photo = f"{life.name}_{cut.number:03}", None, None
        if design.sensors == "recordings":
            samples = record(plant, life.job, made, sample_rate_hz=design.sample_rate_hz, duration_s=design.recording_s)
            if fault := faults.get((life.name, cut.number)):
                samples = spoil(samples, fault)
            source = Source(folder / "recordings" / f"{name}.parquet", CHANNELS, design.sample_rate_hz)
            source.path.parent.mkdir(parents=True, exist_ok=True)
            table = pa.table(list(samples.astype(np.float32)), names=[channel.name for channel in CHANNELS])
            pq.write_table(table, source.path, use_dictionary=False)
        if design.photo_size:
            photo = folder / "photos" / f"{name}.jpg"
            photo.parent.mkdir(parents=True, exist_ok=True)
            photograph(plant, made, size=design.photo_size).save(photo, quality=90)
        cuts.append(replace(cut, recording=source, photo=photo, wear_type=wear_type(made) if photo else None))
    return replace(tool, cuts=tuple(cuts), crop=crop_of(design.photo_size) if design.photo_size else None)
