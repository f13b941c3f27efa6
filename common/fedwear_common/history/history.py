"""The one array view of a tool, and the scale on which models read its wear."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from fedwear_common.arrays import Array
from fedwear_common.data.ages import Clock, cuts_made, unlogged_min
from fedwear_common.data.blur import Blur, blur_of
from fedwear_common.data.ends import End
from fedwear_common.data.site import Costs, Cut, CutNumbers, CutUnit, Site, Tool
from fedwear_common.errors import Problem
from fedwear_common.history.running import WHOLE_LIFE, Running
from fedwear_common.progress import Progress, silent
from fedwear_common.signals.features import feature_names
from fedwear_common.signals.inspection import own_signals
from fedwear_common.signals.summary import Reader
from fedwear_common.task.task import Inputs, Task


@dataclass(frozen=True)
class History:
    """A tool's life in the terms of one task, a row for each cut. What is not known is NaN.

    Each array has the cuts as its first axis, and no row rests on a later recording or reading.
    """

    tool: Tool
    limit_um: float
    age: Array  # after the cut, in the task's unit; since monitoring began unless `age_is_known`
    age_is_known: bool
    end: End | None  # how it left, after its last cut; None while it is in service
    missed_age: float  # how much more it may have cut unrecorded
    costs: Costs
    cut_unit: CutUnit
    durations: Array  # of the cut alone, in the same unit
    wear_um: Array  # every reading, of whatever type
    is_adhesion: Array
    numbers: Array  # (cuts, numbers)
    categories: Array  # (cuts, values of all categories), one-hot
    unlisted: Array  # whether it has a category's value that the task does not list
    features: Array  # (cuts, the site's own features)
    signals: Array  # (cuts, channels, features)
    faults: Array  # (cuts, channels)
    unreadable: dict[int, tuple[Problem, ...]]

    # `Survey.screen` fills this in.
    conditions: Array  # (cuts, numbers and categories), measured from the model's typical cut; 0 where unknown

    # A tool-life model fills these in, from NC programs and vibration.
    spectra: Array  # (cuts, channels, bands), the logarithm of power density
    removed_cm3: Array  # by the cut alone
    volume_cm3: Array  # removed since the tool was new
    removal_rate: Array  # that volume over the tool's age
    program_problems: tuple[tuple[Problem, ...], ...]
    others: tuple["History", ...] = ()  # the same tool in the terms of each further wear model of an ensemble
    running: Running = WHOLE_LIFE  # through which a model looks back, since the rows may be only the latest cuts

    def __len__(self) -> int:
        return len(self.age)

    @property
    def is_new(self) -> bool:
        """Whether the tool had not cut before monitoring began."""
        return self.tool.is_new

    @property
    def measured(self) -> Array:
        """Whether each cut has a reading."""
        return ~np.isnan(self.wear_um)

    @cached_property
    def flank_um(self) -> Array:
        """The readings of flank wear, which alone say how worn this tool is."""
        return np.where(self.is_adhesion, np.nan, self.wear_um)

    @property
    def views(self) -> tuple["History", ...]:
        """The tool as each wear model of an ensemble reads it."""
        return self, *self.others

    def flank_curve(self) -> tuple[Array, Array]:
        """The ages and values of the flank readings. A new tool starts without wear."""
        known = ~np.isnan(self.flank_um)
        if self.is_new:
            return np.append(0, self.age[known]), np.append(0, self.wear_um[known])
        return self.age[known], self.wear_um[known]

    def life(self, limit_um: float | None = None) -> float | None:
        """The age at which the flank readings first reach the limit, by a straight line from the one before.

        None where the life is censored: the tool never got there, or was already past it when monitoring began.
        """
        limit_um = limit_um or self.limit_um
        if not (self.flank_um >= limit_um).any():
            return None
        age, wear_um = self.flank_curve()
        worn = int(np.argmax(wear_um >= limit_um))
        around = slice(worn - 1, worn + 1)
        return float(np.interp(limit_um, wear_um[around], age[around])) if worn else None

    def known_life(self) -> float | None:
        """The life by the readings, or else the age at which the tool broke or was changed as worn."""
        return self._known_life

    @cached_property
    def _known_life(self) -> float | None:
        life = self.life()
        return float(self.age[-1]) if life is None and has_ended_unmeasured(self.end, self.tool) else life

    def with_cuts(self, cuts: tuple[Cut, ...]) -> "History":
        """The same cuts with other readings."""
        return replace(
            self,
            tool=replace(self.tool, cuts=cuts),
            wear_um=np.array([cut.wear_um for cut in cuts], dtype=float),
            is_adhesion=np.array([cut.wear_type == "adhesion" for cut in cuts]),
            others=tuple(other.with_cuts(cuts) for other in self.others),
        )

    def rows(self, index: Array) -> "History":
        """Only these cuts, in this order."""
        rows = index.tolist()
        return replace(
            self,
            tool=replace(self.tool, cuts=tuple(self.tool.cuts[row] for row in rows)),
            end=self.end if len(self) - 1 in rows else None,
            unreadable={place: self.unreadable[row] for place, row in enumerate(rows) if row in self.unreadable},
            program_problems=tuple(self.program_problems[row] for row in rows),
            others=tuple(other.rows(index) for other in self.others),
            **{name: values[index] for name, values in self._arrays()},  # type: ignore[arg-type]
        )

    def followed_by(self, later: "History", kept: int) -> "History":
        """The first `kept` cuts, and then the later ones. What holds for the tool as a whole is taken from those."""
        unreadable = {row: problems for row, problems in self.unreadable.items() if row < kept}
        arrays = {name: np.concatenate([values[:kept], getattr(later, name)]) for name, values in self._arrays()}
        return replace(
            later,
            tool=replace(later.tool, cuts=self.tool.cuts[:kept] + later.tool.cuts),
            unreadable=unreadable | {kept + row: problems for row, problems in later.unreadable.items()},
            program_problems=self.program_problems[:kept] + later.program_problems,
            others=tuple(own.followed_by(other, kept) for own, other in zip(self.others, later.others, strict=True)),
            **arrays,  # type: ignore[arg-type]
        )

    def scanned_by(self, running: Running) -> "History":
        """The same cuts, in every view, with another way of looking back."""
        return replace(self, running=running, others=tuple(other.scanned_by(running) for other in self.others))

    def _arrays(self) -> Iterator[tuple[str, Array]]:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return ((name, value) for name, value in values if isinstance(value, np.ndarray))


def has_ended_unmeasured(end: End | None, tool: Tool) -> bool:
    """Whether the way that a tool left says that its life was over. A flank reading at removal outweighs `worn`."""
    return end == "broken" or (end == "worn" and tool.cuts[-1].flank_um is None)


def histories(task: Task, site: Site, progress: Progress = silent) -> list[History]:
    """The history of each tool that has cuts."""
    inputs, cuts = task.given_inputs, [cut for _, cut in site.cuts()]
    in_minutes = inputs.age_unit == "min"
    reader = Reader.of(inputs, air_cut_removal=task.signals.air_cut_removal, detector=task.signals.detector)
    summaries = reader.summarise([cut.recording if task.reads_signals else None for cut in cuts], progress)
    untimed = [cut.recording if in_minutes and cut.cutting_time_min is None else None for cut in cuts]
    timer = Reader.of(own_signals(site), air_cut_removal=True, detector=task.signals.detector)
    recorded_min = timer.summarise(untimed, progress).duration_s / 60

    def history_of(tool: Tool, rows: slice) -> History:
        made = np.array(cuts_made(tool, site.numbering), dtype=float)
        age, start = made, 0.0
        if in_minutes:
            age, start = _minutes(tool, site.numbering, recorded_min[rows]), tool.prior_time_min or 0.0
        numbers, categories, unlisted = _conditions(tool, inputs)
        unreadable = (row for row in range(rows.start, rows.stop) if row in summaries.unreadable)
        return History(
            tool=tool,
            limit_um=site.limit_um(tool),
            age=age,
            age_is_known=tool.is_new or (in_minutes and tool.prior_time_min is not None),
            end=site.end_of(tool),
            missed_age=tool.missed_min if in_minutes else 0.0,
            costs=site.costs,
            cut_unit=site.cut_unit,
            durations=WHOLE_LIFE.steps(age, start) / WHOLE_LIFE.steps(made),
            wear_um=np.array([cut.wear_um for cut in tool.cuts], dtype=float),
            is_adhesion=np.array([cut.wear_type == "adhesion" for cut in tool.cuts]),
            numbers=numbers,
            categories=categories,
            unlisted=unlisted,
            features=np.array([[cut.features.get(name) for name in inputs.features] for cut in tool.cuts], float),
            signals=summaries.features[rows],
            faults=summaries.faults[rows],
            unreadable={row - rows.start: summaries.unreadable[row] for row in unreadable},
            conditions=np.empty((len(age), 0)),
            spectra=np.empty((len(age), 0, 0)),
            removed_cm3=np.full(len(age), np.nan),
            volume_cm3=np.full(len(age), np.nan),
            removal_rate=np.full(len(age), np.nan),
            program_problems=((),) * len(age),
        )

    tools = [tool for tool in site.tools if tool.cuts]
    exact = map(history_of, tools, row_slices([len(tool.cuts) for tool in tools]))
    return [_blurred(history, inputs, blur_of(site)) for history in exact]


def _blurred(history: History, inputs: Inputs, blur: Blur) -> History:
    """Ages and signals come from several sources, so a blurred site's are moved here and not in its tables."""
    if blur.secret is None:
        return history
    tool, names = history.tool, feature_names(inputs.band_edges_hz)
    gains = [blur.signal(tool, channel.name, name) for channel in inputs.channels for name in names]
    return replace(
        history,
        age=history.age * blur.age(tool),
        durations=history.durations * blur.age(tool),
        signals=history.signals * np.reshape(gains, history.signals.shape[1:]),
    )


