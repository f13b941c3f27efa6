"""A federation of real processes retrains on a schedule while new tools arrive, and each run meets one mishap.

FEDWEAR_SOAK_RUNS sets the number of runs. The first nine meet every kind of mishap, and the others are drawn.
"""

import os
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from itertools import islice

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest

from fedwear_client.federation.state import KEPT_DELIVERIES, delivered_models, open_state
from fedwear_common.errors import UserError
from fedwear_server.hosting.administration import remove_site, unfinished_runs
from fedwear_server.hosting.schedule import end_schedule, set_schedule, turns_of
from fedwear_server.runs import RunShelf, list_runs
from tests.client.service.harness import serve
from tests.deployment.disks import kept_full, own_disk
from tests.deployment.harness import Federation
from tests.deployment.line import BITS_64K, Line
from tests.lab import write_site
from tests.waiting import eventually

RUNS = int(os.environ.get("FEDWEAR_SOAK_RUNS", "50"))
PATIENCE_S = 600
ATTEMPTS = 8
TOOLS_A_SITE = 6
RUNS_TO_LEVEL_OFF = 30
MOST_RECORDS_MB_A_RUN = 0.15
RECORDS = ("*.db*", "log.txt", "runs/*/*.json")
"""The audit log and the logbook, which are kept for good; logs and runs, whose limits lie far beyond 50 runs."""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(PATIENCE_S * (RUNS + 2)),
    pytest.mark.skipif(os.geteuid() != 0, reason="a disk that can fill up needs root"),
]


def patiently(condition):
    return eventually(lambda: condition() or time.sleep(0.1), PATIENCE_S)


class Soak:
    """Site a has a service and a small disk, b dials through the line, c is away, d leaves, and e joins."""

    def __init__(self, folder, stack):
        self.folder, self.random, self.tools = folder, random.Random(0), 0
        for name in ("coordinator", "a"):
            stack.enter_context(own_disk(folder / name))
        self.federation = federation = stack.enter_context(Federation(folder))
        self.line = stack.enter_context(closing(Line(federation.port)))
        self.add_tools()
        for name in "abcde":
            federation.enrol(folder / "data" / name)
        self.sites = dict(federation.sites)
        self.sites["b"].environment["HTTPS_PROXY"] = self.line.url
        del federation.sites["e"]
        federation.start()
        self.runs = RunShelf(federation.coordinator.folder).runs
        self.serving, self.acknowledged, self.entries = stack.enter_context(ExitStack()), {}, 0
        self.serve()
        self.service.call("POST", "/tools", {"name": "entered", "cut_min": 1})

    def serve(self):
        self.serving.close()
        self.service = self.serving.enter_context(serve(self.sites["a"].data, self.sites["a"].state))

    def add_tools(self):
        """Three arrive and three are archived. The work of a run then stays the same, so any growth is a leak."""
        self.tools += 3
        for name in "abcde":
            write_site(draft := self.folder / "drafts" / name, tools=self.tools)
            cuts = pd.read_csv(draft / "cuts.csv")
            cuts[cuts.tool.isin(cuts.tool.unique()[-TOOLS_A_SITE:])].to_csv(draft / "cuts.csv", index=False)
            (self.folder / "data" / name).mkdir(parents=True, exist_ok=True)
            for path in draft.iterdir():
                path.replace(self.folder / "data" / name / path.name)

    def next_run(self):
        """Give every site new tools, and return the next run that goes beyond its invitation."""
        passed = {run for run in self.runs() if run.status().is_over or run.plan()}
        for _ in range(ATTEMPTS):
            self.add_tools()
            run = patiently(lambda: [run for run in self.runs() if run not in passed])[0]
            patiently(lambda run=run: run.plan() or run.status().is_over)
            if run.plan():
                return run
            passed.add(run)
        raise AssertionError(run.status())

    def train_with(self, names):
        """Add tools until a run of exactly these sites has finished. The first may have a sum to finish instead."""
        for _ in range(ATTEMPTS):
            run = self.next_run()
            patiently(lambda run=run: run.status().is_over)
            if run.status().phase == "finished" and set(run.status().participants) == names:
                return run
        raise AssertionError(run.status())

    def enter_a_reading(self):
        self.entries += 1
        address, wear_um = f"/api/tools/entered/cuts/{self.entries}?confirm=true", 20 + self.entries
        with suppress(httpx.HTTPError):
            self.service.http.put(address, json={}).raise_for_status()
            reading = {"edges": [wear_um], "unit": "µm"}
            self.service.http.put(address.replace("?", "/reading?"), json=reading).raise_for_status()
            self.acknowledged[self.entries] = wear_um

    def restart_what_is_down(self):
        """As systemd would."""
        for party in (self.federation.server, *self.federation.sites.values()):
            if not party.service.running:
                party("start")
        if self.service.process.poll() is not None:
            self.serve()

    def memory_mb(self):
        total = psutil.Process(self.service.process.pid).memory_info().rss
        for party in (self.federation.server, *self.federation.sites.values()):
            for process_id, command in party.processes().items():
                with suppress(psutil.NoSuchProcess):
                    total += 0 if "site_model" in command else psutil.Process(process_id).memory_info().rss
        return total / 1e6

    def disk_mb(self):
        """What the coordinator and site a hold: their records, and all the rest."""
        records, rest = 0, 0
        for path in (path for name in ("coordinator", "a") for path in (self.folder / name).rglob("*")):
            with suppress(FileNotFoundError):
                if any(map(path.match, RECORDS)):
                    records += path.stat().st_size
                else:
                    rest += path.stat().st_size
        return records / 1e6, rest / 1e6

    # The mishaps

    def a_process_is_killed(self):
        server, site = self.federation.server, self.random.choice(list(self.federation.sites.values()))
        victims = [(server, "hosting.worker"), (server, "hosting.superlink"), (server, "nginx"), (site, "node.worker")]
        party, word = self.random.choice(victims)
        os.kill(eventually(lambda: party.process(word)), signal.SIGKILL)

    def a_machine_loses_power(self):
        party = self.random.choice([self.federation.server, self.sites["a"]])
        party.pull_the_plug()
        if party is self.sites["a"]:
            self.service.process.kill()
            self.service.process.wait()

    def a_site_is_cut_off(self):
        self.line.is_cut = True
        time.sleep(40)
        self.line.is_cut = False

    def the_line_is_slow(self):
        self.line.bytes_per_s = BITS_64K
        time.sleep(20)
        self.line.bytes_per_s = None

    def the_coordinators_disk_is_full(self):
        self._fill(self.folder / "coordinator", self.federation.server)

    def a_sites_disk_is_full(self):
        self._fill(self.folder / "a", self.sites["a"])

    def a_site_is_away(self):
        self.sites["c"].service.stop()
        run = self.train_with(set(self.federation.sites) - {"c"})
        self.sites["c"]("start")
        patiently(lambda: run.id in [folder.name for folder in delivered_models(self.sites["c"].state)])

    def a_site_joins(self):
        self.federation.sites["e"] = self.sites["e"]

        def admitted():
            with suppress(UserError):  # while a run is under way
                self.federation.admit("e")
                return True

        patiently(admitted)

    def a_site_leaves(self):
        remove_site(self.federation.coordinator, "d")
        self.federation.sites.pop("d").service.stop()
        self.federation.approve()

    def _fill(self, disk, party):
        with kept_full(disk):
            self.enter_a_reading()
            assert "the disk is full" in party("status", "--check", code=1)
            time.sleep(5)
        assert party.service.running

    def mishaps(self):
        repeated = [
            *(self.a_site_is_away, self.a_machine_loses_power, self.the_coordinators_disk_is_full),
            *(self.a_sites_disk_is_full, self.a_site_is_cut_off, self.the_line_is_slow),
        ]
        yield from (*repeated[:2], self.a_site_joins, self.a_site_leaves, *repeated[2:], self.a_process_is_killed)
        while True:
            yield self.random.choice([self.a_process_is_killed] * 8 + repeated)


