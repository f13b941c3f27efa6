"""Noticing files in the watched folder, and waiting until they are at rest."""

import logging
import os
import stat
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import watchfiles

from fedwear_client.sources.deliveries import NOT_TAKEN, Deliveries, printable
from fedwear_client.sources.intake import NOTE, DeliveredFile, SiteNames
from fedwear_client.store.logbook import Logbook, NotFoundError
from fedwear_common.data.names import natural_key
from fedwear_common.errors import Problem

log = logging.getLogger(__name__)

REST_S = 0.25
SCAN_S, SCAN_SHARE = 3.0, 0.05
"""Network shares send no notice of a change, so the folder is also listed, for at most a twentieth of the time."""
_UNFINISHED = (".tmp", ".part", ".partial", ".filepart", ".crdownload", ".swp", ".tdms_index", "thumbs.db", ".ini")


class Watcher:
    """Takes the files of a folder into the logbook. Call `step` over and over, from one thread."""

    def __init__(self, book: Logbook, folder: Path) -> None:
        self.folder, self._book = folder, book
        self.deliveries = Deliveries(book)
        self._noticed: set[Path] = set()
        self._resting: dict[Path, tuple[str, float]] = {}
        self._retried: set[str] = self._not_taken()
        self._next_scan_s, self._next_retry_s, self._seen_entries = 0.0, 0.0, book.entries
        self._note_site_folder()

    def _note_site_folder(self) -> None:
        self._filed = self._book.filed
        self._listed, self._names = set(self._filed.files()), SiteNames(self._filed)

    def file_named(self, name: str) -> DeliveredFile:
        """A file that has arrived, as it is now. Raises NotFoundError if it is no longer there."""
        self.deliveries.delivery(name)
        path = self.folder / name
        if "\\" in name:  # how its bytes that are no text are shown
            path = next((each for each in _files_in(self.folder) if self._name(each) == name), path)
        stamp = _stamp_of(path)
        if stamp is None:
            remedy = f"Move its {self._book.filed.cut_word} on the tool's page."
            raise NotFoundError(Problem(name, "it has left the watched folder", remedy))
        return DeliveredFile(path, name, stamp)

    @property
    def backlog(self) -> int:
        """How many files are noticed and not yet taken in."""
        return len(self._resting)

    def retry(self) -> None:
        """Try the troubled files again at the next step."""
        self._retried |= self._not_taken()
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
        earlier = set(self._resting)
        if time.monotonic() >= self._next_scan_s:
            self._scan()
        while self._noticed:
            self._look_at(self._noticed.pop())
        # Files are noticed in no order, so those of one step come to rest together.
        now_s = time.monotonic()
        self._resting |= {path: (self._resting[path][0], now_s) for path in self._resting.keys() - earlier}
        for path in sorted(self._resting, key=lambda path: self._order(path, now_s)):
            stamp, since_s = self._resting[path]
            if _stamp_of(path) != stamp:
                del self._resting[path]
                self._look_at(path)
            elif now_s - since_s >= REST_S:
                self._deliver(DeliveredFile(path, self._name(path), stamp))
                del self._resting[path]
            else:
                break  # what was written later waits its turn
        if self._resting:
            time.sleep(0.02)
        return bool(self._resting)

    def _deliver(self, file: DeliveredFile) -> None:
        began_s = time.monotonic()
        self.deliveries.take(self._names, file)
        if file.name in self._retried:
            self._retried.discard(file.name)
            # Machines make entries all the time, and after each a waiting file would be read again.
            self._next_retry_s = max(self._next_retry_s, began_s) + (time.monotonic() - began_s) / SCAN_SHARE

    def _order(self, path: Path, now_s: float) -> tuple[bool, int, object, bool]:
        stamp, since_s = self._resting[path]
        is_fresh = now_s - since_s < REST_S
        return is_fresh, int(stamp.split()[1]), natural_key(str(path.with_suffix(""))), path.suffix != NOTE

    def _scan(self) -> None:
        began_s = time.monotonic()
        if self._filed is not self._book.filed:
            self._note_site_folder()
            self._retried |= self._not_taken()
        if self._seen_entries != self._book.entries and began_s >= self._next_retry_s:
            self._seen_entries = self._book.entries
            self._retried |= self._not_taken("waiting")
        present = set()
        for path in _files_in(self.folder):
            present.add(self._name(path))
            self._look_at(path)
        self.deliveries.keep_troubled(present)
        self._next_scan_s = time.monotonic() + max(SCAN_S, (time.monotonic() - began_s) / SCAN_SHARE)

    def _look_at(self, path: Path) -> None:
        name = self._name(path)
        is_hidden = any(part.startswith((".", "~")) for part in name.split("/")) or name.lower().endswith(_UNFINISHED)
        if is_hidden or path in self._listed or path in self._resting or (stamp := _stamp_of(path)) is None:
            return
        known = self.deliveries.known.get(name)
        is_back = known and known.outcome in NOT_TAKEN and not self.deliveries.is_troubled(name)
        if known is None or known.stamp != stamp or name in self._retried or is_back:
            self._resting[path] = (stamp, time.monotonic())

    def _not_taken(self, *outcomes: str) -> set[str]:
        return {each.path for each in self.deliveries.troubled() if each.outcome in (outcomes or NOT_TAKEN)}

    def _name(self, path: Path) -> str:
        return printable(path.relative_to(self.folder).as_posix())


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
