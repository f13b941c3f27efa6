"""The frozen snapshot. Two sums reveal their difference, so a site's data must not change by one cut between them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from fedwear_client.federation.audit import AuditEntry
from fedwear_client.federation.database import Database, transaction
from fedwear_client.federation.policy import Policy, RefusalError, learned_tools
from fedwear_client.federation.state import SiteState
from fedwear_client.learning.selection import choose
from fedwear_client.learning.strategy import Pool
from fedwear_client.store.snapshot import load_snapshot
from fedwear_common.data.digest import digest, site_from_json, site_to_json
from fedwear_common.data.site import Site
from fedwear_common.errors import Problem, UserError

Stage = Literal["draft", "frozen", "released"]
"""A draft has not been contributed yet. The next run replaces it, and also one that the owner has released."""

_RESTORE = "Restore them, or run `fedwear site renew` and ask for a new run; the change will show between the sums."


@dataclass(frozen=True)
class Snapshot:
    """A site's data as a run sees it.

    `chosen` has a byte for each reading: whether the site's strategy uses it. That is frozen with the data.
    """

    site: Site
    digest: str
    stage: Stage
    chosen: bytes = b""

    @property
    def selected(self) -> Site:
        """The site with only the chosen readings."""
        return Pool(self.site).keeping(np.frombuffer(self.chosen, bool))


@dataclass(frozen=True)
class Snapshots:
    """The door's `Data` at a real site.

    The tables are stored. Recordings are too large for that: they stay where they are, and must not change.
    """

    database: Database
    folder: Path | None
    state_folder: Path
    """What the site's service was told there is laid over the folder."""

    def preview(self, policy: Policy) -> Site:
        """What a run that began now would learn from. Nothing is stored."""
        return self._next(policy).site

    def take(self, run: str, policy: Policy) -> Site:
        """The data of a run, which the first call for that run fixes."""
        return self._take(run, policy).site

    def take_selected(self, run: str, policy: Policy) -> Site:
        """The data of a run, less the readings that the site's strategy leaves out."""
        return self._take(run, policy).selected

    def freeze(self, run: str) -> str | None:
        """Note that the run's data has been contributed, and return its digest."""
        self._check_current(run)
        self.database.execute("UPDATE snapshot SET stage = 'frozen' WHERE stage = 'draft'")
        return self._digest_of(run)

    def _take(self, run: str, policy: Policy) -> Snapshot:
        if self._digest_of(run) is not None:
            self._check_current(run)
            # Peers rely on what the census said of this site.
            (min_tools,) = self.database.execute("SELECT min_tools FROM runs WHERE run = ?", (run,)).fetchone()
            if min_tools != policy.min_tools:
                raise RefusalError("min-tools", "It has changed `min_tools` since this run began. Start a new run.")
            return self._intact(stored_snapshot(self.database))
        snapshot = self._next(policy)
        snapshot = replace(snapshot, chosen=snapshot.chosen or choose(Pool(snapshot.site), policy.learning).tobytes())
        with transaction(self.database):
            self.database.execute("DELETE FROM snapshot")
            row = (snapshot.digest, snapshot.stage, site_to_json(snapshot.site), snapshot.chosen)
            self.database.execute("INSERT INTO snapshot VALUES (?, ?, ?, ?)", row)
            self.database.execute("INSERT INTO runs VALUES (?, ?, ?)", (run, snapshot.digest, policy.min_tools))
        return snapshot

    def _next(self, policy: Policy) -> Snapshot:
        stored, now = stored_snapshot(self.database), self._load()
        if stored is None or stored.stage != "frozen":
            return Snapshot(now, digest(now), "draft")
        if len(learned_tools(now) - learned_tools(stored.site)) >= policy.renew_after_tools:
            return Snapshot(now, digest(now), "frozen")
        return self._intact(stored)

    def _intact(self, stored: Snapshot | None) -> Snapshot:
        if stored and digest(stored.site) == stored.digest:
            return stored
        if stored:
            moved = self._load()  # the same files, perhaps in another place
            if digest(moved) == stored.digest:
                return replace(stored, site=moved)
        raise RefusalError("snapshot", "Files of its frozen snapshot have changed.", _RESTORE)

    def _load(self) -> Site:
        if self.folder is None:
            raise UserError(Problem("site", "it is a contributor, but has no site folder", "Start it with one."))
        return load_snapshot(self.folder.resolve(), self.state_folder)

    def _digest_of(self, run: str) -> str | None:
        row = self.database.execute("SELECT snapshot FROM runs WHERE run = ?", (run,)).fetchone()
        return row[0] if row else None

    def _check_current(self, run: str) -> None:
        if self.database.execute("SELECT digest FROM snapshot").fetchone() != (self._digest_of(run),):
            raise RefusalError("snapshot", "It has renewed its snapshot since this run began. Start a new run.")


def stored_snapshot(database: Database) -> Snapshot | None:
    """The snapshot of the latest run, if there has been one."""
    row = database.execute("SELECT site, digest, stage, chosen FROM snapshot").fetchone()
    return Snapshot(site_from_json(row[0]), *row[1:]) if row else None


def release_snapshot(state: SiteState) -> None:
    """Let the next run take the site folder as it then is, however little has changed."""
    with transaction(state.database):
        state.database.execute("UPDATE snapshot SET stage = 'released'")
        state.audit.append(AuditEntry(asked="the owner releases the frozen snapshot"))
