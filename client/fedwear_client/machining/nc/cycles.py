"""Canned cycles for drilling, boring and tapping."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from fedwear_client.machining.nc.coordinates import Coordinates
from fedwear_client.machining.nc.faults import BlockError

TAPPING = frozenset({74, 84, 84.2, 84.3})
_FEEDING_OUT = TAPPING | {85, 89}


@dataclass(frozen=True)
class Cycle:
    """The modal data of a cycle. `initial_mm` is the height at which it was called; `r_mm` and `z_mm` are heights."""

    initial_mm: float
    r_mm: float | None = None
    z_mm: float | None = None

    def updated(self, words_mm: Mapping[str, float], where: Coordinates, *, incremental: bool) -> "Cycle":
        """In G91, R counts from the initial height, and Z from R."""
        r_mm, z_mm = self.r_mm, self.z_mm
        if "R" in words_mm:
            r_mm = self.initial_mm + words_mm["R"] if incremental else where.absolute(2, words_mm["R"])
        if r_mm is None:
            raise BlockError("the cycle has no R plane", "Give R in the block that calls it.")
        if "Z" in words_mm:
            z_mm = r_mm + words_mm["Z"] if incremental else where.absolute(2, words_mm["Z"])
        elif incremental and z_mm is not None and self.r_mm is not None:
            z_mm += r_mm - self.r_mm
        return replace(self, r_mm=r_mm, z_mm=z_mm)

    def strokes(self, code: float, *, back_to_initial: bool) -> list[tuple[float, bool]]:
        """The heights that one hole passes through, and whether each is reached at feed.

        Pecks feed through each part of the depth once. The gap at which they resume is a setting of the control.
        """
        if self.r_mm is None or self.z_mm is None:
            raise BlockError("the cycle has no depth", "Give Z in the block that calls it.")
        if self.z_mm > self.r_mm:
            raise BlockError("the bottom of the hole lies above the R plane", "Check Z and R, and G90 or G91.")
        strokes = [(self.r_mm, False), (self.z_mm, True), (self.r_mm, code in _FEEDING_OUT)]
        return [*strokes, (self.initial_mm, False)] if back_to_initial else strokes
