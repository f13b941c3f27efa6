"""The PHM Society's 2010 challenge: six ball-nose cutters, three of them with readings."""

from pathlib import Path

from fedwear.datasets.download import Download, read_rows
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
    """Each cutter whose recordings are in the download, with its readings if it has any."""
    recordings = download.recordings(r"c_(\d)_(\d+)\.csv")
    if not recordings:
        remedy = "Name the download: its zip files, or the folder that holds c1, c4 and so on."
        raise UserError(Problem(str(download.source), "holds no recording like c_1_001.csv", remedy))
    tables = {int(found[1]): entry for found, entry in download.matching(r"c(\d)_wear\.csv")}

    tools = []
    for cutter, paths in sorted(recordings.items()):
        own = {cut: Source(path, CHANNELS, SAMPLE_RATE_HZ) for cut, path in paths.items()}
        wear_um = _readings(download.unpacked(tables[cutter])) if cutter in tables else {}
        cuts = (Cut(cut, wear_um=wear_um.get(cut), recording=own.get(cut)) for cut in sorted({*own, *wear_um}))
        tools.append(Tool(f"c{cutter}", tuple(cuts), teeth=len(_FLUTES)))
    return Site("phm2010", WEAR_LIMIT_UM, tuple(tools), CHANNELS)


def _readings(path: Path) -> dict[int, float]:
    """By cut, the wear of the worst flute, where all were measured."""
    worst_um = {row.whole("cut"): row.largest(_FLUTES) for row in read_rows(path, ("cut", *_FLUTES))}
    return {cut: wear_um for cut, wear_um in worst_um.items() if wear_um is not None}
