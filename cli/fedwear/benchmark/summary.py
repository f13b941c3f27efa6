"""A benchmark's results on the terminal."""

from collections.abc import Iterator

from rich import box
from rich.table import Table

from fedwear.benchmark.results import BenchmarkResults, Studies
from fedwear.terminal import console


def print_summary(results: BenchmarkResults) -> None:
    """The table of errors, the studies and the verdict."""
    if results.dataset.simulated:
        console.print("Simulated data: these figures show that the software works, not how accurate it is.")
    for notice in results.notices:
        console.print(notice, style="yellow")

    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("Method", overflow="fold")
    for heading in ("Error (µm)", "Per tool (µm)", "In 90% interval", "Cuts"):
        table.add_column(heading, justify="right")
    for score in results.scores:
        best_um, _, worst_um = score.spread_over_tools_um
        error, spread = f"{score.mae_um:.1f} ± {score.std_um:.1f}", f"{best_um:.1f} to {worst_um:.1f}"
        table.add_row(results.label(score), error, spread, f"{score.coverage:.0%}", str(score.cuts))
    console.print(table)

    for line in _study_lines(results.studies):
        console.print(line)
    for finding in results.verdict:
        console.print(finding.headline, style={"good": "green", "bad": "red", "neutral": None}[finding.tone])
    if results.problems:
        console.print(f"Faults in the recordings, worked around and named in the report: {len(results.problems)}.")


def _study_lines(studies: Studies) -> Iterator[str]:
    for share in sorted({point.share for point in studies.readings}):
        points = [point for point in studies.readings if point.share == share]
        errors = ", ".join(f"{point.strategy} {point.mae_um:.1f}" for point in points)
        yield f"With {share:.0%} of the readings ({points[0].readings:.0f}): {errors} µm."
    for worth in studies.sites:
        yield f"The other sites' error: {worth.with_um:.1f} µm with {worth.site}, {worth.without_um:.1f} µm without."
    if new := studies.new_site:
        yield (
            f"A new site with one measured tool: {new.alone_um:.1f} µm alone, {new.shared_um:.1f} µm with the others' "
            f"model, {new.transfer_um:.1f} µm once adapted."
        )
