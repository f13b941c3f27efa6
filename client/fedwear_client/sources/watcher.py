"""Noticing files in the watched folder, waiting until they are at rest, and remembering what became of each."""

import logging
import os
import stat
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

import watchfiles
from sqlalchemy import select
from sqlalchemy.dialects.sqlite import insert

from fedwear_client.sources.intake import NOTE, SiteNames, take_in
from fedwear_client.store.database import DELIVERIES, now
from fedwear_client.store.logbook import ClashError, Logbook, NotFoundError
from fedwear_common.data.names import natural_key
from fedwear_common.errors import UserError

log = logging.getLogger(__name__)

REST_S = 0.25
SCAN_S = 3.0
"""Network shares send no notice of a change, so the folder is also listed, for at most a twentieth of the time."""
_UNFINISHED = (".tmp", ".part", ".partial", ".filepart", ".crdownload", ".swp", ".tdms_index", "thumbs.db", ".ini")
_SAID = {
    "added": "Taken in as",
    "completed": "Completes",
    "replaced": "Replaces that of",
    "duplicate": "Already known as",
}
_TROUBLES = ("waiting", "refused")

Outcome = Literal["taken", "duplicate", "waiting", "refused"]
"""A file is `waiting` for something to change in the logbook, such as its tool being started."""


@dataclass(frozen=True)
class Delivery:
    """What became of a file. Its `stamp`, of size and time, tells whether it has changed since."""

    path: str
    stamp: str
    time: datetime
    outcome: Outcome
    message: str


class Watcher:
    """Takes the files of a folder into the logbook. Call `step` over and over, from one thread."""

    def __init__(self, book: Logbook, folder: Path) -> None:
        self.folder, self._book = folder, book
        with book.engine.begin() as connection:
            rows = connection.execute(select(DELIVERIES).order_by(DELIVERIES.c.time)).all()
        self._known = {
            row.path: Delivery(row.path, row.stamp, datetime.fromisoformat(row.time), row.outcome, row.message)
            for row in rows
        }
        self._troubled = {name: each for name, each in self._known.items() if each.outcome in _TROUBLES}
        self._noticed: set[Path] = set()
        self._resting: dict[Path, tuple[str, float]] = {}
        self._retried: set[str] = set(self._troubled)
        self._next_scan_s, self._seen_entries = 0.0, book.entries
        self._note_site_folder()

    def _note_site_folder(self) -> None:
        self._filed = self._book.filed
        self._listed, self._names = set(self._filed.files()), SiteNames(self._filed)

    def latest(self, count: int) -> list[Delivery]:
        """The last deliveries, the newest first."""
        return list(self._known.values())[-count:][::-1]

    def troubled(self) -> list[Delivery]:
        """The files that lie there and do not count."""
        return list(self._troubled.values())[::-1]

    @property
    def backlog(self) -> int:
        """How many files are noticed and not yet taken in."""
        return len(self._resting)

    def retry(self) -> None:
        """Try the troubled files again at the next step."""
        self._retried |= set(self._troubled)
        self._next_scan_s = 0.0

    def listen(self, wake: Callable[[], None], stop: threading.Event) -> None:
        """Call `wake` on each change, until `stop`. That only makes it prompt: the scan finds the same files."""
        try:
            for changes in watchfiles.watch(self.folder, watch_filter=None, debounce=100, step=20, stop_event=stop):
                self._noticed.update(Path(path) for _, path in changes)
                wake()
        except (OSError, RuntimeError) as error:
            log.warning("No notices from %s (%s); it is listed every few seconds instead.", self.folder, error)

    def step(self) -> bool:
        """Take in the files that are at rest. Returns whether any are left."""
        if time.monotonic() >= self._next_scan_s:
            self._scan()
        while self._noticed:
            self._look_at(self._noticed.pop())
        for path in sorted(self._resting, key=self._order):
            stamp, since_s = self._resting[path]
            if _stamp_of(path) != stamp:
                del self._resting[path]
                self._look_at(path)
            elif time.monotonic() - since_s >= REST_S:
                self._deliver(path, stamp)
                del self._resting[path]
            else:
                break  # what was written later waits its turn
        if self._resting:
            time.sleep(0.02)
        return bool(self._resting)

    def _order(self, path: Path) -> tuple[bool, int, object, bool]:
        stamp, since_s = self._resting[path]
        is_fresh = time.monotonic() - since_s < REST_S
        return is_fresh, int(stamp.split()[1]), natural_key(str(path.with_suffix(""))), path.suffix != NOTE

    def _scan(self) -> None:
        began_s = time.monotonic()
        if self._filed is not self._book.filed:
            self._note_site_folder()
            self._retried |= set(self._troubled)
        if self._seen_entries != self._book.entries:
            self._seen_entries = self._book.entries
            self._retried |= {name for name, each in self._troubled.items() if each.outcome == "waiting"}
        present = set()
        for path in _files_in(self.folder):
            present.add(self._name(path))
            self._look_at(path)
        self._troubled = {name: each for name, each in self._troubled.items() if name in present}
        self._next_scan_s = time.monotonic() + max(SCAN_S, 20 * (time.monotonic() - began_s))

    def _look_at(self, path: Path) -> None:
        name = self._name(path)
        is_hidden = any(part.startswith((".", "~")) for part in name.split("/")) or name.lower().endswith(_UNFINISHED)
        if is_hidden or path in self._listed or path in self._resting or (stamp := _stamp_of(path)) is None:
            return
        known = self._known.get(name)
        is_back = known and known.outcome in _TROUBLES and name not in self._troubled
        if known is None or known.stamp != stamp or name in self._retried or is_back:
            self._resting[path] = (stamp, time.monotonic())

    def _deliver(self, path: Path, stamp: str) -> None:
        name = self._name(path)
        outcome: Outcome
        try:
            taken = take_in(self._book, self._names, self.folder, path, stamp)
            outcome = "duplicate" if taken.outcome == "duplicate" else "taken"
            message = f"{_SAID[taken.outcome]} cut {taken.cut} of {taken.tool}."
        except FileNotFoundError:
            return
        except UserError as error:
            outcome = "waiting" if isinstance(error, NotFoundError | ClashError) else "refused"
            message = " ".join(str(problem).removeprefix(f"{name}: ") for problem in error.problems)
            message = _printable(message[:1].upper() + message[1:])
        delivery, known = Delivery(name, stamp, now(), outcome, message), self._known.get(name)
        if known is None or replace(known, time=delivery.time) != delivery:
            row = asdict(delivery) | {"time": delivery.time.isoformat()}
            with self._book.engine.begin() as connection:
                connection.execute(insert(DELIVERIES).values(row).on_conflict_do_update(["path"], set_=row))
            self._known.pop(name, None)
            self._known[name] = delivery
        self._retried.discard(name)
        troubled = {other: each for other, each in self._troubled.items() if other != name}
        if outcome in _TROUBLES:
            troubled[name] = self._known[name]
        self._troubled = troubled

    def _name(self, path: Path) -> str:
        return _printable(path.relative_to(self.folder).as_posix())


def _printable(text: str) -> str:
    """A name in another encoding has bytes that are no text."""
    return text.encode(errors="backslashreplace").decode()


def _stamp_of(path: Path) -> str | None:
    """None for anything but a plain file. A link might lead out of the folder."""
    try:
        status = path.lstat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns}" if stat.S_ISREG(status.st_mode) else None


def _files_in(folder: Path) -> Iterator[Path]:
    os.scandir(folder).close()  # a share that is gone is a failure, not an empty folder
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in names)
