"""Overlaying what the site folder says of a tool with its entries. Where the two disagree, the entry holds."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from fedwear_client.store.entries import CutEntry, DatedEntry, Sensors, ToolEntry, WithdrawalEntry, id_of
from fedwear_client.store.tool_log import SETUP_OF_TOOL, ToolLog, setup_of
from fedwear_common.data.ages import Clock, ClockState
from fedwear_common.data.site import Cut, CutNumbers, Tool

Value = TypeVar("Value")
_OF_TOOL = {*SETUP_OF_TOOL, "prior_time_min", "missed_min", "end_reason"}
_OF_DRAFT = {"successor", "cut_min", "machine", "is_spare", "insert_edges", "insert_edge"}
_OF_CUT = {"cutting_time_min", "machine", "wear_um", "wear_type"}


class Groundwork(NamedTuple):
    """All that a tool rests on besides its lines.

    `handover` is its predecessor's, so a mistake that is undone there is also undone here.
    """

    filed: Tool | None
    sensors: Sensors
    numbers: CutNumbers
    handover: ToolEntry | None


class Overlays:
    """Makes tools from their lines. A tool in use goes on from its latest cut, where further lines leave the rest."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[Groundwork, Draft]] = {}

    def tool_log(self, key: str, groundwork: Groundwork, lines: tuple[DatedEntry, ...]) -> ToolLog | None:
        """The tool with this id, or None if nothing of it stands."""
        earlier_groundwork, earlier = self._latest.pop(key, (None, None))
        draft = earlier.continued(lines) if earlier and earlier_groundwork == groundwork else None
        draft = draft or _drafted(groundwork, lines)
        if draft is None:
            return None
        tool_log = draft.settle(groundwork.numbers)
        if tool_log.is_in_use:
            self._latest[key] = groundwork, draft
        return tool_log


def _drafted(groundwork: Groundwork, lines: Sequence[DatedEntry]) -> "Draft | None":
    filed = groundwork.filed
    withdrawn = {line.entry.cut for line in lines if isinstance(line.entry, WithdrawalEntry)}
    if withdrawn:  # the journal has dropped its own lines, but not those that came with the site folder
        lines = [line for line in lines if line.number > 0 or not {None, getattr(line.entry, "cut", None)} & withdrawn]
    told = [line.entry for line in lines if isinstance(line.entry, ToolEntry | CutEntry)]
    if None in withdrawn:
        filed = None
    elif filed and withdrawn:
        filed = replace(filed, cuts=tuple(cut for cut in filed.cuts if cut.number not in withdrawn))
    if filed is None and not told:
        return None
    draft = Draft(filed or Tool(told[0].tool, ()), groundwork.sensors, tuple(lines), is_filed=filed is not None)
    for entry in told:
        if isinstance(entry, CutEntry):
            draft.change_cut(entry)
            continue
        if entry.inherited:
            draft.change_tool(groundwork.handover or entry.inherited)
        draft.change_tool(entry)
    return draft


def _updated(
    parameters: Mapping[str, float | str], changes: Mapping[str, float | str | None]
) -> dict[str, float | str]:
    return {name: value for name, value in {**parameters, **changes}.items() if value is not None}


def _joined(values: Mapping[str, Value], changes: Mapping[str, Value]) -> Mapping[str, Value]:
    """Both together, with the changes on top. Where one of them says it all, it is shared and not copied."""
    if changes.items() <= values.items():
        return values
    return {**values, **changes} if values else changes


class _Times(NamedTuple):
    """A tool's clock without guessed durations and with them, and the guesses by the number of the cut."""

    own_clock: Clock
    clock: Clock
    guesses_min: dict[int, float]
    are_guessed: list[bool]  # whether the tool's age rests on a guess: before its cuts, and after each


class _Settled(NamedTuple):
    """A tool, and how its times stood before its latest cut: without guessed durations, and with them."""

    tool_log: ToolLog
    own_clock: ClockState
    clock: ClockState
    is_guessed: bool


