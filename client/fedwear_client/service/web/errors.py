"""One shape for every refusal."""

import errno
import logging
from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from fedwear_client.service.web.rendering import page
from fedwear_client.store.refusals import ClashError, NotFoundError, TooLargeError
from fedwear_common.errors import Problem, UserError

log = logging.getLogger(__name__)

_STATUSES = {NotFoundError: 404, ClashError: 409, TooLargeError: 413}
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Refusal(BaseModel):
    """Why a request was refused. Nothing was changed. `message` is all the problems as text."""

    message: str
    problems: list[Problem]


def refusal(status: int, *problems: Problem, headers: Mapping[str, str] | None = None) -> Response:
    """The JSON answer that refuses a request, with at most 20 of its problems."""
    own = [Problem(*(text.encode(errors="replace").decode() for text in vars(p).values())) for p in problems[:20]]
    body = Refusal(message=" ".join(map(str, own)), problems=own)
    return Response(body.model_dump_json(), status, headers, "application/json")


def handle_errors(app: FastAPI) -> None:
    """Make the application answer mistakes and failures of storage with a `Refusal`, or with a page."""
    for kind in (UserError, RequestValidationError, HTTPException, OperationalError, OSError, ClientDisconnect):
        app.add_exception_handler(kind, _answer)


def _answer(request: Request, error: Exception) -> Response:
    status, problems = _explained(error)
    if request.method == "GET" and not request.scope["path"].startswith(("/api/", "/static/")):
        return page(request, "problem.html", status=status, problems=problems)
    return refusal(status, *problems, headers=getattr(error, "headers", None))


def _explained(error: BaseException) -> tuple[int, tuple[Problem, ...]]:
    if isinstance(error.__cause__, TooLargeError):  # FastAPI wraps what fails while it reads a body
        error = error.__cause__
    match error:
        case UserError():
            return _STATUSES.get(type(error), 422), error.problems
        case RequestValidationError():
            places = ((".".join(map(str, each["loc"][1:3])) or "request", each["msg"]) for each in error.errors())
            return 422, tuple(Problem(place[:200], cause) for place, cause in places)
        case HTTPException():
            return error.status_code, (Problem("request", error.detail),)
        case ClientDisconnect():
            return 400, (Problem("request", "it broke off"),)
    cause = getattr(error, "orig", error)
    if getattr(cause, "errno", None) in _FULL or getattr(cause, "sqlite_errorname", "") == "SQLITE_FULL":
        return 507, (Problem("storage", "the disk is full, so nothing was saved", "Free some space, and try again."),)
    log.error("Storage failed: %s", cause)
    return 503, (Problem("storage", "it failed, so nothing was saved", "Try again; the service's log has the cause."),)
