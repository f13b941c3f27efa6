import asyncio

import httpx
from starlette.responses import Response

from fedwear_server.hosting import long_polling
from fedwear_server.hosting.long_polling import POLL, PUSH, LongPolling


def superlink(polled):
    """A client of an app that answers each poll with these bytes."""

    async def app(scope, receive, send):
        await Response(polled if scope["path"] == POLL else b"")(scope, receive, send)

    return httpx.AsyncClient(transport=httpx.ASGITransport(LongPolling(app)), base_url="http://superlink")


async def polls_held(client, count=1):
    """How many of these polls are unanswered before a message is pushed, and after."""
    polls = [asyncio.create_task(client.post(POLL)) for _ in range(count)]
    _, before = await asyncio.wait(polls, timeout=0.2)
    await client.post(PUSH)
    _, after = await asyncio.wait(polls, timeout=long_polling.HELD_S / 2)
    return len(before), len(after)


def test_empty_polls_are_held_until_the_next_message():
    async def twice(client):
        return [await polls_held(client, 3), await polls_held(client, 3)]

    assert asyncio.run(twice(superlink(b""))) == [(3, 0), (3, 0)]


def test_a_poll_that_finds_a_message_is_not_held():
    assert asyncio.run(polls_held(superlink(b"message"))) == (0, 0)


def test_only_so_many_polls_are_held(monkeypatch):
    monkeypatch.setattr(long_polling, "MOST_HELD", 2)
    assert asyncio.run(polls_held(superlink(b""), 3)) == (2, 0)


def test_a_poll_is_answered_in_the_end_without_any_message(monkeypatch):
    monkeypatch.setattr(long_polling, "HELD_S", 0.01)
    assert asyncio.run(superlink(b"").post(POLL)).status_code == 200
