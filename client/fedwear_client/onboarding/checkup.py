"""What was read from a site folder and everything that is wrong with it, as values and in words."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fedwear_client.machining.programs import program_faults
from fedwear_common.data.ends import End, end_meant_by
from fedwear_common.data.folder.entries import Origin
from fedwear_common.data.folder.fields import STANDARD_NAMES
from fedwear_common.data.folder.lives import falls_back
from fedwear_common.data.folder.loading import Findings, read_folder
from fedwear_common.data.folder.site_file import SITE_FILE
from fedwear_common.data.layout import ConflictError, notes_of
from fedwear_common.data.names import counted, did_you_mean, listing, name_key
from fedwear_common.data.recordings import verified_layout
from fedwear_common.data.site import Cut, Site, Source, Tool
from fedwear_common.data.units import factor
from fedwear_common.errors import Problem, UserError, capped
from fedwear_common.progress import Progress, reporting, silent
from fedwear_common.signals.crops import inspect_photos
from fedwear_common.signals.inspection import inspect


@dataclass(frozen=True)
class Checkup:
    """What is wrong with a site folder.

    `mistakes` stop training. `faults` are in the cuts' files, and are worked around. `notes` may be fine.
    """

    findings: Findings
    mistakes: tuple[Problem, ...]
    faults: tuple[Problem, ...]
    notes: tuple[Problem, ...]


def check_folder(folder: Path, *, progress: Progress = silent) -> Checkup:
    """Read a site folder, and look into every recording, photo and NC program."""
    findings = read_folder(folder)
    conflicts, units, remarks = _open_recordings(findings.site, progress)
    mistakes = [*findings.mistakes, *capped(problem for problems in conflicts.values() for problem in problems)]
    faults = [*inspect(_without(findings.site, set(conflicts)), progress=progress)]
    faults += [
        *inspect_photos(findings.site, progress=progress),
        *dict.fromkeys(program_faults(findings.site, progress)),
    ]
    notes = [*findings.notes, *_misspelt_columns(findings), *capped(_oddities(findings.site))]
    notes += [*_unknown_reasons(findings.site, folder), *capped(_fallen_wear(findings.site))]
    notes += capped(remarks)
    for channel, files in units.items():
        stated = " and ".join(f"in {unit} in {path.name}" for unit, path in files.items())
        problem = Problem(str(folder / SITE_FILE), f"channel {channel} has no unit, but is {stated}", "Give its unit.")
        if all(factor(unit, min(files)) == 1 for unit in files):
            notes.append(problem)
        else:
            mistakes.append(problem)
    return Checkup(findings, tuple(mistakes), tuple(faults), tuple(notes))


def _open_recordings(
    site: Site, progress: Progress
) -> tuple[dict[Path, tuple[Problem, ...]], dict[str, dict[str, Path]], list[Problem]]:
    """The files that contradict site.toml, the units that files state, and the readers' notes.

    The units are those of channels that have none, each with a file that states it.
    """
    sources = {replace(cut.recording, start_s=None, end_s=None): None for _, cut in site.cuts() if cut.recording}
    conflicts, layouts = {}, []
    units: dict[str, dict[str, Path]] = defaultdict(dict)
    for source in reporting(list(sources), "Opening recordings", progress):
        try:
            layout = verified_layout(source)
        except ConflictError as conflict:
            conflicts[source.path] = conflict.problems
            continue
        except UserError:
            continue  # a fault, which the inspection names
        layouts.append(layout)
        for channel, in_file in zip(source.channels, layout.with_units(source.channels), strict=True):
            if in_file.unit and not channel.unit:
                units[channel.name].setdefault(in_file.unit, source.path)
    return conflicts, units, notes_of(layouts)


def _without(site: Site, paths: set[Path]) -> Site:
    return site.with_tools(
        replace(tool, cuts=tuple(cut for cut in tool.cuts if not cut.recording or cut.recording.path not in paths))
        for tool in site.tools
    )


def _misspelt_columns(findings: Findings) -> Iterator[Problem]:
    for origin in findings.tables:
        for heading in origin.unused():
            guess = did_you_mean(heading.name, STANDARD_NAMES - origin.headings.keys())
            if guess:
                place = origin.table.sheet.place(origin.table.header_row, heading.index)
                yield Problem(place, f"the column {heading.name!r} is not used", guess.strip())


def _oddities(site: Site) -> Iterator[Problem]:
    users: dict[Source, list[str]] = defaultdict(list)
    for tool, cut in site.cuts():
        if cut.recording:
            users[cut.recording].append(f"cut {cut.number} of tool {tool.name!r}")
    for source, cuts in users.items():
        if len(cuts) > 1:
            cause = f"is the recording of both {cuts[0]} and {cuts[1]}"
            yield Problem(str(source.path), cause, "If it holds several cuts, give start_s and end_s.")
    for tool in site.tools:
        wear_um = tool.cuts[0].wear_um
        if tool.prior_time_min == 0 and tool.cuts[0].number <= 1 and wear_um and wear_um > 0.6 * site.limit_um(tool):
            cause = f"is taken as new, but has {wear_um:g} µm of wear after its first cut"
            yield Problem(f"tool {tool.name!r}", cause, "If it had cut before, give its prior_time_min in tools.csv.")


def _unknown_reasons(site: Site, folder: Path) -> Iterator[Problem]:
    reasons = {tool.end_reason for tool in site.tools if tool.end_reason}
    unknown = sorted(reason for reason in reasons if end_meant_by(reason, site.end_reasons) is None)
    if unknown:
        cause = f"these reasons for a change are not understood, and count as early: {listing(map(repr, unknown))}"
        remedy = f'Add them under [end_reasons], like "{unknown[0]}" = "worn". The others are "broken" and "early".'
        yield Problem(str(folder / SITE_FILE), cause, remedy)


def _fallen_wear(site: Site) -> Iterator[Problem]:
    for tool in site.tools:
        measured = [(cut.number, cut.flank_um) for cut in tool.cuts if cut.flank_um is not None]
        wear_um = [each for _, each in measured]
        for index, (number, reading_um) in enumerate(measured):
            if falls_back(wear_um[:index], reading_um, next(iter(wear_um[index + 1 : index + 2]), None)):
                cause = f"its wear falls back from {wear_um[index - 1]:g} to {reading_um:g} µm at cut {number}"
                remedy = "If that was a fresh tool, give it its own name, or set reused = true for the wear log."
                yield Problem(f"tool {tool.name!r}", cause, remedy)
                break


_MOST_TOOLS = 40
_END_WORDS: dict[End, str] = {"worn": "worn", "early": "changed early", "broken": "broken"}
_TOOL_COLUMNS = ("tool", "type", "cuts", "recordings", "readings", "last reading", "when first seen")


def has_only_lives(site: Site) -> bool:
    """Whether all that is known of each tool is how long it lasted and why it left, as in a log of changes."""
    return all(len(tool.cuts) == 1 and tool.end_reason and not tool.cuts[0].recording for tool in site.tools)


def headline(site: Site) -> str:
    """A site's name, and how many tools, cuts, readings, recordings and photos it has."""
    name = f"{site.name} (simulated)" if site.simulated else site.name
    if site.tools and has_only_lives(site):
        machines = {tool.machine for tool in site.tools if tool.machine}
        where = f" on {counted(len(machines), 'machine')}" if machines else ""
        return f"{name}: {len(site.tools):,} {'life' if len(site.tools) == 1 else 'lives'}{where}: {_ends(site)}"
    cuts = [cut for _, cut in site.cuts()]
    counts = {"tool": len(site.tools), "cut": len(cuts), "reading": sum(tool.readings for tool in site.tools)}
    counts["recording"] = sum(cut.recording is not None for cut in cuts)
    counts["photo"] = sum(cut.photo is not None for cut in cuts)
    return f"{name}: {', '.join(counted(count, noun) for noun, count in counts.items() if count or noun != 'photo')}"


