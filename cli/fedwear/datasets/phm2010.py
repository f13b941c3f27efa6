"""The PHM Society's 2010 challenge: six ball-nose cutters, three of them with readings."""

from collections import defaultdict
from pathlib import Path

from fedwear.datasets.download import Download
from fedwear.datasets.rows import read_rows
from fedwear_common.data.site import Channel, Cut, Site, Source, Tool
from fedwear_common.errors import Problem, UserError

CREDIT = "PHM Society, 2010 Conference Data Challenge. Its terms are on the society's page for the challenge."
CHANNELS = (
    *(Channel(f"force_{axis}", "force", "N") for axis in "xyz"),
    *(Channel(f"vibration_{axis}", "vibration", "g") for axis in "xyz"),
    Channel("acoustic", "acoustic", "V"),
)
SAMPLE_RATE_HZ = 50_000.0
WEAR_LIMIT_UM = 165
_FLUTES = ("flute_1", "flute_2", "flute_3")


def read(download: Download) -> Site:
    entries = {(int(found[1]), int(found[2])): entry for found, entry in download.matching(r"c_(\d)_(\d+)\.csv")}
    if not entries:
        remedy = "Name the download: its zip files, or the folder that holds c1, c4 and so on."
        raise UserError(Problem(str(download.source), "holds no recording like c_1_001.csv", remedy))
    sources: dict[int, dict[int, Source]] = defaultdict(dict)
    for (cutter, cut), path in download.all_unpacked(entries).items():
        sources[cutter][cut] = Source(path, CHANNELS, SAMPLE_RATE_HZ)
    tables = {int(found[1]): entry for found, entry in download.matching(r"c(\d)_wear\.csv")}

    tools = []
    for cutter, own in sorted(sources.items()):
        wear_um = _readings(download.unpacked(tables[cutter])) if cutter in tables else {}
        cuts = (Cut(cut, wear_um=wear_um.get(cut), recording=own.get(cut)) for cut in sorted({*own, *wear_um}))
        tools.append(Tool(f"c{cutter}", tuple(cuts), teeth=len(_FLUTES)))
    return Site("phm2010", WEAR_LIMIT_UM, tuple(tools), CHANNELS)


def _readings(path: Path) -> dict[int, float]:
    """By cut, the wear of the worst flute, where all were measured."""
    flutes = {
        row.whole("cut"): [wear_um for name in _FLUTES if (wear_um := row.number(name)) is not None]
        for row in read_rows(path, ("cut", *_FLUTES))
    }
    return {cut: max(wear_um) for cut, wear_um in flutes.items() if len(wear_um) == len(_FLUTES)}
