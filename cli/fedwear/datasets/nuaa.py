"""The NUAA Ideahouse data: a folder of recordings for each tool, and a workbook with a block of readings for each."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from fedwear.datasets.download import AS_PUBLISHED, Download, PublishedRow
from fedwear_common.data.recordings import read_recording
from fedwear_common.data.site import Channel, Cut, Site, Source, Tool
from fedwear_common.data.tables.sheets import read_sheets
from fedwear_common.data.tables.table import as_text
from fedwear_common.errors import Problem, UserError

CREDIT = (
    "Li Yingguang, Liu Changqing, Li Dehua, Hua Jiaqi and Wan Peng, doi:10.21227/3aa1-5e83. "
    "One record of it says CC BY 4.0, and another reserves all rights."
)
CHANNELS = (
    Channel("axial_force", "force", "N"),
    Channel("torsion", "moment", "Nm"),  # the order of the three moments is inferred
    Channel("bending_x", "moment", "Nm"),
    Channel("bending_y", "moment", "Nm"),
    Channel("vibration_1", "vibration"),
    Channel("vibration_2", "vibration"),
    Channel("spindle_power", "power"),
    Channel("spindle_current", "current"),
)
SAMPLE_RATE_HZ = 300.0
PARAMETERS = ("fz_mm", "rpm", "ap_mm")
_EXPERIMENTS = {  # the publishers' orthogonal design, which the download does not hold as a table
    1: (0.045, 1750.0, 2.5),
    2: (0.045, 1800.0, 3.0),
    3: (0.045, 1850.0, 3.5),
    4: (0.05, 1750.0, 3.0),
    5: (0.05, 1800.0, 3.5),
    6: (0.05, 1850.0, 2.5),
    7: (0.055, 1750.0, 3.5),
    8: (0.055, 1800.0, 2.5),
    9: (0.055, 1850.0, 3.0),
}


def read(download: Download) -> Site:
    """The tools W1 to W9, whose conditions are published."""
    readings = _readings(download.find("*wear*.xls*"))
    recordings, tools = download.recordings(r"W([1-9])/(\d+)\.csv"), []
    for number in _EXPERIMENTS:
        if readings[number] or recordings[number]:
            tools.append(_tool(number, readings[number], recordings[number]))
        download.progress("Timing the cuts", number, len(_EXPERIMENTS))
    others = ", ".join(f"W{number}" for number in readings if number not in _EXPERIMENTS)
    if others:
        download.notes.append(f"Left out {others}: other tools or workpieces, whose conditions are not known.")
    return Site("nuaa-ideahouse", 250, tuple(tools), CHANNELS, PARAMETERS)


def _readings(path: Path) -> dict[int, dict[int, float | None]]:
    """By tool and cut, the wear of the worst edge. Where an edge was not measured, that is not known."""
    readings: dict[int, dict[int, float | None]] = defaultdict(dict)
    for sheet in read_sheets(path):
        tool, edges = None, []
        for index, cells in enumerate(sheet.rows):
            row, texts = PublishedRow(sheet, index, {}), [as_text(cell) for cell in cells]
            headed = [column for column, text in enumerate(texts) if text.lower().startswith("edge")]
            named = re.search(r"\bW(\d+)", " ".join(texts))
            if headed and named:
                tool, edges = int(named[1]), headed
            elif tool and edges and row.text(edges[0] - 1):
                worst_mm = row.largest(edges)
                readings[tool][row.whole(edges[0] - 1)] = None if worst_mm is None else round(1000 * worst_mm, 3)
    if not readings:
        raise UserError(Problem(str(path), "holds no block of readings headed W1, W2 and so on", AS_PUBLISHED))
    return readings


def _tool(number: int, readings: Mapping[int, float | None], recordings: Mapping[int, Path]) -> Tool:
    parameters = dict(zip(PARAMETERS, _EXPERIMENTS[number], strict=True))
    sources = {cut: Source(path, CHANNELS, SAMPLE_RATE_HZ) for cut, path in recordings.items()}
    numbers = sorted({*readings, *recordings})
    times_min = _cutting_times_min(numbers, sources)
    cuts = (
        Cut(cut, times_min.get(cut), readings.get(cut), recording=sources.get(cut), parameters=parameters)
        for cut in numbers
    )
    return Tool(f"W{number}", tuple(cuts))


def _cutting_times_min(cuts: Sequence[int], sources: Mapping[int, Source]) -> dict[int, float]:
    """The total after each cut, up to the first recording that is missing. The recordings hold no air cuts."""
    times_min, elapsed_min = {}, 0.0
    with suppress(UserError):  # a faulty recording, which `fedwear check` names
        for expected, cut in enumerate(cuts, start=1):
            if cut != expected or cut not in sources:
                break
            elapsed_min += read_recording(sources[cut]).samples.shape[1] / SAMPLE_RATE_HZ / 60
            times_min[cut] = round(elapsed_min, 3)
    return times_min
