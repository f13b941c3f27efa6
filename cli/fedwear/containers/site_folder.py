"""Writing one site's share of a dataset as a site folder of its own."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import tomli_w

from fedwear_common.data.export import write_csv
from fedwear_common.data.site import Cut, Site, Source, Tool
from fedwear_common.storage import write_atomically


def files_of(site: Site) -> list[Path]:
    paths = (path for _, cut in site.cuts() for path in (cut.recording and cut.recording.path, cut.photo, cut.program))
    return list(dict.fromkeys(path for path in paths if path))


def write_site(site: Site, folder: Path) -> None:
    """Loading `folder` then gives `site`, less its labels, on copies of its files."""
    names = {path: Path("files", f"{number}-{path.name}") for number, path in enumerate(files_of(site), start=1)}
    (folder / "files").mkdir(parents=True, exist_ok=True)
    for path, name in names.items():
        if path.is_file():  # a missing recording stays missing, and is worked around
            shutil.copyfile(path, folder / name)
    _write_table(folder / "cuts.csv", [_cut_row(tool, cut, names) for tool, cut in site.cuts()])
    _write_table(folder / "tools.csv", [_tool_row(tool) for tool in site.tools])
    write_atomically(folder / "site.toml", tomli_w.dumps(_settings(site)).encode())


def _write_table(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    write_csv(path, columns, ([row.get(name) for name in columns] for row in rows))


def _cut_row(tool: Tool, cut: Cut, names: Mapping[Path, Path]) -> dict[str, object]:
    source = cut.recording
    return {
        "tool": tool.name,
        "cut": cut.number,
        "cutting_time_min": cut.cutting_time_min,
        "wear_um": cut.wear_um,
        "wear_type": cut.wear_type,
        "recording": source and names[source.path],
        "start_s": source and source.start_s,
        "end_s": source and source.end_s,
        "photo": cut.photo and names[cut.photo],
        "program": cut.program and names[cut.program],
        "machine": cut.machine,
        "split": tool.split,
        **cut.parameters,
        **cut.features,
    }


def _tool_row(tool: Tool) -> dict[str, object]:
    return {
        "tool": tool.name,
        "tool_type": tool.tool_type,
        "diameter_mm": tool.diameter_mm,
        "corner_radius_mm": tool.corner_radius_mm,
        "teeth": tool.teeth,
        "wear_limit_um": tool.wear_limit_um,
        "crop": tool.crop and " ".join(map(str, tool.crop)),
        "prior_time_min": "unknown" if tool.prior_time_min is None else tool.prior_time_min,
        "end_reason": tool.end_reason,
    }


def _settings(site: Site) -> dict[str, object]:
    rigs = {cut.machine: _rig(cut.recording) for _, cut in site.cuts() if cut.recording}
    usual = rigs.get(None) or next(iter(rigs.values()), {})
    machines = {machine: rig for machine, rig in rigs.items() if rig != usual}
    return {
        "name": site.name,
        "simulated": site.simulated,
        "wear_limit_um": site.wear_limit_um,
        "parameters": site.parameters,
        "features": site.features,
        **usual,
        **({"machines": machines} if machines else {}),
    }


def _rig(source: Source) -> dict[str, object]:
    channels = {
        channel.name: {key: value for key, value in asdict(channel).items() if key != "name" and value is not None}
        for channel in source.channels
    }
    return {"sample_rate_hz": source.sample_rate_hz, "channels": channels}
