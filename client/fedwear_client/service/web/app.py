"""Putting the web application together."""

from typing import Any

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from fedwear_client.service.shopfloor import Shopfloor
from fedwear_client.service.web import monitoring, pages
from fedwear_client.service.web.api import cuts, models, site, tools, uploads
from fedwear_client.service.web.errors import Refusal, handle_errors
from fedwear_client.service.web.gate import Access, Gate
from fedwear_common.protocol.wire import VERSION
from fedwear_common.web.keys import Keys
from fedwear_common.web.origin import LOOPBACK

_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "A mistake in the request"},
    422: {"model": Refusal, "description": "A value or file that cannot be used"},
    507: {"model": Refusal, "description": "The disk is full"},
}


def web_app(floor: Shopfloor, keys: Keys | None, host: str = "localhost") -> FastAPI:
    """The pages and the API of a shop floor.

    Without `keys`, it answers only under the names of loopback, `host` among them.
    """
    app = FastAPI(
        title="fedwear site service",
        summary="Every request can be sent again without effect, so retry whatever got no answer.",
        version=VERSION,
        docs_url=None,  # FastAPI's own pages load their scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        responses=_REFUSALS,
        generate_unique_id_function=lambda route: route.name,
        dependencies=[Depends(HTTPBearer(auto_error=False))] if keys else [],  # for the schema; the gate checks it
    )
    app.state.floor, app.state.keys = floor, keys
    app.state.registry, seconds = monitoring.registry_of(floor)
    Access("viewer")(vars(app.routes[0])["endpoint"])  # /openapi.json, the one route that FastAPI adds by itself
    routes = []
    for module in (tools, cuts, uploads, models, site, monitoring, pages):
        app.include_router(module.router)
        routes += module.router.routes
    app.mount("/static", Access("anyone")(StaticFiles(packages=[(__package__, "static")])))
    handle_errors(app)
    app.add_middleware(Gate, routes=routes, keys=keys, hosts=(*LOOPBACK, host))
    app.add_middleware(monitoring.Stopwatch, seconds=seconds)
    return app
