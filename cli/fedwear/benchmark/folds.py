"""Which tools a method may learn from, which it is tested on, and what it is shown of those."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from fedwear_common.data.site import Site, Tool
from fedwear_common.errors import Problem, UserError


@dataclass(frozen=True)
class PartitionedFold:
    """`sites` and `pooled` hold the same tools, and none of `test`, whose hidden readings are gone.

    `home` is the site of the tool that was left out. A fixed split has none.
    """

    sites: tuple[Site, ...]
    pooled: Site
    test: Site
    home: Site | None
    readings_every: int | None


def has_fixed_split(dataset: Site) -> bool:
    return any(tool.split for tool in dataset.tools)


def make_folds(dataset: Site, sites: Sequence[Site], readings_every: int | None) -> list[PartitionedFold]:
    """One fold for the `split` column if there is one; otherwise one for each tool that has a reading."""
    measured = [tool for tool in dataset.tools if tool.readings]
    place = f"{dataset.name}, cuts.csv"
    if not has_fixed_split(dataset):
        if len(measured) < 2:
            cause = f"a benchmark leaves one tool out, so it needs two with readings, and finds {len(measured)}"
            raise UserError(Problem(place, cause, "Add readings in the column wear_um."))
        return [_fold(dataset, sites, [tool], readings_every) for tool in measured]

    tested = [tool for tool in measured if tool.split == "test"]
    if not 0 < len(tested) < len(measured):
        cause = f"{'every' if tested else 'no'} tool with readings has the split 'test'"
        remedy = "Mark some tools 'test' and others 'train', or remove the column to leave one tool out in turn."
        raise UserError(Problem(place, cause, remedy))
    return [_fold(dataset, sites, tested, readings_every)]


def as_shown(tool: Tool, readings_every: int | None) -> Tool:
    """The tool with only its 1st, (N+1)th, ... reading, and no word on how its life ends."""
    position = count()

    def is_revealed() -> bool:
        return readings_every is not None and next(position) % readings_every == 0

    cuts = (cut if cut.wear_um is None or is_revealed() else replace(cut, wear_um=None) for cut in tool.cuts)
    return replace(tool, cuts=tuple(cuts), end_reason=None)


def _fold(dataset: Site, sites: Sequence[Site], tested: Sequence[Tool], readings_every: int | None) -> PartitionedFold:
    names = {tool.name for tool in tested}

    def for_training(site: Site) -> Site:
        return site.with_tools(tool for tool in site.tools if tool.name not in names and tool.split != "test")

    homes = [site for site in sites if any(tool.name in names for tool in site.tools)]
    return PartitionedFold(
        sites=tuple(map(for_training, sites)),
        pooled=for_training(dataset),
        test=dataset.with_tools(as_shown(tool, readings_every) for tool in tested),
        home=None if has_fixed_split(dataset) else for_training(homes[0]),
        readings_every=readings_every,
    )
