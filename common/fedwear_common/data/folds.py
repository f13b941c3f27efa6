"""The one splitter. Data is split by tool, never by cut, since the cuts of one tool err together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from fedwear_common.data.site import Site, Tool


@dataclass(frozen=True)
class Fold:
    """The tools that a model may learn from, and those that it is then tested on."""

    training: Site
    tested: tuple[Tool, ...]

    @classmethod
    def of(cls, site: Site, tested: Sequence[Tool]) -> "Fold":
        """All of the site's other tools train, but for those of the `test` split."""
        names = {tool.name for tool in tested}
        return cls(site.with_tools(t for t in site.tools if t.name not in names and t.split != "test"), tuple(tested))


def dealt(tools: int, folds: int) -> list[int]:
    """Each tool's fold. They are dealt out in turn, so that every fold has early and late tools.

    >>> dealt(5, 3)
    [0, 1, 2, 0, 1]
    """
    return [tool % folds for tool in range(tools)]


def folds_by_tool(site: Site, tested: Sequence[Tool], most: int | None = None) -> list[Fold]:
    """Folds in which each of the `tested` tools is held out once. Without `most`, each is left out by itself."""
    folds = min(most or len(tested), len(tested))
    return [Fold.of(site, tested[first::folds]) for first in range(folds)]


def as_shown(tool: Tool, readings_every: int | None) -> Tool:
    """A tested tool as a model may see it: with only its 1st, (N+1)th, ... reading, and no word on how it ends."""
    position = count()

    def is_revealed() -> bool:
        return readings_every is not None and next(position) % readings_every == 0

    cuts = (cut if cut.wear_um is None or is_revealed() else replace(cut, wear_um=None) for cut in tool.cuts)
    return replace(tool, cuts=tuple(cuts), end_reason=None)
