"""The demo's last part: one simulated site's service, with fresh tools whose recordings arrive one by one."""

import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fedwear.shop import Design, write_shop
from fedwear_client.service.serving import Listening, Serving, open_service
from fedwear_client.service.shopfloor import PeriodicTask, Shopfloor
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.folder.writing import write_site
from fedwear_common.data.site import Cut, Tool

WORN_SHARES = (0.95, 0.15, 0.55, 0.8, 0.3, 0.45, 0.65)
"""How far each fresh tool is through its life when the page opens."""
PERIOD_S = 2.0


@contextmanager
def open_replay(folder: Path, model: Path, port: int) -> Iterator[Serving]:
    """Serve a site in `folder`, which is made anew. `model` has seen its retired tools, and none of the fresh ones."""
    shutil.rmtree(folder, ignore_errors=True)
    coming = _write_floor(folder)
    with open_service(folder / "site", folder / "state", Listening(port=port), model=model) as serving:
        machines = PeriodicTask("Replaying", lambda: _cut(serving.floor, coming), PERIOD_S)
        machines.start()
        try:
            yield serving
        finally:
            machines.stop()


def _write_floor(folder: Path) -> deque[tuple[str, deque[Cut]]]:
    """Write the site as it is at the start, and return each fresh tool's later cuts."""
    known = Design().tools
    site = load_site(write_shop(folder / "future", Design(tools=known + len(WORN_SHARES), faults=0)).sites[-1])
    fresh: list[Tool] = []
    coming: deque[tuple[str, deque[Cut]]] = deque()
    for tool, share in zip(site.tools[known:], WORN_SHARES, strict=True):
        made = max(round(share * len(tool.cuts)), 2)
        cuts = (*tool.cuts[: made - 1], replace(tool.cuts[made - 1], wear_um=None))
        fresh.append(replace(tool, cuts=cuts, end_reason=None))
        coming.append((tool.name, deque(tool.cuts[made:])))
    write_site(site.with_tools([*site.tools[:known], *fresh]), folder / "site")
    return coming


def _cut(floor: Shopfloor, coming: deque[tuple[str, deque[Cut]]]) -> None:
    """The next machine delivers a recording. Nobody goes on cutting with a tool that the board says to change."""
    if not floor.registry.in_use:
        return
    for _ in range(len(coming)):
        name, cuts = coming[0]
        coming.rotate(-1)
        tool_log = floor.book.tool_log(name)
        if cuts and tool_log.is_in_use and floor.assessor.assess(tool_log).advice.action != "change":
            cut = cuts.popleft()
            if cut.recording:
                path = cut.recording.path
                shutil.copyfile(path, floor.watcher.folder / f"{name}_{cut.number}{path.suffix}")
            return
