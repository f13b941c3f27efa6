"""An evaluation's results on the terminal."""

from rich import box
from rich.table import Table

from fedwear.evaluation.report import findings
from fedwear.evaluation.results import LifeResults
from fedwear.terminal import console


def print_results(results: LifeResults) -> None:
    if results.simulated:
        console.print("Simulated data: these figures show that the software works, not how accurate it is.")
    table = Table(box=box.SIMPLE_HEAD, collapse_padding=True)
    table.add_column("Method", no_wrap=True)
    for heading in (f"MAE\n({results.unit})", "RMSE", "Per tool", "In 90%\ninterval", "Changed\nlate", "Life\nunused"):
        table.add_column(heading, justify="right")
    for score in results.scores:
        errors = [each.mae for each in score.by_tool.values()]
        table.add_row(
            score.method,
            f"{score.mae:.2f}",
            f"{score.rmse:.2f}",
            f"{min(errors):.1f} to {max(errors):.1f}",
            "" if score.coverage is None else f"{score.coverage:.0%}",
            f"{score.changes.late:.0%}",
            f"{score.changes.wasted:.0%}",
        )
    console.print(table)
    for finding in findings(results):
        console.print(finding.headline, style={"good": "green", "bad": "red", "neutral": None}[finding.tone])
    safe = results.scores[0].cautious_changes
    if safe:
        console.print(f"Changing at the first Measure: {safe.late:.0%} changed late, {safe.wasted:.0%} of life unused.")
    for note in results.notes:
        console.print(note)
