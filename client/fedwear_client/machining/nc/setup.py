"""What a program cannot tell: the tools, the stock and what the control remembers."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from fedwear_client.machining.nc.expressions import NUMBER
from fedwear_client.machining.stock.shapes import Cutter, Stock


@dataclass(frozen=True)
class ToolData:
    """Whatever is known of a tool. A ball's corner radius is half its diameter; only a drill has a point angle."""

    diameter_mm: float | None = None
    teeth: int | None = None
    corner_radius_mm: float | None = None
    point_angle_deg: float | None = None

    def over(self, other: "ToolData") -> "ToolData":
        """These values, and the other's where these are unknown."""
        return replace(other, **{name: value for name, value in vars(self).items() if value is not None})

    def cutter(self) -> Cutter | None:
        if self.diameter_mm is None:
            return None
        return Cutter(self.diameter_mm, self.corner_radius_mm or 0.0, self.point_angle_deg)


@dataclass(frozen=True)
class ProgramSetup:
    """`every_tool` fills in what `tools` leaves open. `radius_offsets_mm` holds the control's D registers."""

    tools: Mapping[int, ToolData] = field(default_factory=dict)
    every_tool: ToolData = field(default_factory=ToolData)
    stock: Stock | None = None
    radius_offsets_mm: Mapping[int, float] = field(default_factory=dict)
    variables: Mapping[int, float] = field(default_factory=dict)
    block_delete: bool = False

    def tool(self, number: int | None) -> ToolData:
        return (
            self.every_tool if number is None or number not in self.tools else self.tools[number].over(self.every_tool)
        )


_SIZE = rf"(?>{NUMBER})"
_TOOL = re.compile(
    rf"[(;]\s*T([0-9]{{1,8}})\s+D=({_SIZE})(?:\s+CR=({_SIZE}))?(?:\s+TAPER=({_SIZE})DEG)?(?:\s+TEETH=([0-9]{{1,3}}))?"
    r"(?=[\s)]|$)"
)
_CORNER = r"\s*".join(rf"{axis}([+-]?{_SIZE})" for axis in "XYZ")
_STOCK = re.compile(rf"[(;]\s*STOCK\s+{_CORNER}\s+TO\s+{_CORNER}")


def with_comments(setup: ProgramSetup, comments: Iterable[str], mm_per_unit: float) -> ProgramSetup:
    """Add what comments of two fixed forms say, where `setup` is silent. Free text is never interpreted.

    The forms are `(T1 D=10. CR=0.5 TEETH=4)` and `(STOCK X0 Y0 Z-20 TO X100 Y80 Z0)`, in the program's units.
    """
    tools, stock = dict(setup.tools), setup.stock
    for comment in map(str.upper, comments):
        if found := _TOOL.match(comment):
            number, diameter, corner, taper, teeth = found.groups()
            described = ToolData(
                diameter_mm=float(diameter) * mm_per_unit or None,
                teeth=int(teeth or 0) or None,
                corner_radius_mm=float(corner) * mm_per_unit if corner else None,
                point_angle_deg=float(taper) if taper and "DRILL" in comment else None,
            )
            tools[int(number)] = setup.tool(int(number)).over(described)
        elif stock is None and (found := _STOCK.match(comment)):
            stock = Stock.between([float(value) * mm_per_unit for value in found.groups()])
    return replace(setup, tools=tools, stock=stock)