def test_scheduled_runs_outlast_every_mishap(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONFAULTHANDLER", "1")
    with ExitStack() as stack:
        soak, figures, phases = Soak(tmp_path, stack), [], []
        coordinator, began_s = soak.federation.coordinator, time.monotonic()
        set_schedule(coordinator, "*/5 * * * * *", deadline_s=20)

        def meet_a_run(mishap):
            run, exchanges = soak.next_run(), soak.random.randrange(3)
            patiently(lambda: run.status().exchanges >= exchanges or run.status().is_over)
            soak.enter_a_reading()
            mishap()
            soak.restart_what_is_down()
            patiently(lambda: run.status().is_over)
            status = run.status()
            phases.append(status.phase)
            figures.append((soak.memory_mb(), *soak.disk_mb()))
            print(
                f"{time.monotonic() - began_s:5.0f} s,",
                "{:.0f} MB in memory, {:.2f} MB of records, {:.2f} MB of other files:".format(*figures[-1]),
                *(mishap.__name__, run.id, status.phase, status.remarks, *status.problems),
                flush=True,
            )

        for mishap in islice(soak.mishaps(), RUNS):
            meet_a_run(mishap)

        members = set(soak.federation.sites)
        patiently(lambda: soak.federation.online() == members)
        soak.train_with(members)
        end_schedule(coordinator)
        patiently(lambda: not unfinished_runs(coordinator))

        statuses = [run.status() for run in list_runs(coordinator.folder)]
        print("Runs that met a mishap:", Counter(phases), "All:", Counter(status.phase for status in statuses))
        assert all(status.phase == "finished" or status.note or status.problems for status in statuses)
        assert phases.count("finished") >= RUNS / 2
        assert all(turn.run or turn.reason for turn in turns_of(coordinator))
        kept = {cut["cut"]: cut["reading_um"] for cut in soak.service.cuts("entered")}
        assert len(soak.acknowledged) >= RUNS / 2
        assert soak.acknowledged.items() <= kept.items()
        for site in soak.sites.values():
            log = open_state(site.state).audit
            sent = [(entry.run, entry.asked) for entry in log.entries() if entry.outcome == "sent"]
            assert log.verify() >= len(sent) == len(set(sent))
            assert len(delivered_models(site.state)) <= KEPT_DELIVERIES
        if RUNS >= RUNS_TO_LEVEL_OFF:
            assert_levels_off(*np.transpose(figures))


def assert_levels_off(memory_mb, records_mb, other_files_mb):
    """The last third of the runs against the middle one. What grew from nothing in step with them would give 1.67."""
    for figures in (memory_mb, other_files_mb):
        _, middle, last = map(np.median, np.array_split(figures, 3))
        assert last < 1.2 * middle
    assert np.median(np.diff(records_mb)) < MOST_RECORDS_MB_A_RUN
