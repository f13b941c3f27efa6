"""The manual's pages, and their blocks of code."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(REPOSITORY.glob("docs/*.md"))]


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
    names = (re.findall(r"`(\w+\.(?:csv|py|toml))`[\w ]*:$", lead) for lead, _, _ in found)
    return [Block(language, text, *name or [None]) for (_, language, text), name in zip(found, names, strict=True)]


def environment():
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "*"}


def run(command, folder, answer=""):
    done = subprocess.run(
        command, shell=True, cwd=folder, env=environment(), input=answer, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout
