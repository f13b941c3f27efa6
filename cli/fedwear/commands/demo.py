"""`fedwear demo`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from fedwear.terminal import console, progress_bars

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder, or one of an earlier demo.")] = Path(
        "fedwear-demo"
    ),
) -> None:
    """Try everything on a simulated shop of three sites."""
    import webbrowser

    from fedwear.benchmark.summary import print_summary
    from fedwear.demo import run_demo

    with progress_bars() as progress:
        done = run_demo(out, progress=progress)
    dataset = done.results.dataset
    console.print(
        f"{len(dataset.sites)} simulated sites with {dataset.tools} tools, {dataset.cuts} cuts and {dataset.readings} "
        f"readings trained one model in {done.outcome.exchanges} exchanges.\n"
    )
    print_summary(done.results)
    console.print(f"\nSites:     {done.shop.dataset}")
    console.print(f"Model:     {done.model}")
    console.print(f"Estimates: {done.estimates}")
    console.print(f"Report:    {done.report}")
    console.print("\nTry next:", *done.next_commands(), sep="\n  ")
    if console.is_terminal and _has_display():
        webbrowser.open(done.report.resolve().as_uri())


def _has_display() -> bool:
    """Without one, `webbrowser` would start a text browser and wait for it."""
    return sys.platform in ("win32", "darwin") or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
