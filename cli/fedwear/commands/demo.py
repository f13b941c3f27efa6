"""`fedwear demo`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from fedwear.terminal import console, progress_bars

app = typer.Typer()

OUT = Path("fedwear-demo")


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder, or one of an earlier demo.")] = OUT,
    page: Annotated[
        bool | None,
        typer.Option("--page/--no-page", help="End with the operator's page.", show_default="asks, on a terminal"),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="That page's; 0 takes any free one.")] = 0,
) -> None:
    """Try everything on a simulated shop of three sites."""
    from fedwear.benchmark.report import print_summary
    from fedwear.demo import run_demo

    with progress_bars("Running the demo") as progress:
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
    will_ask = page is None and console.is_terminal and sys.stdin is not None and sys.stdin.isatty()
    if not (page or will_ask):
        console.print("\nFor the operator's page, with cuts arriving, add --page.")
    console.print("\nTry next:", *done.next_commands(), sep="\n  ")
    if page or (will_ask and _is_wanted()):
        _show_page(out, done.model, port)
    else:
        _open(done.report.resolve().as_uri())


def _is_wanted() -> bool:
    try:
        return typer.confirm("\nSee the operator's page, with cuts arriving?", default=True)
    except typer.Abort:
        return False


def _show_page(folder: Path, model: Path, port: int) -> None:
    from fedwear.replay import open_replay

    with open_replay(folder / "floor", model, port) as serving:
        console.print(f"\nThe operator's page is at {serving.url} until you press Ctrl-C.")
        _open(serving.url)
        serving.run()


def _open(address: str) -> None:
    import webbrowser

    if console.is_terminal and _has_display():
        webbrowser.open(address)


def _has_display() -> bool:
    """Whether a browser can be shown. Without a display, `webbrowser` would start a text browser and wait for it."""
    return sys.platform in ("win32", "darwin") or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
