"""The pages. Each fetches itself again every moment, and swaps the parts that have changed."""

from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Annotated, Any
from urllib.parse import unquote, urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from plotly.offline import get_plotlyjs

from fedwear_client.service import questions
from fedwear_client.service.federation import read_federation
from fedwear_client.service.web import charts
from fedwear_client.service.web.api import cuts, entries, models, slots, tools
from fedwear_client.service.web.gate import Floor
from fedwear_client.service.web.history import entries_of
from fedwear_client.service.web.rendering import page
from fedwear_client.service.web.views import BoardFilter, board, cut_states, tool_state
from fedwear_client.sources.intake import is_readable_kind, present_place
from fedwear_client.store import typed
from fedwear_client.store.cuts import usual_cut_min
from fedwear_client.store.slots import all_slots
from fedwear_client.store.tools import coming_next, tool_in
from fedwear_common.data.names import natural_key
from fedwear_common.web.gate import Access, cookie_name

router = APIRouter(include_in_schema=False)

ROWS = 40
CUT_ROWS = 300
HISTORY_ROWS = 20
OFFERED_TOOLS = 200


@router.get("/")
@Access("viewer")
def board_page(
    floor: Floor,
    request: Request,
    show: tools.Show = "in-use",
    search: tools.Search = "",
    machine: Annotated[str | None, Query(max_length=120)] = None,
    offset: tools.Offset = 0,
) -> Response:
    """One page of the board, with what to measure next. A browser stays on the machine that it showed last."""
    if not floor.book.is_set_up:
        return RedirectResponse("/setup", 303)
    book, cookie = floor.book, f"{cookie_name(request)}-machine"
    remembered = unquote(request.cookies.get(cookie, ""))
    if machine is None and remembered in book.register.words("machine"):
        return RedirectResponse(f"/?{urlencode({**request.query_params, 'machine': remembered})}", 303)
    wanted = BoardFilter(show, search, machine or "")
    shown = board(floor, wanted, offset=offset, limit=ROWS)
    suggested = ((book.named(each.tool), each) for each in floor.measure_next.suggestions())
    own_slots = all_slots(book, machine) if machine else []
    return page(
        request,
        "board.html",
        board=shown,
        show=show,
        search=search,
        machine=machine or "",
        cookie=None if machine is None else cookie,
        address=lambda **changes: address_with(request, offset=None, **changes),
        paging=paging_of(request, "offset", offset, ROWS, shown.found),
        suggestions=[(tool.id, each) for tool, each in suggested if tool and wanted.on_machine([tool])][:4],
        coming={each.id: _coming(floor, each.id) for each in shown.tools if each.action},
        empty_slots=[slot for slot in own_slots if tool_in(book, slot) is None],
        retired=book.register.counts["retired"],
        untouched=[] if book.entries else [each.id for each in book.in_use.values() if not each.lines],
        **_setup_choices(floor),
    )


@router.get("/tools/{tool}")
@Access("viewer")
def tool_page(floor: Floor, request: Request, tool: str) -> Response:
    """A tool's state, wear curve, cuts and history."""
    book = floor.book
    seen, tool_log = book.journal.latest, book.tool_log(tool)
    assessment = floor.assessor.assess(tool_log)
    return page(
        request,
        "tool.html",
        tool_log=tool_log,
        tool=tool_state(floor, tool_log, assessment),
        assessment=assessment,
        cuts=cut_states(assessment, CUT_ROWS)[::-1],
        chart=charts.wear_chart(assessment, book.filed) if tool_log.tool.cuts else None,
        history=entries_of(book, tool_log.id, 0, HISTORY_ROWS),
        seen=min(seen, max(book.journal.numbers_of(tool_log.id), default=0)),
        coming=_coming(floor, tool_log.id),
        successor=book.successor_of(tool_log),
        others=_likely_tools(floor, tool_log.machine),
        revision=f"{id(tool_log)}-{assessment.model.number if assessment.model else 0}",
        **_setup_choices(floor),
    )


@router.get("/slots/{slot}")
@Access("viewer")
def slot_page(floor: Floor, request: Request, slot: str, offset: tools.Offset = 0) -> Response:
    """The tool in a slot, its sister tools and its past lives."""
    state = slots.read_slot(floor, slot, offset, ROWS)
    return page(
        request,
        "slot.html",
        state=state,
        paging=paging_of(request, "offset", offset, ROWS, state.slot.lives),
        coming=_coming(floor, state.tool.id) if state.tool else "",
    )


@router.get("/history")
@Access("viewer")
def history_page(floor: Floor, request: Request, tool: entries.ToolFilter = "", offset: tools.Offset = 0) -> Response:
    """All that was entered, each with its undo."""
    history = entries.list_entries(floor, tool, offset, ROWS)
    paging = paging_of(request, "offset", offset, ROWS, history.found)
    return page(request, "history.html", history=history, paging=paging, is_filtered=bool(tool))


