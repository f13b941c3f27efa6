"""Long polling for the sites: a poll that finds no message is answered when one is sent, or after a few seconds.

The site then polls again at once. So it hears of a request without delay, and yet polls rarely while idle.
"""

import asyncio
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

POLL, PUSH = "/v1/fleet/pull-messages", "/v1/runtime/push-messages"
HELD_S = 10.0
MOST_HELD = 200
"""Each takes two of nginx's thousand connections. Further polls are answered at once."""


class LongPolling:
    """Wraps the SuperLink's app. Only empty answers wait, so no message is lost with a site that hangs up meanwhile."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._pushed = asyncio.Event()
        self._held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pushed = self._pushed  # taken first, since a message may be pushed while the app looks for one

        async def send_unless_empty(message: Message) -> None:
            if message.get("status") == 200 and Headers(raw=message["headers"]).get("content-length") == "0":
                await self._wait_for(pushed)
            await send(message)

        await self._app(scope, receive, send_unless_empty if scope.get("path") == POLL else send)
        if scope.get("path") == PUSH:
            self._pushed.set()
            self._pushed = asyncio.Event()

    async def _wait_for(self, pushed: asyncio.Event) -> None:
        if self._held >= MOST_HELD:
            return
        self._held += 1
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(pushed.wait(), HELD_S)
        finally:
            self._held -= 1
