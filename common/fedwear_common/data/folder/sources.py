"""Finding the files that tables name, and giving each recording the channels and sample rate of its machine."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from fedwear_common.data.folder.merging import Merged
from fedwear_common.data.folder.site_file import Machine, SiteFile
from fedwear_common.data.names import did_you_mean
from fedwear_common.data.site import Channel, Source
from fedwear_common.data.units import factor
from fedwear_common.errors import Problem, UserError, capped

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:/|//")


class FileFinder:
    """Finds the files that a table names, also where it was written on Windows. Each folder is listed only once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._listings: dict[str, tuple[set[str], dict[str, str]]] = {}

    def find(self, written: str) -> Path:
        """The file that is meant, or the path as written where there is none.

        Backslashes, letter case and spaces are forgiven. Of a path on another PC, the longest end that exists counts.
        """
        text = written.strip('"').replace("\\", "/")
        parts = [part for part in text.split("/") if part not in ("", ".")]
        is_absolute = bool(_WINDOWS_ROOT.match(text)) or text.startswith("/")
        if is_absolute and not text.startswith("//") and os.path.isfile(text):  # noqa: PTH113 (never raises)
            return Path(text).absolute()
        ends = [parts[first:] for first in range(len(parts))] if is_absolute else [parts]
        found = next(filter(None, map(self._walk, ends)), None)
        return Path(found) if found else self._folder / text

    def _walk(self, parts: list[str]) -> str | None:
        path = str(self._folder)
        for part in parts:
            if path not in self._listings:
                names = sorted(os.listdir(path)) if os.path.isdir(path) and os.access(path, os.R_OK) else []  # noqa: PTH112, PTH208
                self._listings[path] = ({*names, ".."}, {_loosely(name): name for name in names})
            exact, loose = self._listings[path]
            name = part if part in exact else loose.get(_loosely(part))
            if name is None:
                return None
            path = f"{path}/{name}"
        return path


def _loosely(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


_RATE_OF_NOTHING_HZ = 1.0  # where no file can be read, no sample ever meets a rate


def site_channels(settings: SiteFile, place: Path, problems: list[Problem]) -> tuple[Channel, ...]:
    """Every machine's channels. One name means one thing, though each machine may have its own unit for it."""
    channels: dict[str, Channel] = {}
    for name, machine in {"": settings, **settings.machines}.items():
        for channel in settings.channels_of(machine):
            first = channels.setdefault(channel.name, channel)
            if first.kind != channel.kind or factor(first.unit, channel.unit) is None:
                cause = f"is {_described(channel)} here, but {_described(first)} above"
                remedy = "Give it the same kind and a unit that converts, or another name."
                problems.append(Problem(f"{place}, machines.{name}.channels.{channel.name}", cause, remedy))
    return tuple(channels.values())


def _described(channel: Channel) -> str:
    return f"{channel.kind} in {channel.unit or 'no unit'}"


def find_sources(
    cuts: Iterable[Merged], settings: SiteFile, finder: FileFinder, place: Path, problems: list[Problem]
) -> dict[Merged, Source]:
    """The source of each cut that has a recording. Files are opened only where site.toml gives no sample rate."""
    by_machine: dict[str | None, list[Merged]] = defaultdict(list)
    for cut in cuts:
        if "recording" in cut.values:
            name = cut.values.get("machine")
            by_machine[name if name in settings.machines else None].append(cut)
    sources = {}
    for name, group in by_machine.items():
        machine = settings.machines[name] if name else Machine()
        channels = settings.channels_of(machine)
        if not channels:
            problems += _without_channels(group, settings, place)
            continue
        paths = {text: finder.find(text) for text in {cut.values["recording"] for cut in group}}
        rate_hz = machine.sample_rate_hz or settings.sample_rate_hz
        if rate_hz:
            found = {text: Source(path, channels, rate_hz) for text, path in paths.items()}
        else:
            found = _as_files_say(paths, channels, place, problems)
        for cut in group:
            sources[cut] = found[cut.values["recording"]]
            if "start_s" in cut.values or "end_s" in cut.values:
                sources[cut] = replace(sources[cut], start_s=cut.values.get("start_s"), end_s=cut.values.get("end_s"))
    return sources


def _without_channels(cuts: list[Merged], settings: SiteFile, place: Path) -> list[Problem]:
    if not any(machine.channels for machine in settings.machines.values()):
        remedy = 'List them under [channels], like Fx = { kind = "force", unit = "N" }.'
        return [Problem(str(place), "names no channels, though cuts have recordings", remedy)]
    problems = []
    for name, cut in {cut.values.get("machine"): cut for cut in reversed(cuts)}.items():
        cause = f"site.toml has no channels for the machine {name!r}" if name else "the recording has no machine"
        remedy = f"{did_you_mean(name or '', settings.machines)}Name one of those under [machines]."
        problems.append(Problem(cut.place("machine"), cause, remedy))
    return capped(problems)


def _as_files_say(
    paths: dict[str, Path], channels: tuple[Channel, ...], place: Path, problems: list[Problem]
) -> dict[str, Source]:
    """Each file's own rate, and its units where site.toml has none. One that states no rate gets the most usual."""
    from fedwear_common.data.recordings import describe  # NumPy and the readers, which most sites do not need here

    rates_hz: dict[str, float | None] = {}
    own_channels = dict.fromkeys(paths, channels)
    for text in sorted(paths):
        try:
            layout, rates_hz[text] = describe(paths[text], channels)
        except UserError:
            continue  # it is reported when it is read
        own_channels[text] = layout.with_units(channels)
    stated = Counter(rate_hz for rate_hz in rates_hz.values() if rate_hz and 1 <= rate_hz <= 1e7)
    if rates_hz and not stated:
        cause = "gives no sample_rate_hz, and the recordings do not state theirs"
        problems.append(Problem(str(place), cause, "Add it above the first [section], like sample_rate_hz = 1000."))
    usual_hz = max(stated, key=stated.__getitem__, default=_RATE_OF_NOTHING_HZ)
    own_hz = {text: rate_hz for text, rate_hz in rates_hz.items() if rate_hz in stated}
    return {text: Source(path, own_channels[text], own_hz.get(text) or usual_hz) for text, path in paths.items()}


def with_stated_units(channels: tuple[Channel, ...], sources: Iterable[Source]) -> tuple[Channel, ...]:
    """The site's channels, with the unit of most recordings where site.toml gives none."""
    setups = Counter(source.channels for source in sources).most_common()
    units = {each.name: each.unit for setup, _ in reversed(setups) for each in setup if each.unit}
    return tuple(replace(each, unit=each.unit or units.get(each.name)) for each in channels)
