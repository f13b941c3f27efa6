"""From a file to the moves that it makes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fedwear_client.machining.nc.blocks import unsupported
from fedwear_client.machining.nc.compensation import compensate
from fedwear_client.machining.nc.faults import BlockError, Notes, refusal
from fedwear_client.machining.nc.flow import unroll
from fedwear_client.machining.nc.machine import Interpreter
from fedwear_client.machining.nc.modes import MM_PER_UNIT
from fedwear_client.machining.nc.moves import Move
from fedwear_client.machining.nc.setup import ProgramSetup, with_comments
from fedwear_client.machining.nc.syntax import ProgramLine, Words, read_listing
from fedwear_client.machining.stock.shapes import ShapeError
from fedwear_common.errors import Problem

_WITHOUT_POINT = re.compile(r"[XYZIJR][+-]?0*[1-9][0-9]*(?![0-9.])")


@dataclass(frozen=True)
class Program:
    """The moves of an NC program. `setup` includes what its comments say, and `notes` is what had to be assumed."""

    path: Path
    moves: tuple[Move, ...]
    setup: ProgramSetup
    notes: tuple[Problem, ...]


def read_program(path: Path, setup: ProgramSetup | None = None) -> Program:
    """Parse and run a program. Raises UserError, with the line, for whatever cannot be read or is not supported."""
    setup, notes = setup or ProgramSetup(), Notes(path)
    listing = read_listing(path)
    try:
        blocks = unroll(listing.lines, setup, notes)
        faults = unsupported(blocks, notes)
        if faults:
            raise refusal(path, faults)
        machine = Interpreter(setup, notes)
        machine.run(blocks)
        moves = compensate(machine.moves)
        first_unit = next((code for block in blocks for code in block.g if code in MM_PER_UNIT), 21)
        setup = with_comments(setup, listing.comments, MM_PER_UNIT[first_unit])
    except BlockError as fault:
        raise refusal(path, [fault]) from None
    except ShapeError as error:
        raise refusal(path, [BlockError(str(error), "Correct the STOCK comment.")]) from None
    _note_missing_points(listing.lines, notes)
    return Program(path, tuple(moves), setup, notes.all())


def _note_missing_points(lines: Sequence[ProgramLine], notes: Notes) -> None:
    for line in lines:
        word = _WITHOUT_POINT.search(line.code)
        if word and isinstance(line.statement, Words):
            cause = f"lengths without a decimal point, such as {word[0]}, are taken as whole millimetres or inches"
            notes.add(line.number, cause, "A control may be set to read them as its least increment.")
            return
