"""Regenerate docs/benchmarks.md. Usage: python -m benchmarks [WORD...]

Each `sh` block there holds one command, whose output replaces what follows, up to the comment `<!-- end -->`. With
words, only the commands that contain one of them are run. FEDWEAR_DATA names the real datasets.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
PAGE = REPOSITORY / "docs" / "benchmarks.md"
BLOCK = re.compile(r"```sh\n([^\n]+)\n```\n(?:(?!```sh).)*?<!-- end -->", re.DOTALL)


def output_of(command: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        own = {"PATH": path, "PYTHONPATH": str(REPOSITORY), "FEDWEAR_CACHE": str(Path(scratch, "cache"))}
        threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(
            command, shell=True, cwd=scratch, env=os.environ | own | threads, stdout=subprocess.PIPE, check=True
        )
    text = done.stdout.decode().partition("\nReport: ")[0].strip()
    return f"```text\n{text}\n```" if command.startswith("fedwear") else text


def regenerate(command: str) -> None:
    block = f"```sh\n{command}\n```\n\n{output_of(command)}\n\n<!-- end -->"
    page = BLOCK.sub(lambda found: block if found[1] == command else found[0], PAGE.read_text(encoding="utf-8"))
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    os.environ["FEDWEAR_DATA"] = str(Path(os.environ.get("FEDWEAR_DATA", "data")).resolve())
    for line in BLOCK.findall(PAGE.read_text(encoding="utf-8")):
        if any(word in line for word in sys.argv[1:] or [""]):
            print(line, flush=True)
            regenerate(line)
