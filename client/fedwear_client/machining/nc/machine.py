"""Running blocks as a three-axis machining centre would."""

from collections.abc import Iterable
from dataclasses import replace

from fedwear_client.machining.nc.blocks import ONE_SHOT, SMOOTHING, WORK_OFFSETS, Block
from fedwear_client.machining.nc.faults import MAX_HOLES, POST_WITHOUT, BlockError, Notes
from fedwear_client.machining.nc.modes import TAPPING, Axes, Coordinates, Cycle, Modes
from fedwear_client.machining.nc.moves import SAME_MM, XY, Arc, Move, Point, arc_around, arc_of_radius, in_plane
from fedwear_client.machining.nc.setup import ProgramSetup

_EVERYWHERE = frozenset("DFHNSTXYZABC")
_ONE_SHOT_WORDS: dict[float, str] = {4: "PU", 10: "LPR", 30: "P"}
_ARC_WORDS: dict[float, str] = {2: "IJKR", 3: "IJKR"}
_CYCLE_WORDS: dict[float, str] = {76: "IJKLPQR", **dict.fromkeys(TAPPING, "JKLPQR")}
_MEANINGS = dict.fromkeys("UVW", " (turning, or a parallel axis)")
_REGISTER_GEOMETRY, _REGISTER_WEAR = 12, 13  # the L of G10


