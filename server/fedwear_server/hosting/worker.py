"""The ServerApp's process. It drives every unfinished run from its checkpoint, so it can be killed at any time."""

import sys
from pathlib import Path

import scipy.special  # noqa: F401  (now, so that no run waits for it)

import fedwear_common.models.linear.levels  # noqa: F401  (likewise)
from fedwear_common.deployment.service import act_as_service
from fedwear_server.app import server_app
from fedwear_server.hosting.folder import Coordinator
from fedwear_server.hosting.link_control import LinkControl

if __name__ == "__main__":
    act_as_service()
    coordinator, link_port = Coordinator(Path(sys.argv[1])), int(sys.argv[2])
    with LinkControl(link_port, coordinator).open_run() as (grid, context):
        server_app(coordinator.folder)(grid, context)
