"""Proposing the mapping under which a shop's own log is read, whether its rows are readings or tool changes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal

from fedwear_client.onboarding import headings as words
from fedwear_client.onboarding.log_columns import (
    tick_columns,
)
from fedwear_client.onboarding.log_mapping import LogMapping
from fedwear_client.onboarding.log_rows import LogRows
from fedwear_client.onboarding.questions import Answers, Interview, one_of
from fedwear_common.data.folder.lives import AGES, says_in_service, t_number
from fedwear_common.data.folder.site_file import Column, WearLog
from fedwear_common.data.names import listing
from fedwear_common.data.tables.dates import MONTH_NAME
from fedwear_common.data.tables.table import Heading, Table
from fedwear_common.errors import Problem, UserError

_PERIOD = re.compile(
    rf"{MONTH_NAME}|(?<!\d)20\d\d(?!\d)|^(?:kw|cw|week|woche|q|sheet|tabelle|blatt)? ?\d\d?$|archiv|old|alt$", re.I
)


@dataclass(frozen=True)
class ProposedLog:
    """A log's settings, and what follows from it for the whole site."""

    log: WearLog
    features: tuple[str, ...]
    counts_parts: bool
    counts_per_tool: bool
    tools: frozenset[str]
    reasons: tuple[str, ...]


def propose_log(
    path: Path, file: str, tables: Sequence[Table], answers: Answers, interview: Interview, *, has_recordings: bool
) -> ProposedLog:
    """The settings for a log, from its first sheet's header. `file` is how site.toml is to name the path."""
    mapping = LogMapping(path, tables, answers, interview, has_recordings=has_recordings)
    return _Proposer(mapping).propose(file, has_recordings=has_recordings)


def is_period(name: str) -> bool:
    """Whether a sheet or file is named after a span of time, and so after no tool or machine."""
    return bool(_PERIOD.search(name))


