"""Loading a site folder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fedwear_common.data.folder.books import read_books
from fedwear_common.data.folder.entries import Origin, TableEntry, capped
from fedwear_common.data.folder.fields import OF_TOOL, STANDARD_NAMES, UNKNOWN
from fedwear_common.data.folder.merging import Merged, MergedTool, add_up_times, implausible, merge
from fedwear_common.data.folder.site_file import SITE_FILE, SiteFile, read_site_file
from fedwear_common.data.folder.sources import FileFinder, find_sources, site_channels, with_stated_units
from fedwear_common.data.names import did_you_mean, natural_key
from fedwear_common.data.site import Cut, Site, Source, Tool
from fedwear_common.data.tables.sheets import Sheet
from fedwear_common.data.tables.table import Heading, as_text, cell_at
from fedwear_common.errors import Problem, UserError

_AS_IN_TABLES = OF_TOOL - {"prior_time_min", "site"}


@dataclass(frozen=True)
class Findings:
    """All that could be read of a folder. With `mistakes`, the site is incomplete; `notes` stop nothing."""

    site: Site
    tables: tuple[Origin, ...]
    mistakes: tuple[Problem, ...]
    notes: tuple[Problem, ...]


def load_site(path: Path | str) -> Site:
    """The site in a folder. Raises UserError with every mistake in it; a missing or broken recording is none."""
    findings = read_folder(Path(path))
    if findings.mistakes:
        raise UserError(*findings.mistakes)
    return findings.site


def read_folder(folder: Path) -> Findings:
    """All that can be read of a site folder, with its mistakes. Raises only where site.toml is of no use."""
    if folder.name == SITE_FILE and folder.is_file():
        folder = folder.parent
    if not folder.is_dir():
        raise UserError(Problem(str(folder), "is not a folder", f"Name the folder that holds {SITE_FILE}."))
    settings, mistakes = read_site_file(folder / SITE_FILE)
    return read_with(folder, settings, mistakes)


def read_with(
    folder: Path, settings: SiteFile, earlier: Sequence[Problem] = (), *, drafts: Sequence[Sheet] = ()
) -> Findings:
    """Read a folder as `settings` say, in which the `earlier` mistakes were found, and as if it held the `drafts`."""
    place, finder = folder / SITE_FILE, FileFinder(folder)
    mistakes: list[Problem] = []
    notes: list[Problem] = []
    entries = read_books(folder, settings, drafts, mistakes, notes)
    origins = tuple({entry.origin: None for entry in entries})
    mistakes += _unfit_inputs(settings, entries, origins, place, is_complete=not mistakes)
    merged = merge(entries, settings, mistakes)
    idle = [tool.facts for tool in merged.values() if not tool.cuts]
    causes = {each.place("tool"): f"tool {each.values['tool']!r} has no cuts" for each in idle}
    notes += capped(Problem(row, cause, "Is its name right?") for row, cause in causes.items())

    cuts = {name: [cut for _, cut in sorted(tool.cuts.items())] for name, tool in merged.items() if tool.cuts}
    mistakes += capped(problem for own in cuts.values() for problem in add_up_times(own))
    mistakes += capped(problem for own in cuts.values() for problem in implausible(own))
    for name, own in cuts.items():
        for cut in own:
            cut.values = merged[name].facts.values | cut.values
    # Settings that were dropped as unsound would only be reported again as absent.
    follow_ups = [] if earlier else mistakes
    channels = site_channels(settings, place, follow_ups)
    sources = find_sources((cut for own in cuts.values() for cut in own), settings, finder, place, follow_ups)
    channels = with_stated_units(channels, sources.values())

    unused = {origin: origin.unused() for origin in origins}
    tools = tuple(
        _tool(name, merged[name], [_cut(cut, sources.get(cut), settings, finder) for cut in cuts[name]], unused)
        for name in sorted(cuts, key=natural_key)
    )
    name = settings.name or folder.resolve().name
    site = Site(
        name,
        settings.wear_limit_um,
        tools,
        channels,
        settings.parameters,
        settings.features,
        settings.simulated,
        settings.cut_numbers,
    )
    return Findings(site, origins, tuple(dict.fromkeys([*earlier, *mistakes])), tuple(notes))


def _unfit_inputs(
    settings: SiteFile, entries: Sequence[TableEntry], origins: Sequence[Origin], place: Path, *, is_complete: bool
) -> Iterator[Problem]:
    """Parameters and features that no table has, or that are numbers in one and names in another."""
    headings = [heading.name for origin in origins for heading in origin.unused()]
    for name in (*settings.parameters, *settings.features):
        if entries and is_complete and not any(name in origin.headings for origin in origins):
            remedy = f"{did_you_mean(name, headings)}Correct the name, or map it under [columns]."
            yield Problem(str(place), f"lists {name!r}, but no table has that column", remedy)
    for name in settings.parameters:
        kinds = {isinstance(entry.values[name], str): entry for entry in entries if name in entry.values}
        if len(kinds) > 1:
            cause = f"{name} is a name here, but a number in {kinds[False].place(name)}"
            yield Problem(kinds[True].place(name), cause, f"Correct it, or add [categories.{name}] to site.toml.")


def _cut(merged: Merged, source: Source | None, settings: SiteFile, finder: FileFinder) -> Cut:
    values = merged.values
    files = {name: finder.find(values[name]) for name in ("photo", "program") if name in values}
    parameters = {name: values[name] for name in settings.parameters if name in values}
    return Cut(
        number=values["cut"],
        cutting_time_min=values.get("cutting_time_min"),
        wear_um=values.get("wear_um"),
        wear_type=values.get("wear_type"),
        recording=source,
        photo=files.get("photo"),
        machine=values.get("machine"),
        program=files.get("program"),
        parameters={name: each if isinstance(each, str) else float(each) for name, each in parameters.items()},
        features={name: values[name] for name in settings.features if name in values},
    )


def _tool(name: str, merged: MergedTool, cuts: Sequence[Cut], unused: Mapping[Origin, Sequence[Heading]]) -> Tool:
    facts = merged.facts.values
    prior_time_min = facts.get("prior_time_min", 0.0)
    return Tool(
        name=name,
        cuts=tuple(cuts),
        **{key: facts[key] for key in _AS_IN_TABLES & facts.keys()},
        prior_time_min=None if prior_time_min == UNKNOWN else prior_time_min,
        labels=_labels(merged, unused),
    )


def _labels(tool: MergedTool, unused: Mapping[Origin, Sequence[Heading]]) -> dict[str, str]:
    """The tool's site, and the columns that mean nothing to fedwear where they say one thing about it."""
    texts: dict[str, set[str]] = {}
    for merged in (tool.facts, *tool.cuts.values()):
        for entry in merged.entries:
            row = entry.origin.table.sheet.rows[entry.row]
            for heading in unused[entry.origin]:
                texts.setdefault(heading.name, set()).add(as_text(cell_at(row, heading.index)))
    texts = {name: own for name, own in texts.items() if name not in STANDARD_NAMES}
    texts["site"] = {tool.facts.values.get("site", "")}
    return {name: min(own) for name, own in texts.items() if len(own) == 1 and min(own)}