@dataclass
class Draft:
    """A tool while its entries are applied. Once it is settled, `cuts` and `told` hold only the latest cut."""

    tool: Tool
    sensors: Sensors
    lines: tuple[DatedEntry, ...]
    is_filed: bool
    cut_min: float | None = None
    successor: str | None = None
    handover: ToolEntry | None = None
    is_spare: bool = False
    insert_edges: int | None = None
    insert_edge: int | None = None
    told: dict[int, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.first_name, self.cuts = self.tool.name, {cut.number: cut for cut in self.tool.cuts}
        latest = self.tool.cuts[-1] if self.tool.cuts else Cut(-1)
        self.latest, self.parameters = latest.number, dict(latest.parameters)
        self.machine = self.tool.machine or latest.machine
        self._has_setup = self.is_filed
        self._settled: _Settled | None = None

    def continued(self, lines: tuple[DatedEntry, ...]) -> "Draft | None":
        """The draft with further lines. None unless all are about the latest cut or later ones, and change no other."""
        further = [line.entry for line in lines[len(self.lines) :]]
        entries = [each for each in further if isinstance(each, CutEntry) and each.cut >= self.latest]
        if self._settled is None or len(entries) < len(further) or lines[: len(self.lines)] != self.lines:
            return None
        draft = copy(self)
        draft.lines, draft.cuts, draft.told = lines, dict(self.cuts), {n: dict(told) for n, told in self.told.items()}
        for entry in entries:
            draft.change_cut(entry)
        changed = [*self.cuts.values(), *draft.cuts.values()]
        return draft if self._settled.own_clock.holds_for(changed) and self._settled.clock.holds_for(changed) else None

    def change_tool(self, entry: ToolEntry) -> None:
        """Apply an entry about the tool itself."""
        given = entry.model_fields_set
        facts = {name: getattr(entry, name) for name in given & _OF_TOOL}
        self.tool = replace(self.tool, name=entry.name or self.tool.name, **facts)
        for name in given & _OF_DRAFT:
            setattr(self, name, getattr(entry, name))
        self.parameters = _updated(self.parameters, entry.parameters)
        if "successor" in given:  # a tool that has since left the site folder has nothing to hand over
            self.handover = setup_of(self) if entry.successor and self._has_setup else None
        else:
            self._has_setup = True
        if given & {"parameters", "machine", "cut_min"}:
            self._change_past_cuts(entry)

    def _change_past_cuts(self, entry: ToolEntry) -> None:
        for number in self.cuts if entry.retroactive else self.told:
            cut, told = self.cuts[number], self.told.setdefault(number, {})
            if entry.retroactive:
                parameters, machine = _updated(cut.parameters, entry.parameters), entry.machine or cut.machine
                told["usual_min"] = entry.cut_min or told.get("usual_min")
            else:
                parameters, machine = _updated({}, {**entry.parameters, **cut.parameters}), cut.machine or entry.machine
                told["usual_min"] = told.get("usual_min") or (entry.cut_min if told.get("guessed_min") else None)
            self.cuts[number] = replace(cut, parameters=parameters, machine=machine)

    def change_cut(self, entry: CutEntry) -> None:
        """Apply an entry about one cut."""
        told = self.told.setdefault(entry.cut, {} if entry.cut in self.cuts else {"usual_min": self.cut_min})
        told |= {name: getattr(entry, name) for name in entry.model_fields_set}
        cut = self.cuts.get(entry.cut) or Cut(entry.cut, machine=self.machine, parameters=self.parameters)
        self.cuts[entry.cut] = replace(
            cut,
            is_confirmed=entry.is_confirmed if "wear_um" in entry.model_fields_set else cut.is_confirmed,
            parameters=_joined(cut.parameters, entry.parameters),
            features=_joined(cut.features, entry.features),
            **{name: getattr(entry, name) for name in entry.model_fields_set & _OF_CUT},
        )
        if entry.cut >= self.latest:
            self.latest, self.parameters = entry.cut, self.parameters | entry.parameters
            if entry.machine and self.tool.tool_number is None:  # one in a slot stays there until it is told to move
                self.machine = entry.machine

    def settle(self, numbers: CutNumbers) -> ToolLog:
        """The tool with all its times. The draft can then be `continued`."""
        stated = replace(self.tool, cuts=tuple(self._with_files(cut) for _, cut in sorted(self.cuts.items())))
        own_clock, clock, guesses_min, are_guessed = self._clocks(stated, numbers)
        cuts = tuple(self._timed(cut, total_min) for cut, total_min in zip(stated.cuts, clock.totals_min, strict=True))
        derived = frozenset(cut.number for cut in stated.cuts if cut.cutting_time_min is None)
        lines = self.lines
        tool_lines: tuple[DatedEntry, ...] = ()
        highest_cuts: tuple[int, ...] = ()
        if self._settled:
            earlier = self._settled.tool_log
            reopened = earlier.tool.cuts[-1]
            cuts, derived = earlier.tool.cuts[:-1] + cuts, (earlier.derived - {reopened.number}) | derived
            kept_guesses_min = dict(earlier.guesses_min)
            kept_guesses_min.pop(reopened.number, None)
            guesses_min = kept_guesses_min | guesses_min
            lines, tool_lines, highest_cuts = lines[len(earlier.lines) :], earlier.tool_lines, earlier.highest_cuts
        numbers_told = (line.entry.cut if isinstance(line.entry, CutEntry) else -1 for line in lines)
        _, *further_highest = accumulate(numbers_told, max, initial=highest_cuts[-1] if highest_cuts else -1)

        pace_min = None if are_guessed[-1] else round(clock.pace_min or 0, 6) or None
        has_slot = stated.tool_number is not None or stated.machine is not None
        handover = self.handover
        if handover and handover.cut_min is None and pace_min:
            handover = handover.model_copy(update={"cut_min": pace_min})
        tool_log = ToolLog(
            id=id_of(self.first_name),
            first_name=self.first_name,
            tool=replace(stated, cuts=cuts, machine=self.machine if has_slot else None),
            lines=self.lines,
            tool_lines=(*tool_lines, *(line for line in lines if isinstance(line.entry, ToolEntry))),
            highest_cuts=highest_cuts + tuple(further_highest),
            is_filed=self.is_filed,
            parameters=self.parameters,
            machine=self.machine,
            cut_min=self.cut_min or pace_min,
            stated_cut_min=self.cut_min,
            successor=self.successor,
            handover=handover,
            is_spare=self.is_spare and stated.end_reason is None,
            insert_edges=self.insert_edges,
            insert_edge=min(self.insert_edge or 1, self.insert_edges) if self.insert_edges else None,
            derived=derived,
            is_time_guessed=are_guessed[-1],
            guesses_min=guesses_min,
        )
        if len(cuts) > 1:
            self._settled = _Settled(tool_log, own_clock.before_last, clock.before_last, are_guessed[-2])
            self.cuts = {self.latest: self.cuts[self.latest]}
            self.told = {self.latest: self.told[self.latest]} if self.latest in self.told else {}
        return tool_log

    def _with_files(self, cut: Cut) -> Cut:
        told = self.told.get(cut.number, {})
        if recording := told.get("recording"):
            cut = replace(cut, recording=self.sensors.source(recording, cut.machine))
        return replace(cut, photo=self.sensors.files / told["photo"]) if told.get("photo") else cut

    def _clocks(self, stated: Tool, numbers: CutNumbers) -> _Times:
        """A cut without a time, of a tool that has none yet, takes the duration of other tools' cuts."""
        told, settled = [self.told.get(cut.number, {}) for cut in stated.cuts], self._settled
        durations_min = [each.get("duration_min") or each.get("usual_min") for each in told]
        own_clock = Clock(stated, numbers, durations_min, settled and settled.own_clock)
        guesses_min, are_guessed = {}, [bool(settled and settled.is_guessed)]
        for row, cut in enumerate(stated.cuts):
            if own_clock.totals_min[row] is None and told[row].get("guessed_min"):
                durations_min[row] = guesses_min[cut.number] = told[row]["guessed_min"]
            are_guessed.append(cut.cutting_time_min is None and (are_guessed[-1] or cut.number in guesses_min))
        clock = own_clock
        if guesses_min or (settled and settled.clock != settled.own_clock):
            clock = Clock(stated, numbers, durations_min, settled and settled.clock)
        return _Times(own_clock, clock, guesses_min, are_guessed)

    def _timed(self, cut: Cut, total_min: float | None) -> Cut:
        """The folder's cuts without a time stay so, since their recordings may tell it."""
        told = self.told.get(cut.number, {})
        is_entered = told.keys() & {"usual_min", "duration_min", "guessed_min"} or cut.cutting_time_min is not None
        if total_min is None or total_min == cut.cutting_time_min or not is_entered:
            return cut
        return replace(cut, cutting_time_min=round(total_min, 6))
