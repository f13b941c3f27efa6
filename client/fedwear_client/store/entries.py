"""What the service can be told. An entry changes only the fields that it sets, and is stored as it is."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import ClassVar, get_args

from sqlalchemy import Connection, insert, select

from fedwear_client.store.database import ENTRIES
from fedwear_common.data.folder.site_file import Machine, SiteFile
from fedwear_common.data.site import Channel, Source, WearType
from fedwear_common.settings import Settings


class StoredRecording(Settings):
    """A recording among the service's files.

    `origin` tells one delivery from another; rate and units are those that the file itself states. `flaw` says why it
    seems to be only a part of the recording.
    """

    file: str
    origin: str
    sample_rate_hz: float | None = None
    units: tuple[str | None, ...] = ()
    length_s: float | None = None
    flaw: str | None = None

    @property
    def delivered_as(self) -> str:
        """The file's name, without the size and time that the watched folder adds to it in `origin`."""
        return re.sub(r" [0-9]+ -?[0-9]+$", "", self.origin)


class ToolEntry(Settings):
    """Something said about a tool. In every entry, `tool` and `successor` are first names, whatever the `name` now.

    `parameters` and `machine` hold for the cuts to come and those that lack them; if `retroactive`, for all.
    `inherited` is the setup that a new tool takes over, as it stood when the entry was made. `key` is as for a cut.
    """

    KIND: ClassVar[str] = "tool"

    tool: str
    name: str | None = None
    key: str | None = None
    is_start: bool = False
    inherited: "ToolEntry | None" = None
    tool_type: str | None = None
    diameter_mm: float | None = None
    corner_radius_mm: float | None = None
    teeth: int | None = None
    wear_limit_um: float | None = None
    prior_time_min: float | None = None
    missed_min: float = 0.0
    end_reason: str | None = None
    successor: str | None = None
    cut_min: float | None = None
    machine: str | None = None
    tool_number: int | None = None
    is_spare: bool = False
    insert_edges: int | None = None
    insert_edge: int | None = None
    parameters: dict[str, float | str | None] = {}  # noqa: RUF012
    retroactive: bool = False


class CutEntry(Settings):
    """Something said about one cut of a tool.

    `guessed_min` is how long the site's other cuts took, for want of anything better. `is_counted` says that nobody
    stated the cut's number: it was the tool's next. A source gives a `key`, so that its cut is entered only once.
    `is_confirmed` says that the reading was questioned, and that a person stood by it.
    """

    KIND: ClassVar[str] = "cut"

    tool: str
    cut: int
    is_counted: bool = False
    key: str | None = None
    cutting_time_min: float | None = None
    duration_min: float | None = None
    guessed_min: float | None = None
    machine: str | None = None
    parameters: dict[str, float | str] = {}  # noqa: RUF012
    features: dict[str, float] = {}  # noqa: RUF012
    recording: StoredRecording | None = None
    photo: str | None = None
    wear_um: float | None = None
    edges_um: tuple[float, ...] = ()
    wear_type: WearType | None = None
    is_confirmed: bool = False

    def model_post_init(self, _: object, /) -> None:
        """Entries that set the same fields share that set, which would be a quarter of an entered cut's memory."""
        object.__setattr__(self, "__pydantic_fields_set__", _shared_set(frozenset(self.model_fields_set)))

    @property
    def is_detachment(self) -> bool:
        """Whether it takes a file away from the cut."""
        return any(name in self.model_fields_set and getattr(self, name) is None for name in ("recording", "photo"))


@cache
def _shared_set(names: frozenset[str]) -> set[str]:
    return set(names)


class WithdrawalEntry(Settings):
    """Takes back all that was said so far about a cut, or without one about the whole tool, the site folder's too."""

    KIND: ClassVar[str] = "withdrawal"

    tool: str
    cut: int | None = None


class MoveEntry(Settings):
    """What was said so far about a cut was meant for `to_cut` of the tool `to`, whose totals are `later_min` higher.

    Without a `cut`, it moves what was said about the tool itself after the entry `since`.
    """

    KIND: ClassVar[str] = "move"

    tool: str
    to: str
    cut: int | None = None
    to_cut: int | None = None
    later_min: float = 0.0
    since: int = 0


class UndoEntry(Settings):
    """The entry with the number `undoes` was never made. An undo has such a line for each tool of that entry."""

    KIND: ClassVar[str] = "undo"

    tool: str
    undoes: int


Entry = ToolEntry | CutEntry | WithdrawalEntry | MoveEntry | UndoEntry
KINDS: dict[str, type[Entry]] = {kind.KIND: kind for kind in get_args(Entry)}


@dataclass(frozen=True, slots=True)
class DatedEntry:
    """A line of the logbook. Lines that were told together have the same `number` and `time`."""

    number: int
    time: datetime
    entry: Entry


def read_lines(connection: Connection) -> list[DatedEntry]:
    """The whole logbook, oldest first."""
    columns = ENTRIES.c
    rows = connection.execute(select(columns.entry, columns.time, columns.kind, columns.body).order_by(columns.number))
    return [
        DatedEntry(number, datetime.fromisoformat(time), KINDS[kind].model_validate_json(body))
        for number, time, kind, body in rows
    ]


def write_lines(connection: Connection, lines: Iterable[DatedEntry]) -> None:
    """Add lines to the logbook, within the connection's transaction."""
    rows = [
        {
            "entry": line.number,
            "time": line.time.isoformat(),
            "kind": line.entry.KIND,
            "body": line.entry.model_dump_json(exclude_unset=True),
        }
        for line in lines
    ]
    connection.execute(insert(ENTRIES), rows)


@lru_cache(maxsize=2**14)
def id_of(name: str) -> str:
    """Safe in any address, whatever the name. Letter case makes no other tool, as in the site's tables."""
    return hashlib.sha256(name.casefold().encode(errors="replace")).hexdigest()[:12]


@dataclass(frozen=True)
class Sensors:
    """What site.toml says that each machine records.

    site.toml is applied each time that the site is loaded, so correcting it also corrects earlier recordings.
    """

    settings: SiteFile
    files: Path

    def channels(self, machine: str | None) -> tuple[Channel, ...]:
        """The machine's channels, or else the site's."""
        return self.settings.channels_of(self._machine(machine))

    def rate_hz(self, machine: str | None) -> float | None:
        """The machine's sample rate, or else the site's."""
        return self._machine(machine).sample_rate_hz or self.settings.sample_rate_hz

    def source(self, stored: StoredRecording, machine: str | None) -> Source | None:
        """How to read a stored recording; None if its channels or its sample rate are unknown."""
        channels, rate_hz = self.channels(machine), self.rate_hz(machine) or stored.sample_rate_hz
        if len(stored.units) == len(channels):
            channels = tuple(replace(c, unit=c.unit or unit) for c, unit in zip(channels, stored.units, strict=True))
        return Source(self.files / stored.file, channels, rate_hz) if channels and rate_hz else None

    def _machine(self, name: str | None) -> Machine:
        return self.settings.machines.get(name or "") or Machine()