def training_histories(task: Task, site: Site, progress: Progress = silent) -> list[History]:
    """Those that a model may learn from: tools with a reading, outside the test split."""
    return histories(task, site.with_tools(t for t in site.tools if t.readings and t.split != "test"), progress)


def row_slices(lengths: Sequence[int]) -> list[slice]:
    """Where each tool's rows lie, in a table that has one tool after the other."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0))]


def conditions(tool: Tool, cut: Cut) -> dict[str, float | str]:
    """What is known of a cut before it runs: its parameters, its machine, and the kind of tool."""
    facts: dict[str, float | str | None] = {
        "machine": cut.machine,
        "tool_type": tool.tool_type,
        "diameter_mm": tool.diameter_mm,
        "corner_radius_mm": tool.corner_radius_mm,
        "teeth": tool.teeth,
    }
    return {name: value for name, value in facts.items() if value is not None} | dict(cut.parameters)


def spelled_as(inputs: Inputs, given: dict[str, float | str]) -> dict[str, float | str]:
    """The conditions, with `STEEL` as the task's `steel`."""
    spelled = dict(given)
    for category in inputs.categories:
        own = given.get(category.name)
        if isinstance(own, str) and own not in category.values:
            spelled[category.name] = next((each for each in category.values if each.casefold() == own.casefold()), own)
    return spelled


