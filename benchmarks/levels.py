"""The site's model under the default policy. Usage: python -m benchmarks.levels DATA"""

import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.table import header, row
from fedwear import load_site, run_benchmark
from fedwear.benchmark.results import WearScore
from fedwear.partition import partition
from fedwear_common.data.site import Site

PARTITIONS = (
    ("nasa", "site_by_condition", "nuaa"),
    ("nuaa", "site", "hannover"),
    ("hannover", "site", "nuaa"),
    ("nuaa", "site_by_condition", None),
    ("nasa", "site", None),
    ("ksf", "site", None),
    ("vicomtech", "site", None),
    ("ksf", "site_by_condition", None),
)
"""A dataset, the column that deals it to three sites, and any laboratory that then joins them as a fourth."""
METHODS = ("local", "personalised")
DRAWS = 4
"""Of the blur. Each seed has its own."""


def over(score: WearScore, rival: WearScore, sites: Sequence[Site]) -> str:
    """The highest ratio of the two errors at any of these sites."""
    return f"{max(score.by_site[site.name].mae_um / rival.by_site[site.name].mae_um for site in sites):.2f}"


def scores(sites: Sequence[Site], seeds: int = 1) -> list[WearScore]:
    """Each tool is left out singly however many there are, so that a fourth site does not change the folds."""
    results = run_benchmark(sites, methods=METHODS, seeds=seeds, folds=sum(len(site.tools) for site in sites)).results
    return [results.score(method) for method in METHODS]


def among_like_sites(label: str, sites: Sequence[Site]) -> None:
    alone, joined = scores(sites, DRAWS)
    draws_um = [each.mae_um for each in joined.by_seed.values()]
    spread = f"{joined.mae_um:.1f} ({min(draws_um):.1f} to {max(draws_um):.1f})"
    row(label, alone.mae_um, draws_um[0], spread, over(joined, alone, sites), f"{joined.coverage:.0%}")


def with_a_fourth(label: str, sites: Sequence[Site], fourth: Site) -> None:
    (_, without), (alone, joined) = scores(sites), scores([*sites, fourth])
    row(label, fourth.name, over(joined, without, sites), over(joined, alone, [fourth]))


if __name__ == "__main__":
    data = Path(sys.argv[1])
    federations = [
        (f"{name}{', by condition' * (column != 'site')}", partition(load_site(data / name), column), stranger)
        for name, column, stranger in PARTITIONS
    ]
    titles = ("Site's model, default seed", f"Mean of {DRAWS} seeds (range)", "Worst site, over alone")
    header("MAE, µm", "Alone", *titles, "In 90% interval")
    for label, sites, _ in federations:
        among_like_sites(label, sites)
    header("Three sites", "Fourth site", "Worst of the three, over without it", "The fourth, over alone")
    for label, sites, stranger in federations:
        if stranger:
            with_a_fourth(label, sites, load_site(data / stranger))
