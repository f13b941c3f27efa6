"""Cutter compensation (G41, G42): from the programmed contour to the path of the tool's centre.

Corners follow Fanuc's compensation C with start-up type A. Inside, two moves end where their offsets cross. Outside,
both go straight on until they meet, or for one radius at most, with a straight link between them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from fedwear_client.machining.nc.faults import BlockError
from fedwear_client.machining.nc.moves import SAME_MM, Move, angle_between, in_plane

_SMOOTH_MM = 0.01  # rounded coordinates leave small kinks between moves that are meant to be tangent


def compensate(moves: Sequence[Move]) -> list[Move]:
    sideways = [move for move in moves if move.is_sideways]
    following = iter([*sideways[1:], None])
    path: list[Move] = []
    centre: complex | None = None  # where the tool stands while that is off the contour
    for move in moves:
        if not move.is_sideways:
            path.append(move if centre is None else _straight(move, centre, centre))
            continue
        after = next(following)
        if move.offset_mm == 0:
            path.append(move if centre is None else _lead(move, centre, in_plane(move.end)))
            centre = None
        elif centre is None:
            ahead = _heading(after, at_end=False) if after and after.offset_mm else _heading(move, at_end=True)
            centre = in_plane(move.end) + 1j * ahead * move.offset_mm
            path.append(_lead(move, in_plane(move.start), centre))
        else:
            end, *links = _corner(move, after)
            path.append(_beside(move, centre, end))
            centre, level = end, replace(move, start=move.end)
            for link in links:
                path.append(_straight(level, centre, link))
                centre = link
    return path


def _straight(move: Move, start: complex, end: complex) -> Move:
    return replace(
        move,
        start=(start.real, start.imag, move.start[2]),
        end=(end.real, end.imag, move.end[2]),
        arc=None,
        offset_mm=0,
    )


def _lead(move: Move, start: complex, end: complex) -> Move:
    if move.arc is not None:
        raise BlockError("cutter compensation starts or ends on an arc", "Lead in and out with G0 or G1.", move.line)
    return _straight(move, start, end)


def _heading(move: Move, *, at_end: bool) -> complex:
    if move.arc is None:
        direction = in_plane(move.end) - in_plane(move.start)
    else:
        direction = 1j * move.arc.turn_rad * (in_plane(move.end if at_end else move.start) - move.arc.centre)
    return direction / (abs(direction) or 1)


def _beside(move: Move, start: complex, end: complex) -> Move:
    """The move between its offset ends."""
    if move.arc is None:
        if ((end - start) * _heading(move, at_end=True).conjugate()).real < -_SMOOTH_MM:
            raise _gouge(move)
        return _straight(move, start, end)
    arc, sense = move.arc, math.copysign(1, move.arc.turn_rad)
    first, last = in_plane(move.start) - arc.centre, in_plane(move.end) - arc.centre
    turn = arc.turn_rad - angle_between(first, start - arc.centre) + angle_between(last, end - arc.centre)
    radius_mm = abs(first) - sense * move.offset_mm
    if radius_mm < -_SMOOTH_MM or sense * turn * radius_mm < -_SMOOTH_MM:
        raise _gouge(move)
    straight = _straight(move, start, end)
    return (
        straight if radius_mm < _SMOOTH_MM or sense * turn <= 0 else replace(straight, arc=replace(arc, turn_rad=turn))
    )


def _corner(move: Move, after: Move | None) -> list[complex]:
    """Where the offset move ends, then the ends of the links that lead to the start of the next."""
    corner, offset_mm, heading = in_plane(move.end), move.offset_mm, _heading(move, at_end=True)
    leaving = corner + 1j * heading * offset_mm
    if after is None or after.offset_mm == 0:
        return [leaving]
    if after.offset_mm != offset_mm:
        raise BlockError("the side or size of cutter compensation changes", "Cancel it with G40 first.", after.line)
    onward = _heading(after, at_end=False)
    joining = corner + 1j * onward * offset_mm
    if abs(joining - leaving) < _SMOOTH_MM:
        return [leaving]
    bend = angle_between(heading, onward)
    if bend * offset_mm > 0 and abs(heading + onward) > SAME_MM:
        crossings = _crossings(move, leaving, heading, after, joining, onward)
        if not crossings:
            raise _gouge(after)
        return [min(crossings, key=lambda crossing: abs(crossing - corner))]
    reach_mm = abs(offset_mm) * min(math.tan(abs(bend) / 2), 1)
    return [leaving, leaving + reach_mm * heading, joining - reach_mm * onward, joining]


def _crossings(
    move: Move, leaving: complex, heading: complex, after: Move, joining: complex, onward: complex
) -> list[complex]:
    """Where two offset moves cross. Each is given with one of its points and its direction there."""
    if move.arc is None and after.arc is None:
        return [leaving + heading * ((joining - leaving) / onward).imag / (heading / onward).imag]
    if move.arc is None or after.arc is None:
        arc = move.arc or after.arc
        assert arc is not None
        on_arc, point, direction = (leaving, joining, onward) if move.arc else (joining, leaving, heading)
        return _line_meets_circle(point, direction, arc.centre, abs(on_arc - arc.centre))
    # Two circles cross on a line at right angles to the one through their centres.
    apart = after.arc.centre - move.arc.centre
    if abs(apart) < SAME_MM:
        return []
    radius_mm, other_mm = abs(leaving - move.arc.centre), abs(joining - after.arc.centre)
    foot = move.arc.centre + apart * (radius_mm**2 - other_mm**2 + abs(apart) ** 2) / (2 * abs(apart) ** 2)
    return _line_meets_circle(foot, 1j * apart / abs(apart), move.arc.centre, radius_mm)


def _line_meets_circle(point: complex, direction: complex, centre: complex, radius_mm: float) -> list[complex]:
    relative = (centre - point) * direction.conjugate()
    if abs(relative.imag) > radius_mm + SAME_MM:
        return []
    half_chord = math.sqrt(max(radius_mm**2 - relative.imag**2, 0))
    return [point + direction * (relative.real + side * half_chord) for side in (-1, 1)]


def _gouge(move: Move) -> BlockError:
    return BlockError(
        f"a radius offset of {abs(move.offset_mm):g} mm does not fit into this part of the contour",
        "Check the offset: it is 0 where the program gives the path of the tool's centre.",
        move.line,
    )
