"""The coordinator's Flower ServerApp."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedwear_common.errors import UserError
from fedwear_common.progress import Progress, silent
from fedwear_server.rounds import Driver, StoppedError, log
from fedwear_server.runs import Run, RunShelf
from fedwear_server.transport import Polling, Transport

_IDLE_POLLS = 10
"""Without a run, it reads the list of runs this many times less often than it polls in one, or when that changes."""
_IDLE_LOOKS = 6
"""And it asks who is online at one look in so many, since that costs the SuperLink more than the look costs here."""


def server_app(folder: Path, *, forever: bool = True) -> ServerApp:
    """The app that drives the runs in the coordinator's folder, and unless `forever` ends when none is left."""
    shelf = RunShelf(folder)
    return app_driving(shelf.runs, stamp=shelf.stamp, forever=forever)


def app_driving(
    runs: Callable[[], Sequence[Run]],
    *,
    stamp: Callable[[], int] = int,
    forever: bool = False,
    stop: threading.Event | None = None,
    polling: Polling | None = None,
    progress: Progress = silent,
) -> ServerApp:
    """The app that drives `runs` one after another, and gives sites that connect later the models that they missed."""
    app, stopping = ServerApp(), stop or threading.Event()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        transport = Transport(grid, polling)
        served: set[str] = set()
        settled: set[str] = set()
        looks = 0

        def driver(run: Run) -> Driver:
            return Driver(run, transport, stopping, progress, runs)

        def rest(seen: int) -> None:
            for _ in range(_IDLE_POLLS):
                if stopping.wait(transport.polling.poll_s) or stamp() != seen:
                    return

        with suppress(StoppedError):
            while not stopping.is_set():
                seen, known = stamp(), runs()
                if unfinished := _first_unfinished(known, settled):
                    _drive(driver(unfinished))
                    served, looks = set(), 0
                    continue
                online = served if looks % _IDLE_LOOKS else set(transport.online())
                if online - served:
                    _catch_up(list(map(driver, known)), online - served)
                served, looks = online, looks + 1
                if not forever:
                    return
                rest(seen)

    return app


def _first_unfinished(runs: Sequence[Run], settled: set[str]) -> Run | None:
    """Only the latest run can be resumed, so the others join the `settled` once they are over, and are read no more."""
    for run in runs:
        if run.id not in settled:
            if not run.status().is_over:
                return run
            if run is not runs[-1]:
                settled.add(run.id)
    return None


def _drive(driver: Driver) -> None:
    try:
        driver.drive()
    except UserError as error:
        log.info("Run %s failed. %s", driver.run.id, error)


def _catch_up(drivers: Sequence[Driver], arrived: set[str]) -> None:
    """Give sites that have just connected the models that they missed."""
    for driver in drivers:
        status = driver.run.status()
        if status.phase == "finished" and arrived.intersection(status.undelivered) and (model := driver.run.model()):
            driver.deliver(model)
