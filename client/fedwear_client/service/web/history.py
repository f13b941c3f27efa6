"""A tool's entries in words, so that every correction can be traced."""

from collections.abc import Iterator
from datetime import datetime

from fedwear_client.service.web.rendering import plain
from fedwear_client.store.entries import CutEntry, ToolEntry
from fedwear_client.store.tool_log import ToolLog

_LABELS = {
    "tool_type": "type {}",
    "diameter_mm": "diameter {} mm",
    "corner_radius_mm": "corner radius {} mm",
    "teeth": "{} teeth",
    "wear_limit_um": "limit {} µm",
    "prior_time_min": "{} min of earlier use",
    "cut_min": "{} min per cut",
    "cutting_time_min": "{} min in all",
    "duration_min": "{} min long",
    "machine": "machine {}",
    "end_reason": "retired: {}",
    "successor": "replaced by {}",
}
_CLEARED = {"wear_limit_um": "the site's limit", "prior_time_min": "earlier use unknown", "end_reason": "back in use"}


def history_of(tool_log: ToolLog, count: int) -> list[tuple[datetime, str]]:
    """The latest first."""
    return [(line.time, _told(line.entry)) for line in reversed(tool_log.lines[-count:])]


def _told(entry: ToolEntry | CutEntry) -> str:
    if isinstance(entry, CutEntry):
        return f"Cut {entry.cut}: {', '.join((*_of_cut(entry), *_facts(entry))) or 'added'}"
    return ", ".join((*_facts(entry), *(["for past cuts too"] if entry.retroactive else []))) or "started"


def _of_cut(entry: CutEntry) -> Iterator[str]:
    if "wear_um" in entry.model_fields_set:
        yield "reading withdrawn" if entry.wear_um is None else f"reading {entry.wear_um:g} µm"
    yield from (name for name in ("recording", "photo", "features") if getattr(entry, name))


def _facts(entry: ToolEntry | CutEntry) -> Iterator[str]:
    for name, label in _LABELS.items():
        if name in entry.model_fields_set and (value := getattr(entry, name)) is not None:
            yield label.format(plain(value))
        elif name in entry.model_fields_set & _CLEARED.keys():
            yield _CLEARED[name]
    yield from (f"{name} {plain(value)}" for name, value in entry.parameters.items())
