"""The service without its web: the logbook, the models, and the tasks that keep everything up to date."""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from fedwear_client.service.alarms.recordings import RecordingChecks
from fedwear_client.service.alarms.register import AlarmRegister
from fedwear_client.service.assessor import Assessor, MeasureNext
from fedwear_client.service.counters import CounterKeeper
from fedwear_client.service.machines.counting import Counting
from fedwear_client.service.machines.fleet import Fleet
from fedwear_client.service.models.queue import TrainingQueue
from fedwear_client.service.models.registry import ModelRegistry
from fedwear_client.service.notifications.notifier import Notifier
from fedwear_client.service.site_setup import SiteSetup
from fedwear_client.sources.controllers.machine_store import MachineStore
from fedwear_client.sources.watcher import Watcher
from fedwear_client.store.database import claim, open_database
from fedwear_client.store.folder import ServiceFolder
from fedwear_client.store.logbook import Logbook
from fedwear_client.store.snapshot import resolved
from fedwear_common.data.folder.loading import load_site
from fedwear_common.deployment.service import Service
from fedwear_common.errors import Problem, UserError
from fedwear_common.storage import disk_problems

log = logging.getLogger(__name__)


class PeriodicTask:
    """Runs `step` every `period_s`, when woken, and at once again if it returns True. A failure is tried again.

    With `rest`, it pauses that many times as long as a step took, so that slow work leaves the processor to others.
    """

    def __init__(self, name: str, step: Callable[[], bool | None], period_s: float, *, rest: float = 0.0) -> None:
        self.name, self._step, self._period_s, self._rest = name, step, period_s, rest
        self.failure = ""
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Run the next step now, without waiting for the period."""
        self._woken.set()

    def stop(self) -> None:
        """End after the present step, and wait a while for that."""
        self._stopped.set()
        self._woken.set()
        self._thread.join(timeout=10)

    def _run(self) -> None:
        while not self._stopped.is_set():
            self._woken.clear()
            began_s, has_more = time.monotonic(), None
            try:
                has_more, self.failure = self._step(), ""
            except Exception as error:
                failure = str(getattr(error, "orig", None) or getattr(error, "strerror", None) or repr(error))
                if failure != self.failure:
                    log.exception("%s failed, and will be tried again.", self.name)
                self.failure = failure
            pause_s = 1.0 if self.failure else self._rest * (time.monotonic() - began_s)
            self._stopped.wait(pause_s)
            if not has_more:
                self._woken.wait(self._period_s)


class Shopfloor:
    """All the parts of a site's service, and the tasks that keep them up to date."""

    def __init__(self, book: Logbook, inbox: Path) -> None:
        self.book, self.folder = book, book.folder
        self.setup = SiteSetup(book)
        self.registry = ModelRegistry(book.folder, book.engine)
        self.queue = TrainingQueue(book, self.registry)
        self.machine_store = store = MachineStore(book.folder.machines)
        self.alarms = AlarmRegister(book, store)
        self.assessor = Assessor(book, self.registry, self.alarms)
        self.counting = Counting(book, store, self.alarms)
        counting = PeriodicTask("Counting the machines' cuts", self.counting.step, 5.0)
        self.fleet = Fleet(book, store, counting.wake)
        self.notifier = Notifier(book, store, self.assessor, self.alarms, self.fleet)
        self.measure_next = MeasureNext(book, self.assessor)
        self.counters = CounterKeeper(book)
        self.watcher = Watcher(book, inbox)
        self.watching = PeriodicTask("Watching the folder", self.watcher.step, 0.5)
        assessing = PeriodicTask("Assessing tools", self.assessor.catch_up, 0.25)
        self.tasks = (
            self.watching,
            assessing,
            PeriodicTask("Choosing tools to measure", self.measure_next.refresh, 0.5, rest=10),
            PeriodicTask("Working out counters", self.counters.refresh, 0.5, rest=10),
            PeriodicTask("Training", self.queue.step, 0.5),
            PeriodicTask("Reading the site folder", book.follow_folder, 2.0, rest=3),
            PeriodicTask("Looking for overwritten files", self.assessor.follow_files, 10.0, rest=20),
            PeriodicTask("Following the machines", self.fleet.step, 1.0),
            counting,
            PeriodicTask("Checking recordings", RecordingChecks(book, store, self.alarms).step, 1.0),
            PeriodicTask("Noticing events", self.notifier.notice, 1.0, rest=20),
            PeriodicTask("Sending notifications", self.notifier.deliver, 1.0),
        )
        book.listeners.append(assessing.wake)
        self.alarms.listeners.append(assessing.wake)

    def problems(self) -> list[Problem]:
        """What keeps the service from doing all of its work."""
        failures = (Problem(each.name, f"it fails ({each.failure})") for each in self.tasks if each.failure)
        return [
            *disk_problems(self.folder.path),
            *self.book.mistakes,
            *self.registry.problems,
            *self.fleet.problems,
            *failures,
        ]

    @contextmanager
    def working(self) -> Iterator[None]:
        """Run the tasks in the background, for as long as the block lasts."""
        stop = threading.Event()
        listener = threading.Thread(target=self.watcher.listen, args=(self.watching.wake, stop), daemon=True)
        with ExitStack() as stack:
            stack.callback(self.queue.close)
            stack.callback(self.fleet.close)
            listener.start()
            stack.callback(listener.join)
            stack.callback(stop.set)
            for task in self.tasks:
                task.start()
                stack.callback(task.stop)
            yield


@contextmanager
def open_shopfloor(site_folder: Path, state: Path, inbox: Path | None = None) -> Iterator[Shopfloor]:
    """Open a site's logbook and models. Only one process at a time can have a state folder's."""
    site_folder, folder = resolved(site_folder), ServiceFolder(state.resolve())
    if not site_folder.is_dir():
        load_site(site_folder)  # says what is wrong, before any folder is made
    inbox = _checked(inbox.resolve(), folder) if inbox else folder.inbox
    folder.make()
    with Service(folder.path).claimed():
        shutil.rmtree(folder.scratch, ignore_errors=True)
        for path in (folder.scratch, folder.files, inbox):
            path.mkdir(exist_ok=True)
        engine = open_database(folder.database)
        try:
            book = Logbook(site_folder, folder, engine)
            claim(engine, folder, site_folder, book.filed.name)
            floor = Shopfloor(book, inbox)
            with closing(floor.machine_store):
                yield floor
        finally:
            engine.dispose()


def _checked(inbox: Path, folder: ServiceFolder) -> Path:
    if not inbox.is_dir():
        raise UserError(Problem(str(inbox), "is not a folder", "Give --watch the folder that recordings arrive in."))
    if folder.path.is_relative_to(inbox):
        raise UserError(Problem(str(inbox), "it holds the state folder", "Watch a folder with recordings alone."))
    return inbox
