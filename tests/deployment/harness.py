"""A real federation, started and driven through the `fedwear` command as its people would."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fedwear.simulation import federate
from fedwear_client.federation.state import open_state
from fedwear_client.node import enrolment
from fedwear_client.node.folder import Node
from fedwear_common.data.blur import blurred
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.folder.writing import write_site
from fedwear_common.deployment.service import Service
from fedwear_common.models.estimate import estimate
from fedwear_common.protocol.holdings import has_levels
from fedwear_common.task.files import task_toml
from fedwear_server.hosting.administration import add_sites, presence
from fedwear_server.hosting.folder import create_coordinator
from fedwear_server.hosting.superlink import free_port
from fedwear_server.runs import list_runs
from tests.waiting import PATIENCE_S, eventually


def largest_difference_um(model, other, site):
    """Between two models' estimates and interval bounds, over all cuts of a site."""
    first, second = ([(e.wear_um, e.low_um, e.high_um) for e in estimate(each, site)] for each in (model, other))
    return np.abs(np.subtract(first, second)).max()


@dataclass
class Party:
    """One machine. `group` is `server` or `site`; `prefix` runs a command on it, such as `ip netns exec NAME`."""

    group: str
    state: Path
    data: Path | None = None
    prefix: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)

    def __call__(self, *arguments, code=0, **options):
        """Run a command of its group, check the exit code, and return all that it printed."""
        command = [*self.prefix, sys.executable, "-m", "fedwear", self.group, *map(str, arguments)]
        done = subprocess.run(
            [*command, "--state", self.state],
            env=os.environ | self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
            **options,
        )
        assert done.returncode == code, f"{done.stdout}\n{self.log()}"
        assert "Traceback" not in done.stdout
        return done.stdout

    @property
    def service(self):
        return Service(self.state)

    def log(self):
        return self.service.log.read_text() if self.service.log.exists() else ""

    def processes(self):
        """The command lines of its supervisor and of all below it, by process id."""
        return process_tree(self.service.process_id)

    def process(self, word):
        """The id of its first process with `word` in the command line, or None."""
        found = (pid for pid, line in self.processes().items() if word in line and not line.startswith("/bin/sh"))
        return next(found, None)

    def pull_the_plug(self):
        """kill -9 all of its processes at once."""
        processes = self.processes()
        for process_id in processes:
            with suppress(ProcessLookupError):
                os.kill(process_id, signal.SIGKILL)
        eventually(lambda: not any(map(is_alive, processes)))
        eventually(lambda: not self.service.running)  # the lock lasts until the last of its threads has gone


class Federation:
    """A coordinator (`server`) and its `sites`, by name. As a context manager, it stops them all at the end."""

    def __init__(self, folder, *, host="127.0.0.1", prefix=()):
        self.folder, self.port, self.sites = Path(folder), free_port(), {}
        self.server = Party("server", self.folder / "coordinator", prefix=prefix)
        self.coordinator = create_coordinator(self.server.state, host, self.port)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        _in_parallel(lambda party: party.service.stop(), [*self.sites.values(), self.server])

    def enrol(self, site, *, prefix=(), **options):
        """Write a `Site` as a folder, or take a folder, and enrol it. It is not in the roster yet."""
        name = site.name
        data = site if isinstance(site, Path) else self.folder / name / "data"
        if data != site:
            write_site(site, data)
        party = self.sites[name] = Party("site", self.folder / name / "state", data, prefix)
        enrolment.enrol(party.state, self.coordinator.invitation(), data, name=name, **options)
        return party

    def admit(self, *names):
        """Add these sites, or all, and have every member approve the new roster."""
        add_sites(self.coordinator, [Node(self.sites[name].state).request_file for name in names or self.sites])
        self.approve()

    def approve(self):
        roster = self.coordinator.roster()
        for name in roster.names:
            enrolment.approve(Node(self.sites[name].state), roster)

    def start(self, sites=()):
        """Enrol and admit these sites too, start everyone, and wait until all are online."""
        for site in sites:
            self.enrol(site)
        self.admit()
        self.server("start")
        _in_parallel(lambda party: party("start"), self.sites.values())
        eventually(lambda: self.online() == set(self.sites))

    def expected(self, task, folders=None):
        """The model of the sites' blurred copies, or of these folders under their secrets, trained in this process."""
        folders = folders or [site.data for site in self.sites.values()]
        secrets = [open_state(site.state).secret for site in self.sites.values()]
        sites = list(map(load_site, folders))
        if has_levels(task):
            return federate(task, sites, policy="default", secrets=secrets).model
        return federate(task, list(map(blurred, sites, secrets))).model

    def online(self):
        now = presence(self.coordinator)
        return set(now.online) if now else set()

    def submit(self, task=None, *options):
        """Queue a run, and return it."""
        self.server("run", "--no-wait", *self._task_option(task), *options)
        return list_runs(self.server.state)[-1]

    def train(self, task=None, *options, code=0):
        """Return the run once it is over. `code` is 1 for one that is expected to fail."""
        self.server("run", *self._task_option(task), *options, code=code, timeout=3 * PATIENCE_S)
        return list_runs(self.server.state)[-1]

    @contextmanager
    def borrowed_grid(self, **options):
        """A real grid to the running sites, with the coordinator's own ServerApp held still."""
        from fedwear_server.hosting.link_control import LinkControl

        worker = self.server.process("hosting.worker")
        os.kill(worker, signal.SIGSTOP)
        control = LinkControl(presence(self.coordinator).link_port, self.coordinator)
        try:
            with closing(control), control.open_run(**options) as (grid, _):
                yield grid
        finally:
            os.kill(worker, signal.SIGKILL)
            eventually(lambda: self.server.process("hosting.worker") not in (None, worker))

    def _task_option(self, task):
        if task is None:
            return ()
        (self.folder / "task.toml").write_text(task_toml(task), encoding="utf-8")
        return "--task", self.folder / "task.toml"


def _in_parallel(action, items):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(action, items))


def _stat(process_id):
    """The fields of /proc/PID/stat after the name: state, parent, and so on."""
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return ["Z", "0"]


def is_alive(process_id):
    return _stat(process_id)[0] != "Z"


def process_tree(root):
    parents = {int(path.name): int(_stat(path.name)[1]) for path in Path("/proc").glob("[0-9]*")}
    found = [root]
    for parent in found:
        found += [child for child in sorted(parents) if parents[child] == parent]
    lines = {}
    for process_id in filter(is_alive, found):
        with suppress(FileNotFoundError, ProcessLookupError):
            lines[process_id] = Path(f"/proc/{process_id}/cmdline").read_text().replace("\0", " ")
    return lines


def listening(process_ids):
    """The TCP addresses, as /proc/net spells them, and ports on which these processes listen."""
    sockets = set()
    for link in (link for pid in process_ids for link in Path(f"/proc/{pid}/fd").iterdir()):
        with suppress(FileNotFoundError):
            sockets.add(str(link.readlink()))
    rows = [line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).read_text().splitlines()[1:]]
    own = (row[1].split(":") for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets)
    return {(address, int(port, 16)) for address, port in own}
