"""Loading a site folder from its tables: cuts.csv, the shop's own wear logs, and tools.csv."""

import glob
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from fedwear_common.data.file_names import CutKey
from fedwear_common.data.folder.columns import names_in_header
from fedwear_common.data.folder.entries import Origin, TableEntry, keys_of, read_entries, table_fields
from fedwear_common.data.folder.fields import LOG_NAMES, OF_TOOL, PLANNED_NAMES, STANDARD_NAMES, UNKNOWN
from fedwear_common.data.folder.lives import AGES, tell_lives_apart
from fedwear_common.data.folder.merging import Merged, MergedTool, add_up_times, implausible, merge
from fedwear_common.data.folder.site_file import SITE_FILE, Column, SiteFile, TableSettings, WearLog, read_site_file
from fedwear_common.data.folder.sources import FileFinder, find_sources, site_channels, with_stated_units
from fedwear_common.data.names import did_you_mean, listing, natural_key
from fedwear_common.data.site import Cut, Site, Source, Tool
from fedwear_common.data.tables.sheets import Sheet, read_sheets
from fedwear_common.data.tables.table import HEADER_SEARCH_ROWS, Heading, as_text, cell_at, find_table
from fedwear_common.errors import Problem, UserError, capped
from fedwear_common.memory import collector_paused
from fedwear_common.storage import within

CUTS_FILE, TOOLS_FILE = "cuts.csv", "tools.csv"


def read_books(
    folder: Path, settings: SiteFile, drafts: Sequence[Sheet], problems: list[Problem], notes: list[Problem]
) -> list[TableEntry]:
    """The entries of every table. `drafts` stand for files that are not written yet."""
    problems += _misnamed(settings, folder / SITE_FILE)
    entries = []
    for path, table_settings, keys in _books(folder, settings, [each.path for each in drafts], problems):
        try:
            sheets = [each for each in drafts if each.path == path]
            sheets = sheets or read_sheets(path, separator=table_settings.separator, encoding=table_settings.encoding)
            entries += _read_sheets(sheets, settings, table_settings, keys, problems, notes)
        except UserError as error:
            problems += error.problems
    return entries


def _books(
    folder: Path, settings: SiteFile, drafts: Sequence[Path], problems: list[Problem]
) -> Iterator[tuple[Path, TableSettings, tuple[str, ...]]]:
    finder = FileFinder(folder)

    def existing(name: str) -> list[Path]:
        path = finder.find(name)
        if not path.exists():
            return [each for each in drafts if each == folder / name]
        return [folder / within(folder.absolute(), path)]

    logs = []
    for log in settings.wear_logs:
        matches = sorted(glob.glob(log.file.replace("\\", "/"), root_dir=folder), key=natural_key)  # noqa: PTH207
        # While a workbook is open, Excel keeps a lock file beside it.
        paths = existing(log.file) or [folder / name for name in matches if not Path(name).name.startswith("~$")]
        if not paths:
            problems.append(Problem(str(folder / log.file), "there is no such wear log", "Correct file in site.toml."))
        logs += [(path, log) for path in paths]
    cuts = [path for path in existing(CUTS_FILE) if path not in dict(logs)]
    if not cuts and not settings.wear_logs:
        remedy = "Add it, with a row for each cut, or name your own table under [[wear_logs]] in site.toml."
        problems.append(Problem(str(folder), f"has no {CUTS_FILE}", remedy))
    for path, table_settings in [*((path, settings) for path in cuts), *logs]:
        yield path, settings.inherited(table_settings), keys_of(table_settings)
    for path in existing(TOOLS_FILE):
        yield path, settings.inherited(settings.tools), ("tool",)


def _read_sheets(
    sheets: Sequence[Sheet],
    settings: SiteFile,
    table_settings: TableSettings,
    keys: Sequence[str],
    problems: list[Problem],
    notes: list[Problem],
) -> list[TableEntry]:
    """Every sheet that has the columns, unless site.toml names one."""
    if not sheets:
        return []
    path = sheets[0].path
    if isinstance(table_settings, WearLog) and table_settings.sheet and sheets[0].name is not None:
        wanted, titles = table_settings.sheet, [sheet.name or "" for sheet in sheets]
        sheets = [sheet for sheet in sheets if (sheet.name or "").strip().casefold() == wanted.casefold()]
        if not sheets:
            raise UserError(Problem(str(path), f"has no sheet {wanted!r}", f"Its sheets are {listing(titles)}."))
    fields = table_fields(settings, table_settings, keys)
    key_names = names_in_header([each for each in fields if each.name in keys], table_settings.columns)
    names = names_in_header(fields, table_settings.columns)
    tables = [find_table(sheet, key_names, names) for sheet in sheets]
    if len(sheets) > 1:
        tables = [table if table and all(map(table.find, key_names)) else None for table in tables]
    if not any(tables):
        cause = f"none of its first {HEADER_SEARCH_ROWS} rows names the columns {listing(sorted(key_names or names))}"
        raise UserError(Problem(str(path), cause, "Add a header, or say in site.toml what the columns are called."))
    entries = []
    for sheet, table in zip(sheets, tables, strict=True):
        if table:
            entries += read_entries(table, settings, table_settings, keys, problems)
        elif sheet.rows:
            notes.append(Problem(sheet.place(), f"is not read, as it lacks {' or '.join(sorted(key_names))}"))
    return entries


