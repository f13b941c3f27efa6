"""How a route of the site's service gets the shop floor, and how its errors are answered."""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Depends, Request
from sqlalchemy.exc import OperationalError

from fedwear_client.service.shopfloor import Shopfloor
from fedwear_client.service.web.rendering import page
from fedwear_client.store.logbook import ClashError, NotFoundError
from fedwear_client.store.plausibility import QuestionedError
from fedwear_client.store.wording import plain_problem
from fedwear_common.errors import Problem
from fedwear_common.web.refusals import Refuser


def _invalid(request: Request, error: Mapping[str, Any], place: str | None) -> Problem:
    return plain_problem(error, place, request.app.state.floor.book.filed.cut_word)


REFUSER = Refuser(
    page,
    statuses={NotFoundError: 404, ClashError: 409, QuestionedError: 409},
    questions=(QuestionedError,),
    storage_errors=(OperationalError,),
    invalid=_invalid,
)


async def _floor(request: Request) -> Shopfloor:
    return request.app.state.floor


Floor = Annotated[Shopfloor, Depends(_floor)]
"""How a route gets the shop floor."""
