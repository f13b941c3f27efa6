"""Tools. In an address, a tool is its id, or its name where that needs no escaping."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from fedwear_client.life.explain import Explanation
from fedwear_client.life.suggestions import Suggestion
from fedwear_client.service import questions
from fedwear_client.service.web.gate import Access
from fedwear_client.service.web.views import Board, Floor, ToolState, assessed, board
from fedwear_client.store import tools
from fedwear_common.settings import Settings

router = APIRouter(prefix="/api", tags=["Tools"])

Show = Literal["in-use", "change", "measure", "continue", "retired"]
Search = Annotated[str, Query(max_length=120, description="Part of a name, machine or tool type.")]


class Retirement(Settings):
    """Why a tool is taken out of use."""

    reason: tools.Words = Field(examples=["worn", "broken", "changed early"])


class Retirements(Retirement):
    """Several tools that are taken out of use for one reason."""

    tools: Annotated[list[tools.Words], Field(min_length=1, max_length=50_000)]


@router.get("/tools")
@Access("viewer")
def list_tools(
    floor: Floor,
    show: Show = "in-use",
    search: Search = "",
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Board:
    """The board: tools in use, the most urgent first."""
    return board(floor, show=show, search=search, offset=offset, limit=limit)


@router.post("/tools", status_code=201, responses={200: {"model": ToolState, "description": "Already started"}})
@Access("editor")
def start_tool(floor: Floor, new: tools.NewTool, response: Response) -> ToolState:
    """Start a tool, perhaps in place of another."""
    tool_log, is_new = tools.start_tool(floor.book, new)
    response.status_code = 201 if is_new else 200
    return assessed(floor, tool_log)


@router.get("/tools/{tool}")
@Access("viewer")
def read_tool(floor: Floor, tool: str) -> ToolState:
    """A tool now, with all that the service has been told."""
    return assessed(floor, floor.book.tool_log(tool))


@router.patch("/tools/{tool}")
@Access("editor")
def change_tool(floor: Floor, tool: str, change: tools.Change) -> ToolState:
    """Change its limit, its facts or its cutting conditions."""
    return assessed(floor, tools.change_tool(floor.book, tool, change))


@router.put("/tools/{tool}/retirement")
@Access("editor")
def retire_tool(floor: Floor, tool: str, retirement: Retirement) -> ToolState:
    """Take it off the board. Its data stays, and is trained on."""
    tools.retire(floor.book, [tool], retirement.reason)
    return read_tool(floor, tool)


@router.delete("/tools/{tool}/retirement")
@Access("editor")
def reinstate_tool(floor: Floor, tool: str) -> ToolState:
    """Put it back on the board."""
    tools.reinstate(floor.book, tool)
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
