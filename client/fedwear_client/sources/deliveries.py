"""What became of each file in the watched folder, and what a person decides about it."""

import threading
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from sqlalchemy import select
from sqlalchemy.dialects.sqlite import insert

from fedwear_client.sources import intake
from fedwear_client.sources.destination import Destination
from fedwear_client.sources.intake import DeliveredFile, Receipt, SiteNames
from fedwear_client.store.database import DELIVERIES, now
from fedwear_client.store.logbook import ClashError, Logbook, NotFoundError
from fedwear_client.store.plausibility import Asking
from fedwear_common.data.names import shown
from fedwear_common.errors import Problem, UserError

Outcome = Literal["taken", "incomplete", "duplicate", "waiting", "refused", "dismissed"]
"""A file is `waiting` for a decision, or for something to change in the logbook, such as its tool being started.

An `incomplete` one counts, but seems to be only a part of its recording.
"""
NOT_TAKEN: tuple[Outcome, ...] = ("waiting", "refused")
_TROUBLES = (*NOT_TAKEN, "incomplete")
_SAID = {
    "added": "Taken in as",
    "completed": "Completes",
    "replaced": "Replaces that of",
    "duplicate": "Already known as",
}


@dataclass(frozen=True)
class Delivery:
    """What became of a file, and in which `entry`. Its `stamp`, of size and time, tells whether it has changed."""

    path: str
    stamp: str
    time: datetime
    outcome: Outcome
    message: str
    entry: int | None = None


class Deliveries:
    """The outcome of every file that has arrived. The watcher and people take turns at `lock`."""

    def __init__(self, book: Logbook) -> None:
        self._book, self.lock = book, threading.RLock()
        with book.engine.begin() as connection:
            rows = connection.execute(select(DELIVERIES).order_by(DELIVERIES.c.time)).mappings().all()
        self.known = {row["path"]: Delivery(**{**row, "time": datetime.fromisoformat(row["time"])}) for row in rows}
        self._troubled = {name: each for name, each in self.known.items() if each.outcome in _TROUBLES}

    def troubled(self) -> list[Delivery]:
        """The files that need a person, the oldest first, so that an arrival moves none of them."""
        return list(self._troubled.values())

    def latest(self) -> list[Delivery]:
        """All files, the newest first."""
        return list(self.known.values())[::-1]

    def settled(self) -> list[Delivery]:
        """The files that need nobody, the newest first."""
        return [each for each in self.latest() if each.outcome not in _TROUBLES]

    def is_troubled(self, name: str) -> bool:
        """Whether the file is listed among those that need a person."""
        return name in self._troubled

    def keep_troubled(self, present: Collection[str]) -> None:
        """Drop from the troubled files those that are gone, and the parts that their whole has replaced."""
        with self.lock:
            parts = (each for each in self.troubled() if each.outcome == "incomplete")
            gone = [each for each in parts if not intake.present_place(self._book, each.entry)]
            self._store(replace(each, outcome="dismissed", message="It no longer counts.") for each in gone)
            self._troubled = {name: each for name, each in self._troubled.items() if name in present}

    def take(self, names: SiteNames, file: DeliveredFile) -> None:
        """Enter a file under what its name says, or note why that cannot be done."""
        with self.lock:
            known = self.known.get(file.name)
            if known and known.stamp == file.stamp and known.outcome not in NOT_TAKEN:
                return  # a person has decided meanwhile
            try:
                delivery = _delivery(file, intake.take_in(self._book, names, file), self._book.filed.cut_word)
            except FileNotFoundError:
                return
            except UserError as error:
                delivery = _refusal(file, error, self._book.filed.cut_word)
            if known and delivery.outcome == "duplicate":
                delivery = replace(delivery, entry=known.entry)
            self._store([known if known and replace(known, time=delivery.time) == delivery else delivery])

    def assign(self, file: DeliveredFile, tool: str, cut: int | None, asking: Asking, *, replace: bool) -> Delivery:
        """Give a file to this tool and cut, whatever its name says and wherever it went before."""
        with self.lock:
            where, entry = Destination(self._book.tool_log(tool), cut), self.delivery(file.name).entry
            receipt = intake.assign(self._book, file, entry, where, asking, replace=replace)
            self._store([_delivery(file, receipt, self._book.filed.cut_word)])
            return self.known[file.name]

    def dismiss(self, names: Iterable[str]) -> None:
        """Stop asking about these files, until one changes. One that was taken in with a warning goes on counting."""
        with self.lock:
            troubled = [each for each in map(self.delivery, names) if each.outcome in _TROUBLES]
            outcomes: dict[bool, Outcome] = {True: "taken", False: "dismissed"}
            self._store(replace(each, outcome=outcomes[each.outcome == "incomplete"]) for each in troubled)

    def withdraw(self, name: str) -> None:
        """Take a file from its cut, and dismiss it."""
        with self.lock:
            known = self.delivery(name)
            if known.entry:
                intake.withdraw(self._book, DeliveredFile(Path(name), name, known.stamp), known.entry)
            elif known.outcome == "taken":
                word = self._book.filed.cut_word
                remedy = f"Withdraw the {word} on the tool's page."
                raise ClashError(Problem(name, f"its {word} is not noted with it", remedy))
            self._store([replace(known, outcome="dismissed", message="Withdrawn." if known.entry else known.message)])

    def delivery(self, name: str) -> Delivery:
        """What became of the file with this name. Raises NotFoundError if none has arrived."""
        if name not in self.known:
            raise NotFoundError(Problem("file", f"none named {shown(name)} has arrived in the watched folder"))
        return self.known[name]

    def _store(self, deliveries: Iterable[Delivery]) -> None:
        listed = list(deliveries)
        changed = [each for each in listed if each is not self.known.get(each.path)]
        if changed:
            with self._book.engine.begin() as connection:
                for each in changed:
                    row = asdict(each) | {"time": each.time.isoformat()}
                    connection.execute(insert(DELIVERIES).values(row).on_conflict_do_update(["path"], set_=row))
        for each in changed:
            self.known.pop(each.path, None)
            self.known[each.path] = each
        troubled = self._troubled | {each.path: each for each in listed}
        self._troubled = {name: each for name, each in troubled.items() if each.outcome in _TROUBLES}


def _delivery(file: DeliveredFile, receipt: Receipt, cut_word: str) -> Delivery:
    taken = receipt.taken
    message = f"{_SAID[taken.outcome]} {cut_word} {taken.cut} of {taken.tool}."
    outcome: Outcome = "duplicate" if taken.outcome == "duplicate" else "taken"
    if taken.warning:
        outcome, message = "incomplete", f"{message} {taken.warning} The whole file will replace it."
    return Delivery(file.name, file.stamp, now(), outcome, message, receipt.entry)


def _refusal(file: DeliveredFile, error: UserError, cut_word: str) -> Delivery:
    outcome: Outcome = "waiting" if isinstance(error, NotFoundError | ClashError) else "refused"
    causes = (str(problem).removeprefix(f"{file.name}: ").removeprefix(f"{cut_word}: ") for problem in error.problems)
    message = printable(" ".join(causes))
    return Delivery(file.name, file.stamp, now(), outcome, message[:1].upper() + message[1:])


def printable(text: str) -> str:
    """A name in another encoding has bytes that are no text."""
    return text.encode(errors="backslashreplace").decode()
