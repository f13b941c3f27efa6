"""The coordinator's pages. All on them is in its folder, which holds nothing of one site's data."""

import re
from functools import cache
from typing import Annotated

from fastapi import APIRouter, Query, Request
from jinja2 import Environment
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse

from fedwear_common.errors import UserError
from fedwear_common.models.sharing import named
from fedwear_common.web.gate import Access
from fedwear_common.web.live_page import live_environment, sentence, visitor_of
from fedwear_server.hosting.inbox import applicants
from fedwear_server.hosting.notifying import recipients_of
from fedwear_server.hosting.overview import RunOverview
from fedwear_server.web.office import TheOffice, sharing_of

RUNS_A_PAGE = 50

router = APIRouter()


def page(request: Request, template: str, /, *, status: int = 200, **values: object) -> HTMLResponse:
    """Fill a template with `values`, and with what every page needs."""
    shared = visitor_of(request) | {"federation": request.app.state.federation}
    return HTMLResponse(_environment().get_template(template).render(shared | values), status)


@cache
def _environment() -> Environment:
    environment = live_environment(__package__)
    environment.filters.update(named=named, message=_message)
    return environment


def _message(text: object) -> Markup:
    """A message that was written for the terminal, with what it has between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(sentence(text)))))


@router.get("/")
@Access("viewer")
def overview_page(request: Request, office: TheOffice) -> HTMLResponse:
    """Sites, the run, the schedule and the last model. Join requests name a site's inputs, and are for editors."""
    overview = office.overview()
    trained = next((run for run in reversed(overview.runs) if run.model), None)
    tried = [run for run in overview.runs if run.phase != "skipped"]
    return page(
        request,
        "overview.html",
        overview=overview,
        problems=office.problems(),
        run=next((run for run in tried if not run.is_over), tried[-1] if tried else None),
        trained=trained,
        held_back=next((run.held_back for run in reversed(overview.runs) if run.is_over), ()),
        sharing=_sharing(trained),
        applicants=applicants(office.coordinator) if request.state.role == "editor" else [],
        recipients=recipients_of(office.coordinator),
        invitation=office.coordinator.invitation(),
    )


def _sharing(trained: RunOverview | None) -> tuple[str, ...]:
    try:
        return sharing_of(trained.model) if trained and trained.model else ()
    except (UserError, OSError) as error:
        return (f"Its model cannot be read. {error}",)


@router.get("/runs")
@Access("viewer")
def runs_page(request: Request, office: TheOffice, skip: Annotated[int, Query(ge=0)] = 0) -> HTMLResponse:
    """The history of runs, latest first."""
    runs, end = office.overview().runs[::-1], skip + RUNS_A_PAGE
    return page(request, "runs.html", runs=runs[skip:end], total=len(runs), skip=skip, step=RUNS_A_PAGE)


@router.get("/login")
@Access("anyone")
def login_page(request: Request) -> HTMLResponse:
    """The form for a key."""
    return page(request, "login.html")
