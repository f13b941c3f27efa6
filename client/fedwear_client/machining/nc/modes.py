"""What stays in force from one block to the next."""

from dataclasses import dataclass

from fedwear_client.machining.nc.blocks import Block
from fedwear_client.machining.nc.codes import CYCLES, MOTIONS
from fedwear_client.machining.nc.faults import BlockError
from fedwear_client.machining.nc.moves import PLANES, XY, Plane

MM_PER_INCH = 25.4
_SLOWEST_FEED_MM_MIN = 1e-3


@dataclass
class Modes:
    """The defaults are those of a machining centre after power-on. `side` is 1 in G41 and -1 in G42."""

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
        for code in block.g:
            self._switch(code)
        words = block.words
        if 4 in block.g and ("F" in words or "S" in words):
            raise BlockError("a dwell given by F or S is Siemens Sinumerik code", "Give it by P or X.")
        if "F" in words:
            self.feed = words["F"] * (1 if self.feed_mode == 93 else self.mm_per_unit)
        elif self.feed_mode == 93:
            self.feed = None  # an inverse time holds for its own block only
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
        elif code in CYCLES or code == 80:
            self.cycle = None if code == 80 else code
        elif code in PLANES:
            self.plane = PLANES[code]
        elif code in (20, 21):
            self.mm_per_unit, self.units_given = MM_PER_INCH if code == 20 else 1.0, True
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
