"""Tools, and the files that are uploaded for them.

In an address, a tool is its id, or its name where that needs no escaping. The body of an upload is the file itself, and
`filename` says its format.
"""

import dataclasses
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from fedwear_client.life.explain import Explanation
from fedwear_client.life.suggestions import Suggestion
from fedwear_client.machining.nc.faults import MAX_BYTES as PROGRAM_BYTES
from fedwear_client.service import questions
from fedwear_client.service.web.asking import Asked
from fedwear_client.service.web.gate import Floor
from fedwear_client.service.web.views import Board, BoardFilter, ToolState, assessed, board
from fedwear_client.store import cuts, files, recordings, tools, undo
from fedwear_common.errors import Problem, TooLargeError, UserError
from fedwear_common.models.life.future import MOST_OPERATIONS
from fedwear_common.settings import Settings
from fedwear_common.web.gate import Access

router = APIRouter(prefix="/api", tags=["Tools"])

Show = Literal["in-use", "change", "measure", "continue", "retired", "sisters"]
Search = Annotated[str, Query(max_length=120, description="Part of a name, machine or tool type.")]
MachineFilter = Annotated[str, Query(max_length=120, description="Only this machine's.")]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=1000)]


class Retirement(Settings):
    """Why a tool is taken out of use."""

    reason: tools.Words = Field(examples=["worn", "broken", "changed early"])


class Retirements(Retirement):
    """Several tools that are taken out of use for one reason."""

    tools: Annotated[list[tools.Words], Field(min_length=1, max_length=50_000)]


class Merger(Settings):
    """The tool that was meant."""

    into: tools.Words