def encoded(inputs: Inputs, rows: Sequence[dict[str, float | str]]) -> tuple[Array, Array]:
    """Conditions as a table of the task's numbers, and a one-hot table of its categories. NaN is not given."""
    numbers = [[_number(row.get(name)) for name in inputs.numbers] for row in rows]
    values = [(category.name, value) for category in inputs.categories for value in category.values]
    categories = [[row[name] == value if name in row else None for name, value in values] for row in rows]
    return np.array(numbers, dtype=float), np.array(categories, dtype=float)


def _number(value: float | str | None) -> float | None:
    return None if isinstance(value, str) else value


def like_cuts(tool: Tool) -> tuple[list[Cut], Array]:
    """The first cut of each run of cuts that share their parameters, machine and program, and each cut's run."""
    firsts, runs, latest = [], [], None
    for cut in tool.cuts:
        setting = cut.parameters, cut.machine, cut.program
        if setting != latest:
            firsts.append(cut)
            latest = setting
        runs.append(len(firsts) - 1)
    return firsts, np.array(runs)


def _conditions(tool: Tool, inputs: Inputs) -> tuple[Array, Array, Array]:
    firsts, runs = like_cuts(tool)
    rows = [spelled_as(inputs, conditions(tool, cut)) for cut in firsts]
    unlisted = [any(c.name in row and row[c.name] not in c.values for c in inputs.categories) for row in rows]
    numbers, categories = encoded(inputs, rows)
    return numbers[runs], categories[runs], np.array(unlisted)[runs]


def _minutes(tool: Tool, numbers: CutNumbers, recorded_min: Array) -> Array:
    """Until a time is known, the tool is as old as it was when monitoring began."""
    durations_min = np.fmax(recorded_min, 0).tolist()
    totals_min = np.array(Clock(tool, numbers, durations_min).totals_min, dtype=float)
    return np.where(np.isnan(totals_min), tool.prior_time_min or 0.0, totals_min + unlogged_min(tool))


SHIFT_UM = 50.0
"""Without it, the few µm that a microscope cannot resolve on a new edge would count as a large miss."""


def root_of(wear_um: Array) -> Array:
    """The scale on which models work, √(wear + 50 µm), since its scatter changes little over a tool's life."""
    return np.sqrt(wear_um + SHIFT_UM)


def wear_of(root: Array) -> Array:
    """The inverse of `root_of`, never below zero."""
    return np.maximum(np.maximum(root, 0) ** 2 - SHIFT_UM, 0)
