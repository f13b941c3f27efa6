"""Turning of H13 steel with inserts at three levels of wear: company B of the active-learning paper."""

from collections import defaultdict

from fedwear.datasets.download import Download, PublishedRow, read_rows
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.data.tables.numbers import scaled

CREDIT = "A. D. Canal and A. V. Borille, ITA, doi:10.34740/kaggle/ds/2205074, under CC BY-NC-SA 4.0."
FORCES = ("Fx", "Fy", "Fz")
_PARAMETERS = {"ap": "ap_mm", "vc": "speed_m_min", "f": "feed_mm_rev"}


def read(download: Download) -> Site:
    """Each insert as a tool, with a cut for each run and its mean forces as features."""
    rows = read_rows(download.find("Exp2.csv"), ("Run_ID", "Tool_ID", "TCond", *_PARAMETERS, *FORCES))
    runs = {(row.whole("Tool_ID"), row.text("Run_ID")): row for row in rows}
    cuts: dict[int, list[Cut]] = defaultdict(list)
    for (tool, _), row in runs.items():
        cuts[tool].append(_cut(len(cuts[tool]) + 1, row))
    download.notes.append(
        f"The {len(rows)} rows are {len(runs)} runs: a run's rows differ only in their roughness. Each run is one cut."
    )
    # The inserts were worn beforehand, for a time that the experiment does not give.
    tools = (Tool(f"tool{number:03}", tuple(cuts[number]), prior_time_min=None) for number in sorted(cuts))
    return Site("turning", 300, tuple(tools), parameters=tuple(_PARAMETERS.values()), features=FORCES)


def _cut(number: int, row: PublishedRow) -> Cut:
    wear_mm = row.number("TCond")
    wear_um = None if wear_mm is None else scaled(wear_mm, 1000)
    parameters = {_PARAMETERS[column]: value for column, value in row.numbers(_PARAMETERS).items()}
    return Cut(number, wear_um=wear_um, parameters=parameters, features=row.numbers(FORCES))
