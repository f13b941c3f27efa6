"""The site as a whole: its export, its watched folder, its federation, and logging in."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from fedwear_client.service.federation import Federation, read_federation, verify_log
from fedwear_client.service.web.gate import Access, Floor, cookie_name
from fedwear_client.sources.watcher import Delivery
from fedwear_client.store.export import archive
from fedwear_client.store.logbook import NotFoundError
from fedwear_common.errors import Problem, UserError
from fedwear_common.settings import Settings
from fedwear_common.web.keys import Keys, bare

router = APIRouter(prefix="/api", tags=["Site"])

SESSION_S = 90 * 24 * 3600
LISTED_FILES = 200


class Login(Settings):
    """One of the site's two keys."""

    key: Annotated[str, Field(max_length=400)]


@dataclass(frozen=True)
class Inbox:
    """The watched folder.

    `troubled` are the files that lie there and do not count; `troubles` is how many there are in all.
    """

    folder: str
    backlog: int
    troubles: int
    troubled: list[Delivery]
    latest: list[Delivery]


@dataclass(frozen=True)
class Verified:
    """The result of verifying a sound audit log."""

    entries: int
    message: str


@router.get("/export", response_class=StreamingResponse, responses={200: {"content": {"application/zip": {}}}})
@Access("editor")
def export_site(floor: Floor) -> StreamingResponse:
    """The site folder with all that was entered, as a zip archive. It needs the editor's key."""
    headers = {"Content-Disposition": 'attachment; filename="site.zip"'}
    return StreamingResponse(archive(floor.book.site()), media_type="application/zip", headers=headers)


@router.get("/inbox")
@Access("viewer")
def read_inbox(floor: Floor) -> Inbox:
    """What became of the files in the watched folder."""
    watcher, troubled = floor.watcher, floor.watcher.troubled()
    return Inbox(str(watcher.folder), watcher.backlog, len(troubled), troubled[:LISTED_FILES], watcher.latest(50))


@router.post("/inbox/retry", status_code=204)
@Access("editor")
def retry_inbox(floor: Floor) -> None:
    """Try the troubled files again."""
    floor.watcher.retry()
    floor.watching.wake()


@router.get("/federation")
@Access("viewer")
def read_federation_state(floor: Floor) -> Federation:
    """Connection, round, policy, privacy budget, and what has left the site."""
    found = read_federation(floor.folder.state)
    if found is None:
        raise NotFoundError(Problem("federation", "no site is enrolled in this state folder"))
    return found


@router.get("/federation/verification")
@Access("viewer")
def verify_audit_log(floor: Floor) -> Verified:
    """Check the chain and the signatures of the audit log."""
    entries = verify_log(floor.folder.state)
    return Verified(entries, f"All {entries:,} entries are signed and in order. None was changed or removed.")


@router.put("/session", status_code=204)
@Access("anyone")
def log_in(request: Request, response: Response, login: Login) -> None:
    """For a browser: keep a key in a cookie."""
    keys: Keys | None = request.app.state.keys
    if keys is None or keys.role_of(login.key) is None:
        raise UserError(Problem("key", "it is not one of this site's", "Check it, or ask whoever runs the service."))
    is_secure = request.scope["scheme"] == "https"
    response.set_cookie(cookie_name(request), bare(login.key), SESSION_S, httponly=True, secure=is_secure)


@router.delete("/session", status_code=204)
@Access("anyone")
def log_out(request: Request, response: Response) -> None:
    """Forget the cookie."""
    response.delete_cookie(cookie_name(request))
