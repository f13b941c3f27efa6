"""The manual's pages, their blocks of code, and a terminal to type those into."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/*.md"))]
SERVERS = {"fedwear serve ": 8000, "fedwear simulate-machine": 5000}
"""The commands that run until they are stopped, with the port that the manual expects of each."""


@dataclass(frozen=True)
class Block:
    """`file` is the name that the text just before it gives it."""

    language: str
    text: str
    file: str | None

    def commands(self):
        return self.text.replace("\\\n", "").splitlines()


def blocks_of(page):
    found = re.findall(r"([^\n]*)\n\n```(\w+)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    names = (re.findall(r"`([\w/-]+\.(?:csv|py|toml))`[\w ]*:$", lead) for lead, _, _ in found)
    return [Block(language, text, *name or [None]) for (_, language, text), name in zip(found, names, strict=True)]


def environment():
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "*"}


def run(command, folder, answer=""):
    done = subprocess.run(
        command, shell=True, cwd=folder, env=environment(), input=answer, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


class Terminal(ExitStack):
    """A reader at work in a folder. Servers take free ports in place of the manual's, and stop when it is left."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.ports = folder, {}

    def follow(self, block):
        """Save the block if the page names a file for it, or else run it. Returns what was printed."""
        if block.file:
            (path := self.folder / block.file).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block.text, encoding="utf-8")
        elif block.language == "python":
            return run(f"{shlex.quote(sys.executable)} -", self.folder, block.text)
        elif block.language == "sh":
            return "".join(map(self.type, block.commands()))
        return ""

    def type(self, command):
        for start, usual_port in SERVERS.items():
            if command.startswith(start):
                return self._start(command, usual_port)
        for usual_port, port in self.ports.items():
            command = re.sub(rf":{usual_port}\b", f":{port}", command)
        return run(command, self.folder)

    def _start(self, command, usual_port):
        arguments = [*shlex.split(command), "--port", "0"]
        process = subprocess.Popen(arguments, cwd=self.folder, env=environment(), stdout=subprocess.PIPE, text=True)
        self.enter_context(process)
        self.callback(process.terminate)
        said = process.stdout.readline()
        address = re.search(r"http://127\.0\.0\.1:(\d+)", said)
        assert address, f"{command}\n{said}"
        self.ports[usual_port] = address[1]
        return said
