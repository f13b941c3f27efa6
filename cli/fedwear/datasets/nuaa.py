"""The NUAA Ideahouse data: a folder of recordings for each tool, and a workbook with a block of readings for each."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from fedwear.datasets.download import Download
from fedwear.datasets.rows import AS_PUBLISHED, PublishedRow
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
    readings = _readings(download.find("*wear*.xls*"))
    entries = {(int(found[1]), int(found[2])): entry for found, entry in download.matching(r"W([1-9])/(\d+)\.csv")}
    recordings: dict[int, dict[int, Path]] = defaultdict(dict)
    for (tool, cut), path in download.all_unpacked(entries).items():
        recordings[tool][cut] = path
    tools = []
    for number in _EXPERIMENTS:
        if readings[number] or recordings[number]:
            tools.append(_tool(number, readings[number], recordings[number]))
        download.progress("Timing the cuts", number, len(_EXPERIMENTS))
    if others := ", ".join(f"W{number}" for number in readings if number not in _EXPERIMENTS):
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
            if headed and (named := re.search(r"\bW(\d+)", " ".join(texts))):
                tool, edges = int(named[1]), headed
            elif tool and edges and row.text(edges[0] - 1):
                wear_mm = [each for edge in edges if (each := row.number(edge)) is not None]
                worst_um = round(1000 * max(wear_mm), 3) if len(wear_mm) == len(edges) else None
                readings[tool][row.whole(edges[0] - 1)] = worst_um
    if not readings:
        raise UserError(Problem(str(path), "holds no block of readings headed W1, W2 and so on", AS_PUBLISHED))
    return readings


def _tool(number: int, readings: Mapping[int, float | None], recordings: Mapping[int, Path]) -> Tool:
    """The recordings have no air cuts, so their lengths add up to the cutting time, up to the first that is missing."""
    parameters, cuts = dict(zip(PARAMETERS, _EXPERIMENTS[number], strict=True)), []
    elapsed_min: float | None = 0.0
    for expected, cut in enumerate(sorted({*readings, *recordings}), start=1):
        source = Source(recordings[cut], CHANNELS, SAMPLE_RATE_HZ) if cut in recordings else None
        length_min = _length_min(source) if source and cut == expected else None
        elapsed_min = None if elapsed_min is None or length_min is None else elapsed_min + length_min
        time_min = None if elapsed_min is None else round(elapsed_min, 3)
        cuts.append(Cut(cut, time_min, readings.get(cut), recording=source, parameters=parameters))
    return Tool(f"W{number}", tuple(cuts))


def _length_min(source: Source) -> float | None:
    try:
        return read_recording(source).samples.shape[1] / SAMPLE_RATE_HZ / 60
    except UserError:
        return None  # a fault, which `fedwear check` names
