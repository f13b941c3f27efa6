"""Giving each recording the channels and sample rate of the machine that made it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from fedwear_common.data.folder.entries import capped
from fedwear_common.data.folder.merging import Merged
from fedwear_common.data.folder.paths import FileFinder
from fedwear_common.data.folder.site_file import Machine, SiteFile
from fedwear_common.data.names import did_you_mean
from fedwear_common.data.site import Channel, Source
from fedwear_common.data.units import factor
from fedwear_common.errors import Problem, UserError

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
    """Opens recordings only where site.toml gives no sample rate."""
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
        if rate_hz := machine.sample_rate_hz or settings.sample_rate_hz:
            found = {text: Source(path, channels, rate_hz) for text, path in paths.items()}
        else:
            found = _as_files_say(paths, channels, place, problems)
        for cut in group:
            source, start_s, end_s = found[cut.values["recording"]], cut.values.get("start_s"), cut.values.get("end_s")
            sources[cut] = (
                source if start_s is None and end_s is None else replace(source, start_s=start_s, end_s=end_s)
            )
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
    from fedwear_common.data.layout import describe  # NumPy and the readers, which most sites do not need here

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
    usual_hz = stated.most_common(1)[0][0] if stated else _RATE_OF_NOTHING_HZ
    own_hz = {text: rate_hz for text, rate_hz in rates_hz.items() if rate_hz in stated}
    return {text: Source(path, own_channels[text], own_hz.get(text) or usual_hz) for text, path in paths.items()}


def with_stated_units(channels: tuple[Channel, ...], sources: Iterable[Source]) -> tuple[Channel, ...]:
    """Where site.toml gives a channel no unit, the site's is that of most recordings."""
    setups = Counter(source.channels for source in sources).most_common()
    units = {each.name: each.unit for setup, _ in reversed(setups) for each in setup if each.unit}
    return tuple(replace(each, unit=each.unit or units.get(each.name)) for each in channels)