def _ends(site: Site) -> str:
    ends = Counter(site.end_of(tool) for tool in site.tools)
    return ", ".join(f"{ends[end]:,} {words}" for end, words in _END_WORDS.items() if ends[end])


def _reasons(site: Site) -> str:
    """The shop's own words for each end."""
    words: dict[str, dict[str, None]] = defaultdict(dict)
    for tool in site.tools:
        if tool.end_reason and (end := site.end_of(tool)):
            words[_END_WORDS[end]][repr(tool.end_reason)] = None
    return "; ".join(f"{end}: {listing(own, 6)}" for end, own in words.items())


def facts(site: Site) -> Iterator[tuple[str, str]]:
    """A title and a line for each thing that a model will take from the site."""
    cuts = [cut for _, cut in site.cuts()]
    timed = sum(cut.cutting_time_min is not None for cut in cuts)
    machines = Counter(name for tool in site.tools for name in dict.fromkeys(cut.machine for cut in tool.cuts) if name)
    new = [tool.name for tool in site.tools if tool.prior_time_min == 0]
    used = [f"{tool.name} ({_start(tool)})" for tool in site.tools if tool.prior_time_min != 0]
    lines = [
        ("Wear limit", f"{site.wear_limit_um:g} µm"),
        ("Readings", _span([cut.wear_um for cut in cuts if cut.wear_um is not None], " µm")),
        ("Cutting time", f"given for {timed:,} of {counted(len(cuts), 'cut')}" if timed else "not given"),
        ("Age", "counted in parts" if site.cut_unit == "parts" else ""),
        ("Ended", _ends(site)),
        ("Reasons", _reasons(site)),
        ("Cut numbers", "run on from tool to tool" if site.numbering == "running" else ""),
        ("Sample rate", _span([cut.recording.sample_rate_hz for cut in cuts if cut.recording], " Hz")),
        ("Channels", ", ".join(f"{each.name} ({each.kind}, {each.unit or 'no unit'})" for each in site.channels)),
        ("Machines", listing(f"{name} ({counted(count, 'tool')})" for name, count in machines.items())),
        *(("Parameter", _parameter(name, cuts)) for name in site.parameters),
        ("Features", listing(site.features)),
        ("Taken as new", listing(new, _MOST_TOOLS) or "none"),
        ("Already used", listing(used, _MOST_TOOLS)),
    ]
    of_cuts = ("Wear limit", "Cutting time", "Ended", "Taken as new") if has_only_lives(site) else ()
    return ((title, line) for title, line in lines if line and title not in of_cuts)


