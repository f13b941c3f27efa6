"""Flower's SuperLink, on a loopback port."""

import socket
from importlib.metadata import entry_points

from fedwear_common.deployment.children import Child, flower_environment, python
from fedwear_server.hosting.certificates import AUTHORITY_LIFE, Identity, issue
from fedwear_server.hosting.folder import Coordinator


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def start_superlink(coordinator: Coordinator, port: int) -> Child:
    identity_file = coordinator.folder / "superlink.pem"
    authority = Identity.load(coordinator.authority_key_file)
    issue(authority, "localhost", "127.0.0.1", life=AUTHORITY_LIFE).save(identity_file)
    return Child(
        python(
            "fedwear_server.hosting.superlink",
            *("--host", "127.0.0.1", "--port", port),
            *("--ssl-ca-certfile", coordinator.authority_file),
            *("--ssl-certfile", identity_file, "--ssl-keyfile", identity_file),
            *("--isolation", "process"),  # it starts no app by itself
            "--enable-supernode-auth",
            "--disable-runtime-dependency-installation",
        ),
        flower_environment(coordinator.folder),
    )


if __name__ == "__main__":  # `flower-superlink`, which need not be on the PATH
    entry_points(group="console_scripts")["flower-superlink"].load()()
