"""A site's data as one immutable value. Names and categories are already the task's, as site.toml maps them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

ChannelKind = Literal["force", "moment", "vibration", "acoustic", "current", "power", "other"]
WearType = Literal["flank", "adhesion", "flank+adhesion"]
Split = Literal["train", "validation", "test"]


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


@dataclass(frozen=True)
class Tool:
    """One tool or edge over one life, its cuts in order.

    `prior_time_min` is the cutting time before monitoring began: 0 for a new tool, None where it is unknown.
    `labels` holds the other columns of cuts.csv that are constant over the tool, such as `site`; none is an input.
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

    @property
    def readings(self) -> int:
        return sum(cut.wear_um is not None for cut in self.cuts)


@dataclass(frozen=True)
class Site:
    """Everything a site knows. `channels` are those of all its machines; `tools` are in natural order of name."""

    name: str
    wear_limit_um: float
    tools: tuple[Tool, ...]
    channels: tuple[Channel, ...] = ()
    parameters: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    simulated: bool = False

    def cuts(self) -> Iterator[tuple[Tool, Cut]]:
        return ((tool, cut) for tool in self.tools for cut in tool.cuts)

    def with_tools(self, tools: Iterable[Tool]) -> "Site":
        return replace(self, tools=tuple(tools))

    def limit_um(self, tool: Tool) -> float:
        return tool.wear_limit_um or self.wear_limit_um
