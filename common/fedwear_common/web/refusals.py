"""One shape for every refusal of a web service."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from fedwear_common.errors import Problem, TooLargeError, UserError
from fedwear_common.settings import key_and_cause
from fedwear_common.storage import is_for_lack_of_room

log = logging.getLogger(__name__)

_ROUTING = {404: "there is nothing at this address", 405: "this address takes another method"}


class Refusal(BaseModel):
    """Why a request was refused. Nothing was changed. `message` is all the problems as text.

    If it `is_question`, the request only looks like a mistake, and is carried out when sent with `confirm=true`.
    """

    message: str
    problems: list[Problem]
    is_question: bool = False


def refusal(
    status: int, *problems: Problem, headers: Mapping[str, str] | None = None, is_question: bool = False
) -> Response:
    """The JSON answer that refuses a request, with at most 20 of its problems."""
    own = [Problem(*(text.encode(errors="replace").decode() for text in vars(p).values())) for p in problems[:20]]
    body = Refusal(message=" ".join(map(str, own)), problems=own, is_question=is_question)
    return Response(body.model_dump_json(), status, headers, "application/json")


def _as_pydantic_says(request: Request, error: Mapping[str, Any], place: str | None) -> Problem:
    return Problem((place or "request")[:200], key_and_cause(error)[1])


@dataclass(frozen=True)
class Refuser:
    """Answers mistakes and failures of storage with a `Refusal`, or with a page that `page` fills.

    `statuses` are those of the service's own kinds of UserError, and `invalid` words a field that failed validation.
    """

    page: Callable[..., Response]
    statuses: Mapping[type[UserError], int] = field(default_factory=dict)
    questions: tuple[type[UserError], ...] = ()
    storage_errors: tuple[type[Exception], ...] = ()
    invalid: Callable[[Request, Mapping[str, Any], str | None], Problem] = _as_pydantic_says

    def handle_errors(self, app: FastAPI) -> None:
        """Answer for this application."""
        for kind in (UserError, RequestValidationError, HTTPException, OSError, ClientDisconnect, *self.storage_errors):
            app.add_exception_handler(kind, self._answer)

    def _answer(self, request: Request, error: Exception) -> Response:
        status, problems = self._explained(request, error)
        if request.method == "GET" and not request.scope["path"].startswith(("/api/", "/static/")):
            return self.page(request, "problem.html", status=status, problems=problems)
        is_question = isinstance(error, self.questions)
        return refusal(status, *problems, headers=getattr(error, "headers", None), is_question=is_question)

    def _explained(self, request: Request, error: BaseException) -> tuple[int, tuple[Problem, ...]]:
        if isinstance(error.__cause__, TooLargeError):  # FastAPI wraps what fails while it reads a body
            error = error.__cause__
        match error:
            case TooLargeError():
                return 413, error.problems
            case UserError():
                return self.statuses.get(type(error), 422), error.problems
            case RequestValidationError():
                fields = {_field_of(each["loc"]): each for each in reversed(error.errors())}
                return 422, tuple(self.invalid(request, each, name) for name, each in reversed(fields.items()))
            case HTTPException():
                return error.status_code, (Problem("request", _ROUTING.get(error.status_code, "it cannot be read")),)
            case ClientDisconnect():
                return 400, (Problem("request", "it broke off"),)
        return _storage_failure(getattr(error, "orig", error))


def _storage_failure(cause: BaseException) -> tuple[int, tuple[Problem, ...]]:
    if is_for_lack_of_room(cause):
        return 507, (Problem("storage", "the disk is full, so nothing was saved", "Free some space, and try again."),)
    log.error("Storage failed: %s", cause)
    return 503, (Problem("storage", "it failed, so nothing was saved", "Try again; the service's log has the cause."),)


def _field_of(location: Sequence[str | int]) -> str | None:
    """The first part says whether the field is in the body, the path or the query."""
    return next((part for part in location[1:2] if isinstance(part, str)), None)