class Interpreter:
    """Turns blocks into `moves` along the programmed contour. Cutter compensation is noted on them, not applied."""

    def __init__(self, setup: ProgramSetup, notes: Notes) -> None:
        self.moves: list[Move] = []
        self.modes = Modes()
        self._where = Coordinates()
        self._notes = notes
        self._registers = {(_REGISTER_GEOMETRY, number): mm for number, mm in setup.radius_offsets_mm.items()}
        self._cycle: Cycle | None = None
        self._holes = 0

    def run(self, blocks: Iterable[Block]) -> list[Move]:
        """The moves of the blocks, run in order. A BlockError carries the line of the block that raised it."""
        for block in blocks:
            try:
                self._run(block)
            except BlockError as fault:
                raise fault.at(block.line) from None
        return self.moves

    def _run(self, block: Block) -> None:
        modes = self.modes
        modes.update(block)
        if modes.cycle is None:
            self._cycle = None
        for code in WORK_OFFSETS.intersection(block.g):
            is_extended = code in (54.1, 154) or (code == 54 and "P" in block.words and modes.cycle is None)
            self._where.select(f"G54.1 P{block.whole('P')}" if is_extended else f"G{code:g}")
        axes = {axis: block.words[name] * modes.mm_per_unit for axis, name in enumerate("XYZ") if name in block.words}
        one_shot = ONE_SHOT.intersection(block.g)
        if one_shot:
            self._run_one_shot(min(one_shot), block, axes)
        elif not axes and SMOOTHING.intersection(block.g):
            return
        elif modes.cycle is not None:
            self._drill(modes.cycle, block, axes)
        else:
            self._travel(block, axes)

    def _run_one_shot(self, code: float, block: Block, axes: Axes) -> None:
        _allow(block, _ONE_SHOT_WORDS.get(code, ""))
        if code == 10:
            self._set_data(block, axes)
        elif code == 52:
            self._where.shift(axes)
        elif code == 92:
            self._where.declare(axes)
        elif code != 4:
            if code == 53 and self.modes.motion != 0 and "F" in block.words:
                self._notes.add(block.line, "a move to a machine position (G53) is not counted as a feed move")
            self._where.lost.update(axes or range(3))

    def _set_data(self, block: Block, axes: Axes) -> None:
        table, incremental = block.whole("L"), self.modes.incremental
        if table == 20:
            self._where.set_origin(f"G54.1 P{block.whole('P')}", axes, incremental=incremental)
        elif table == 2 and 1 <= block.whole("P") <= 6:
            self._where.set_origin(f"G{53 + block.whole('P')}", axes, incremental=incremental)
        elif table in (_REGISTER_GEOMETRY, _REGISTER_WEAR) and "R" in block.words:
            key = (table, block.whole("P"))
            before = self._registers.get(key, 0.0) if incremental else 0.0
            self._registers[key] = before + block.words["R"] * self.modes.mm_per_unit
        elif table not in (10, 11):  # tool lengths
            raise BlockError(f"this form of G10 L{table} is not supported", POST_WITHOUT)

    def _travel(self, block: Block, axes: Axes) -> None:
        motion, where = self.modes.motion, self._where
        arc_words = _ARC_WORDS.get(motion, "")
        _allow(block, arc_words)
        self._index(block, at_feed=motion != 0)
        if not axes and block.words.keys().isdisjoint(arc_words):
            return
        if motion != 0:
            self._note_lost(block, where.lost)
        start, end = where.position, where.go(axes, incremental=self.modes.incremental)
        arc = self._arc(block, start, end) if arc_words else None
        self._add(block, start, end, arc, at_feed=motion != 0)

    def _arc(self, block: Block, start: Point, end: Point) -> Arc:
        modes, words = self.modes, block.words
        plane, clockwise = modes.plane, modes.motion == 2
        first, last = in_plane(start, plane), in_plane(end, plane)
        if "R" in words:
            return arc_of_radius(words["R"] * modes.mm_per_unit, first, last, plane, clockwise=clockwise)
        if words.get("IJK"[plane[2]]):
            raise BlockError(f"{'IJK'[plane[2]]} does not lie in the plane of the arc", "Check G17, G18 or G19.")
        if not words.keys() & set("IJK"):
            raise BlockError("the arc has neither a centre nor a radius", "Give I, J, K or R, or return to G1.")
        across, up = (words.get("IJK"[axis], 0.0) * modes.mm_per_unit for axis in plane[:2])
        centre = first + complex(across, up)
        if modes.absolute_centres:
            centre = complex(self._where.absolute(plane[0], across), self._where.absolute(plane[1], up))
        return arc_around(centre, first, last, plane, clockwise=clockwise)

    def _drill(self, code: float, block: Block, axes: Axes) -> None:
        modes, where = self.modes, self._where
        _allow(block, _CYCLE_WORDS.get(code, "KLPQR"))
        if modes.plane != XY or modes.feed_mode == 93:
            raise BlockError(f"G{code:g} is supported in G17 only, and not in G93", POST_WITHOUT)
        is_indexed = self._index(block, at_feed=False)
        self._cycle = self._cycle or Cycle(where.position[2])
        if not (axes or "R" in block.words or is_indexed):
            return
        if code in TAPPING and block.words.get("Q"):
            cause = "how a tap pecks (Q) is a setting of the control; one stroke in and out is counted"
            self._notes.add(block.line, cause)
        heights = {name: block.words[name] * modes.mm_per_unit for name in "RZ" if name in block.words}
        self._cycle = self._cycle.updated(heights, where, incremental=modes.incremental)
        strokes = self._cycle.strokes(code, back_to_initial=modes.back_to_initial)
        repeats = block.whole("K") if "K" in block.words else block.whole("L", 1)
        self._holes += repeats
        if self._holes > MAX_HOLES:
            raise BlockError(f"the program makes more than {MAX_HOLES:,} holes", "Check K and L.")
        sideways = {axis: value for axis, value in axes.items() if axis != 2}
        set_by_cycle = set() if modes.incremental else {2}  # in G90, R and Z say where the tool is in Z
        for _ in range(repeats):
            self._add(block, where.position, where.go(sideways, incremental=modes.incremental), at_feed=False)
            self._note_lost(block, where.lost - set_by_cycle)
            for height_mm, at_feed in strokes:
                self._add(block, where.position, where.go_to_height(height_mm), at_feed=at_feed)

    def _index(self, block: Block, *, at_feed: bool) -> bool:
        angles = {name: block.words[name] for name in "ABC" if name in block.words}
        has_turned = bool(angles) and self._where.turn(angles, incremental=self.modes.incremental)
        if has_turned and at_feed:
            cause = f"a feed move with the rotary axis {' and '.join(angles)} is not supported"
            raise BlockError(cause, "Only three-axis moves are read; rotary axes may index in G0.")
        return has_turned

    def _add(self, block: Block, start: Point, end: Point, arc: Arc | None = None, *, at_feed: bool) -> None:
        modes = self.modes
        move = Move(block.line, start, end, arc, None, modes.rpm, modes.tool, self._where.fixture, self._offset(block))
        if move.length_mm < SAME_MM / 10:
            return
        if at_feed:
            move = replace(move, feed_mm_min=modes.feed_mm_min(move.length_mm))
            self._where.mark_cut()
            if not modes.units_given:
                self._notes.add(block.line, "neither G20 nor G21 is given, so lengths are taken as millimetres")
        self.moves.append(move)

    def _offset(self, block: Block) -> float:
        modes = self.modes
        if modes.side == 0 or modes.register == 0 or modes.cycle is not None:
            return 0.0
        keys = [(table, modes.register or 0) for table in (_REGISTER_GEOMETRY, _REGISTER_WEAR)]
        if keys[0] not in self._registers:
            cause = f"G41 or G42 takes the radius offset D{modes.register or ''} from the control"
            assumed = "it is taken as 0, which is right where the program gives the path of the tool's centre"
            remedy = f"Otherwise give it with --radius-offset {modes.register or 'D'}=MM."
            self._notes.add(block.line, f"{cause}; {assumed}", remedy)
        offset_mm = modes.side * sum(self._registers.get(key, 0.0) for key in keys)
        if offset_mm and modes.plane != XY:
            raise BlockError("cutter compensation is supported in G17 only", POST_WITHOUT)
        return offset_mm

    def _note_lost(self, block: Block, lost: set[int]) -> None:
        if lost:
            names = " and ".join("XYZ"[axis] for axis in sorted(lost))
            cause = f"the program does not say where {names} stands before this feed move"
            assumed = "its last programmed value is used, or 0"
            self._notes.add(block.line, f"{cause}; {assumed}", "Position every axis in G90 first.")


def _allow(block: Block, letters: str) -> None:
    """Refuse all but the common words and these. A word that nothing here uses means something on some control."""
    for letter in sorted(block.words.keys() - _EVERYWHERE):
        if letter in letters or (letter == "P" and WORK_OFFSETS.intersection(block.g)):
            continue
        if letter in "PQE" and SMOOTHING.intersection(block.g):
            continue
        if letter in "PQ" and block.m and not block.words.keys() & set("XYZ"):  # an argument of the M code
            continue
        meaning = _MEANINGS.get(letter, "")
        raise BlockError(f"{letter}{block.words[letter]:g}{meaning} is not supported in this block", POST_WITHOUT)
