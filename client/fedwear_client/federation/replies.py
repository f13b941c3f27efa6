"""What a site has answered. Two answers under one mask would reveal their difference, so there is only ever one."""

from dataclasses import dataclass

from fedwear_client.federation.database import Database
from fedwear_client.federation.refusal import RefusalError


@dataclass(frozen=True)
class Replies:
    """Every id is remembered for good. Of the replies, the newest is kept, and older ones up to `kept_bytes`."""

    database: Database
    kept_bytes: int = 2**28

    def stored(self, run: str, exchange: int, request: str) -> bytes | None:
        """The earlier reply to this request, or None if its id is new."""
        query = "SELECT request, frame FROM answered LEFT JOIN replies USING (request) WHERE run = ? AND exchange = ?"
        row = self.database.execute(query, (run, exchange)).fetchone()
        if row is None:
            return None
        if row[0] != request:
            raise RefusalError("changed-request", "It has answered a different request under this id. Start a new run.")
        if row[1] is None:
            raise RefusalError("expired", "It answered this long ago, and no longer has the reply. Start a new run.")
        return row[1]

    def store(self, run: str, exchange: int, request: str, frame: bytes) -> None:
        """Call this inside a transaction."""
        self.database.execute("INSERT INTO answered VALUES (?, ?, ?)", (run, exchange, request))
        self.database.execute(
            """DELETE FROM replies WHERE number IN (SELECT number FROM (
                SELECT number, sum(bytes) OVER (ORDER BY number DESC) AS total
                FROM (SELECT number, length(frame) AS bytes FROM replies)
            ) WHERE total > ?)""",
            (self.kept_bytes - len(frame),),
        )
        self.database.execute("INSERT INTO replies (request, frame) VALUES (?, ?)", (request, frame))
