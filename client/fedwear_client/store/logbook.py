"""The site as the service knows it, and the kinds of mistake that the API tells apart.

Readers get immutable values; a writer's entries are on disk before they show.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Engine

from fedwear_client.store.database import now
from fedwear_client.store.entries import CutEntry, DatedEntry, Entry, Sensors, read_lines, write_lines
from fedwear_client.store.folder import ServiceFolder
from fedwear_client.store.tool_log import ToolLog, id_of, overlay
from fedwear_common.data.folder.loading import read_folder
from fedwear_common.data.folder.site_file import SITE_FILE, read_site_file
from fedwear_common.data.names import did_you_mean, natural_key, shown, tidy
from fedwear_common.data.site import Site, Tool, numbering_of
from fedwear_common.errors import Problem, UserError


class NotFoundError(UserError):
    """There is no such tool, cut or model."""


class ClashError(UserError):
    """The request is sound, but contradicts what the service already knows."""


class TooLargeError(UserError):
    """A request or a file is past its limit."""

    def __init__(self, what: str, limit_bytes: int) -> None:
        super().__init__(Problem(what, f"it is larger than {limit_bytes / 1e6:g} MB", "Split it, or export less."))


class Logbook:
    """A site's folder, overlaid with every entry that its service was told.

    Whoever checks the book before writing to it holds `lock` over both.
    """

    filed: Site
    sensors: Sensors

    def __init__(self, site_folder: Path, folder: ServiceFolder, engine: Engine) -> None:
        self.site_folder, self.folder, self.engine = site_folder, folder, engine
        self.lock = threading.RLock()
        self.listeners: list[Callable[[], object]] = []
        self.mistakes: tuple[Problem, ...] = ()
        """Why the site folder, as it is now, cannot be used. Its last sound state is kept."""
        self.stored: dict[str, tuple[str, int]] = {}
        """For each recording that was taken in, its tool and cut."""
        self.entries, self._stamp = 0, ""
        self._watched: list[Path] = []
        self.tool_logs: Mapping[str, ToolLog] = {}
        self._lines: dict[str, list[DatedEntry]] = defaultdict(list)
        with engine.begin() as connection:
            self._note(read_lines(connection))
        self._load()

    @property
    def version(self) -> str:
        """A text that changes with the data, and not with a restart."""
        return f"{self.entries} {self._stamp}"

    def site(self, tools: Iterable[Tool] | None = None) -> Site:
        """The snapshot, or that of some tools. One that has not cut yet is no part of it."""
        tools = (tool_log.tool for tool_log in self.tool_logs.values()) if tools is None else tools
        return self.filed.with_tools(sorted((each for each in tools if each.cuts), key=lambda t: natural_key(t.name)))

    def named(self, name: str) -> ToolLog | None:
        """The tool of that name, in whichever letter case, if there is one."""
        return self.tool_logs.get(id_of(tidy(name)))

    def tool_log(self, id_or_name: str) -> ToolLog:
        """The tool with that id or name. Raises NotFoundError if there is none."""
        if found := self.tool_logs.get(id_or_name) or self.named(id_or_name):
            return found
        hint = did_you_mean(id_or_name, (tool_log.name for tool_log in self.tool_logs.values()))
        raise NotFoundError(Problem("tool", f"there is none named {shown(id_or_name)}", f"{hint}Start it first."))

    def tell(self, *entries: Entry) -> None:
        """Store entries, all of them or none, and then notify the listeners."""
        if not entries:
            return
        with self.lock:
            time = now()
            lines = [DatedEntry(time, entry) for entry in entries]
            added: dict[str, list[DatedEntry]] = defaultdict(list)
            for line in lines:
                added[id_of(line.entry.tool)].append(line)
            changed = {key: self._overlaid(key, [*self._lines.get(key, ()), *own]) for key, own in added.items()}
            with self.engine.begin() as connection:
                write_lines(connection, lines)
            self._note(lines)
            self.tool_logs = {**self.tool_logs, **changed}
            self._renumber()
        self._announce()

    def follow_folder(self) -> None:
        """Load the site folder again, if one of its tables has changed."""
        stamp = "".join(map(_stamp_of, self._watched))
        if stamp == self._stamp:
            return
        try:
            self._load()
        except UserError as error:
            self.mistakes, self._stamp = error.problems, stamp
        self._announce()

    def _load(self) -> None:
        folder = self.site_folder
        own = {folder / SITE_FILE, folder / "cuts.csv", folder / "tools.csv", *self._watched}
        before = {path: _stamp_of(path) for path in own}
        findings = read_folder(folder)
        if findings.mistakes:
            raise UserError(*findings.mistakes)
        sensors = Sensors(read_site_file(folder / SITE_FILE)[0], self.folder.files)
        with self.lock:
            self._watched = sorted(own | {origin.table.sheet.path for origin in findings.tables})
            # As they were before reading, so that a change in between is noticed.
            self._stamp = "".join(before.get(path) or _stamp_of(path) for path in self._watched)
            self._tools = {id_of(tool.name): tool for tool in findings.site.tools}
            tool_logs = {
                key: overlay(self._tools.get(key), self._lines.get(key, ()), sensors, findings.site.numbering)
                for key in {**self._tools, **self._lines}
            }
            if self.tool_logs and self.sensors == sensors and self.filed.with_tools(()) == findings.site.with_tools(()):
                # An unchanged tool keeps its identity, so that it is not assessed again.
                for key, earlier in self.tool_logs.items():
                    if key in tool_logs and tool_logs[key].tool == earlier.tool:
                        tool_logs[key] = earlier
            self.filed, self.sensors, self.mistakes = findings.site, sensors, ()
            self.tool_logs = tool_logs
            self._renumber()

    def _renumber(self) -> None:
        """Where the folder does not show what the cuts' numbers count, as at a new site, the entries do."""
        if self.sensors.settings.cut_numbers or any(len(tool.cuts) > 1 for tool in self.filed.tools):
            return
        numbers = numbering_of(each.tool for each in self.tool_logs.values())
        if numbers != self.filed.numbering:
            self.filed = replace(self.filed, cut_numbers=numbers)
            self.tool_logs = {key: self._overlaid(key, each.lines) for key, each in self.tool_logs.items()}

    def _overlaid(self, key: str, lines: Sequence[DatedEntry]) -> ToolLog:
        return overlay(self._tools.get(key), lines, self.sensors, self.filed.numbering)

    def _note(self, lines: Iterable[DatedEntry]) -> None:
        for line in lines:
            self._lines[id_of(line.entry.tool)].append(line)
            self.entries += 1
            if isinstance(line.entry, CutEntry) and line.entry.recording:
                self.stored[Path(line.entry.recording.file).stem] = (line.entry.tool, line.entry.cut)

    def _announce(self) -> None:
        for listener in self.listeners:
            listener()


def _stamp_of(path: Path) -> str:
    """A text that changes when the file does."""
    try:
        status = path.stat()
    except OSError:
        return "-;"
    return f"{status.st_size},{status.st_mtime_ns};"