def _parameter(name: str, cuts: Sequence[Cut]) -> str:
    values = [cut.parameters[name] for cut in cuts if name in cut.parameters]
    parts = [_span([each for each in values if not isinstance(each, str)]) or listing(sorted(set(map(str, values))))]
    if len(values) < len(cuts):
        parts.append(f"empty in {counted(len(cuts) - len(values), 'cut')}")
    return f"{name}: {'; '.join(filter(None, parts))}"


def table_facts(origins: Iterable[Origin]) -> Iterator[tuple[str, str]]:
    """A title and a line for each table that was read, its renamed columns, and those that are not used."""
    for origin in origins:
        yield "Table", f"{origin.table.sheet.place()}: {counted(len(origin.table.rows), 'row')}"
        for name, headings in origin.headings.items():
            titles = [f"{each.name} [{each.unit}]" if each.unit else each.name for each in headings]
            if titles and name_key("".join(titles)) != name_key(name):
                yield "", f"{name} from {listing(map(repr, titles), 4)}"
        if origin.unused():
            yield "", f"not inputs: {listing((each.name for each in origin.unused()), 6)}"


def tool_rows(site: Site) -> list[tuple[str, ...]]:
    """A table of the first tools, below its header."""
    if has_only_lives(site):
        return _slot_rows(site)
    rows: list[tuple[str, ...]] = [_TOOL_COLUMNS]
    for tool in site.tools[:_MOST_TOOLS]:
        readings = [cut.wear_um for cut in tool.cuts if cut.wear_um is not None]
        counts = (len(tool.cuts), sum(cut.recording is not None for cut in tool.cuts), len(readings))
        last = f"{readings[-1]:.0f} µm" if readings else "-"
        rows.append((tool.name, tool.tool_type or "-", *map(str, counts), last, _start(tool)))
    if len(site.tools) > _MOST_TOOLS:
        rows.append((f"{len(site.tools) - _MOST_TOOLS:,} more", *[""] * (len(rows[0]) - 1)))
    return rows


