"""A site's one database, so that a reply, its charge and its audit entry are committed together or not at all."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

Database = sqlite3.Connection

FORMAT = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE audit (number INTEGER PRIMARY KEY, entry TEXT NOT NULL, signature BLOB NOT NULL);
CREATE TABLE audit_head (number INTEGER NOT NULL, digest TEXT NOT NULL, signature BLOB NOT NULL);
CREATE TRIGGER audit_is_not_changed BEFORE UPDATE ON audit BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER audit_is_not_deleted BEFORE DELETE ON audit BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TABLE charges (noise_multiplier REAL NOT NULL, sample_rate REAL NOT NULL, steps INTEGER NOT NULL);
CREATE TABLE answered (run TEXT, exchange INTEGER, request TEXT NOT NULL, PRIMARY KEY (run, exchange));
CREATE TABLE replies (number INTEGER PRIMARY KEY, request TEXT NOT NULL UNIQUE, frame BLOB NOT NULL);
CREATE TABLE snapshot (digest TEXT NOT NULL, stage TEXT NOT NULL, site BLOB NOT NULL, chosen BLOB NOT NULL);
CREATE TABLE runs (run TEXT PRIMARY KEY, snapshot TEXT NOT NULL, min_tools INTEGER NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def connect(path: Path | None) -> Database:
    """Open a database that exists; without a path, an empty one in memory."""
    address = f"{path.resolve().as_uri()}?mode=rw" if path else ":memory:"
    database = sqlite3.connect(address, uri=True, timeout=60, isolation_level=None, check_same_thread=False)
    database.execute("PRAGMA synchronous = EXTRA")  # a commit outlasts a power cut
    return database


def create_tables(database: Database) -> None:
    database.executescript(_SCHEMA)


@contextmanager
def transaction(database: Database) -> Iterator[None]:
    """Takes the lock at once, so that what is read inside still holds at the commit."""
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield
