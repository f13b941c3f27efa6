"""What the service can be told. An entry changes only the fields that it sets, and is stored as it is."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from sqlalchemy import Connection, insert, select

from fedwear_client.store.database import ENTRIES, now
from fedwear_common.data.site import WearType
from fedwear_common.settings import Settings


class StoredRecording(Settings):
    """`origin` tells one delivery from another; rate and units are those that the file itself states."""

    file: str
    origin: str
    sample_rate_hz: float | None = None
    units: tuple[str | None, ...] = ()


class ToolEntry(Settings):
    """`parameters` and `machine` hold for the cuts to come and those that lack them; if `retroactive`, for all."""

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
    """`guessed_min` is how long the site's other cuts took, for want of anything better."""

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
    time: datetime
    entry: Entry


def read_lines(connection: Connection) -> list[DatedEntry]:
    rows = connection.execute(select(ENTRIES).order_by(ENTRIES.c.number)).all()
    return [
        DatedEntry(datetime.fromisoformat(row.time), _KINDS[row.kind].model_validate_json(row.body)) for row in rows
    ]


def write_lines(connection: Connection, lines: Iterable[DatedEntry]) -> None:
    rows = [
        {"time": line.time.isoformat(), "kind": line.entry.KIND, "body": line.entry.model_dump_json(exclude_unset=True)}
        for line in lines
    ]
    connection.execute(insert(ENTRIES), rows)


def stamped(entries: Iterable[Entry]) -> list[DatedEntry]:
    time = now()
    return [DatedEntry(time, entry) for entry in entries]
