"""Where the tool is, through work offsets, local shifts and returns to machine positions."""

from collections.abc import Mapping

from fedwear_client.machining.nc.moves import Point

Axes = Mapping[int, float]
"""Millimetres by index of axis, for the axes that a block names."""


class Coordinates:
    """`position` is measured from the fixture's zero: where the work offset lay when it was first cut in.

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
        self._local = [0.0, 0.0, 0.0]
        self._preset = [0.0, 0.0, 0.0]

    @property
    def fixture(self) -> str:
        """A table turned to another angle shows the tool another face, so it counts as another fixture."""
        return self._work_offset + "".join(f" {axis}{angle:g}" for axis, angle in sorted(self._angles.items()) if angle)

    def absolute(self, axis: int, programmed_mm: float) -> float:
        moved = self._moved.get((self._work_offset, axis), 0.0)
        return programmed_mm + self._local[axis] + self._preset[axis] + moved

    def go(self, axes: Axes, *, incremental: bool) -> Point:
        target = list(self.position)
        for axis, value in axes.items():
            target[axis] = target[axis] + value if incremental else self.absolute(axis, value)
        if not incremental:
            self.lost.difference_update(axes)
        self.position = (target[0], target[1], target[2])
        return self.position

    def go_to_height(self, z_mm: float) -> Point:
        self.position = (self.position[0], self.position[1], z_mm)
        return self.position

    def mark_cut(self) -> None:
        self._cut_in.add(self._work_offset)

    def turn(self, angles: Mapping[str, float], *, incremental: bool) -> bool:
        """Index the rotary axes, and say whether any moved."""
        before = self.fixture
        for axis, angle in angles.items():
            self._angles[axis] = angle + (self._angles.get(axis, 0.0) if incremental else 0.0)
        return self.fixture != before

    def select(self, work_offset: str) -> None:
        """G54 to G59, and G54.1."""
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
        """G10 L2 and L20."""
        for axis, value in axes.items():
            key, is_active = (work_offset, axis), work_offset == self._work_offset
            old = self._origins.get(key)
            change = value if incremental else None if old is None else value - old
            if old is not None or not incremental:
                self._origins[key] = value + (old or 0.0) * incremental
            if change is not None and work_offset in self._cut_in:
                self._moved[key] = self._moved.get(key, 0.0) + change
            elif is_active and change is None:
                self.lost.add(axis)
            elif is_active and change:
                self.go({axis: -change}, incremental=True)

    def shift(self, axes: Axes) -> None:
        """G52."""
        for axis, value in axes.items():
            self._local[axis] = value

    def declare(self, axes: Axes) -> None:
        """G92: the present position is given these coordinates."""
        for axis, value in axes.items():
            self._local[axis] = 0.0
            if axis in self.lost:
                self.go({axis: value}, incremental=False)
            else:
                self._preset[axis] += self.position[axis] - self.absolute(axis, value)

    def _zero(self, work_offset: str, axis: int) -> float | None:
        origin = self._origins.get((work_offset, axis))
        return None if origin is None else origin - self._moved.get((work_offset, axis), 0.0)
