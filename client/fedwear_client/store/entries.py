"""What the service can be told. An entry changes only the fields that it sets, and is stored as it is."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import ClassVar

from sqlalchemy import Connection, insert, select

from fedwear_client.store.database import ENTRIES
from fedwear_common.data.folder.site_file import Machine, SiteFile
from fedwear_common.data.site import Channel, Source, WearType
from fedwear_common.settings import Settings


class StoredRecording(Settings):
    """A recording among the service's files.

    `origin` tells one delivery from another; rate and units are those that the file itself states.
    """

    file: str
    origin: str
    sample_rate_hz: float | None = None
    units: tuple[str | None, ...] = ()


class ToolEntry(Settings):
    """Something said about a tool.

    `parameters` and `machine` hold for the cuts to come and those that lack them; if `retroactive`, for all.
    """

    KIND: ClassVar[str] = "tool"

    tool: str
    tool_type: str | None = None
    diameter_mm: float | None = None
    corner_radius_mm: float | None = None
    teeth: int | None = None
    wear_limit_um: float | None = None
    prior_time_min: float | None = None
    end_reason: str | None = None
    successor: str | None = None
    cut_min: float | None = None
    machine: str | None = None
    parameters: dict[str, float | str] = {}  # noqa: RUF012
    retroactive: bool = False


class CutEntry(Settings):
    """Something said about one cut of a tool.

    `guessed_min` is how long the site's other cuts took, for want of anything better.
    """

    KIND: ClassVar[str] = "cut"

    tool: str
    cut: int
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


Entry = ToolEntry | CutEntry
_KINDS: dict[str, type[Entry]] = {kind.KIND: kind for kind in (ToolEntry, CutEntry)}


@dataclass(frozen=True, slots=True)
class DatedEntry:
    """A line of the logbook: an entry, and when it was made."""

    time: datetime
    entry: Entry


def read_lines(connection: Connection) -> list[DatedEntry]:
    """The whole logbook, oldest first."""
    rows = connection.execute(select(ENTRIES).order_by(ENTRIES.c.number)).all()
    return [
        DatedEntry(datetime.fromisoformat(row.time), _KINDS[row.kind].model_validate_json(row.body)) for row in rows
    ]


def write_lines(connection: Connection, lines: Iterable[DatedEntry]) -> None:
    """Add lines to the logbook, within the connection's transaction."""
    rows = [
        {"time": line.time.isoformat(), "kind": line.entry.KIND, "body": line.entry.model_dump_json(exclude_unset=True)}
        for line in lines
    ]
    connection.execute(insert(ENTRIES), rows)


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
