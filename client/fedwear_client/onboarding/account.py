"""What was read from a site folder, and what is wrong with it, in words."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fedwear_client.onboarding.checkup import Checkup
from fedwear_common.data.folder.entries import Origin
from fedwear_common.data.folder.loading import Findings
from fedwear_common.data.names import listing, name_key
from fedwear_common.data.site import Site, Tool
from fedwear_common.errors import Problem

_MOST_TOOLS = 40


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def headline(site: Site) -> str:
    cuts = [cut for _, cut in site.cuts()]
    counts = [counted(len(site.tools), "tool"), counted(len(cuts), "cut")]
    counts.append(counted(sum(tool.readings for tool in site.tools), "reading"))
    counts.append(counted(sum(cut.recording is not None for cut in cuts), "recording"))
    if photos := sum(cut.photo is not None for cut in cuts):
        counts.append(counted(photos, "photo"))
    return f"{site.name}{' (simulated)' if site.simulated else ''}: {', '.join(counts)}"


def facts(site: Site) -> Iterator[tuple[str, str]]:
    """A title and a line for each thing that a model will take from the site."""
    cuts = [cut for _, cut in site.cuts()]
    yield "Wear limit", f"{site.wear_limit_um:g} µm"
    if readings := [cut.wear_um for cut in cuts if cut.wear_um is not None]:
        yield "Readings", f"{_span(readings)} µm"
    timed = sum(cut.cutting_time_min is not None for cut in cuts)
    yield "Cutting time", f"given for {timed:,} of {counted(len(cuts), 'cut')}" if timed else "not given"
    if rates_hz := [cut.recording.sample_rate_hz for cut in cuts if cut.recording]:
        yield "Sample rate", f"{_span(rates_hz)} Hz"
    if site.channels:
        yield "Channels", ", ".join(f"{each.name} ({each.kind}, {each.unit or 'no unit'})" for each in site.channels)
    if machines := Counter(cut.machine for cut in cuts if cut.machine):
        yield "Machines", listing(f"{name} ({counted(count, 'cut')})" for name, count in machines.items())
    for name in site.parameters:
        values = [cut.parameters[name] for cut in cuts if name in cut.parameters]
        numbers = [each for each in values if not isinstance(each, str)]
        text = _span(numbers) if numbers else listing(sorted({str(each) for each in values}))
        gaps = f"empty in {counted(len(cuts) - len(values), 'cut')}" if len(values) < len(cuts) else ""
        yield "Parameter", f"{name}: {'; '.join(filter(None, (text, gaps)))}"
    if site.features:
        yield "Features", listing(site.features)
    yield "Taken as new", listing((tool.name for tool in site.tools if tool.prior_time_min == 0), _MOST_TOOLS) or "none"
    if used := [f"{tool.name} ({_start(tool)})" for tool in site.tools if tool.prior_time_min != 0]:
        yield "Already used", listing(used, _MOST_TOOLS)


def table_facts(origins: Iterable[Origin]) -> Iterator[tuple[str, str]]:
    for origin in origins:
        yield "Table", f"{origin.table.sheet.place()}: {counted(len(origin.table.rows), 'row')}"
        for name, headings in origin.headings.items():
            titles = [f"{each.name} [{each.unit}]" if each.unit else each.name for each in headings]
            if titles and name_key("".join(titles)) != name_key(name):
                yield "", f"{name} from {listing(map(repr, titles), 4)}"
        if unused := origin.unused():
            yield "", f"not inputs: {listing((each.name for each in unused), 6)}"


def tool_rows(site: Site) -> list[tuple[str, ...]]:
    """With a header."""
    rows: list[tuple[str, ...]] = [
        ("tool", "type", "cuts", "recordings", "readings", "last reading", "when first seen")
    ]
    for tool in site.tools[:_MOST_TOOLS]:
        readings = [cut.wear_um for cut in tool.cuts if cut.wear_um is not None]
        counts = (len(tool.cuts), sum(cut.recording is not None for cut in tool.cuts), len(readings))
        last = f"{readings[-1]:.0f} µm" if readings else "-"
        rows.append((tool.name, tool.tool_type or "-", *map(str, counts), last, _start(tool)))
    if len(site.tools) > _MOST_TOOLS:
        rows.append((f"{len(site.tools) - _MOST_TOOLS:,} more", *[""] * (len(rows[0]) - 1)))
    return rows


def site_account(findings: Findings) -> str:
    site = findings.site
    known = aligned([*table_facts(findings.tables), *facts(site)])
    return f"{headline(site)}\n\n{known}\n\n{aligned(tool_rows(site))}" if site.tools else headline(site)


def account(checkup: Checkup, folder: Path) -> str:
    parts = [site_account(checkup.findings)]
    if checkup.faults:
        files = len({each.place for each in checkup.faults})
        parts.append(
            f"Faults in {counted(files, 'file')}, which are worked around:\n{_grouped(checkup.faults, folder)}"
        )
    if checkup.notes:
        parts.append("Worth a look:\n" + "\n".join(f"  {note}" for note in checkup.notes))
    return "\n\n".join(parts)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _grouped(faults: Iterable[Problem], folder: Path) -> str:
    """Each fault once, followed by the files that have it."""
    places: dict[tuple[str, str], list[str]] = defaultdict(list)
    for fault in faults:
        places[fault.cause, fault.remedy].append(fault.place.removeprefix(f"{folder.absolute()}{os.sep}"))
    lines = []
    for (cause, remedy), files in sorted(places.items(), key=lambda each: len(each[1])):
        lines.append(f"  {Problem(files[0] if len(files) == 1 else counted(len(files), 'file'), cause, remedy)}")
        lines += [f"    {', '.join(files[first : first + 3])}" for first in range(0, len(files), 3) if len(files) > 1]
    return "\n".join(lines)


def _start(tool: Tool) -> str:
    if tool.prior_time_min is None:
        return "used, time unknown"
    return f"used for {tool.prior_time_min:g} min" if tool.prior_time_min else "new"


def _span(values: Sequence[float]) -> str:
    return f"{min(values):g}" if min(values) == max(values) else f"{min(values):g} to {max(values):g}"
