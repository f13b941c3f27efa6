"""Where a web service listens, and the keys and the HTTPS that it gets there."""

import ipaddress
import signal
import socket
import ssl
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from fedwear_common.errors import Problem, UserError
from fedwear_common.web.https import WebFiles, own_identity
from fedwear_common.web.keys import Keys, load_keys


@dataclass(frozen=True)
class Listening:
    """Where and how the service listens.

    Any address but loopback needs a `login`, whatever this says, and gets HTTPS unless `plain_http` is asked for.
    Port 0 is any free one.
    """

    host: str = "127.0.0.1"
    port: int = 8000
    login: bool = False
    certificate: Path | None = None
    private_key: Path | None = None
    plain_http: bool = False


@dataclass(frozen=True)
class WebServer:
    """An open service. It accepts connections already, and answers them once it runs."""

    url: str
    keys: Keys | None
    server: uvicorn.Server
    listener: socket.socket
    fingerprint: str | None
    """That of the service's own certificate, if it uses one."""

    def run(self) -> None:
        """Answer requests until Ctrl-C or SIGTERM."""
        for request in uvicorn.server.HANDLED_SIGNALS:  # uvicorn raises the signal again once it has shut down
            signal.signal(request, lambda *_: setattr(self.server, "should_exit", True))
        self.server.run([self.listener])

    def how_to_enter(self, files: WebFiles, listening: Listening) -> Iterator[str]:
        """What whoever starts it has to know about its keys and its certificate."""
        if self.keys:
            yield f"The keys to log in with are in {files.keys}"
        if self.fingerprint:
            yield f"A browser warns once of its own certificate. Compare the SHA-256: {self.fingerprint}"
            yield f"Programs can trust it through {files.certificate}"
        elif listening.plain_http:
            yield "Without a proxy for HTTPS in front, the network can read the keys and the data."


def web_server(
    listener: socket.socket, listening: Listening, files: WebFiles, app_for: Callable[[Keys | None, str], ASGIApp]
) -> WebServer:
    """The server on an open port. `app_for` makes the application, given its keys and its address."""
    address, port = listener.getsockname()[:2]
    needs_keys = listening.login or not _is_loopback(address)
    keys = load_keys(files.keys) if needs_keys else None
    certificate, fingerprint = listening.certificate, None
    if not (certificate or listening.plain_http or _is_loopback(address)):
        certificate, fingerprint = files.identity, own_identity(files, listening.host).fingerprint
    config = uvicorn.Config(
        app_for(keys, address),
        log_level="warning",
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=5,
        ssl_certfile=certificate,
        ssl_keyfile=listening.private_key,
    )
    try:
        config.load()
    except (ssl.SSLError, FileNotFoundError) as error:
        remedy = "Give --certificate and --private-key as PEM files that belong together."
        raise UserError(Problem("TLS", f"it cannot be set up ({error})", remedy)) from error
    scheme = "https" if certificate else "http"
    url = f"{scheme}://{_host_in_url(address)}:{port}/"
    return WebServer(url, keys, uvicorn.Server(config), listener, fingerprint)


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def _host_in_url(address: str) -> str:
    """How a browser reaches a listening address.

    >>> _host_in_url("127.0.0.1"), _host_in_url("::1")
    ('127.0.0.1', '[::1]')
    """
    if ipaddress.ip_address(address).is_unspecified:
        return socket.gethostname()
    return f"[{address}]" if ":" in address else address


def listen(listening: Listening) -> socket.socket:
    """Open the port."""
    if listening.private_key and not listening.certificate:
        raise UserError(Problem("--private-key", "it needs its certificate", "Add --certificate."))
    if listening.plain_http and listening.certificate:
        raise UserError(Problem("--plain", "it would leave the certificate unused", "Leave one of the two out."))
    family = socket.AF_INET6 if ":" in listening.host else socket.AF_INET
    try:
        listener = socket.create_server((listening.host, listening.port), family=family, backlog=512)
    except (OSError, TypeError) as error:
        cause = f"cannot listen there ({str(getattr(error, 'strerror', error)).partition(' (')[0]})"
        place = f"{listening.host}:{listening.port}"
        raise UserError(Problem(place, cause, "Choose another --port or --host.")) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted connections inherit it
    return listener
