"""Cuts and readings. Each has its own address, so a request that is sent again changes nothing."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from fedwear_client.service.web.gate import Access
from fedwear_client.service.web.views import CutState, Floor, ToolState, assessed, cut_states
from fedwear_client.store import cuts
from fedwear_client.store.recordings import Waveform, preview, waveform_of
from fedwear_client.store.refusals import NotFoundError
from fedwear_common.errors import Problem

router = APIRouter(prefix="/api/tools/{tool}/cuts", tags=["Cuts and readings"])

Number = Annotated[int, Path(ge=0, le=cuts.MOST_CUT)]


@router.get("")
@Access("viewer")
def list_cuts(floor: Floor, tool: str) -> list[CutState]:
    """A tool's cuts, each with its reading and its estimate."""
    return cut_states(floor.assessor.assess(floor.book.tool_log(tool)))


@router.put("/{cut}")
@Access("editor")
def note_cut(floor: Floor, tool: str, cut: Number, facts: cuts.CutFacts) -> ToolState:
    """Add a cut, or correct its time, parameters or features."""
    return assessed(floor, cuts.note_cut(floor.book, tool, cut, facts))


@router.put("/{cut}/reading")
@Access("editor")
def enter_reading(floor: Floor, tool: str, cut: Number, reading: cuts.Reading) -> ToolState:
    """Enter or correct the wear measured after a cut."""
    return assessed(floor, cuts.enter_reading(floor.book, tool, cut, reading))


@router.delete("/{cut}/reading")
@Access("editor")
def remove_reading(floor: Floor, tool: str, cut: Number) -> ToolState:
    """Withdraw a reading, also one of the site folder's."""
    return assessed(floor, cuts.remove_reading(floor.book, tool, cut))


@router.get("/{cut}/recording")
@Access("viewer")
def read_waveform(floor: Floor, tool: str, cut: Number) -> Waveform:
    """The outline of each channel, and where the tool cuts."""
    source = cuts.existing_cut(floor.book.tool_log(tool), cut).recording
    if source is None:
        raise NotFoundError(Problem(f"cut {cut}", "it has no recording"))
    return waveform_of(source)


@router.get("/{cut}/photo", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
@Access("viewer")
def read_photo(floor: Floor, tool: str, cut: Number) -> Response:
    """The photo, reduced for a screen."""
    path = cuts.existing_cut(floor.book.tool_log(tool), cut).photo
    if path is None:
        raise NotFoundError(Problem(f"cut {cut}", "it has no photo"))
    return Response(preview(path), media_type="image/jpeg")
