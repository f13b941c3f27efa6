"""A comparison of two runs on the terminal."""

from collections import defaultdict

from rich import box
from rich.table import Table

from fedwear.comparison.run import ComparedPair, RunComparison
from fedwear.terminal import console


def print_comparison(comparison: RunComparison) -> None:
    """A table for each dataset, partition and pair of entrants, and then what else differs or was left out."""
    tables: dict[str, list[ComparedPair]] = defaultdict(list)
    for pair in comparison.pairs:
        simulated = " (simulated data, which says nothing about accuracy)" if pair.simulated else ""
        place = ", by ".join(filter(None, (pair.dataset, pair.partition)))
        tables[f"{place}{simulated}: {pair.first} against {pair.second}"].append(pair)
    for title, pairs in tables.items():
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        for heading in ("Figure", "First", "Second", "Difference (90% range)", "Tools", "Better"):
            table.add_column(heading, no_wrap=heading != "Figure")
        for pair in pairs:
            table.add_row(*_cells(pair))
        console.print(title, style="bold")
        console.print(table, "")
    for notice in comparison.notices:
        console.print(notice, style="yellow")
    for name, settings in comparison.task_differences.items():
        console.print(f"The two tasks named {name} differ in {'; '.join(settings)}.")
    if comparison.other_settings:
        console.print(f"The runs also differ in {'; '.join(comparison.other_settings)}.")
    for line in comparison.unpaired:
        console.print(f"Not compared: {line}", style="yellow")


def _cells(pair: ComparedPair) -> list[str]:
    found = pair.difference
    bounds = "{:+.1f} to {:+.1f}".format(*found.range) if found.range else "too few tools"
    is_same = not (found.tools_lower or found.tools_higher)
    return [
        f"{pair.figure} ({' against '.join(dict.fromkeys(pair.methods))})",
        f"{found.first:.1f}",
        f"{found.second:.1f}",
        f"{found.first - found.second:+.1f} ({bounds})",
        str(found.tools),
        pair.better or ("the same" if is_same else "unclear"),
    ]
