"""What commands print with. Markup is off, so that a user's text stays text."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import typer
from rich.console import Console, Group, RenderableType
from rich.text import Text

from fedwear_common.progress import Progress, silent
from fedwear_common.storage import disk_problems

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

QUIET_S = 2.0
"""Work that ends sooner shows no progress."""
LONGEST_SILENCE_S = 60.0
"""In a log, the time between two lines of progress doubles until it is this long."""


@contextmanager
def progress_bars(title: str = "Working", *, as_json: bool = False) -> Iterator[Progress]:
    """Show the progress of the enclosed work on stderr, once it has taken `QUIET_S`.

    A terminal gets bars, which go when the work ends. Anything else gets a plain line now and then. The title and the
    elapsed time show even while the work reports no steps. A command whose output is JSON shows none of this.
    """
    if as_json:
        yield silent
        return
    display = _ProgressDisplay(title)
    thread = threading.Thread(target=display.show, name="progress", daemon=True)
    thread.start()
    try:
        yield display.report
    finally:
        display.ended.set()
        thread.join()


class _ProgressDisplay:
    """The unfinished activities of some work. The work reports to it, and another thread shows it."""

    def __init__(self, title: str) -> None:
        self.ended = threading.Event()
        self._title, self._started = title, time.monotonic()
        self._steps: dict[str, tuple[int, int]] = {}

    def report(self, activity: str, done: int, total: int) -> None:
        if done < total:
            self._steps[activity] = (done, total)
        else:
            self._steps.pop(activity, None)

    def show(self) -> None:
        if self.ended.wait(QUIET_S):
            return
        if errors.is_interactive:
            self._show_bars()
        else:
            self._show_lines()

    def _show_bars(self) -> None:
        from rich.live import Live

        with Live(console=errors, get_renderable=self._bars, transient=True, redirect_stdout=False):
            self.ended.wait()

    def _show_lines(self) -> None:
        silence_s = 2 * QUIET_S
        while not self.ended.is_set():
            counts = (f"{activity}: {done} of {total}" for activity, (done, total) in self._steps.copy().items())
            errors.print(". ".join([self._heading(), *counts]))
            silence_s = min(2 * silence_s, LONGEST_SILENCE_S)
            self.ended.wait(silence_s)

    def _bars(self) -> RenderableType:
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        bars = Table.grid(padding=(0, 1))
        for activity, (done, total) in self._steps.copy().items():
            bars.add_row(Text(activity), ProgressBar(total, done, width=30), f"{done} of {total}")
        return Group(Text(self._heading()), bars)

    def _heading(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        return f"[{minutes}:{seconds:02}] {self._title}"


def end_check(is_up: bool, state: Path) -> NoReturn:
    """End a `status --check`. It is silent, but for naming a full disk."""
    problems = disk_problems(state)
    for problem in problems:
        errors.print(str(problem))
    raise typer.Exit(0 if is_up and not problems else 1)
