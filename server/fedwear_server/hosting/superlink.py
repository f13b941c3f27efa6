"""Flower's SuperLink, on a loopback port."""

import secrets
import socket
import sys
from pathlib import Path

from fedwear_common.deployment.certificates import AUTHORITY_LIFE, Identity, issue
from fedwear_common.deployment.processes import python
from fedwear_common.deployment.service import flower_environment
from fedwear_common.storage import write_atomically
from fedwear_server.hosting.child import Child
from fedwear_server.hosting.flower import run_superlink
from fedwear_server.hosting.folder import Coordinator

THRIFTY = {"MALLOC_MMAP_THRESHOLD_": str(2**20)}
"""In a process's environment, this makes glibc give the memory of a large message back once it is freed."""


def free_port(other_than: int | None = None) -> int:
    """A port of loopback that nothing listens on just now."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            if (port := probe.getsockname()[1]) != other_than:
                return port


def start_superlink(coordinator: Coordinator, port: int) -> Child:
    """Start the SuperLink's process, with a new certificate for loopback and a new token."""
    write_atomically(coordinator.link_token_file, secrets.token_hex().encode(), private=True)
    identity_file = coordinator.folder / "superlink.pem"
    authority = Identity.load(coordinator.authority_key_file)
    issue(authority, "localhost", "127.0.0.1", life=AUTHORITY_LIFE).save(identity_file)
    return Child(
        python(
            "fedwear_server.hosting.superlink",
            coordinator.folder,
            *("--host", "127.0.0.1", "--port", port),
            *("--ssl-ca-certfile", coordinator.authority_file),
            *("--ssl-certfile", identity_file, "--ssl-keyfile", identity_file),
            *("--isolation", "process"),  # it starts no app by itself
            "--enable-supernode-auth",
            "--disable-runtime-dependency-installation",
        ),
        flower_environment(coordinator.folder) | THRIFTY,
        grace_s=0,  # it has nothing to save, and would wait for the polls that it holds
    )


if __name__ == "__main__":
    run_superlink(Coordinator(Path(sys.argv.pop(1))))
