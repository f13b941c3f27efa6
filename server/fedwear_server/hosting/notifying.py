"""Telling the coordinator's people of a failed run, a lost site or a full disk: once, until the message is taken."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

from pydantic import AwareDatetime

from fedwear_common.deployment.messages import MOST_RECIPIENTS, check_address, send_message, service_of
from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import Document, Settings
from fedwear_common.storage import disk_problems, write_atomically
from fedwear_server.hosting.administration import BY_HAND, presence
from fedwear_server.hosting.folder import Coordinator
from fedwear_server.runs import Run

LOST_AFTER = timedelta(minutes=15)
"""Longer than a site takes to restart."""
FIRST_RETRY, LONGEST_RETRY, GIVE_UP = timedelta(seconds=5), timedelta(minutes=15), timedelta(days=1)

_Stored = TypeVar("_Stored", bound=Document)


class _Addresses(Document):
    KIND = "a list of recipients"
    REMEDY = "Delete it, and add them again with `fedwear server notify`."

    addresses: tuple[str, ...] = ()


class _Letter(Settings):
    address: str
    title: str
    text: str
    written: AwareDatetime
    due: AwareDatetime


class _Watched(Document):
    KIND = "a record of notifications"
    REMEDY = "Delete it; at worst a message comes twice."
    MOST_BYTES = 2**27

    offline_since: dict[str, AwareDatetime | None] = {}  # noqa: RUF012
    """For each site that has ever been online."""
    told: frozenset[str] = frozenset()
    outbox: tuple[_Letter, ...] = ()


def recipients_of(coordinator: Coordinator) -> list[str]:
    """The kind of each recipient's address. The address itself often holds a token, and is never shown."""
    return [service_of(address) for address in _addresses(coordinator)]


def add_recipient(coordinator: Coordinator, address: str) -> None:
    """Send a test message, and keep the address if that is accepted."""
    check_address(address)
    addresses = tuple(dict.fromkeys([*_addresses(coordinator), address.strip()]))
    if len(addresses) > MOST_RECIPIENTS:
        raise UserError(Problem("address", f"there are already {MOST_RECIPIENTS}", "Remove one with --remove."))
    title = f"{coordinator.invitation().federation}: a test"
    if not send_message(address, title, "You will be told here of a failed run, a lost site or a full disk."):
        raise UserError(Problem("address", "it did not accept a test message", "Check it, and the way there."))
    _keep(coordinator.recipients_file, _Addresses(addresses=addresses))


def remove_recipient(coordinator: Coordinator, number: int) -> None:
    """Forget a recipient, by its place in the list from 1."""
    addresses = list(_addresses(coordinator))
    if not 1 <= number <= len(addresses):
        raise UserError(Problem(f"recipient {number}", "there is none", "`fedwear server notify` lists them."))
    del addresses[number - 1]
    _keep(coordinator.recipients_file, _Addresses(addresses=tuple(addresses)))


def absences(coordinator: Coordinator) -> dict[str, datetime]:
    """Since when each site that has left is offline."""
    watched = _stored(_Watched, coordinator.watch_file)
    return {name: since for name, since in watched.offline_since.items() if since}


class Lookout:
    """Notices what begins to hold, and sends its messages. It works from memory, so a full disk does not silence it."""

    def __init__(self, coordinator: Coordinator, runs: Callable[[], Sequence[Run]], started: datetime) -> None:
        self._coordinator, self._runs, self._started = coordinator, runs, started
        self._saved = self._watched = _stored(_Watched, coordinator.watch_file)

    def tend(self, now: datetime) -> None:
        """Look once, and send what is due."""
        offline_since = self._offline_since(now)
        troubles = (*_lost(offline_since, now), *self._failed(), *self._full_disk())
        holding = {key: (title, text) for key, title, text in troubles}
        is_settling = now - self._started < LOST_AFTER  # after a start, the sites are still connecting
        told = {key for key in holding if key in self._watched.told or not (is_settling and key.startswith("lost "))}
        addresses, outbox = _addresses(self._coordinator), list(self._watched.outbox)
        for key in sorted(told - self._watched.told):
            title, text = holding[key]
            title = f"{self._coordinator.invitation().federation}: {title}"
            outbox += [_Letter(address=each, title=title, text=text, written=now, due=now) for each in addresses]
        unsent = (_try(letter, now) for letter in outbox if letter.address in addresses)
        self._watched = _Watched(offline_since=offline_since, told=frozenset(told), outbox=tuple(filter(None, unsent)))
        if self._watched != self._saved:
            _keep(self._coordinator.watch_file, self._watched)
            self._saved = self._watched

    def _offline_since(self, now: datetime) -> dict[str, datetime | None]:
        seen, known = presence(self._coordinator), self._watched.offline_since
        online = seen.online if seen else ()
        names = (name for name in self._coordinator.roster().names if name in online or name in known)
        return {name: None if name in online else known[name] or now for name in names}

    def _full_disk(self) -> Iterator[tuple[str, str, str]]:
        """A run neither fails nor goes on then, so nothing else would be reported."""
        for problem in disk_problems(self._coordinator.folder):
            yield "full disk", "the coordinator's disk is full", str(problem)

    def _failed(self) -> Iterator[tuple[str, str, str]]:
        """The last run that came to an end, if it failed. Runs that fail one after another for one cause count once."""
        for run in reversed(self._runs()):
            status = run.status()
            if status.phase == "finished":
                return
            if status.phase == "failed" and run.cancelled() != BY_HAND:
                text = "\n".join(map(str, status.problems))
                yield f"failed {text.replace(run.id, '')}", f"run {run.id} failed", text
                return


def _lost(offline_since: dict[str, datetime | None], now: datetime) -> Iterator[tuple[str, str, str]]:
    for name, since in offline_since.items():
        if since and now - since >= LOST_AFTER:
            text = (
                f"It has been offline since {since.astimezone():%Y-%m-%d %H:%M}. `fedwear site status` there says why."
            )
            yield f"lost {name}", f"site {name} is lost", text


def _try(letter: _Letter, now: datetime) -> _Letter | None:
    """Send a letter if it is due, and return it if it has to be tried again. The pause doubles each time."""
    if now < letter.due:
        return letter
    waited = now - letter.written
    if send_message(letter.address, letter.title, letter.text) or waited > GIVE_UP:
        return None
    return letter.model_copy(update={"due": now + min(max(waited, FIRST_RETRY), LONGEST_RETRY)})


def _addresses(coordinator: Coordinator) -> tuple[str, ...]:
    return _stored(_Addresses, coordinator.recipients_file).addresses


def _stored(kind: type[_Stored], path: Path) -> _Stored:
    return kind.load(path) if path.exists() else kind()


def _keep(path: Path, document: Document) -> None:
    write_atomically(path, document.model_dump_json(indent=2).encode(), private=True)
