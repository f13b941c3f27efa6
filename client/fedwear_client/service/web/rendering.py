"""Filling the pages' templates, and putting values into words. Whatever a template is given is escaped."""

import re
from functools import cache

from jinja2 import Environment
from starlette.requests import Request
from starlette.responses import HTMLResponse

from fedwear_client.store.wording import label_of
from fedwear_common.web.live_page import live_environment, visitor_of


def page(request: Request, template: str, /, *, status: int = 200, **values: object) -> HTMLResponse:
    """Fill a template with `values`, and with what every page needs to know about the service and the visitor."""
    floor = request.app.state.floor
    shared = visitor_of(request) | {"floor": floor, "cut_word": floor.book.filed.cut_word}
    return HTMLResponse(_environment().get_template(template).render(shared | values), status)


@cache
def _environment() -> Environment:
    environment = live_environment(__package__)
    environment.filters.update({each.__name__: each for each in (rough, plain, typed)}, label=label_of)
    environment.tests["word_in"] = lambda word, text: f" {word} " in f" {text} "
    return environment


def rough(value: float) -> str:
    """A number with no more digits than a forecast deserves.

    >>> rough(2.04), rough(3.27), rough(1234.6)
    ('2', '3.3', '1,235')
    """
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.1f}".removesuffix(".0")


def plain(value: float | str) -> str:
    """A number without needless zeros, or a text as it is."""
    return value if isinstance(value, str) else f"{value:g}"


def typed(value: float | str | None) -> str:
    """A value as a form shows it. 1.125 gets another 0, or it could be taken for 1125.

    >>> typed(1.125), typed(0.125), typed(None)
    ('1.1250', '0.125', '')
    """
    if value is None or isinstance(value, str):
        return value or ""
    text = f"{value:.12g}"
    return f"{text}0" if re.fullmatch(r"-?[1-9][0-9]{0,2}\.[0-9]{3}", text) else text
