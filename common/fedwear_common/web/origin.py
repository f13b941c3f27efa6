"""Telling a service's own requests from those that another web page makes a browser send.

Such a page can point its own host name at loopback, or send requests across origins.
"""

from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

LOOPBACK = ("localhost", "127.0.0.1", "::1")


def is_own_host(host: str, names: Collection[str] = LOOPBACK) -> bool:
    """Whether a `Host` header has one of the names that the service answers to.

    >>> is_own_host("[::1]:8000"), is_own_host("rebound.example:8000")
    (True, False)
    """
    return split_host(host)[0] in names


def is_cross_origin(method: str, path: str, headers: Mapping[str, str]) -> bool:
    """Whether another web page caused the request, other than by a link to one of the service's pages.

    >>> link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    >>> is_cross_origin("GET", "/models", link), is_cross_origin("GET", "/api/export", link)
    (False, True)
    >>> is_cross_origin("POST", "/api/tools", {"host": "localhost:8000", "origin": "http://localhost:9000"})
    True
    """
    if "origin" in headers and headers["origin"].partition("://")[2].lower() != headers.get("host", "").lower():
        return True
    is_link = method == "GET" and headers.get("sec-fetch-dest") == "document" and not path.startswith("/api/")
    return headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link


def split_host(host: str) -> tuple[str | None, int | None]:
    """The name and the port in a `Host` header; neither if it is malformed."""
    try:
        parts = urlsplit(f"//{host}")
        return parts.hostname, parts.port
    except ValueError:
        return None, None
