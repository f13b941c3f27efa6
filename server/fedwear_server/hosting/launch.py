"""Starting the coordinator in the background."""

from collections.abc import Sequence

from fedwear_server.hosting import proxy
from fedwear_server.hosting.folder import Coordinator
from fedwear_server.hosting.status import presence


def is_serving(coordinator: Coordinator) -> bool:
    return presence(coordinator) is not None and proxy.is_listening(coordinator.invitation().address)


def launch(coordinator: Coordinator, command: Sequence[str]) -> None:
    """Start `command`, which supervises the coordinator, and return once sites can connect."""
    if not coordinator.service.running:
        proxy.find_nginx()
        proxy.check_port(coordinator.invitation().address)
    coordinator.service.start(command, ready=lambda: is_serving(coordinator))
