"""Separate hosts on one machine: network namespaces on a bridge that leads nowhere else. Needs root."""

import secrets
import subprocess
from contextlib import contextmanager


def _ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


class Network:
    def __init__(self):
        self._tag, self._hosts = f"fedwear-{secrets.token_hex(3)}", []

    def __enter__(self):
        _ip("netns", "add", self._tag)
        _ip("-n", self._tag, "link", "add", "switch", "up", "type", "bridge")
        return self

    def __exit__(self, *_):
        for namespace in [*map(self._namespace, self._hosts), self._tag]:
            _ip("netns", "delete", namespace)

    def add(self, host):
        """Returns the prefix that runs a command there."""
        namespace, port = self._namespace(host), f"port{len(self._hosts)}"
        _ip("netns", "add", namespace)
        self._hosts.append(host)
        _ip("-n", self._tag, "link", "add", port, "type", "veth", "peer", "eth0", "netns", namespace)
        _ip("-n", self._tag, "link", "set", port, "master", "switch", "up")
        _ip("-n", namespace, "address", "add", f"{self.address(host)}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            _ip("-n", namespace, "link", "set", link, "up")
        return self.prefix(host)

    def prefix(self, host):
        return "ip", "netns", "exec", self._namespace(host)

    def address(self, host):
        return f"10.77.0.{self._hosts.index(host) + 1}"

    @contextmanager
    def cut_off(self, host):
        """Packets to the host vanish without a word, as behind a firewall."""
        rules = "table inet cut { chain input { type filter hook input priority 0; iifname eth0 drop; }; }"
        subprocess.run([*self.prefix(host), "nft", rules], check=True)
        try:
            yield
        finally:
            subprocess.run([*self.prefix(host), "nft", "delete table inet cut"], check=True)

    def _namespace(self, host):
        return f"{self._tag}-{host}"
