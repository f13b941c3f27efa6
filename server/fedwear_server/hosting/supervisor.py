"""Keeps the coordinator's processes running, and in step with its folder."""

import logging
import os
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import httpx

from fedwear_common.deployment.certificates import Identity
from fedwear_common.deployment.documents import Address
from fedwear_common.deployment.processes import python
from fedwear_common.deployment.service import flower_environment
from fedwear_common.errors import Problem, UserError
from fedwear_common.storage import despite_a_full_disk
from fedwear_server.hosting import proxy
from fedwear_server.hosting.administration import Presence
from fedwear_server.hosting.child import Child
from fedwear_server.hosting.duties import doing_duties
from fedwear_server.hosting.folder import Coordinator, renew
from fedwear_server.hosting.link_control import LinkControl
from fedwear_server.hosting.superlink import THRIFTY, free_port, start_superlink

log = logging.getLogger(__name__)

TICK_S = 0.5
ROLL_CALL_S = 2.0
"""How often the SuperLink is asked who is online. That is most of what an idle coordinator computes."""
RENEW_BEFORE = timedelta(days=30)
WITHOUT_PROXY_S = 20.0


def supervise(coordinator: Coordinator, *, own_proxy: bool = True) -> None:
    """Serve until told to end. Without `own_proxy`, `run_proxy` runs nginx in the same network namespace."""
    os.environ.update(flower_environment(coordinator.folder))
    os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy") or os.getenv("NO_PROXY")]))
    with coordinator.service.claimed(), ExitStack() as stack:
        coordinator.presence_file.unlink(missing_ok=True)
        if own_proxy:
            proxy.check_port(coordinator.invitation().address)
            tend_proxy = stack.enter_context(closing(proxy.Proxy(coordinator.proxy_folder))).tend
        else:
            tend_proxy = _ProxyWatch(coordinator).tend
        stack.enter_context(doing_duties(coordinator))
        while True:
            with despite_a_full_disk():
                _serve(coordinator, tend_proxy)
                log.warning("Starting the SuperLink again; the sites reconnect by themselves")
            time.sleep(TICK_S)


def _serve(coordinator: Coordinator, tend_proxy: Callable[[], None]) -> None:
    """Serve for as long as one SuperLink lives."""
    port = free_port(other_than=coordinator.invitation().address.port)  # nginx has yet to open that
    with ExitStack() as stack:
        stack.callback(coordinator.presence_file.unlink, missing_ok=True)
        stack.callback(shutil.rmtree, coordinator.spool_folder, ignore_errors=True)
        link = stack.enter_context(closing(start_superlink(coordinator, port)))
        control = stack.enter_context(closing(LinkControl(port, coordinator)))
        while link.exit_code is None and not control.answers():
            time.sleep(0.1)
        session = stack.enter_context(closing(_Session(coordinator, control, port)))
        try:
            while link.exit_code is None:
                with despite_a_full_disk():
                    session.tend()
                tend_proxy()
                coordinator.service.trim_log()
                time.sleep(TICK_S)
        except httpx.HTTPError as error:  # it hangs, or was asked to admit a key that it once revoked
            log.warning("The SuperLink failed: %s", error)


class _Session:
    """Brings one SuperLink, the ServerApp and nginx's folder in line with the coordinator's folder."""

    def __init__(self, coordinator: Coordinator, control: LinkControl, port: int) -> None:
        self._coordinator, self._control, self._port = coordinator, control, port
        self._worker: Child | None = None
        self._roster_version: int | None = None
        self._address: Address | None = None
        self._presence: Presence | None = None
        self._online: frozenset[str] = frozenset()
        self._next_roll_call_s = 0.0

    def tend(self) -> None:
        roster_version = self._admit_roster()  # before nginx leads here, or a site would be told that it is unknown
        self._route()
        self._keep_worker()
        is_current = self._presence is not None and self._presence.roster_version == roster_version
        if not is_current or time.monotonic() > self._next_roll_call_s:
            self._next_roll_call_s = time.monotonic() + ROLL_CALL_S
            self._record(roster_version)

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()

    def _admit_roster(self) -> int:
        roster = self._coordinator.roster()
        if roster.version != self._roster_version:
            self._control.admit_only({member.name: member.node_key.encode() for member in roster.members})
            self._roster_version = roster.version
            log.info("Roster version %d: %s", roster.version, ", ".join(roster.names) or "no sites")
        return roster.version

    def _route(self) -> None:
        if Identity.load(self._coordinator.certificate_file).expires - datetime.now(UTC) < RENEW_BEFORE:
            log.info("Renewed the certificate until %s", f"{renew(self._coordinator).expires:%Y-%m-%d}")
        address = self._coordinator.invitation().address
        if address != self._address:
            proxy.configure(self._coordinator.proxy_folder, address, self._port)
            self._address = address
            log.info("Serving the sites at %s", address)

    def _keep_worker(self) -> None:
        if self._worker is None:
            command = python("fedwear_server.hosting.worker", self._coordinator.folder, self._port)
            self._worker = Child(command, THRIFTY)
        elif self._worker.exit_code is not None:
            log.warning("The ServerApp ended with code %s; starting it again", self._worker.exit_code)
            self._worker.close()
            self._worker = None

    def _record(self, roster_version: int) -> None:
        online = self._control.online()
        now = Presence(
            process_id=os.getpid(), link_port=self._port, roster_version=roster_version, online=tuple(sorted(online))
        )
        if now != self._presence:
            for name in sorted(online.symmetric_difference(self._online)):
                log.info("Site %s is %s", name, "online" if name in online else "offline")
            self._online = online
            now.save(self._coordinator.presence_file)
            self._presence = now


class _ProxyWatch:
    """Ends the coordinator when a proxy that it does not own stays away.

    A restarted proxy container has a new network namespace, which the coordinator's joins only by restarting too.
    """

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._missed_since_s: float | None = None

    def tend(self) -> None:
        address = self._coordinator.invitation().address
        if proxy.is_listening(address):
            self._missed_since_s = None
        elif self._missed_since_s is None:
            self._missed_since_s = time.monotonic()
        elif time.monotonic() - self._missed_since_s > WITHOUT_PROXY_S:
            remedy = "Start `fedwear server proxy`, or leave out --no-proxy."
            raise UserError(Problem(f"port {address.port}", "no proxy listens there", remedy))
