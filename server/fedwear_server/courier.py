"""Gets one frame to some sites and their answers back, over a Flower Grid that may lose either."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from flwr.app import Array, ArrayRecord, Message, RecordDict
from flwr.serverapp import Grid

from fedwear_common.errors import Problem, UserError
from fedwear_common.protocol.roster import Member
from fedwear_common.protocol.wire import Answer, WireError, digest_of, read_answer

log = logging.getLogger("fedwear.coordinator")

_BATCH_BYTES = 2**24
"""Small replies are pulled together, and large ones singly."""

_ATTEMPTS = 3
"""How often a site may fail, for a cause such as a lack of memory, before the run does."""


@dataclass(frozen=True)
class Pace:
    """Seconds between polls, before asking again after an error, and before taking a message for lost."""

    poll_s: float = 0.05
    retry_s: float = 1.0
    resend_s: float = 60.0
    longest_s: float = 1800.0


Patience = Callable[[Collection[str], float], bool]
"""Given the sites that have yet to answer and the seconds waited, says whether to wait on. It may raise."""


class Courier:
    """A site gives the same reply to the same frame, so asking twice is always safe."""

    def __init__(self, grid: Grid, pace: Pace | None = None) -> None:
        self._grid = grid
        self.pace = pace or Pace()
        self._bytes_out = self._bytes_in = 0
        self._slowest_s = 0.0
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
    ) -> Iterator[tuple[str, Answer]]:
        """Each site's answer, as it arrives."""
        pending = {member.name: member for member in sites}
        request, began = digest_of(frame), time.monotonic()
        flights: dict[str, str] = {}
        due = dict.fromkeys(pending, began)
        sent: Counter[str] = Counter()
        errors: Counter[str] = Counter()
        failures: Counter[str] = Counter()
        self._discard_stale()
        try:
            while pending:
                now = time.monotonic()
                for name, message_id in self._push(frame, [name for name in pending if due[name] <= now]):
                    flights[message_id] = name
                    wait_s = max(self.pace.resend_s, 2 * self._slowest_s) * 2 ** min(sent[name], 10)
                    due[name] = now + min(wait_s, self.pace.longest_s)
                    sent[name] += 1
                for message in self._pull(list(flights), reply_bytes):
                    name = flights.pop(message.metadata.reply_to_message_id, "")
                    if name not in pending:
                        continue
                    answer = None if message.has_error() else self._read(message, pending[name], request)
                    failures[name] += answer is not None and answer.reply.rule == "error"
                    if answer is None or (answer.reply.rule == "error" and failures[name] < _ATTEMPTS):
                        log.warning("Site %s did not answer; it will be asked again.", name)
                        due[name] = time.monotonic() + self.pace.retry_s * 2 ** min(errors[name], 3)
                        errors[name] += 1
                        sent[name] = 0
                        continue
                    del pending[name]
                    yield name, answer
                if pending:
                    if not patience(pending.keys(), time.monotonic() - began):
                        return
                    time.sleep(self.pace.poll_s)
            self._slowest_s = 0.0 if errors else time.monotonic() - began
        finally:
            self._stale += flights

    def _push(self, frame: bytes, names: list[str]) -> list[tuple[str, str]]:
        nodes = self.online() if names else {}
        if not (reachable := [name for name in names if name in nodes]):
            return []
        content = RecordDict({"fedwear": ArrayRecord({"frame": Array("uint8", (len(frame),), "bytes", frame)})})
        ids = self._grid.push_messages([Message(content, nodes[name], "train") for name in reachable])
        pushed = [(name, message_id) for name, message_id in zip(reachable, ids, strict=False) if message_id]
        self._bytes_out += len(frame) * len(pushed)
        return pushed

    def _pull(self, ids: list[str], reply_bytes: int) -> Iterator[Message]:
        batch = max(1, _BATCH_BYTES // reply_bytes)
        for start in range(0, len(ids), batch):
            yield from self._grid.pull_messages(ids[start : start + batch])

    def _read(self, message: Message, sender: Member, request: str) -> Answer:
        record = message.content.array_records.get("fedwear", ArrayRecord())
        frame = record["frame"].data if "frame" in record else b""
        self._bytes_in += len(frame)
        try:
            return read_answer(frame, sender, request)
        except WireError as error:
            raise unusable(sender.name, error) from error

    def _discard_stale(self) -> None:
        """Fetch the answers to repeats, which the SuperLink would otherwise hold for hours."""
        fetched = {message.metadata.reply_to_message_id for message in self._pull(self._stale, _BATCH_BYTES)}
        self._stale = [message_id for message_id in self._stale if message_id not in fetched][-20:]


def unusable(site: str, error: WireError) -> UserError:
    remedy = (
        "Check that it runs an unchanged fedwear of the coordinator's version, with the keys that it enrolled with."
    )
    return UserError(Problem(f"site {site}", f"its reply is refused, as {error}", remedy))


def refusal(site: str, answer: Answer) -> Problem | None:
    return Problem(f"site {site}", f"refused ({answer.reply.rule})", answer.reply.reason) if answer.reply.rule else None