def _misnamed(settings: SiteFile, path: Path) -> Iterator[Problem]:
    own = [*settings.parameters, *settings.features]
    for name in (name for name, count in Counter(own).items() if count > 1):
        yield Problem(str(path), f"{name!r} is listed twice among parameters and features", "Remove one.")
    for name in sorted(STANDARD_NAMES & ({*own} - PLANNED_NAMES | {*settings.features})):
        yield Problem(str(path), f"{name!r} has its own meaning, and is no parameter or feature", "Remove it there.")
    known = [*sorted(STANDARD_NAMES), *own]
    for table in (settings, settings.tools, *settings.wear_logs):
        for name, column in table.columns.items():
            is_log = isinstance(table, WearLog)
            if name not in known and not (is_log and name in LOG_NAMES):
                remedy = f"{did_you_mean(name, known)}Left of = stands fedwear's name, or one listed in parameters."
                yield Problem(f"{path}, columns.{name}", "there is no such value", remedy)
            elif cause := _misplaced_option(name, column, table):
                yield Problem(f"{path}, columns.{name}", cause, "Remove that.")
    for name in settings.categories.keys() - known:
        yield Problem(f"{path}, categories.{name}", "there is no such value", f"{did_you_mean(name, known)}Correct it.")


def _misplaced_option(name: str, column: Column, table: TableSettings) -> str | None:
    rows = table.rows if isinstance(table, WearLog) else None
    if column.per_cut and name != "cutting_time_min" and (name, rows) != ("cut", "cuts"):
        return "only cutting_time_min, and a wear log's cut, can be per_cut"
    if column.running and (name not in AGES or rows != "changes"):
        return "only cut and cutting_time_min in a log of changes can be running"
    if column.interpolated and (name, rows) != ("wear_um", "cuts"):
        return "only a wear log's wear_um can be interpolated"
    return None


_AS_IN_TABLES = OF_TOOL - {"prior_time_min", "site"}


@dataclass(frozen=True)
class Findings:
    """All that could be read of a folder. With `mistakes`, the site is incomplete; `notes` stop nothing.

    `renamed` gives the life and cut that a log's own tool and cut stand for, where its pockets are reused.
    """

    site: Site
    tables: tuple[Origin, ...]
    mistakes: tuple[Problem, ...]
    notes: tuple[Problem, ...]
    renamed: Mapping[CutKey, CutKey]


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


@collector_paused()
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
    lives = tell_lives_apart(entries, settings, mistakes, notes)
    merged = merge(lives.entries, settings, mistakes)
    idle = [tool.facts for tool in merged.values() if not tool.cuts]
    causes = {each.place("tool"): f"tool {each.values['tool']!r} has no cuts" for each in idle}
    notes += capped(Problem(row, cause, "Is its name right?") for row, cause in causes.items())

    cuts = {name: [cut for _, cut in sorted(tool.cuts.items())] for name, tool in merged.items() if tool.cuts}
    mistakes += capped(problem for own in cuts.values() for problem in add_up_times(own))
    mistakes += capped(problem for own in cuts.values() for problem in implausible(own))
    for name, own in cuts.items():
        for cut in own if merged[name].facts.values else ():
            cut.values = merged[name].facts.values | cut.values
    # Settings that were dropped as unsound would only be reported again as absent.
    follow_ups = [] if earlier else mistakes
    channels = site_channels(settings, place, follow_ups)
    sources = find_sources((cut for own in cuts.values() for cut in own), settings, finder, place, follow_ups)
    channels = with_stated_units(channels, sources.values())

    unused = {origin: origin.unused() for origin in origins}
    tools = tuple(
        _tool(name, merged[name], [*_cuts(cuts[name], sources, settings, finder)], unused)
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
        settings.cut_unit,
        settings.end_reasons,
        settings.costs.as_costs(),
        settings.controls(),
        settings.categories,
    )
    return Findings(site, origins, tuple(dict.fromkeys([*earlier, *mistakes])), tuple(notes), lives.renamed)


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


def _cuts(
    rows: Sequence[Merged], sources: Mapping[Merged, Source], settings: SiteFile, finder: FileFinder
) -> Iterator[Cut]:
    """One tool's. Cuts that follow each other under the same conditions share their parameters."""
    parameters: dict[str, float | str] = {}
    for merged in rows:
        values = merged.values
        given = {name: values[name] for name in settings.parameters if name in values}
        if given != parameters:
            parameters = {name: each if isinstance(each, str) else float(each) for name, each in given.items()}
        yield Cut(
            number=values["cut"],
            cutting_time_min=values.get("cutting_time_min"),
            wear_um=values.get("wear_um"),
            wear_type=values.get("wear_type"),
            is_confirmed=values.get("wear_confirmed") == "yes",
            recording=sources.get(merged),
            photo=finder.find(values["photo"]) if "photo" in values else None,
            machine=values.get("machine"),
            program=finder.find(values["program"]) if "program" in values else None,
            parameters=parameters,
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
        machine=facts.get("machine") or (cuts[-1].machine if "tool_number" in facts else None),
    )


def _labels(tool: MergedTool, unused: Mapping[Origin, Sequence[Heading]]) -> dict[str, str]:
    """The tool's site, the day it left, and the columns that mean nothing to fedwear where they say one thing."""
    texts: dict[str, set[str]] = {}
    for merged in (tool.facts, *tool.cuts.values()):
        for entry in merged.entries:
            row = entry.origin.table.sheet.rows[entry.row]
            for heading in unused[entry.origin]:
                texts.setdefault(heading.name, set()).add(as_text(cell_at(row, heading.index)))
    texts = {name: own for name, own in texts.items() if name not in STANDARD_NAMES}
    date = tool.cuts[max(tool.cuts)].entries[-1].values.get("date")
    if isinstance(date, datetime) and "end_reason" in tool.facts.values:
        texts["date"] = {date.date().isoformat()}
    texts["site"] = {tool.facts.values.get("site", "")}
    return {name: min(own) for name, own in texts.items() if len(own) == 1 and min(own)}
