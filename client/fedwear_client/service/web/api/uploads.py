"""Files. The body of the request is the file itself, and `filename` says its format."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool

from fedwear_client.life.plan import MOST_OPERATIONS
from fedwear_client.machining.nc.faults import MAX_BYTES as PROGRAM_BYTES
from fedwear_client.service import questions
from fedwear_client.service.web.gate import Access
from fedwear_client.service.web.views import Floor
from fedwear_client.store import files
from fedwear_client.store.cuts import MOST_CUT
from fedwear_client.store.recordings import Taken, check_recording, take_photo, take_recording
from fedwear_client.store.refusals import TooLargeError
from fedwear_common.errors import Problem, UserError

router = APIRouter(prefix="/api/tools/{tool}", tags=["Uploads"])

Filename = Annotated[str, Query(min_length=1, max_length=255, examples=["cut.csv"])]
Number = Annotated[int | None, Query(ge=0, le=MOST_CUT)]


def _body(limit_bytes: int) -> dict[str, object]:
    content = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    return {"requestBody": {"required": True, "description": f"At most {limit_bytes / 1e6:g} MB.", "content": content}}


@router.post("/recordings", openapi_extra=_body(files.RECORDING_BYTES))
@Access("editor", upload=True)
async def upload_recording(
    floor: Floor, request: Request, tool: str, filename: Filename, cut: Number = None, replace: bool = False
) -> Taken:
    """Add a recording, by default as the next cut. One that is already known counts once."""
    tool_log = floor.book.tool_log(tool)
    known = None if cut is None else tool_log.cut(cut)
    async with _received(floor, request, filename, files.RECORDING_BYTES) as draft:
        machine = known.machine if known else tool_log.machine
        checked = await run_in_threadpool(check_recording, floor.book, draft, machine, filename)
        return await run_in_threadpool(take_recording, floor.book, tool_log.id, cut, checked, replace=replace)


@router.post("/photos", openapi_extra=_body(files.PHOTO_BYTES))
@Access("editor", upload=True)
async def upload_photo(floor: Floor, request: Request, tool: str, filename: Filename, cut: Number = None) -> Taken:
    """Add a photo of the edge, by default after the latest cut."""
    tool_log = floor.book.tool_log(tool)
    async with _received(floor, request, filename, files.PHOTO_BYTES) as draft:
        return await run_in_threadpool(take_photo, floor.book, tool_log.id, cut, draft)


@router.post("/job/program", openapi_extra=_body(PROGRAM_BYTES))
@Access("viewer", upload=True)
async def ask_program(
    floor: Floor,
    request: Request,
    tool: str,
    filename: Filename,
    repeats: Annotated[int, Query(ge=1, le=MOST_OPERATIONS)] = 1,
) -> questions.Answer:
    """Will it finish this NC program, or this table of operations, so many times? This changes nothing."""
    assessment = await run_in_threadpool(floor.assessor.assess, floor.book.tool_log(tool))
    async with _received(floor, request, filename, PROGRAM_BYTES) as draft:
        return await run_in_threadpool(questions.ask_program, assessment, draft, repeats)


@asynccontextmanager
async def _received(floor: Floor, request: Request, filename: str, limit_bytes: int) -> AsyncIterator[Path]:
    if int(request.headers.get("content-length", 0)) > limit_bytes:
        raise TooLargeError(filename, limit_bytes)
    if request.headers.get("content-type", "").startswith("multipart/"):
        remedy = "Send the file itself, as curl's --data-binary does."
        raise UserError(Problem(filename, "it was sent as a form", remedy))
    with files.draft_of(floor.folder, filename) as draft:
        with draft.open("wb") as file:
            async for block in request.stream():
                if file.tell() + len(block) > limit_bytes:
                    raise TooLargeError(filename, limit_bytes)
                await run_in_threadpool(file.write, block)
        yield draft
