"""Turning of H13 steel with inserts at three levels of wear: company B of the active-learning paper."""

from collections import defaultdict

from fedwear.datasets.download import Download
from fedwear.datasets.rows import PublishedRow, read_rows
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.data.tables.numbers import scaled

CREDIT = "A. D. Canal and A. V. Borille, ITA, doi:10.34740/kaggle/ds/2205074, under CC BY-NC-SA 4.0."
FORCES = ("Fx", "Fy", "Fz")
_PARAMETERS = {"ap_mm": "ap", "speed_m_min": "vc", "feed_mm_rev": "f"}


def read(download: Download) -> Site:
    rows = read_rows(download.find("Exp2.csv"), ("Run_ID", "Tool_ID", "TCond", *_PARAMETERS.values(), *FORCES))
    runs = {(row.whole("Tool_ID"), row.text("Run_ID")): row for row in rows}
    cuts: dict[int, list[Cut]] = defaultdict(list)
    for (tool, _), row in runs.items():
        cuts[tool].append(_cut(len(cuts[tool]) + 1, row))
    download.notes.append(
        f"The {len(rows)} rows are {len(runs)} runs: a run's rows differ only in their roughness. Each run is one cut."
    )
    # The inserts were worn beforehand, for a time that the experiment does not give.
    tools = (Tool(f"tool{number:03}", tuple(cuts[number]), prior_time_min=None) for number in sorted(cuts))
    return Site("turning", 300, tuple(tools), parameters=tuple(_PARAMETERS), features=FORCES)


def _cut(number: int, row: PublishedRow) -> Cut:
    wear_mm = row.number("TCond")
    return Cut(
        number,
        wear_um=None if wear_mm is None else scaled(wear_mm, 1000),
        parameters={name: value for name, column in _PARAMETERS.items() if (value := row.number(column)) is not None},
        features={name: value for name in FORCES if (value := row.number(name)) is not None},
    )
