"""Which tools a method may learn from, which it is tested on, and what it is shown of those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fedwear_common.data.folds import Fold, as_shown, evaluation_folds, fixed_fold
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError


@dataclass(frozen=True)
class PartitionedFold:
    """A fold, with its training tools also dealt to their sites.

    `sites` and `pooled` hold the same tools, and none of `test`, whose hidden readings are gone.
    `owners` names each tool's site, whose model then meets only its own tools. A single dataset with a fixed split has
    none, so every site's model meets every test tool. Where the sites `are_folders` of their own, their terms differ.
    """

    sites: tuple[Site, ...]
    pooled: Site
    test: Site
    readings_every: int | None
    owners: Mapping[str, str] | None
    are_folders: bool = False

    @property
    def tested_names(self) -> tuple[str, ...]:
        """The names of the test tools, which identify the fold."""
        return tuple(tool.name for tool in self.test.tools)

    def tests(self, owner: Site | None = None) -> list[Site]:
        """The test tools, or those for one site's model, in their sites' own terms where those differ."""
        if self.owners is None or (owner is None and not self.are_folders):
            return [self.test]
        sites = [owner] if owner else self.sites
        tests = (site.with_tools(t for t in self.test.tools if self.owners[t.name] == site.name) for site in sites)
        return [test for test in tests if test.tools]

    def homes(self) -> list[tuple[Site, str | None]]:
        """The sites whose own models are tested, each with its name if others meet the same tools."""
        return [(site, None if self.owners else site.name) for site in self.sites if self.tests(site)]


def has_fixed_split(dataset: Site) -> bool:
    """Whether the dataset says itself which tools are for testing."""
    return any(tool.split for tool in dataset.tools)


def make_folds(
    dataset: Site,
    sites: Sequence[Site],
    readings_every: int | None,
    *,
    folds: int | None = None,
    are_folders: bool = False,
) -> list[PartitionedFold]:
    """One fold for the `split` column if there is one; otherwise folds that test each tool with a reading once."""
    made = [_fold_of_split(dataset, folds)] if has_fixed_split(dataset) else _rotating_folds(dataset, folds)
    return [partitioned(fold, sites, readings_every, are_folders=are_folders) for fold in made]


def partitioned(
    fold: Fold, sites: Sequence[Site], readings_every: int | None, *, are_folders: bool = False
) -> PartitionedFold:
    """The fold, with its training tools dealt to these sites and the hidden readings of its test tools removed."""
    is_fixed = any(tool.split == "test" for tool in fold.tested)
    owners = {tool.name: site.name for site in sites for tool in site.tools}
    return PartitionedFold(
        sites=tuple(Fold.of(site, fold.tested).training for site in sites),
        pooled=fold.training,
        test=fold.training.with_tools(as_shown(tool, readings_every) for tool in fold.tested),
        readings_every=readings_every,
        owners=None if is_fixed and not are_folders else owners,
        are_folders=are_folders,
    )


def _rotating_folds(dataset: Site, folds: int | None) -> list[Fold]:
    measured = [tool for tool in dataset.tools if tool.readings]
    if len(measured) < 2:
        cause = f"a benchmark leaves one tool out, so it needs two with readings, and finds {len(measured)}"
        raise UserError(Problem(f"{dataset.name}, cuts.csv", cause, "Add readings in the column wear_um."))
    return evaluation_folds(dataset, measured, folds)


def _fold_of_split(dataset: Site, folds: int | None) -> Fold:
    place, measured = f"{dataset.name}, cuts.csv", [tool for tool in dataset.tools if tool.readings]
    tested = [tool for tool in measured if tool.split == "test"]
    if not 0 < len(tested) < len(measured):
        cause = f"{'every' if tested else 'no'} tool with readings has the split 'test'"
        remedy = "Mark some tools 'test' and others 'train', or remove the column to leave one tool out in turn."
        raise UserError(Problem(place, cause, remedy))
    return fixed_fold(dataset, tested, folds)
