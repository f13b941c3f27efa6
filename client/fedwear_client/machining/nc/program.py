"""From a file to the moves that it makes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fedwear_client.machining.nc.codes import unsupported
from fedwear_client.machining.nc.compensation import compensate
from fedwear_client.machining.nc.faults import BlockError, Notes, refusal
from fedwear_client.machining.nc.flow import unroll
from fedwear_client.machining.nc.listing import read_listing
from fedwear_client.machining.nc.machine import Interpreter
from fedwear_client.machining.nc.modes import MM_PER_INCH
from fedwear_client.machining.nc.moves import Move
from fedwear_client.machining.nc.setup import ProgramSetup, with_comments
from fedwear_client.machining.nc.syntax import ProgramLine, Words
from fedwear_client.machining.stock.shapes import ShapeError
from fedwear_common.errors import Problem

_WITHOUT_POINT = re.compile(r"[XYZIJR][+-]?0*[1-9][0-9]*(?![0-9.])")


@dataclass(frozen=True)
class Program:
    """`setup` includes what the comments say. `notes` is what had to be assumed."""

    path: Path
    moves: tuple[Move, ...]
    setup: ProgramSetup
    notes: tuple[Problem, ...]


def read_program(path: Path, setup: ProgramSetup | None = None) -> Program:
    """Raises UserError, with the line, for whatever cannot be read or is not supported."""
    setup, notes = setup or ProgramSetup(), Notes(path)
    listing = read_listing(path)
    try:
        blocks = unroll(listing.lines, setup, notes)
        if faults := unsupported(blocks, notes):
            raise refusal(path, faults)
        machine = Interpreter(setup, notes)
        machine.run(blocks)
        moves = compensate(machine.moves)
        units = next((code for block in blocks for code in block.g if code in (20, 21)), 21)
        setup = with_comments(setup, listing.comments, MM_PER_INCH if units == 20 else 1.0)
    except BlockError as fault:
        raise refusal(path, [fault]) from None
    except ShapeError as error:
        raise refusal(path, [BlockError(str(error), "Correct the STOCK comment.")]) from None
    _note_missing_points(listing.lines, notes)
    return Program(path, tuple(moves), setup, notes.all())


def _note_missing_points(lines: Sequence[ProgramLine], notes: Notes) -> None:
    for line in lines:
        if isinstance(line.statement, Words) and (word := _WITHOUT_POINT.search(line.code)):
            cause = f"lengths without a decimal point, such as {word[0]}, are taken as whole millimetres or inches"
            notes.add(line.number, cause, "A control may be set to read them as its least increment.")
            return
