"""The SuperNode's process: waits for a good connection, and answers the coordinator until that is lost."""

import importlib
import logging
import sys
import time
from pathlib import Path

from fedwear_client.federation.app import client_app
from fedwear_client.node.flower import run_supernode
from fedwear_client.node.folder import Connection, Node
from fedwear_client.node.preflight import check_connection
from fedwear_common.data.tables.sheets import encoding_of
from fedwear_common.deployment.processes import parent_id
from fedwear_common.deployment.service import act_as_service
from fedwear_common.errors import UserError

log = logging.getLogger("fedwear_client.node")

LONGEST_WAIT_S = 10.0
LOADED_EARLY = ("pyarrow.parquet", "scipy.ndimage", "scipy.special")
"""They are otherwise loaded on first use, when all other sites would wait for them."""


def load_early() -> None:
    """Load those libraries, and the tables of the detector of encodings, which plain ASCII does not reach."""
    for library in LOADED_EARLY:
        importlib.import_module(library)
    encoding_of("wear in µm".encode(), Path())


def work(node: Node) -> None:
    """Wait until the coordinator can be reached, and then answer it until the connection is lost."""
    load_early()
    _await_connection(node)
    enrolment = node.enrolment()
    app = client_app(node.folder, enrolment.site_folder)
    Connection(supervisor_id=parent_id()).save(node.connection_file)
    log.info("Connected to %s", enrolment.invitation.address)
    run_supernode(str(enrolment.invitation.address), enrolment.invitation.authority, node.key(), app)


def _await_connection(node: Node) -> None:
    known, since_s = None, time.monotonic()
    while True:
        try:
            return check_connection(node)
        except UserError as error:
            problem = error.problems[0]
            if problem != known:
                log.warning("%s", problem)
                Connection(supervisor_id=parent_id(), problem=problem).save(node.connection_file)
                known = problem
        time.sleep(min(LONGEST_WAIT_S, 1 + (time.monotonic() - since_s) / 30))


if __name__ == "__main__":
    act_as_service()
    try:
        work(Node(Path(sys.argv[1])))
    except UserError as error:
        sys.exit(str(error))
