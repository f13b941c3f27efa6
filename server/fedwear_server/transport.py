"""Gets one frame to some sites and their answers back, over a Flower Grid that may lose either."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from flwr.app import Message
from flwr.serverapp import Grid

from fedwear_common.deployment.frames import content_of, frame_in
from fedwear_common.errors import Problem
from fedwear_common.protocol.roster import Member
from fedwear_common.protocol.wire import SignedReply, WireError, digest_of, read_answer

log = logging.getLogger("fedwear.coordinator")

_BATCH_BYTES = 2**24
"""Small replies are pulled together, and large ones singly."""

_RESEND_BYTES = 200_000
"""Each so many bytes of a request and its reply add one `resend_s`, so that repeats never clog a slow line."""

_ATTEMPTS = 3
"""How often a site may fail, for a cause such as a lack of memory, before the run does."""


@dataclass(frozen=True)
class Polling:
    """Seconds between polls, before asking again after an error, and before taking a message for lost."""

    poll_s: float = 0.05
    retry_s: float = 1.0
    resend_s: float = 60.0
    longest_s: float = 1800.0

    def pause_s(self, waited_s: float) -> float:
        """The time until the next poll. It grows with the wait, since a run may wait a week for a site.

        >>> [Polling().pause_s(waited_s) for waited_s in (0, 10, 86400)]
        [0.05, 0.5, 2.0]
        """
        return min(max(self.poll_s, waited_s / 20), 40 * self.poll_s)


Patience = Callable[[Collection[str], float], bool]
"""Given the sites that have yet to answer and the seconds waited, says whether to wait on. It may raise."""


@dataclass
class _Schedule:
    """When to ask one site next."""

    site: Member
    due: float
    unanswered: int = 0
    bounces: int = 0
    failures: int = 0

    def sent(self, polling: Polling, *, expected_s: float, size: int) -> None:
        """A lost message looks like a long computation, so the wait doubles each time."""
        wait_s = max(polling.resend_s * (1 + size / _RESEND_BYTES), 2 * expected_s) * 2 ** min(self.unanswered, 10)
        self.due = time.monotonic() + min(wait_s, polling.longest_s)
        self.unanswered += 1

    def bounced(self, polling: Polling) -> None:
        self.due = time.monotonic() + polling.retry_s * 2 ** min(self.bounces, 3)
        self.bounces, self.unanswered = self.bounces + 1, 0


class Transport:
    """Asks sites until they answer. A site gives the same reply to the same frame, so asking twice is always safe."""

    def __init__(self, grid: Grid, polling: Polling | None = None) -> None:
        self._grid = grid
        self.polling = polling or Polling()
        self._bytes_out = self._bytes_in = 0
        self._usual_s = 0.0
        self._stale: list[str] = []

    def online(self) -> dict[str, int]:
        """The node of each site that is connected."""
        return {node.name: node.node_id for node in self._grid.get_nodes()}

    def take_traffic(self) -> tuple[int, int]:
        """Bytes to and from the sites since the last call."""
        traffic = self._bytes_out, self._bytes_in
        self._bytes_out = self._bytes_in = 0
        return traffic

    def ask(
        self, sites: Iterable[Member], frame: bytes, patience: Patience, *, reply_bytes: int = 1024
    ) -> Iterator[tuple[str, SignedReply | Problem]]:
        """Each site's answer as it arrives, or why there will be none."""
        request, began = digest_of(frame), time.monotonic()
        pending = {member.name: _Schedule(member, due=began) for member in sites}
        in_flight: dict[str, str] = {}
        self._discard_stale()
        try:
            while pending:
                now = time.monotonic()
                for name, message_id in self._push(frame, [name for name in pending if pending[name].due <= now]):
                    in_flight[message_id] = name
                    pending[name].sent(self.polling, expected_s=self._usual_s, size=len(frame) + reply_bytes)
                for message in self._pull(list(in_flight), reply_bytes):
                    name = in_flight.pop(message.metadata.reply_to_message_id, "")
                    result = self._read(message, pending[name], request) if name in pending else None
                    if result:
                        del pending[name]
                        yield name, result
                    del message, result  # a reply may take hundreds of megabytes
                if pending:
                    waited_s = time.monotonic() - began
                    if not patience(pending.keys(), waited_s):
                        return
                    time.sleep(self.polling.pause_s(waited_s))
            self._usual_s = min(time.monotonic() - began, 2 * max(self._usual_s, self.polling.resend_s))
        finally:
            self._stale += in_flight

    def _push(self, frame: bytes, names: list[str]) -> list[tuple[str, str]]:
        nodes = self.online() if names else {}
        reachable = [name for name in names if name in nodes]
        if not reachable:
            return []
        content = content_of(frame)
        ids = self._grid.push_messages([Message(content, nodes[name], "train") for name in reachable])
        pushed = [(name, message_id) for name, message_id in zip(reachable, ids, strict=False) if message_id]
        self._bytes_out += len(frame) * len(pushed)
        return pushed

    def _pull(self, ids: list[str], reply_bytes: int) -> Iterator[Message]:
        batch = max(1, _BATCH_BYTES // reply_bytes)
        for start in range(0, len(ids), batch):
            yield from self._grid.pull_messages(ids[start : start + batch])

    def _read(self, message: Message, schedule: _Schedule, request: str) -> SignedReply | Problem | None:
        """None where the site is to be asked again."""
        name = schedule.site.name
        if not message.has_error():
            frame = frame_in(message)
            self._bytes_in += len(frame)
            try:
                answer = read_answer(frame, schedule.site, request)
            except WireError as error:
                return unusable(name, error)
            if answer.reply.rule is None:
                return answer
            schedule.failures += 1
            if answer.reply.rule != "error" or schedule.failures == _ATTEMPTS:
                return Problem(f"site {name}", f"refused ({answer.reply.rule})", answer.reply.reason)
        log.warning("Site %s did not answer; it will be asked again.", name)
        schedule.bounced(self.polling)
        return None

    def _discard_stale(self) -> None:
        """Fetch the answers to repeats, which the SuperLink would otherwise hold for hours."""
        fetched = {message.metadata.reply_to_message_id for message in self._pull(self._stale, _BATCH_BYTES)}
        self._stale = [message_id for message_id in self._stale if message_id not in fetched][-20:]


def unusable(site: str, error: WireError) -> Problem:
    """The problem to report when a site's reply is malformed or wrongly signed."""
    remedy = "Check that it runs the coordinator's fedwear, unchanged, with the keys that it enrolled with."
    return Problem(f"site {site}", f"its reply is refused, as {error}", remedy)