class _Proposer:
    """Settles whether a log's rows are readings or tool changes, and fits its mapping to that."""

    def __init__(self, mapping: LogMapping) -> None:
        self.mapping, self.found, self.columns = mapping, mapping.found, mapping.columns
        self.path, self.tables, self.table = mapping.path, mapping.tables, mapping.table
        self.answers, self.interview = mapping.answers, mapping.interview

    def propose(self, file: str, *, has_recordings: bool) -> ProposedLog:
        rows = LogRows(self.tables, self.columns, self.mapping.decimal)
        is_changes = self._are_changes(rows, has_recordings=has_recordings)
        is_reused = False
        if is_changes:
            self._as_changes(rows)
        else:
            is_reused = self._as_readings(rows)
        has_reasons = "end_reason" in self.columns
        self.mapping.silence_unused()
        first = ("tool", "machine", "date", "cut", "cutting_time_min", "wear_um")
        columns = {name: self.columns[name] for name in (*first, *self.columns) if name in self.columns}
        kind: Literal["cuts", "changes"] = "changes" if is_changes else "cuts"
        log = WearLog.model_construct(
            file=file, rows=kind, reused=is_reused, decimal=self.mapping.decimal, columns=columns
        )
        cut = next(iter(self.found.get("cut", ())), None) if "cut" in columns else None
        is_amount = cut is not None and words.rank(cut, "pieces") is not None
        reasons = (entry.values.get("end_reason") for entry in rows.entries if has_reasons)
        return ProposedLog(
            log,
            features=tuple(name for name in self.mapping.features if name in columns),
            counts_parts=cut is not None and (words.counts_parts(cut) or self.mapping.in_parts),
            counts_per_tool=is_changes or is_reused or (is_amount and not _runs_across_tools(rows)),
            tools=frozenset(entry.values["tool"].casefold() for entry in rows.entries),
            reasons=tuple(each for each in dict.fromkeys(reasons) if each and not says_in_service(each)),
        )

    def _ages(self) -> dict[str, Heading]:
        """The columns that could say how long a life was. A row's own number does not."""
        ages = {name: self.found[name][0] for name in AGES if self.found.get(name)}
        if "cut" in ages and "cut" not in self.mapping.given and words.rank(ages["cut"], "cut") == 3:
            del ages["cut"]
        return ages

    def _are_changes(self, rows: LogRows, *, has_recordings: bool) -> bool:
        ages = self._ages()
        numbers_cuts = "cut" in ages and words.rank(ages["cut"], "cut") is not None
        is_named_life = any(words.is_life(each) or words.is_counter(each) for each in ages.values())
        has_signals = has_recordings or self.mapping.features or self.found.get("recording")
        has_reasons = bool(self.found.get("end_reason"))
        seems_so = bool(ages) and not numbers_cuts and (has_reasons or not has_signals)
        if not ages and has_reasons and not (has_signals or self.found.get("wear_um") or self.found.get("cut")):
            cause = "looks like a log of tool changes, but no column says how long each tool lasted"
            remedy = (
                "Add the pieces or minutes, or name their column: --column cut=HEADING or cutting_time_min=HEADING."
            )
            raise UserError(Problem(str(self.path), cause, remedy))
        if self.answers.rows is None and not (seems_so and rows.are_changes(is_named_life=is_named_life)):
            return False
        question, kinds = f"Are the rows of {self.path.name} tool changes or cuts?", ("changes", "cuts")
        return self.interview.ask(question, "--rows", self.answers.rows, one_of(*kinds), "changes", kinds) == "changes"

    def _as_changes(self, rows: LogRows) -> None:
        ages = self._ages()
        self.mapping.drop("repeat", *self.mapping.features, *(name for name in AGES if name not in ages))
        for name, heading in ages.items():
            has_start = name == "cut" and "counter_at_start" in self.columns
            is_running = has_start or rows.runs_on(
                name, is_named_counter=words.is_counter(heading), is_named_count=words.is_count(heading)
            )
            may_run = is_running or words.is_counter(heading) or (rows.share_rising(name) == 1 and len(ages) == 1)
            if not has_start and (may_run or (self.answers.counter and len(ages) == 1)):
                question = f"Is {heading.name!r} the machine's running counter, or each tool's own?"
                kinds, default = ("running", "own"), "running" if is_running else "own"
                kind = self.interview.ask(question, "--counter", self.answers.counter, one_of(*kinds), default, kinds)
                is_running = kind == "running"
            self.mapping.update(name, running=is_running)
        self._name_by_pocket(rows)
        if "machine" not in self.columns and "machine" not in self.mapping.given:
            self._find_machine()
        if "end_reason" not in self.columns:
            if not self.answers.changed and (ticked := tick_columns(self.table)):
                cause = f"it has a column for each reason ({listing(each.name for each in ticked)})"
                remedy = "Write the reasons in one column, headed Reason, or give one for all rows with --changed."
                raise UserError(Problem(str(self.path), cause, remedy))
            question = (
                f"{self.path.name} gives no reasons. Were its tools changed when worn, or early, as on a counter?"
            )
            ends = ("worn", "early")
            end = self.interview.ask(question, "--changed", self.answers.changed, one_of(*ends), "worn", ends)
            self.columns["end_reason"] = Column(value=end)

    def _name_by_pocket(self, rows: LogRows) -> None:
        """Beside a column of T numbers, a tool's name that recurs is its type."""
        names = [entry.values["tool"] for entry in rows.entries]
        is_type = len(set(names)) < len(names) and not all(t_number(name) is not None for name in set(names))
        if is_type and "tool_number" in self.columns and "tool" not in self.mapping.given:
            self.columns.setdefault("tool_type", self.columns["tool"])
            self.columns["tool"] = self.columns.pop("tool_number")

    def _find_machine(self) -> None:
        """A shop may keep a block or a sheet for each machine."""
        titles = {
            "{block}": set(self.table.titles.values()),
            "{sheet}": {each.sheet.name or "" for each in self.tables},
        }
        for value, names in titles.items():
            if len(names) > 1 and not any(map(is_period, names)) and self.columns["tool"].value != value:
                self.columns["machine"] = Column(value=value)
                self.interview.assumed.append(f"These are machines: {listing(sorted(names), 4)} (--column machine=)")
                return

    def _as_readings(self, rows: LogRows) -> bool:
        """Settle how a log of cuts counts. Returns whether its tools' names are reused."""
        self.mapping.drop("counter_at_start")
        if self.found.get("end_reason") and not rows.has_only_known_reasons():
            self.mapping.drop("end_reason")
            rows = LogRows(self.tables, self.columns, rows.decimal)
        if "cutting_time_min" in self.columns:
            given = self.answers.per_cut
            self.mapping.update(
                "cutting_time_min", per_cut=rows.is_per_row("cutting_time_min") if given is None else given
            )
        cut = next(iter(self.found.get("cut", ())), None)
        if cut and words.rank(cut, "pieces") is not None and rows.is_per_row("cut"):
            self.mapping.update("cut", per_cut=True)
            self.interview.assumed.append(f"{cut.name!r} is what a tool made since its row before, and is added up")
        if "cut" not in self.columns:
            self.columns["cut"] = Column(value="{count}")
            self.interview.assumed.append(f"Each row of {self.path.name} is its tool's next cut (--column cut=HEADING)")
        if rows.is_interpolated():
            self.mapping.update("wear_um", interpolated=True)
            self.interview.assumed.append(
                f"The wear in {self.path.name} is interpolated, so only its bends are readings"
            )

        names = rows.reused_slots([name for name in AGES if name in self.columns and self.columns[name].per_cut])
        is_reused = False
        if names or self.answers.reused:
            question = f"Does {listing(names, 3) or 'a name'} in {self.path.name} stand for several tools in turn?"
            yes_no = ("yes", "no")
            is_reused = (
                self.interview.ask(question, "--reused", self.answers.reused, one_of(*yes_no), "yes", yes_no) == "yes"
            )
        if not is_reused and not (self.columns["cut"].counts or self.columns["cut"].per_cut):
            self.mapping.drop("date")
        if not is_reused:
            self.mapping.drop(*(name for name in ("tool_number", "tool_type") if not rows.is_one_a_tool(name)))
        return is_reused


def _runs_across_tools(rows: LogRows) -> bool:
    """Whether each tool's count begins where another's ended, as a machine's does."""
    spans = sorted((min(values), max(values)) for values in rows.values("cut") if values)
    return len(spans) > 2 and all(before[1] <= after[0] for before, after in pairwise(spans))
