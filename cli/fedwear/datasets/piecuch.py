"""Piecuch and Żabiński's end mills, run until they broke: their table of cycles, as a workbook or as CSV."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from fedwear.datasets.download import Download, PublishedRow, read_rows
from fedwear_common.data.site import Cut, Site, Tool

CREDIT = "Piecuch and Żabiński, doi:10.6084/m9.figshare.28589216, under CC BY 4.0."
_PARAMETERS = {
    "ADOC [mm]": "ap_mm",
    "RDOC [mm]": "ae_mm",
    "HardnessMean [HRC]": "hardness_hrc",
    "ToolHolderLength [mm]": "holder_mm",
}
_TOOL, _MAKER, _CYCLES_LEFT, _DIAMETER = "ToolIndex", "MillingToolType", "CycleToFailure", "ToolDiameter [mm]"


def read(download: Download) -> Site:
    """Each end mill as a tool that broke in its last cut. Speed and feed never change, and are left out."""
    path = download.find_table(r"[^/]*metadata[^/]*\.(?:csv|xlsx)")
    by_tool = defaultdict(list)
    for row in read_rows(path, (_TOOL, _MAKER, _CYCLES_LEFT, _DIAMETER, *_PARAMETERS)):
        by_tool[row.whole(_TOOL)].append(row)
    tools = tuple(_tool(f"T{number:03}", by_tool[number], download.notes) for number in sorted(by_tool))
    download.notes.append("The table has lives and conditions, but no readings of wear. Recordings are not imported.")
    return Site("piecuch-lives", 300, tools, parameters=(*_PARAMETERS.values(), "maker"))


def _tool(name: str, rows: Sequence[PublishedRow], notes: list[str]) -> Tool:
    """The count of cycles left orders the cuts, as the table's rows do not, and leaves a gap for a missing cycle."""
    rows = sorted(rows, key=lambda row: -row.whole(_CYCLES_LEFT))
    published = [row.whole(_CYCLES_LEFT) for row in rows]
    # Of two cycles with one count, the one that is listed first had one more left.
    cycles_left = list(accumulate(reversed(published), lambda later, own: max(own, later + 1)))[::-1]
    if cycles_left != published:
        notes.append(f"Two cycles of {name} have the same {_CYCLES_LEFT}; the first is taken to be one cycle earlier.")
    cuts = tuple(_cut(cycles_left[0] - left + 1, row) for left, row in zip(cycles_left, rows, strict=True))
    end_reason = "broken" if cycles_left[-1] == 0 else None
    return Tool(name, cuts, "end mill", diameter_mm=rows[0].number(_DIAMETER), end_reason=end_reason)


def _cut(number: int, row: PublishedRow) -> Cut:
    maker = row.whole(_MAKER)
    if maker not in (1, 2):  # as in a row of totals
        raise row.error(_MAKER, f"there is no tool type {maker}, only 1 and 2")
    numbers = {_PARAMETERS[column]: value for column, value in row.numbers(_PARAMETERS).items()}
    return Cut(number, parameters={**numbers, "maker": f"type{maker}"})
