"""What stays in force from one block to the next: modal codes, and the heights of a canned cycle."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from fedwear_client.machining.nc.blocks import CYCLES, MOTIONS, Block
from fedwear_client.machining.nc.coordinates import Coordinates
from fedwear_client.machining.nc.faults import BlockError
from fedwear_client.machining.nc.moves import PLANES, XY, Plane

MM_PER_UNIT: dict[float, float] = {20: 25.4, 21: 1.0}
"""The unit of length that G20 and G21 choose."""
_SLOWEST_FEED_MM_MIN = 1e-3


@dataclass
class Modes:
    """The modal codes and words in force. The defaults are those of a machining centre after power-on.

    `side` is 1 in G41 and -1 in G42, and `register` is the D word. `feed` is in the unit that `feed_mode` gives it.
    """

    motion: float = 0
    cycle: float | None = None
    plane: Plane = XY
    mm_per_unit: float = 1.0
    units_given: bool = False
    incremental: bool = False
    absolute_centres: bool = False
    back_to_initial: bool = True
    side: int = 0
    register: int | None = None
    feed_mode: float = 94
    feed: float | None = None
    rpm: float | None = None
    tool: int | None = None
    next_tool: int | None = None
    changes_with_m6: bool = False

    def update(self, block: Block) -> None:
        """Take over the modal codes and words of a block."""
        for code in block.g:
            self._switch(code)
        words = block.words
        if 4 in block.g and ("F" in words or "S" in words):
            raise BlockError("a dwell given by F or S is Siemens Sinumerik code", "Give it by P or X.")
        if self.feed_mode == 93:
            self.feed = words.get("F")  # an inverse time holds for its own block only
        elif "F" in words:
            self.feed = words["F"] * self.mm_per_unit
        if "S" in words:
            if words["S"] < 0:
                raise BlockError("the spindle speed is negative")
            self.rpm = round(words["S"], 3) or None
        if "D" in words:
            self.register = block.whole("D")
        if "T" in words:
            self.next_tool = block.whole("T")
        # Where M6 is used, T only readies the next tool. Machines without it change on T.
        self.changes_with_m6 |= 6 in block.m
        if 6 in block.m or not self.changes_with_m6:
            self.tool = self.next_tool

    def feed_mm_min(self, length_mm: float) -> float:
        """The feed of a move of this length, whether F is an inverse time, per minute or per revolution."""
        if self.feed is None:
            raise BlockError("a feed move has no feed rate", "Give F in this block or before it.")
        if self.feed_mode == 95 and self.rpm is None:
            raise BlockError("a feed per revolution (G95) has no spindle speed", "Give S before it.")
        feed = self.feed * {93: length_mm, 94: 1.0, 95: self.rpm or 0.0}[int(self.feed_mode)]
        if feed < _SLOWEST_FEED_MM_MIN:
            raise BlockError("the feed rate is zero or negative", "Correct F.")
        return feed

    def _switch(self, code: float) -> None:
        if code in MOTIONS:
            self.motion, self.cycle = code, None
        elif code in CYCLES:
            self.cycle = code
        elif code == 80:
            self.cycle = None
        elif code in PLANES:
            self.plane = PLANES[code]
        elif code in MM_PER_UNIT:
            self.mm_per_unit, self.units_given = MM_PER_UNIT[code], True
        elif code in (40, 41, 42):
            self.side = {40: 0, 41: 1, 42: -1}[int(code)]
        elif code in (90, 91):
            self.incremental = code == 91
        elif code in (90.1, 91.1):
            self.absolute_centres = code == 90.1
        elif code in (93, 94, 95) and code != self.feed_mode:
            self.feed_mode, self.feed = code, None
        elif code in (98, 99):
            self.back_to_initial = code == 98


TAPPING = frozenset({74, 84, 84.2, 84.3})
_FEEDING_OUT = TAPPING | {85, 89}


class Stroke(NamedTuple):
    """One vertical move of a canned cycle."""

    to_mm: float
    at_feed: bool


@dataclass(frozen=True)
class Cycle:
    """The modal heights of a canned cycle: where it was called, its R plane, and the bottom of the hole."""

    initial_mm: float
    r_mm: float | None = None
    z_mm: float | None = None

    def updated(self, words_mm: Mapping[str, float], where: Coordinates, *, incremental: bool) -> "Cycle":
        """The cycle after a block's R and Z words. In G91, R counts from the initial height, and Z from R."""
        r_mm, z_mm = self.r_mm, self.z_mm
        if "R" in words_mm:
            r_mm = where.target(2, words_mm["R"], counted_from=self.initial_mm, incremental=incremental)
        if r_mm is None:
            raise BlockError("the cycle has no R plane", "Give R in the block that calls it.")
        if "Z" in words_mm:
            z_mm = where.target(2, words_mm["Z"], counted_from=r_mm, incremental=incremental)
        elif incremental and z_mm is not None and self.r_mm is not None:
            z_mm += r_mm - self.r_mm
        return replace(self, r_mm=r_mm, z_mm=z_mm)

    def strokes(self, code: float, *, back_to_initial: bool) -> list[Stroke]:
        """The moves that make one hole.

        Pecks feed through each part of the depth once. The gap at which they resume is a setting of the control.
        """
        if self.r_mm is None or self.z_mm is None:
            raise BlockError("the cycle has no depth", "Give Z in the block that calls it.")
        if self.z_mm > self.r_mm:
            raise BlockError("the bottom of the hole lies above the R plane", "Check Z and R, and G90 or G91.")
        strokes = [Stroke(self.r_mm, False), Stroke(self.z_mm, True), Stroke(self.r_mm, code in _FEEDING_OUT)]
        if back_to_initial:
            strokes.append(Stroke(self.initial_mm, False))
        return strokes
