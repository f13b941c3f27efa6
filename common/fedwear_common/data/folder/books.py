"""The tables of a site folder: cuts.csv, the shop's own wear logs, and tools.csv."""

import glob
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from fedwear_common.data.folder.entries import TableEntry, read_entries
from fedwear_common.data.folder.fields import PLANNED_NAMES, STANDARD_NAMES, fields_of
from fedwear_common.data.folder.mapping import names_in_header
from fedwear_common.data.folder.site_file import SITE_FILE, SiteFile, TableSettings, WearLog
from fedwear_common.data.folder.sources import FileFinder
from fedwear_common.data.names import did_you_mean, listing, natural_key
from fedwear_common.data.tables.sheets import Sheet, read_sheets
from fedwear_common.data.tables.table import HEADER_SEARCH_ROWS, find_table
from fedwear_common.errors import Problem, UserError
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
        yield path, settings.inherited(table_settings), ("tool", "cut")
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
    fields = fields_of(settings)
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
            if name not in known:
                remedy = f"{did_you_mean(name, known)}Left of = stands fedwear's name, or one listed in parameters."
                yield Problem(f"{path}, columns.{name}", "there is no such value", remedy)
            elif column.per_cut and name != "cutting_time_min":
                yield Problem(f"{path}, columns.{name}", "only cutting_time_min can be per_cut", "Remove that.")
    for name in settings.categories.keys() - known:
        yield Problem(f"{path}, categories.{name}", "there is no such value", f"{did_you_mean(name, known)}Correct it.")
