"""A site's data as one immutable value. Names and categories are already the task's, as site.toml maps them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from fedwear_common.data.control import Control, control_among
from fedwear_common.data.ends import End, end_meant_by

ChannelKind = Literal["force", "moment", "vibration", "acoustic", "current", "power", "other"]
WearType = Literal["flank", "adhesion", "flank+adhesion"]
Split = Literal["train", "validation", "test"]
CutNumbers = Literal["per-tool", "running"]
"""Whether a cut's number counts the tool's own cuts, or runs on from tool to tool as a part's serial number does."""
CutUnit = Literal["cuts", "parts"]
"""What a shop calls one of a tool's cuts. Where each is a finished part, lives are counted in parts."""
DEFAULT_READING_COST = 0.05


@dataclass(frozen=True)
class Channel:
    """One sensor signal. `column` is what the site's files call it, where that is not `name`."""

    name: str
    kind: ChannelKind
    unit: str | None = None
    column: str | None = None


@dataclass(frozen=True)
class Source:
    """Where a cut's recording lies, and what site.toml says that it holds."""

    path: Path
    channels: tuple[Channel, ...]
    sample_rate_hz: float
    start_s: float | None = None
    end_s: float | None = None


@dataclass(frozen=True)
class Cut:
    """One machining operation. `parameters` and `features` leave out what the table leaves empty."""

    number: int
    cutting_time_min: float | None = None
    wear_um: float | None = None
    wear_type: WearType | None = None
    recording: Source | None = None
    photo: Path | None = None
    machine: str | None = None
    program: Path | None = None
    parameters: Mapping[str, float | str] = field(default_factory=dict)
    features: Mapping[str, float] = field(default_factory=dict)
    is_confirmed: bool = False  # a person has said that the reading is right, however odd

    @property
    def flank_um(self) -> float | None:
        """The reading, unless it is of built-up material alone, which breaks off again and ends no tool's life."""
        return None if self.wear_type == "adhesion" else self.wear_um


@dataclass(frozen=True)
class Tool:
    """One tool or edge over one life, its cuts in order.

    `prior_time_min` is the cutting time before monitoring began: 0 for a new tool, None where it is unknown.
    `labels` holds the other columns of cuts.csv that are constant over the tool, such as `site`; none is an input.
    `machine` and `tool_number` are its slot. `missed_min` is how long it may have cut while nobody was listening.
    """

    name: str
    cuts: tuple[Cut, ...]
    tool_type: str | None = None
    diameter_mm: float | None = None
    corner_radius_mm: float | None = None
    teeth: int | None = None
    wear_limit_um: float | None = None
    crop: tuple[int, int, int, int] | None = None
    prior_time_min: float | None = 0.0
    end_reason: str | None = None
    split: Split | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    machine: str | None = None
    tool_number: int | None = None
    missed_min: float = 0.0

    @property
    def is_new(self) -> bool:
        """Whether it had not cut before monitoring began."""
        return self.prior_time_min == 0

    @property
    def readings(self) -> int:
        """How many of its cuts have a reading."""
        return sum(cut.wear_um is not None for cut in self.cuts)

    @property
    def latest_measured(self) -> Cut | None:
        """The latest cut with a reading of flank wear."""
        return next((cut for cut in reversed(self.cuts) if cut.flank_um is not None), None)

    def reaches(self, limit_um: float) -> bool:
        """Whether its flank wear was ever measured at this limit or beyond."""
        return any(cut.wear_um and (cut.flank_um or 0) >= limit_um for cut in reversed(self.cuts))


@dataclass(frozen=True)
class Costs:
    """What a change that comes too late costs, and what a reading costs, in tools. None: the shop never measures."""

    late_change: float = 4.0
    reading: float | None = DEFAULT_READING_COST


@dataclass(frozen=True)
class Site:
    """Everything a site knows. `channels` are those of all its machines; `tools` are in natural order of name.

    Unless `cut_numbers` is given, it is read off the tools, and then holds for any selection of them.
    `controls` are by machine. `categories` are the shop's own words, which the tools' values no longer use.
    """

    name: str
    wear_limit_um: float
    tools: tuple[Tool, ...]
    channels: tuple[Channel, ...] = ()
    parameters: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    simulated: bool = False
    cut_numbers: CutNumbers | None = None
    cut_unit: CutUnit = "cuts"
    end_reasons: Mapping[str, End] = field(default_factory=dict)
    costs: Costs = Costs()
    controls: Mapping[str, Control] = field(default_factory=dict)
    categories: Mapping[str, Mapping[str, str]] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "cut_numbers", self.numbering)

    @property
    def numbering(self) -> CutNumbers:
        """What the cuts' numbers count."""
        return self.cut_numbers or numbering_of(self.tools)

    @property
    def cut_word(self) -> str:
        """What the shop calls one cut: `cut` or `part`."""
        return self.cut_unit.removesuffix("s")

    def cuts(self) -> Iterator[tuple[Tool, Cut]]:
        """Every cut with its tool."""
        return ((tool, cut) for tool in self.tools for cut in tool.cuts)

    def files(self) -> list[Path]:
        """Every recording, photo and program that the site refers to, once each."""
        named = ((cut.recording and cut.recording.path, cut.photo, cut.program) for _, cut in self.cuts())
        return list(dict.fromkeys(path for paths in named for path in paths if path))

    def with_tools(self, tools: Iterable[Tool]) -> "Site":
        """The same site with these tools in place of its own."""
        return replace(self, tools=tuple(tools))

    def limit_um(self, tool: Tool) -> float:
        """The tool's own wear limit, or else the site's."""
        return tool.wear_limit_um or self.wear_limit_um

    def control_of(self, machine: str | None) -> Control:
        """What the shop states about the control that runs a machine's programs."""
        return control_among(self.controls, machine)

    def end_of(self, tool: Tool) -> End | None:
        """How the tool left; None while it is in service. A reason that is not understood says only that it lasted."""
        if tool.end_reason is None:
            return None
        return end_meant_by(tool.end_reason, self.end_reasons) or "early"


def numbering_of(tools: Iterable[Tool]) -> CutNumbers:
    """Numbers are running where at least half of the tools with several cuts start too high to count their own.

    That is beyond the longest span of any tool, and either after another tool's last cut or as high as a serial number.

    >>> def tool(first, last):
    ...     return Tool("T", (Cut(first), Cut(last)))
    >>> numbering_of([tool(1, 20), tool(21, 38)]), numbering_of([tool(1, 20), tool(5, 18)])
    ('running', 'per-tool')
    """
    spans = [range(tool.cuts[0].number, tool.cuts[-1].number + 1) for tool in tools if len(tool.cuts) > 1]
    if not spans:
        return "per-tool"
    longest, first_end = max(map(len, spans)), min(span[-1] for span in spans)
    serial = max(10 * longest, 100)
    too_high = [span for span in spans if span.start > max(longest, min(first_end, serial))]
    return "running" if 2 * len(too_high) >= len(spans) else "per-tool"
