"""Filling the page's templates. Whatever they are given is escaped, so users' text stays text."""

import re
from datetime import datetime
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse

from fedwear_client.store.database import now
from fedwear_common.web.page import readable_size

VERSION = version("fedwear")


def page(request: Request, template: str, /, *, status: int = 200, **values: object) -> HTMLResponse:
    role, state = request.state.role, request.app.state
    shared = {"floor": state.floor, "role": role, "may_edit": role == "editor", "has_login": state.keys is not None}
    return HTMLResponse(_environment().get_template(template).render(shared | values), status)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["version"] = VERSION
    environment.filters.update(
        ago=ago, clock=clock, rough=rough, plain=plain, typed=typed, count=count, size=readable_size, sentence=sentence
    )
    return environment


def ago(time: datetime) -> str:
    minutes = int((now() - time).total_seconds() // 60)
    if minutes < 1:
        return "just now"
    if minutes < 120:
        return f"{minutes} min ago"
    return f"{minutes // 60} h ago" if minutes < 48 * 60 else f"{minutes // 1440} days ago"


def clock(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def rough(value: float) -> str:
    """No more digits than a forecast deserves."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.1f}".removesuffix(".0")


def plain(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def typed(value: float | str | None) -> str:
    """For a form. 1.125 gets another 0, or it could be taken for 1125."""
    if value is None or isinstance(value, str):
        return value or ""
    text = f"{value:.12g}"
    return f"{text}0" if re.fullmatch(r"-?[1-9][0-9]{0,2}\.[0-9]{3}", text) else text


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def sentence(text: object) -> str:
    return str(text)[:1].upper() + str(text)[1:]
