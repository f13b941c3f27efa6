"""Splitting a site's continuous recording into rows for cuts.csv."""

import os
from dataclasses import dataclass
from pathlib import Path

from fedwear_client.life.vibration.analysis import analyse
from fedwear_client.life.vibration.edges import Detection
from fedwear_common.data.export import write_csv
from fedwear_common.data.site import Site, Source
from fedwear_common.errors import Problem, UserError

COLUMNS = ("tool", "cut", "cutting_time_min", "recording", "start_s", "end_s")


@dataclass(frozen=True)
class Row:
    """`cutting_time_min` is the tool's total; None if the time of its earlier cuts is unknown."""

    tool: str
    cut: int
    cutting_time_min: float | None
    recording: str
    start_s: float
    end_s: float


def split_recording(site: Site, folder: Path, source: Source, tool_name: str, detection: Detection) -> list[Row]:
    """One row per operation, which carry on from the cuts that the tool has in the site outside this recording."""
    analysis = analyse(source, detection)
    if not analysis.has_edges:
        raise UserError(
            Problem(
                str(source.path),
                f"the vibration never rises {detection.rise_db:g} dB above its quietest stretch, or a channel is dead",
                "The recording may be all cutting or all air. If not, lower --rise-db.",
            )
        )
    tool = next((tool for tool in site.tools if tool.name == tool_name), None)
    number, time_min = 0, (tool.prior_time_min or 0.0) if tool else 0.0
    total_min: float | None = time_min
    for cut in tool.cuts if tool else ():
        if cut.recording and cut.recording.path.resolve() == source.path.resolve():
            break
        number, total_min = cut.number, cut.cutting_time_min
    relative = Path(os.path.relpath(source.path, folder)).as_posix()
    rows = []
    for count, operation in enumerate(analysis.operations, start=1):
        total_min = None if total_min is None else total_min + operation.duration_s / 60
        shown_min = None if total_min is None else round(total_min, 4)
        times_s = round(operation.start_s, 3), round(operation.end_s, 3)
        rows.append(Row(tool_name, number + count, shown_min, relative, *times_s))
    return rows


def write_rows(path: Path, rows: list[Row]) -> None:
    write_csv(path, COLUMNS, ([getattr(row, column) for column in COLUMNS] for row in rows))