@router.get("/tools")
@Access("viewer")
def list_tools(
    floor: Floor,
    show: Show = "in-use",
    search: Search = "",
    machine: MachineFilter = "",
    tool_number: Annotated[int | None, Query(ge=0, le=10**9)] = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> Board:
    """The board: tools in use, the most urgent first."""
    return board(floor, BoardFilter(show, search, machine, tool_number), offset=offset, limit=limit)


@router.post("/tools", status_code=201, responses={200: {"model": ToolState, "description": "Already started"}})
@Access("editor")
def start_tool(floor: Floor, new: tools.NewTool, asking: Asked, response: Response) -> ToolState:
    """Start a tool, perhaps in place of another."""
    tool_log, is_new = cuts.start_after_count(floor.book, new, asking)
    response.status_code = 201 if is_new else 200
    return assessed(floor, tool_log)


@router.get("/tools/{tool}")
@Access("viewer")
def read_tool(floor: Floor, tool: str) -> ToolState:
    """A tool now, with all that the service has been told."""
    return assessed(floor, floor.book.tool_log(tool))


@router.patch("/tools/{tool}")
@Access("editor")
def change_tool(floor: Floor, tool: str, change: tools.Change, asking: Asked) -> ToolState:
    """Change its name, its limit, its slot, its facts or its cutting conditions."""
    return assessed(floor, tools.change_tool(floor.book, tool, change, asking))


@router.delete("/tools/{tool}", status_code=204)
@Access("editor")
def withdraw_tool(floor: Floor, tool: str) -> None:
    """Withdraw a tool that was a mistake, with its cuts. It leaves the board, training and the export."""
    undo.withdraw_tool(floor.book, tool)


@router.post("/tools/{tool}/merger")
@Access("editor")
def merge_tool(floor: Floor, tool: str, merger: Merger) -> ToolState:
    """Give its cuts to the tool that was meant, and withdraw it. The answer is the tool that stays."""
    return assessed(floor, undo.merge(floor.book, tool, merger.into))


@router.put("/tools/{tool}/retirement")
@Access("editor")
def retire_tool(floor: Floor, tool: str, retirement: Retirement) -> ToolState:
    """Take it off the board. Its data stays, and is trained on."""
    tools.retire(floor.book, [tool], retirement.reason)
    return read_tool(floor, tool)


@router.delete("/tools/{tool}/retirement")
@Access("editor")
def reinstate_tool(floor: Floor, tool: str) -> ToolState:
    """Put it back on the board. If it was changed, that is undone, and it gets its successor's cuts."""
    undo.reinstate(floor.book, tool)
    return read_tool(floor, tool)


@router.post("/retirements", status_code=204)
@Access("editor")
def retire_tools(floor: Floor, retirements: Retirements) -> None:
    """Retire several tools: all of them, or none."""
    tools.retire(floor.book, retirements.tools, retirements.reason)


@router.get("/tools/{tool}/reasons")
@Access("viewer")
def explain_tool(floor: Floor, tool: str) -> Explanation:
    """What takes the estimate from a typical cut's wear to this tool's."""
    return questions.reasons(floor.assessor.assess(floor.book.tool_log(tool)))


@router.post("/tools/{tool}/job")
@Access("viewer")
def ask_job(floor: Floor, tool: str, job: questions.Job) -> questions.Answer:
    """Will it finish these cuts? This changes nothing."""
    return questions.ask_job(floor.book, floor.assessor.assess(floor.book.tool_log(tool)), job)


@router.get("/suggestions")
@Access("viewer")
def measure_next(floor: Floor) -> list[Suggestion]:
    """The tools most worth measuring, the first one most."""
    return floor.measure_next.suggestions()


upload_router = APIRouter(prefix="/api/tools/{tool}", tags=["Uploads"])

Filename = Annotated[str, Query(min_length=1, max_length=255, examples=["cut.csv"])]
CutInQuery = Annotated[int | None, Query(ge=0, le=tools.MOST_CUT)]


def upload_body(limit_bytes: int) -> dict[str, object]:
    """What the schema says about a route whose body is a file."""
    content = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    return {"requestBody": {"required": True, "description": f"At most {limit_bytes / 1e6:g} MB.", "content": content}}


@upload_router.post("/recordings", openapi_extra=upload_body(files.RECORDING_BYTES))
@Access("editor", upload=True)
async def upload_recording(
    floor: Floor,
    request: Request,
    tool: str,
    filename: Filename,
    asking: Asked,
    cut: CutInQuery = None,
    replace: bool = False,
) -> recordings.Taken:
    """Add a recording, by default as the next cut. One that is already known counts once."""
    tool_log = floor.book.tool_log(tool)
    known = None if cut is None else tool_log.cut(cut)
    async with received(floor, request, filename, files.RECORDING_BYTES) as draft:
        machine = known.machine if known else tool_log.machine
        checked = await run_in_threadpool(recordings.check_recording, floor.book, draft, machine, filename)
        return await run_in_threadpool(
            recordings.take_recording, floor.book, tool_log.id, cut, checked, replace=replace, asking=asking
        )


@upload_router.post("/photos", openapi_extra=upload_body(files.PHOTO_BYTES))
@Access("editor", upload=True)
async def upload_photo(
    floor: Floor, request: Request, tool: str, filename: Filename, cut: CutInQuery = None
) -> recordings.Taken:
    """Add a photo of the edge, by default after the latest cut."""
    tool_log = floor.book.tool_log(tool)
    async with received(floor, request, filename, files.PHOTO_BYTES) as draft:
        return await run_in_threadpool(recordings.take_photo, floor.book, tool_log.id, cut, draft)


@upload_router.post("/job/program", openapi_extra=upload_body(PROGRAM_BYTES))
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
    async with received(floor, request, filename, PROGRAM_BYTES) as draft:
        answer = await run_in_threadpool(questions.ask_program, floor.book, assessment, draft, repeats)
    return dataclasses.replace(answer, message=answer.message.replace(str(draft), filename))


@asynccontextmanager
async def received(floor: Floor, request: Request, filename: str, limit_bytes: int) -> AsyncIterator[Path]:
    """The uploaded file, which is deleted afterwards."""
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
