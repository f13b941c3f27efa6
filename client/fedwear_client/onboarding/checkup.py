"""Everything that is wrong with a site folder, at once."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from fedwear_common.data.folder.entries import capped
from fedwear_common.data.folder.fields import STANDARD_NAMES
from fedwear_common.data.folder.loading import Findings, read_folder
from fedwear_common.data.folder.site_file import SITE_FILE
from fedwear_common.data.names import did_you_mean
from fedwear_common.data.recordings import ConflictError, verified_layout
from fedwear_common.data.site import Site, Source
from fedwear_common.data.units import factor
from fedwear_common.errors import Problem, UserError
from fedwear_common.progress import Progress, silent
from fedwear_common.signals.crops import inspect_photos
from fedwear_common.signals.inspection import inspect


@dataclass(frozen=True)
class Checkup:
    """`mistakes` stop training. `faults` are in recordings and photos, and are worked around. `notes` may be fine."""

    findings: Findings
    mistakes: tuple[Problem, ...]
    faults: tuple[Problem, ...]
    notes: tuple[Problem, ...]


def check_folder(folder: Path, *, progress: Progress = silent) -> Checkup:
    findings = read_folder(folder)
    conflicts, units = _open_recordings(findings.site, progress)
    mistakes = [*findings.mistakes, *capped([problem for problems in conflicts.values() for problem in problems])]
    faults = [*inspect(_without(findings.site, set(conflicts)), progress=progress)]
    faults += [*inspect_photos(findings.site, progress=progress), *_absent_programs(findings.site)]
    notes = [*findings.notes, *_misspelt_columns(findings), *capped(list(_doubts(findings.site)))]
    for channel, files in units.items():
        stated = " and ".join(f"in {unit} in {path.name}" for unit, path in files.items())
        problem = Problem(str(folder / SITE_FILE), f"channel {channel} has no unit, but is {stated}", "Give its unit.")
        (notes if all(factor(unit, min(files)) == 1 for unit in files) else mistakes).append(problem)
    return Checkup(findings, tuple(mistakes), tuple(faults), tuple(notes))


def _open_recordings(
    site: Site, progress: Progress
) -> tuple[dict[Path, tuple[Problem, ...]], dict[str, dict[str, Path]]]:
    """The files that contradict site.toml; and for each channel without a unit, a file for each unit that is stated."""
    sources = {replace(cut.recording, start_s=None, end_s=None): None for _, cut in site.cuts() if cut.recording}
    conflicts = {}
    units: dict[str, dict[str, Path]] = defaultdict(dict)
    for done, source in enumerate(sources, 1):
        progress("Opening recordings", done, len(sources))
        try:
            stated = verified_layout(source).with_units(source.channels)
        except ConflictError as conflict:
            conflicts[source.path] = conflict.problems
            continue
        except UserError:
            continue  # a fault, which the inspection names
        for channel, in_file in zip(source.channels, stated, strict=True):
            if in_file.unit and not channel.unit:
                units[channel.name].setdefault(in_file.unit, source.path)
    return conflicts, units


def _without(site: Site, paths: set[Path]) -> Site:
    return site.with_tools(
        replace(tool, cuts=tuple(cut for cut in tool.cuts if not cut.recording or cut.recording.path not in paths))
        for tool in site.tools
    )


def _absent_programs(site: Site) -> Iterator[Problem]:
    for path in dict.fromkeys(cut.program for _, cut in site.cuts()):
        if path and not path.is_file():
            yield Problem(str(path), "there is no such program", "Correct its path in the list of cuts.")


def _misspelt_columns(findings: Findings) -> Iterator[Problem]:
    for origin in findings.tables:
        for heading in origin.unused():
            if guess := did_you_mean(heading.name, STANDARD_NAMES - origin.headings.keys()):
                place = origin.table.sheet.place(origin.table.header_row, heading.index)
                yield Problem(place, f"the column {heading.name!r} is not used", guess.strip())


def _doubts(site: Site) -> Iterator[Problem]:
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
