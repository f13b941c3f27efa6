"""Without systemd, nothing would start a supervisor again that a full disk had ended."""

import os
import signal
import time

import pytest

from fedwear_client.node.folder import Node, link
from fedwear_server.hosting.supervisor import ROLL_CALL_S
from tests.deployment.disks import kept_full, own_disk
from tests.deployment.harness import Federation, is_alive
from tests.lab import write_site
from tests.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.geteuid() != 0, reason="a disk that can fill up needs root")]


def test_both_supervisors_outlast_a_lost_connection_that_they_cannot_write_down(tmp_path):
    write_site(tmp_path / "a")
    with own_disk(disk := tmp_path / "disk"), Federation(disk) as federation:
        site = federation.enrol(tmp_path / "a")
        federation.start()
        with kept_full(disk):
            os.kill(supernode := site.process("node.worker"), signal.SIGTERM)
            eventually(lambda: not is_alive(supernode))
            time.sleep(3 * ROLL_CALL_S)
            assert (federation.server.service.running, site.service.running) == (True, True)
        eventually(lambda: link(Node(site.state)) == "connected" and federation.online() == {"a"})
