"""The site as the service knows it, and the kinds of mistake that the API tells apart.

Readers get immutable values; a writer's entries are on disk before they show.
"""

import threading
from collections import ChainMap, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path

from sqlalchemy import Engine

from fedwear_client.store.carried import carried_lines
from fedwear_client.store.database import now
from fedwear_client.store.entries import CutEntry, DatedEntry, Entry, Sensors, ToolEntry, id_of, read_lines, write_lines
from fedwear_client.store.files import FiledRecordings
from fedwear_client.store.folder import CARRIED_FILE, ServiceFolder
from fedwear_client.store.journal import Journal, Standing
from fedwear_client.store.overlay import Groundwork, Overlays
from fedwear_client.store.register import Register
from fedwear_client.store.tool_log import ToolLog
from fedwear_common.data.folder.loading import read_folder
from fedwear_common.data.folder.site_file import SITE_FILE, SiteFile, read_site_file
from fedwear_common.data.names import did_you_mean, natural_key, shown, tidy
from fedwear_common.data.site import Site, Tool, numbering_of
from fedwear_common.errors import Problem, UserError
from fedwear_common.memory import collector_paused


class NotFoundError(UserError):
    """There is no such tool, cut or model."""


class ClashError(UserError):
    """The request is sound, but contradicts what the service already knows."""


