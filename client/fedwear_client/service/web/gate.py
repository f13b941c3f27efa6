"""Who may ask what. Every request passes here first."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fedwear_client.service.web.errors import refusal
from fedwear_client.store.refusals import TooLargeError
from fedwear_common.errors import Problem
from fedwear_common.web.keys import Keys, Role

JSON_BYTES = 1_000_000
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_OPEN = ("/health", "/login", "/api/session")
_UPLOADS = ("/recordings", "/photos", "/job/program")
_QUESTIONS = ("/job", "/job/program")
_HEADERS = {
    # Plotly styles its charts inline.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Gate:
    """Without `keys`, whoever is on this machine may edit, but no web page that they have open.

    Such a page can point its own host name at loopback, or send requests across origins. Both are refused.
    """

    app: ASGIApp
    keys: Keys | None
    hosts: tuple[str, ...] = LOOPBACK

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        request.state.role = role = self._role(request)
        if answer := self._refusal(request, role):
            return await answer(scope, receive, send_with_headers)
        is_upload = request.method == "POST" and scope["path"].count("/") > 3 and scope["path"].endswith(_UPLOADS)
        return await self.app(scope, receive if is_upload else _limited(receive), send_with_headers)

    def _role(self, request: Request) -> Role | None:
        if self.keys is None:
            return "editor"
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return self.keys.role_of(token if scheme.lower() == "bearer" else request.cookies.get(cookie_name(request), ""))

    def _refusal(self, request: Request, role: Role | None) -> Response | None:
        path, host = request.scope["path"], request.headers.get("host", "")
        if self.keys is None and _split(f"//{host}")[0] not in self.hosts:
            remedy = "Use localhost, or start the service with --login."
            return refusal(400, Problem("Host", "without a login, only this machine's own name is answered", remedy))
        if _is_foreign(request, host):
            return refusal(403, Problem("Origin", "the request comes from another web page", "Open this one."))
        if path in _OPEN or path.startswith("/static/"):
            return None
        if role is None:
            if request.method == "GET" and not path.startswith(("/api/", "/metrics", "/openapi")):
                return RedirectResponse("/login", 303)
            problem = Problem("key", "none was given, or a wrong one", "Log in, or send `Authorization: Bearer KEY`.")
            return refusal(401, problem, headers={"WWW-Authenticate": "Bearer"})
        is_question = request.method == "POST" and path.count("/") > 3 and path.endswith(_QUESTIONS)
        if role == "viewer" and request.method not in ("GET", "HEAD") and not is_question:
            return refusal(403, Problem("key", "it only allows viewing", "Log in with the editor's key."))
        return None


def cookie_name(request: Request) -> str:
    """A browser shares cookies between the ports of a host, and each may be another site."""
    return f"fedwear-{_split('//' + request.headers.get('host', ''))[1] or 0}"


def _is_foreign(request: Request, host: str) -> bool:
    headers = request.headers
    if (origin := headers.get("origin")) is not None and origin.partition("://")[2].lower() != host.lower():
        return True
    is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    is_link = is_link and not request.scope["path"].startswith("/api/")
    return headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link


def _split(address: str) -> tuple[str | None, int | None]:
    try:
        parts = urlsplit(address)
        return parts.hostname, parts.port
    except ValueError:
        return None, None


def _limited(receive: Receive) -> Receive:
    size = 0

    async def limited() -> Message:
        nonlocal size
        message = await receive()
        if (size := size + len(message.get("body", b""))) > JSON_BYTES:
            raise TooLargeError("request", JSON_BYTES)
        return message

    return limited
