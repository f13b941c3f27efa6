"""One tool: what the site folder says of it, overlaid with its entries."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from fedwear_client.store.entries import CutEntry, DatedEntry, Sensors, ToolEntry
from fedwear_common.data.ages import Clock
from fedwear_common.data.site import Cut, CutNumbers, Tool

_OF_TOOL = {"tool_type", "diameter_mm", "corner_radius_mm", "teeth", "wear_limit_um", "prior_time_min", "end_reason"}
_OF_CUT = {"cutting_time_min", "machine", "wear_um", "wear_type"}


def id_of(name: str) -> str:
    """Safe in any address, whatever the name. Letter case makes no other tool, as in the site's tables."""
    return hashlib.sha256(name.casefold().encode(errors="replace")).hexdigest()[:12]


@dataclass(frozen=True, eq=False)
class ToolLog:
    """A tool as the service knows it, with the entries about it.

    `parameters`, `machine` and `cut_min` are what the next cut gets, unless it brings its own.

    `derived` are the cuts whose total time nobody stated. If `is_time_guessed`, it is that of other tools.
    """

    id: str
    tool: Tool
    lines: tuple[DatedEntry, ...]
    parameters: Mapping[str, float | str]
    machine: str | None
    cut_min: float | None
    successor: str | None
    derived: frozenset[int]
    is_time_guessed: bool

    @property
    def name(self) -> str:
        return self.tool.name

    @property
    def is_in_use(self) -> bool:
        """Whether it has not been retired."""
        return self.tool.end_reason is None

    @property
    def changed(self) -> datetime | None:
        """The time of its latest entry."""
        return self.lines[-1].time if self.lines else None

    def cut(self, number: int) -> Cut | None:
        """The cut of this number, if it has one."""
        return next((cut for cut in reversed(self.tool.cuts) if cut.number == number), None)

    @property
    def next_number(self) -> int:
        """The number of the cut that it will make next."""
        return self.tool.cuts[-1].number + 1 if self.tool.cuts else 1


def overlay(filed: Tool | None, lines: Sequence[DatedEntry], sensors: Sensors, numbers: CutNumbers) -> ToolLog:
    """Where the folder and an entry disagree, the entry holds."""
    draft = _Draft(filed or Tool(lines[0].entry.tool, ()), sensors)
    for line in lines:
        if isinstance(line.entry, ToolEntry):
            draft.change_tool(line.entry)
        else:
            draft.change_cut(line.entry)
    return draft.tool_log(tuple(lines), numbers)


@dataclass
class _Draft:
    tool: Tool
    sensors: Sensors
    cut_min: float | None = None
    successor: str | None = None
    told: dict[int, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.cuts = {cut.number: cut for cut in self.tool.cuts}
        latest = self.tool.cuts[-1] if self.tool.cuts else Cut(-1)
        self.latest, self.parameters, self.machine = latest.number, dict(latest.parameters), latest.machine

    def change_tool(self, entry: ToolEntry) -> None:
        given = entry.model_fields_set
        self.tool = replace(self.tool, **{name: getattr(entry, name) for name in given & _OF_TOOL})
        self.successor = entry.successor if "successor" in given else self.successor
        self.parameters, self.machine = self.parameters | entry.parameters, entry.machine or self.machine
        self.cut_min = entry.cut_min or self.cut_min
        for number in self.cuts if entry.retroactive else self.told:
            cut, told = self.cuts[number], self.told.setdefault(number, {})
            if entry.retroactive:
                parameters, machine = {**cut.parameters, **entry.parameters}, entry.machine or cut.machine
                told["usual_min"] = entry.cut_min or told.get("usual_min")
            else:
                parameters, machine = {**entry.parameters, **cut.parameters}, cut.machine or entry.machine
                told["usual_min"] = told.get("usual_min") or (entry.cut_min if told.get("guessed_min") else None)
            self.cuts[number] = replace(cut, parameters=parameters, machine=machine)

    def change_cut(self, entry: CutEntry) -> None:
        told = self.told.setdefault(entry.cut, {} if entry.cut in self.cuts else {"usual_min": self.cut_min})
        told |= {name: getattr(entry, name) for name in entry.model_fields_set}
        cut = self.cuts.get(entry.cut) or Cut(entry.cut, machine=self.machine, parameters=self.parameters)
        self.cuts[entry.cut] = cut = replace(
            cut,
            parameters={**cut.parameters, **entry.parameters},
            features={**cut.features, **entry.features},
            **{name: getattr(entry, name) for name in entry.model_fields_set & _OF_CUT},
        )
        if entry.cut >= self.latest:
            self.latest, self.machine = entry.cut, entry.machine or self.machine
            self.parameters = self.parameters | entry.parameters

    def tool_log(self, lines: tuple[DatedEntry, ...], numbers: CutNumbers) -> ToolLog:
        stated = replace(self.tool, cuts=tuple(self._with_files(cut) for _, cut in sorted(self.cuts.items())))
        clock, is_guessed = self._clock(stated, numbers)
        cuts = (self._timed(cut, total_min) for cut, total_min in zip(stated.cuts, clock.totals_min, strict=True))
        pace_min = None if is_guessed else round(clock.pace_min or 0, 6) or None
        return ToolLog(
            id=id_of(stated.name),
            tool=replace(stated, cuts=tuple(cuts)),
            lines=lines,
            parameters=self.parameters,
            machine=self.machine,
            cut_min=self.cut_min or pace_min,
            successor=self.successor,
            derived=frozenset(cut.number for cut in stated.cuts if cut.cutting_time_min is None),
            is_time_guessed=is_guessed,
        )

    def _with_files(self, cut: Cut) -> Cut:
        told = self.told.get(cut.number, {})
        if recording := told.get("recording"):
            cut = replace(cut, recording=self.sensors.source(recording, cut.machine))
        return replace(cut, photo=self.sensors.files / told["photo"]) if told.get("photo") else cut

    def _clock(self, stated: Tool, numbers: CutNumbers) -> tuple[Clock, bool]:
        """The tool's times, and whether the latest rests on how long other tools' cuts take, for want of its own."""
        told = [self.told.get(cut.number, {}) for cut in stated.cuts]
        durations_min = [each.get("duration_min") or each.get("usual_min") for each in told]
        own_totals_min, is_guessed = Clock(stated, numbers, durations_min).totals_min, False
        for row, cut in enumerate(stated.cuts):
            if cut.cutting_time_min is not None:
                is_guessed = False
            elif own_totals_min[row] is None and told[row].get("guessed_min"):
                durations_min[row], is_guessed = told[row]["guessed_min"], True
        return Clock(stated, numbers, durations_min), is_guessed

    def _timed(self, cut: Cut, total_min: float | None) -> Cut:
        """The folder's cuts without a time stay so, since their recordings may tell it."""
        told = self.told.get(cut.number, {})
        is_entered = "usual_min" in told or told.get("duration_min") or cut.cutting_time_min is not None
        if total_min is None or total_min == cut.cutting_time_min or not is_entered:
            return cut
        return replace(cut, cutting_time_min=round(total_min, 6))