@router.get("/tools/{tool}/reasons")
@Access("viewer")
def reasons_part(floor: Floor, request: Request, tool: str) -> Response:
    """The reasons for a tool's estimate, which its page fetches on demand."""
    return page(request, "reasons.html", why=questions.reasons(floor.assessor.assess(floor.book.tool_log(tool))))


@router.get("/tools/{tool}/recordings/{cut}")
@Access("viewer")
def recording_part(floor: Floor, request: Request, tool: str, cut: cuts.CutInPath) -> Response:
    """The chart of one recording, which the tool's page fetches on demand."""
    waveform = cuts.read_waveform(floor, tool, cut)
    return page(request, "recording.html", waveform=waveform, chart=charts.waveform_chart(waveform))


@router.get("/models")
@Access("viewer")
def models_page(floor: Floor, request: Request) -> Response:
    """The site's models, and the form that trains another."""
    return page(request, "models.html", adoption=models.read_adoption_rule(floor), models=models.list_models(floor))


@router.get("/data")
@Access("viewer")
def data_page(floor: Floor, request: Request, troubled: tools.Offset = 0, arrived: tools.Offset = 0) -> Response:
    """The watched folder, and what the site holds."""
    book, deliveries = floor.book, floor.watcher.deliveries
    troubles, arrivals = deliveries.troubled(), deliveries.settled()
    troubled = min(troubled, max(len(troubles) - 1, 0) // ROWS * ROWS)  # the last page may have been dismissed
    shown_troubles, shown_arrivals = troubles[troubled : troubled + ROWS], arrivals[arrived : arrived + ROWS]
    with book.lock:
        places = {each.path: present_place(book, each.entry) for each in (*shown_troubles, *shown_arrivals)}
        holders = {path: (book.tool_log(place.tool), place.cut) for path, place in places.items() if place}
    return page(
        request,
        "data.html",
        troubles=shown_troubles,
        arrivals=shown_arrivals,
        places=holders,
        trouble_paging=paging_of(request, "troubled", troubled, ROWS, len(troubles)),
        arrival_paging=paging_of(request, "arrived", arrived, ROWS, len(arrivals)),
        is_readable_kind=is_readable_kind,
        others=_likely_tools(floor, None),
    )


@router.get("/federation")
@Access("viewer")
def federation_page(floor: Floor, request: Request) -> Response:
    """The site's connection and policy, and what has left it."""
    return page(request, "federation.html", federation=read_federation(floor.folder.state))


@router.get("/docs")
@Access("viewer")
def api_page(request: Request) -> Response:
    """The API's reference, drawn from its schema."""
    return page(request, "api.html", schema=request.app.openapi())


@router.get("/login")
@Access("anyone")
def login_page(request: Request) -> Response:
    """The form for a key. A service without keys leads to the board."""
    return page(request, "login.html") if request.app.state.keys else RedirectResponse("/", 303)


@router.get("/static/plotly.js")
@Access("anyone")
def plotly_script() -> Response:
    """Plotly's script from the installed package, so that no page needs the internet."""
    return Response(_plotly(), headers={"Cache-Control": "max-age=604800"}, media_type="text/javascript")


@cache
def _plotly() -> bytes:
    return get_plotlyjs().encode()


def address_with(request: Request, **changes: object) -> str:
    """This page's address with other values in its query. None leaves one out."""
    query = {name: value for name, value in {**request.query_params, **changes}.items() if value is not None}
    return f"{request.url.path}?{urlencode(query)}".removesuffix("?")


@dataclass(frozen=True)
class Paging:
    """Which rows of a list a page shows, and the `links` to its neighbours."""

    first: int
    last: int
    found: int
    links: dict[str, str]


def paging_of(request: Request, name: str, offset: int, rows: int, found: int) -> Paging:
    """That of a list whose offset is the query's value `name`."""
    starts = {"Previous": max(offset - rows, 0)} if offset else {}
    if offset + rows < found:
        starts["Next"] = offset + rows
    links = {label: address_with(request, **{name: start}) for label, start in starts.items()}
    return Paging(offset + 1, min(offset + rows, found), found, links)


def _coming(floor: Floor, tool: str) -> str:
    tool_log = floor.book.tool_logs.get(tool)
    return coming_next(floor.book, tool_log) if tool_log else ""


def _likely_tools(floor: Floor, machine: str | None) -> list[str]:
    """The names that a form offers: those of the tools in use, at a large site only on this machine."""
    in_use = list(floor.book.in_use.values())
    if machine and len(in_use) > OFFERED_TOOLS:
        in_use = BoardFilter(machine=machine).on_machine(in_use)
    return [each.name for each in sorted(in_use, key=attrgetter("sort_key"))]


def _setup_choices(floor: Floor) -> dict[str, Any]:
    book = floor.book
    return {
        "choices": {name: typed.categories(book, name) for name in book.filed.parameters},
        "tool_types": book.register.words("tool_type"),
        "machines": sorted({*book.sensors.settings.machines, *book.register.words("machine")}, key=natural_key),
        "usual_cut_min": usual_cut_min(book),
    }
