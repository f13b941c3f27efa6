"""Where the tool is, through work offsets, local shifts and returns to machine positions."""

from collections.abc import Mapping

from fedwear_client.machining.nc.moves import Point

Axes = Mapping[int, float]
"""Millimetres by index of axis, for the axes that a block names."""


class Coordinates:
    """The position of the tool's tip, and the offsets that turn programmed coordinates into it.

    `position` is measured from the fixture's zero: where the work offset lay when it was first cut in.

    The program does not know the machine's own zero, nor a work offset that it has not set. So an axis is `lost` at the
    start, at home and after most changes of offset, until an absolute move names it. It keeps its last value meanwhile.
    """

    def __init__(self) -> None:
        self.position: Point = (0.0, 0.0, 0.0)
        self.lost = {0, 1, 2}
        self._work_offset = "G54"
        self._angles: dict[str, float] = {}
        self._origins: dict[tuple[str, int], float] = {}
        self._moved: dict[tuple[str, int], float] = {}
        self._cut_in: set[str] = set()
        self._local = {0: 0.0, 1: 0.0, 2: 0.0}
        self._preset = [0.0, 0.0, 0.0]

    @property
    def fixture(self) -> str:
        """The work offset's name, with any rotary angles: a turned table shows the tool another face."""
        return self._work_offset + "".join(f" {axis}{angle:g}" for axis, angle in sorted(self._angles.items()) if angle)

    def absolute(self, axis: int, programmed_mm: float) -> float:
        """The position on one axis that a coordinate in G90 stands for."""
        moved = self._moved.get((self._work_offset, axis), 0.0)
        return programmed_mm + self._local[axis] + self._preset[axis] + moved

    def target(self, axis: int, programmed_mm: float, *, counted_from: float, incremental: bool) -> float:
        """The position on one axis that a coordinate stands for, in G90 or in G91."""
        return counted_from + programmed_mm if incremental else self.absolute(axis, programmed_mm)

    def go(self, axes: Axes, *, incremental: bool) -> Point:
        """Move the named axes, and return the new position."""
        target = list(self.position)
        for axis, value in axes.items():
            target[axis] = self.target(axis, value, counted_from=target[axis], incremental=incremental)
        if not incremental:
            self.lost.difference_update(axes)
        self.position = (target[0], target[1], target[2])
        return self.position

    def go_to_height(self, z_mm: float) -> Point:
        """Move to a height that already includes the offsets, and return the new position."""
        self.position = (self.position[0], self.position[1], z_mm)
        return self.position

    def mark_cut(self) -> None:
        """Pin the active work offset's fixture. Moving its origin from now on moves the cut, not the workpiece."""
        self._cut_in.add(self._work_offset)

    def turn(self, angles: Mapping[str, float], *, incremental: bool) -> bool:
        """Index the rotary axes, and say whether any moved."""
        before = self.fixture
        for axis, angle in angles.items():
            self._angles[axis] = self._angles.get(axis, 0.0) + angle if incremental else angle
        return self.fixture != before

    def select(self, work_offset: str) -> None:
        """Change to another work offset (G54 to G59, and G54.1)."""
        if work_offset == self._work_offset:
            return
        for axis in range(3):
            old, new = self._zero(self._work_offset, axis), self._zero(work_offset, axis)
            if old is None or new is None:
                self.lost.add(axis)
            else:
                self.go({axis: old - new}, incremental=True)
        self._work_offset = work_offset

    def set_origin(self, work_offset: str, axes: Axes, *, incremental: bool) -> None:
        """Set or move the origin of a work offset (G10 L2 and L20)."""
        for axis, value in axes.items():
            key, is_active = (work_offset, axis), work_offset == self._work_offset
            change = self._store_origin(key, value, incremental=incremental)
            if change is not None and work_offset in self._cut_in:
                self._moved[key] = self._moved.get(key, 0.0) + change
            elif is_active and change is None:
                self.lost.add(axis)
            elif is_active and change:
                self.go({axis: -change}, incremental=True)

    def shift(self, axes: Axes) -> None:
        """Set the local shift within the work offset (G52)."""
        self._local.update(axes)

    def declare(self, axes: Axes) -> None:
        """Give the present position these coordinates (G92)."""
        for axis, value in axes.items():
            self._local[axis] = 0.0
            if axis in self.lost:
                self.go({axis: value}, incremental=False)
            else:
                self._preset[axis] += self.position[axis] - self.absolute(axis, value)

    def _store_origin(self, key: tuple[str, int], value: float, *, incremental: bool) -> float | None:
        """Store an origin, and return how far it moved, or None if that cannot be known."""
        old = self._origins.get(key)
        if not incremental:
            self._origins[key] = value
            return None if old is None else value - old
        if old is not None:
            self._origins[key] = old + value
        return value

    def _zero(self, work_offset: str, axis: int) -> float | None:
        if (work_offset, axis) not in self._origins:
            return None
        return self._origins[work_offset, axis] - self._moved.get((work_offset, axis), 0.0)