def _slot_rows(site: Site) -> list[tuple[str, ...]]:
    slots: dict[str, list[Tool]] = defaultdict(list)
    for tool in site.tools:
        slots[tool.name.partition(" #")[0]].append(tool)
    rows: list[tuple[str, ...]] = [("tool", "lives", "lasted", *_END_WORDS.values())]
    for name, tools in list(slots.items())[:_MOST_TOOLS]:
        cuts = [tool.cuts[0] for tool in tools]
        minutes = _span([cut.cutting_time_min for cut in cuts if cut.cutting_time_min is not None], " min")
        count = _span([cut.number for cut in cuts], f" {site.cut_unit}") if any(cut.number != 1 for cut in cuts) else ""
        ends = Counter(map(site.end_of, tools))
        rows.append((name, str(len(tools)), count or minutes, *(str(ends[end]) for end in _END_WORDS)))
    if len(slots) > _MOST_TOOLS:
        rows.append((f"{len(slots) - _MOST_TOOLS:,} more", *[""] * (len(rows[0]) - 1)))
    return rows


def site_account(findings: Findings) -> str:
    """What was read of a site: its headline, its facts and its tools."""
    site = findings.site
    known = aligned([*table_facts(findings.tables), *facts(site)])
    return f"{headline(site)}\n\n{known}\n\n{aligned(tool_rows(site))}" if site.tools else headline(site)


def account(checkup: Checkup, folder: Path) -> str:
    """The report of `fedwear check`, but for the mistakes."""
    parts = [site_account(checkup.findings)]
    if checkup.faults:
        files = counted(len({each.place for each in checkup.faults}), "file")
        parts.append(f"Faults in {files}, which are worked around:\n{_grouped(checkup.faults, folder)}")
    if checkup.notes:
        parts.append("Worth a look:\n" + "\n".join(f"  {note}" for note in checkup.notes))
    return "\n\n".join(parts)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Rows as indented lines with their columns aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _grouped(faults: Iterable[Problem], folder: Path) -> str:
    """Each fault once, followed by the files that have it."""
    places: dict[tuple[str, str], list[str]] = defaultdict(list)
    for fault in faults:
        places[fault.cause, fault.remedy].append(fault.place.removeprefix(f"{folder.absolute()}{os.sep}"))
    lines = []
    for (cause, remedy), files in sorted(places.items(), key=lambda each: len(each[1])):
        if len(files) == 1:
            lines.append(f"  {Problem(files[0], cause, remedy)}")
        else:
            lines.append(f"  {Problem(counted(len(files), 'file'), cause, remedy)}")
            lines += [f"    {', '.join(files[first : first + 3])}" for first in range(0, len(files), 3)]
    return "\n".join(lines)


def _start(tool: Tool) -> str:
    if tool.prior_time_min is None:
        return "used, time unknown"
    return f"used for {tool.prior_time_min:g} min" if tool.prior_time_min else "new"


def _span(values: Sequence[float], unit: str = "") -> str:
    """`3 to 5 µm`, or `3 µm` where all are equal, or nothing where there are none."""
    if not values:
        return ""
    return " to ".join(f"{end:g}" for end in sorted({min(values), max(values)})) + unit
