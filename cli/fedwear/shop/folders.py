"""Writing the shop as site folders, and around them one dataset that shares their recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w

from fedwear.shop.design import Design
from fedwear.shop.history import Plant, plants
from fedwear.shop.sensors import CHANNELS, FAULTS, FEATURES, Fault, record, spoil
from fedwear.shop.snapshot import NAME, PARAMETERS, as_tool
from fedwear_common.data.export import write_csv
from fedwear_common.data.site import Tool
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
    all_tools = []
    for done, plant in enumerate(everyone, start=1):
        tools = [as_tool(design, plant, life) for life in plant.lives]
        _write_tables(folder / plant.name, plant.name, design, tools, pooled=False)
        if design.sensors == "recordings":
            _write_recordings(folder / plant.name, design, plant, faults)
        all_tools += tools
        progress("Simulating the shop", done, len(everyone))
    _write_tables(folder, NAME, design, all_tools, pooled=True)
    return Shop(folder, tuple(folder / plant.name for plant in everyone), faults)


def _choose_faults(design: Design, everyone: Sequence[Plant]) -> dict[tuple[str, int], Fault]:
    if design.sensors != "recordings":
        return {}
    cuts = [(life.name, cut.number) for plant in everyone for life in plant.lives for cut in life.passes]
    chosen = np.random.default_rng(design.seed).permutation(len(cuts))[: design.faults]
    return {cuts[index]: fault for index, fault in zip(chosen, cycle(FAULTS))}


def _recording_path(tool: str, cut: int) -> str:
    return f"recordings/{tool}_{cut:03}.parquet"


def _write_recordings(folder: Path, design: Design, plant: Plant, faults: Mapping[tuple[str, int], Fault]) -> None:
    (folder / "recordings").mkdir(exist_ok=True)
    for life in plant.lives:
        for cut in life.passes:
            samples = record(plant, life.job, cut, sample_rate_hz=design.sample_rate_hz, duration_s=design.recording_s)
            if fault := faults.get((life.name, cut.number)):
                samples = spoil(samples, fault)
            table = pa.table(list(samples.astype(np.float32)), names=[channel.name for channel in CHANNELS])
            pq.write_table(table, folder / _recording_path(life.name, cut.number), use_dictionary=False)


def _write_tables(folder: Path, name: str, design: Design, tools: Sequence[Tool], *, pooled: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "site.toml").write_text(tomli_w.dumps(_settings(name, design)), encoding="utf-8")

    cuts = []
    for tool in tools:
        owner = tool.labels["site"]
        for cut in tool.cuts:
            row: dict[str, float | str | None] = {
                "tool": tool.name,
                "cut": cut.number,
                "cutting_time_min": cut.cutting_time_min,
                "wear_um": cut.wear_um,
                **cut.parameters,
                **cut.features,
            }
            if design.sensors == "recordings":
                row["recording"] = (f"{owner}/" if pooled else "") + _recording_path(tool.name, cut.number)
            if pooled:
                row["site"] = owner
            cuts.append(row)
    write_csv(folder / "cuts.csv", list(cuts[0]), [list(row.values()) for row in cuts])

    write_csv(
        folder / "tools.csv",
        ["tool", "tool_type", "diameter_mm", "teeth", "prior_time_min", "end_reason"],
        [[tool.name, tool.tool_type, tool.diameter_mm, tool.teeth, _prior(tool), tool.end_reason] for tool in tools],
    )


def _prior(tool: Tool) -> float | str:
    return "unknown" if tool.prior_time_min is None else tool.prior_time_min


def _settings(name: str, design: Design) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "name": name,
        "simulated": True,
        "wear_limit_um": design.wear_limit_um,
        "parameters": PARAMETERS,
    }
    if design.sensors == "features":
        settings["features"] = FEATURES
    if design.sensors == "recordings":
        settings["sample_rate_hz"] = design.sample_rate_hz
        settings["channels"] = {channel.name: {"kind": channel.kind, "unit": channel.unit} for channel in CHANNELS}
    return settings
