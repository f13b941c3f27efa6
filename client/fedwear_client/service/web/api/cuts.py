"""A tool's cuts, with their readings and files. Each has its own address, so a repeated request changes nothing."""

from dataclasses import replace
from typing import Annotated

import fastapi
from fastapi import APIRouter, Query, Response
from pydantic import Field

from fedwear_client.service.web.asking import Asked
from fedwear_client.service.web.gate import Floor
from fedwear_client.service.web.views import CutState, ToolState, assessed, cut_states
from fedwear_client.store import cuts, recordings, undo
from fedwear_client.store.logbook import NotFoundError
from fedwear_client.store.plausibility import about_reading
from fedwear_client.store.tools import MOST_CUT, Words
from fedwear_client.store.waveform import Waveform, waveform_of
from fedwear_common.errors import Problem
from fedwear_common.settings import Settings
from fedwear_common.web.gate import Access

router = APIRouter(prefix="/api/tools/{tool}/cuts", tags=["Cuts and readings"])

CutInPath = Annotated[int, fastapi.Path(ge=0, le=MOST_CUT)]
IsNew = Annotated[bool, Query(description="It is meant as a further cut, so question it if the number is taken.")]
Seen = Annotated[int | None, Query(ge=0, description="The latest entry that you know of. Counted cuts then move up.")]


class CutMove(Settings):
    """The tool and cut that were meant."""

    to: Words
    to_cut: Annotated[int, Field(ge=0, le=MOST_CUT)] | None = Field(default=None, description="Or else its next.")


@router.get("")
@Access("viewer")
def list_cuts(floor: Floor, tool: str) -> list[CutState]:
    """A tool's cuts, each with its reading and its estimate."""
    return cut_states(floor.assessor.assess(floor.book.tool_log(tool)))


@router.put("/{cut}")
@Access("editor")
def note_cut(
    floor: Floor, tool: str, cut: CutInPath, facts: cuts.CutFacts, asking: Asked, new: IsNew = False
) -> ToolState:
    """Add a cut, or correct its time, parameters or features."""
    return assessed(floor, cuts.note_cut(floor.book, tool, cut, facts, asking, is_new=new))


@router.delete("/{cut}")
@Access("editor")
def withdraw_cut(floor: Floor, tool: str, cut: CutInPath, renumber_as_of: Seen = None) -> ToolState:
    """Withdraw a cut with its reading and files, also one of the site folder's."""
    undo.withdraw_cut(floor.book, tool, cut, renumber_as_of=renumber_as_of)
    return assessed(floor, floor.book.tool_log(tool))


@router.post("/{cut}/move")
@Access("editor")
def move_cut(
    floor: Floor, tool: str, cut: CutInPath, move: CutMove, asking: Asked, renumber_as_of: Seen = None
) -> ToolState:
    """Give a cut with its reading and files to another tool or number. The answer is the tool that gets it."""
    undo.move_cut(floor.book, tool, cut, move.to, move.to_cut, asking, renumber_as_of=renumber_as_of)
    return assessed(floor, floor.book.tool_log(move.to))


@router.put("/{cut}/reading")
@Access("editor")
def enter_reading(floor: Floor, tool: str, cut: CutInPath, reading: cuts.Reading, asking: Asked) -> ToolState:
    """Enter or correct the wear measured after a cut. An odd one that is not confirmed is among the `problems`."""
    before = floor.assessor.assess(floor.book.tool_log(tool))
    row = before.tool_log.row_of(cut)
    expected = before.seen.outlook.expected_um(row) if before.seen and row is not None else None
    tool_log = cuts.enter_reading(floor.book, tool, cut, reading, asking, expected)
    questions = about_reading(floor.book, tool_log, cuts.existing_cut(floor.book, tool_log, cut), expected)
    state = assessed(floor, tool_log)
    return replace(state, problems=(*(each.problem for each in questions), *state.problems))


@router.delete("/{cut}/reading")
@Access("editor")
def remove_reading(floor: Floor, tool: str, cut: CutInPath) -> ToolState:
    """Withdraw a reading, also one of the site folder's."""
    return assessed(floor, cuts.remove_reading(floor.book, tool, cut))


@router.get("/{cut}/recording")
@Access("viewer")
def read_waveform(floor: Floor, tool: str, cut: CutInPath) -> Waveform:
    """The outline of each channel, and where the tool cuts."""
    source = cuts.existing_cut(floor.book, floor.book.tool_log(tool), cut).recording
    if source is None:
        raise NotFoundError(Problem(f"{floor.book.filed.cut_word} {cut}", "it has no recording"))
    return waveform_of(source)


@router.delete("/{cut}/recording")
@Access("editor")
def remove_recording(floor: Floor, tool: str, cut: CutInPath) -> ToolState:
    """Take an entered recording from its cut. The cut stays."""
    return assessed(floor, cuts.remove_file(floor.book, tool, cut, "recording"))


@router.delete("/{cut}/photo")
@Access("editor")
def remove_photo(floor: Floor, tool: str, cut: CutInPath) -> ToolState:
    """Take an entered photo from its cut."""
    return assessed(floor, cuts.remove_file(floor.book, tool, cut, "photo"))


@router.get("/{cut}/photo", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
@Access("viewer")
def read_photo(floor: Floor, tool: str, cut: CutInPath) -> Response:
    """The photo, reduced for a screen."""
    path = cuts.existing_cut(floor.book, floor.book.tool_log(tool), cut).photo
    if path is None:
        raise NotFoundError(Problem(f"{floor.book.filed.cut_word} {cut}", "it has no photo"))
    return Response(recordings.preview(path), media_type="image/jpeg")