class Logbook:
    """A site's folder, overlaid with every entry that its service was told.

    Whoever checks the book before writing to it holds `lock` over both.
    """

    filed: Site
    sensors: Sensors
    filed_recordings: FiledRecordings

    @collector_paused()
    def __init__(self, site_folder: Path, folder: ServiceFolder, engine: Engine) -> None:
        self.site_folder, self.folder, self.engine = site_folder, folder, engine
        self.lock = threading.RLock()
        self.listeners: list[Callable[[], object]] = []
        self.mistakes: tuple[Problem, ...] = ()
        """Why the site folder, as it is now, cannot be used. Its last sound state is kept."""
        self.register = Register()
        self.is_set_up = False
        """False while a new site's folder has no site.toml. The site is then empty, and takes no entries."""
        self._stamp = ""
        self._overlays = Overlays()
        self._watched: list[Path] = []
        self._handovers: dict[str, ToolEntry | None] = {}
        self._open_entry: int | None = None
        self._is_writing_later = False
        self._unwritten: list[DatedEntry] = []
        with engine.begin() as connection:
            lines = read_lines(connection)
        self.entries, self.journal = len(lines), Journal(lines)
        self._load()

    @property
    def tool_logs(self) -> Mapping[str, ToolLog]:
        """Every tool, by its id."""
        return self.register.tools

    @property
    def in_use(self) -> Mapping[str, ToolLog]:
        """The tools in use, by their ids."""
        return self.register.in_use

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
        return self.register.named(tidy(name))

    def tool_log(self, id_or_name: str) -> ToolLog:
        """The tool with that id or name. Raises NotFoundError if there is none."""
        if found := self.tool_logs.get(id_or_name) or self.named(id_or_name):
            return found
        if self.is_withdrawn(id_or_name):
            raise NotFoundError(Problem("tool", "it was withdrawn", "That can be undone in the history."))
        hint = did_you_mean(id_or_name, (tool_log.name for tool_log in self.in_use.values()))
        raise NotFoundError(Problem("tool", f"there is none named {shown(id_or_name)}", f"{hint}Start it first."))

    def is_withdrawn(self, id_or_name: str) -> bool:
        """Whether there was such a tool, of which nothing stands."""
        ids = (id_or_name, id_of(tidy(id_or_name)))
        return any(each in self.journal.standing and each not in self.tool_logs for each in ids)

    def filed_tool(self, tool_log: ToolLog) -> Tool | None:
        """The tool as the site folder has it."""
        return self._tools.get(tool_log.id) if tool_log.is_filed else None

    def successor_of(self, tool_log: ToolLog) -> ToolLog | None:
        """The tool that took its place."""
        return self.tool_logs.get(id_of(tool_log.successor)) if tool_log.successor else None

    def cut_of_entry(self, number: int) -> tuple[ToolLog, CutEntry] | None:
        """What an entry said about a cut, with the tool that has it now. None if that no longer stands."""
        told = (id_of(line.entry.tool) for line in self.journal.entries.get(number, ()))
        for tool_log in filter(None, map(self.tool_logs.get, self.journal.linked(told))):
            for line in reversed(tool_log.lines):
                if line.number == number and isinstance(line.entry, CutEntry) and not line.entry.is_detachment:
                    return tool_log, line.entry
        return None

    def tell(self, *entries: Entry) -> None:
        """Store entries under one number, all of them or none, and then notify the listeners."""
        if not entries:
            return
        if not self.is_set_up:
            raise ClashError(Problem("site", "it is not set up yet", "Open the service's first page."))
        with self.lock:
            lines = self._dated(entries)
            standing = self.journal.after(lines)
            changed, handovers = self._overlaid(standing)
            if self._is_writing_later:
                self._unwritten += lines
            else:
                self._write(lines)
            self.journal.add(lines, standing)
            self.entries += len(lines)
            self._handovers.update(handovers)
            self.register.update(changed)
            self._renumber()
        self._announce()

    def preview(self, *entries: Entry) -> dict[str, ToolLog | None]:
        """The tools that these entries may change, as they would be. None stands for one that would be gone."""
        with self.lock:
            return self._overlaid(self.journal.after(self._dated(entries)))[0]

    @contextmanager
    def one_entry(self) -> Iterator[None]:
        """Hold the lock, and give all that is told within the block one number, so that it is undone as one."""
        with self.lock:
            outer, self._open_entry = self._open_entry, self._open_entry or self.journal.latest + 1
            try:
                yield
            finally:
                self._open_entry = outer

    @contextmanager
    def one_write(self) -> Iterator[None]:
        """Hold the lock, and put all that is told within the block on the disk at its end, which is far faster.

        Such entries show before they are stored, so this is for a source that tells them again after a crash. If the
        write fails, they go with the next.
        """
        with self.lock:
            self._is_writing_later = True
            try:
                yield
            finally:
                self._is_writing_later = False
            self._write([])

    def _write(self, lines: list[DatedEntry]) -> None:
        if self._unwritten or lines:
            with self.engine.begin() as connection:
                write_lines(connection, [*self._unwritten, *lines])
            self._unwritten = []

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
        own = {folder / SITE_FILE, folder / "cuts.csv", folder / "tools.csv", folder / CARRIED_FILE, *self._watched}
        before = {path: _stamp_of(path) for path in own}
        if not (self.is_set_up or self.entries or (folder / SITE_FILE).exists()):
            self._watched, self._stamp = [folder / SITE_FILE], before[folder / SITE_FILE]
            self.filed = Site(folder.name, SiteFile().wear_limit_um, ())
            self.sensors, self.filed_recordings = Sensors(SiteFile(), self.folder.files), FiledRecordings(self.filed)
            return
        findings = read_folder(folder)
        if findings.mistakes:
            raise UserError(*findings.mistakes)
        sensors = Sensors(read_site_file(folder / SITE_FILE)[0], self.folder.files)
        tools = {id_of(tool.name): tool for tool in findings.site.tools}
        carried = carried_lines(folder, tools, self.journal.standing)
        with self.lock:
            self._watched = sorted(own | {origin.table.sheet.path for origin in findings.tables})
            # As they were before reading, so that a change in between is noticed.
            self._stamp = "".join(before.get(path) or _stamp_of(path) for path in self._watched)
            is_alike = bool(self.tool_logs) and self.sensors == sensors
            is_alike = is_alike and self.filed.with_tools(()) == findings.site.with_tools(())
            self._tools, self._carried, self.filed_recordings = tools, carried, FiledRecordings(findings.site)
            self.filed, self.sensors, self.mistakes = findings.site, sensors, ()
            self.is_set_up = True
            self._overlay_all(keeps_unchanged=is_alike)
            self._renumber()

    def _renumber(self) -> None:
        """Where the folder does not show what the cuts' numbers count, as at a new site, the entries do.

        Counts of parts, which may be entered far apart, are always each tool's own.
        """
        is_settled = self.sensors.settings.cut_numbers or self.filed.cut_unit == "parts"
        if is_settled or any(len(tool.cuts) > 1 for tool in self.filed.tools):
            return
        numbers = numbering_of(each.tool for each in self.tool_logs.values())
        if numbers != self.filed.numbering:
            self.filed = replace(self.filed, cut_numbers=numbers)
            self._overlay_all(keeps_unchanged=False)

    def _overlay_all(self, *, keeps_unchanged: bool) -> None:
        """A tool that is kept has the same identity, so that it is not assessed again."""
        self._handovers = {}
        changed, self._handovers = self._overlaid(
            dict.fromkeys((*self._tools, *self._carried, *self.tool_logs), ()) | self.journal.standing
        )
        for key, earlier in self.tool_logs.items() if keeps_unchanged else ():
            tool_log = changed.get(key)
            if tool_log and all(
                getattr(tool_log, each.name) == getattr(earlier, each.name) for each in fields(ToolLog)
            ):
                del changed[key]
        self.register.update(changed)

    def _overlaid(self, standing: Standing) -> tuple[dict[str, ToolLog | None], dict[str, ToolEntry | None]]:
        """The tools with these lines, and their successors if what those take over has changed; and what that is."""
        changed: dict[str, ToolLog | None] = {}
        handovers: ChainMap[str, ToolEntry | None] = ChainMap({}, self._handovers)
        waiting = OrderedDict.fromkeys(standing)
        while waiting:
            key, _ = waiting.popitem(last=False)
            earlier, told = self.tool_logs.get(key), standing.get(key, self.journal.standing.get(key, ()))
            lines = self._carried.get(key, ()) + told
            groundwork = Groundwork(self._tools.get(key), self.sensors, self.filed.numbering, handovers.get(key))
            changed[key] = tool_log = self._overlays.tool_log(key, groundwork, lines)
            handed: dict[str, ToolEntry | None] = {}
            if earlier and earlier.successor and handovers.get(id_of(earlier.successor)) == earlier.handover:
                handed[id_of(earlier.successor)] = None
            if tool_log and tool_log.successor:
                handed[id_of(tool_log.successor)] = tool_log.handover
            for successor, handover in handed.items():
                if handovers.get(successor) != handover:
                    handovers[successor], waiting[successor] = handover, None
        return changed, dict(handovers.maps[0])

    def _dated(self, entries: Iterable[Entry]) -> list[DatedEntry]:
        number, time = self._open_entry or self.journal.latest + 1, now()
        return [DatedEntry(number, time, entry) for entry in entries]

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
