"""The path of the tool's tip, in millimetres."""

import math
from dataclasses import dataclass

import numpy as np

from fedwear_client.machining.nc.faults import BlockError
from fedwear_common.arrays import Array

Point = tuple[float, float, float]
Plane = tuple[int, int, int]
"""The indices of a plane's two axes, and of the axis at right angles to it."""

PLANES: dict[float, Plane] = {17: (0, 1, 2), 18: (2, 0, 1), 19: (1, 2, 0)}
XY = PLANES[17]
SAME_MM = 1e-4  # a tenth of the least increment of a metric program
_RADIUS_TOLERANCE_MM = 0.05  # controls raise an alarm from 0.02 to 0.1 mm


@dataclass(frozen=True, slots=True)
class Arc:
    """The circle that a move follows. Points in its plane are complex numbers, and a positive turn is anticlockwise."""

    plane: Plane
    centre: complex
    turn_rad: float


@dataclass(frozen=True, slots=True)
class Move:
    """One straight, circular or helical move of the tool's tip. A rapid has no feed.

    `fixture` names the work offset that the coordinates belong to. `offset_mm` is the cutter compensation still to be
    applied, positive to the left of the path.
    """

    line: int
    start: Point
    end: Point
    arc: Arc | None = None
    feed_mm_min: float | None = None
    rpm: float | None = None
    tool: int | None = None
    fixture: str = "G54"
    offset_mm: float = 0.0

    @property
    def length_mm(self) -> float:
        """The length of the path; for a helix, √((radius · turn)² + rise²)."""
        if self.arc is None:
            return math.dist(self.start, self.end)
        rise = self.arc.plane[2]
        return math.hypot(sum(self._radii(self.arc)) / 2 * self.arc.turn_rad, self.end[rise] - self.start[rise])

    @property
    def time_min(self) -> float:
        """The time at the programmed feed, or 0 for a rapid, whose speed the program does not give."""
        return self.length_mm / self.feed_mm_min if self.feed_mm_min else 0.0

    @property
    def is_sideways(self) -> bool:
        """Whether this is more than a straight move along Z."""
        return self.arc is not None or abs(in_plane(self.end) - in_plane(self.start)) > SAME_MM

    def points(self, step_rad: float = math.radians(5)) -> Array:
        """The move as a line through points, shape (points, 3). Chords of 5° stray by a thousandth of the radius."""
        if self.arc is None:
            return np.array([self.start, self.end])
        share = np.linspace(0, 1, math.ceil(abs(self.arc.turn_rad) / step_rad) + 1)
        points = np.array(self.start) + share[:, None] * np.subtract(self.end, self.start)
        angle = np.angle(in_plane(self.start, self.arc.plane) - self.arc.centre) + share * self.arc.turn_rad
        around = self.arc.centre + np.interp(share, (0, 1), self._radii(self.arc)) * np.exp(1j * angle)
        points[:, self.arc.plane[0]], points[:, self.arc.plane[1]] = around.real, around.imag
        return points

    def _radii(self, arc: Arc) -> tuple[float, float]:
        return abs(in_plane(self.start, arc.plane) - arc.centre), abs(in_plane(self.end, arc.plane) - arc.centre)


def in_plane(point: Point, plane: Plane = XY) -> complex:
    """A point's two coordinates in a plane, as a complex number."""
    return complex(point[plane[0]], point[plane[1]])


def angle_between(first: complex, second: complex) -> float:
    """The anticlockwise angle from one direction to another, from -π to π.

    >>> math.degrees(angle_between(1j, 1))
    -90.0
    """
    relative = second * first.conjugate()
    return math.atan2(relative.imag, relative.real)


def arc_around(centre: complex, start: complex, end: complex, plane: Plane, *, clockwise: bool) -> Arc:
    """The arc with a given centre (I, J, K). One that ends where it starts is a full circle."""
    from_mm, to_mm = abs(start - centre), abs(end - centre)
    if from_mm < SAME_MM:
        raise BlockError("the arc's centre is its start point", "Give I, J and K from the start to the centre.")
    if abs(from_mm - to_mm) > max(_RADIUS_TOLERANCE_MM, from_mm / 1000):
        cause = f"the arc starts {from_mm:.3f} mm from its centre and ends {to_mm:.3f} mm from it"
        remedy = "Check the plane, the end point, and that I, J and K lead from the start to the centre."
        raise BlockError(cause, remedy)
    sense = -1 if clockwise else 1
    turn = (sense * angle_between(start - centre, end - centre)) % math.tau
    if turn * from_mm < SAME_MM:
        turn = math.tau
    return Arc(plane, centre, sense * turn)


def arc_of_radius(radius_mm: float, start: complex, end: complex, plane: Plane, *, clockwise: bool) -> Arc:
    """The arc with a given radius (R). A negative radius asks for the longer of the two arcs.

    >>> [round(math.degrees(arc_of_radius(r, 0, 1 + 1j, XY, clockwise=False).turn_rad)) for r in (1, -1)]
    [90, 270]
    """
    half_chord = abs(end - start) / 2
    if half_chord < SAME_MM / 2:
        raise BlockError("an arc given by R ends where it starts", "Give a full circle with I, J or K.")
    if half_chord > abs(radius_mm) + _RADIUS_TOLERANCE_MM:
        raise BlockError(f"an arc of radius {abs(radius_mm):.3f} mm cannot span {2 * half_chord:.3f} mm")
    to_the_left = 1j * (end - start) / (2 * half_chord)
    side = 1 if clockwise == (radius_mm < 0) else -1
    centre = (start + end) / 2 + side * to_the_left * math.sqrt(max(radius_mm**2 - half_chord**2, 0))
    return arc_around(centre, start, end, plane, clockwise=clockwise)
