"""Setting up every party at once, which only makes sense where one person owns them all."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from fedwear.containers.compose import PORT, services
from fedwear.partition import partition
from fedwear.shop import write_shop
from fedwear.stand_in.machine import SIMULATED
from fedwear_client.node.enrolment import approve, enrol
from fedwear_client.node.folder import Node
from fedwear_client.sources.controllers.connections import MachineConnection, write_connections
from fedwear_client.sources.controllers.imported_site import start_site
from fedwear_common.data.folder.loading import load_site
from fedwear_common.data.folder.writing import write_site
from fedwear_common.data.site import Site
from fedwear_server.hosting.administration import add_sites
from fedwear_server.hosting.folder import Coordinator, create_coordinator

DATA_MOUNT = Path("/data")
"""Where a site's container finds its site folder."""
SIMULATED_AGENT = "http://machine:5000"


def provision(root: Path, dataset: Path | None, column: str = "site") -> list[str]:
    """Fill the volumes under `root`, from a dataset or the simulated shop, unless that is done. Returns the sites."""
    coordinator = Coordinator(root / "coordinator")
    done = coordinator.folder / "provisioned"
    if not done.exists():
        with tempfile.TemporaryDirectory() as scratch:
            sites = partition(load_site(dataset or write_shop(scratch).dataset), column)
            _set_up(coordinator, sites, [root / service for service in services(len(sites))])
        if dataset is None:
            start_site(root / "machine" / "data")
            write_connections(root / "machine" / "data", {SIMULATED: MachineConnection(url=SIMULATED_AGENT)})
        done.touch()
    return list(coordinator.roster().names)


def _set_up(coordinator: Coordinator, sites: Sequence[Site], folders: Sequence[Path]) -> None:
    """Each step can be repeated, so an interrupted attempt is simply made again."""
    if not coordinator.invitation_file.exists():
        create_coordinator(coordinator.folder, "proxy", PORT, "containers")
    nodes = [Node(folder / "state") for folder in folders]
    for site, folder, node in zip(sites, folders, nodes, strict=True):
        write_site(site, folder / "data")
        enrol(node.folder, coordinator.invitation(), folder / "data", policy="one-owner")
    roster = add_sites(coordinator, [node.request_file for node in nodes])
    for node in nodes:
        approve(node, roster)
        node.enrolment().model_copy(update={"site_folder": DATA_MOUNT}).save(node.enrolment_file)
