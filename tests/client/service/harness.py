"""`fedwear serve` as a real process, on a free port of loopback."""

import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.waiting import eventually


@dataclass
class Service:
    process: subprocess.Popen
    url: str
    state: Path
    http: httpx.Client

    @property
    def inbox(self):
        return self.state / "inbox"

    def call(self, method, path, body=None, *, status=None, **options):
        answer = self.http.request(method, f"/api{path}", json=body, **options)
        assert answer.status_code == status if status else answer.is_success, answer.text
        return answer.json() if answer.content else None

    def get(self, path):
        return self.call("GET", path)

    def cuts(self, tool):
        answer = self.http.get(f"/api/tools/{tool}/cuts")
        return answer.json() if answer.is_success else []

    def enter(self, tool, cut, *edges, unit="µm", **options):
        return self.call("PUT", f"/tools/{tool}/cuts/{cut}/reading", {"edges": edges, "unit": unit}, **options)

    def finished(self, number):
        eventually(lambda: self.get(f"/models/{number}")["stage"] not in ("waiting", "training"))
        return self.get(f"/models/{number}")

    def train(self):
        return self.finished(self.call("POST", "/models", {"budget_s": 0})["number"])


@contextmanager
def serve(site, state, *options):
    command = [sys.executable, "-m", "fedwear", "serve", site, "--state", state, "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())[0]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
                yield Service(process, url, state, http)
        finally:
            process.terminate()
