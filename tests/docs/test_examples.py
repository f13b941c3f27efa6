"""Every example of the manual runs as it is written."""

import tomllib

import pandas as pd
import pytest

import fedwear
from fedwear.shop import Design, write_shop
from fedwear.shop.matwi import write_matwi
from tests.docs.manual import PAGES, Terminal, blocks_of

ELSEWHERE = {
    "README.md": "tests/wheel_check.sh",
    "CONTRIBUTING.md": ".ci/run",
    "benchmarks.md": "python -m benchmarks",
    "deployment.md": "test_deployment.py",
    "schedule.md": "tests/server/test_schedule.py",
    "coordinator-page.md": "tests/server/test_page.py",
    "walkthrough-log.md": "test_engineers.py",
    "walkthrough-controller.md": "test_engineers.py",
    "walkthrough-researcher.md": "test_researcher.py",
    "docker.md": "tests/deployment/test_compose.py",
}
STAND_INS = {
    "fedwear demo": lambda folder: None,  # tests/cli/test_demo.py runs it
    "fedwear download matwi": lambda folder: write_matwi(folder / "download", sets=[1, 2]),
}
EXAMPLES = [
    page
    for page in PAGES
    if page.name not in ELSEWHERE and any(block.language in ("sh", "python") for block in blocks_of(page))
]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's shop and model. Its benchmark takes most of its time, and no example reads that."""
    folder = tmp_path_factory.mktemp("manual") / "fedwear-demo"
    fedwear.simulate(write_shop(folder / "shop", Design()).dataset).save(folder / "model")
    return folder


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name == "photos.md")) for page in EXAMPLES],
)
def test_the_examples_of_a_page_run(page, demo, tmp_path, monkeypatch):
    (tmp_path / demo.name).symlink_to(demo)
    (tmp_path / "my-shop").mkdir()
    log = pd.read_csv(demo / "shop/plant-1/cuts.csv", usecols=["tool", "cut", "cutting_time_min", "wear_um"])
    log.to_csv(tmp_path / "my-shop/wear log.csv", index=False)
    with Terminal(tmp_path) as terminal:
        for block in blocks_of(page):
            if block.language != "sh":
                terminal.follow(block)
            if block.file == "my_wear.py":
                install_entry_points(tmp_path)
                monkeypatch.setenv("PYTHONPATH", str(tmp_path))
            for command in block.commands() if block.language == "sh" else ():
                if stand_in := next((STAND_INS[start] for start in STAND_INS if command.startswith(start)), None):
                    stand_in(tmp_path)
                else:
                    terminal.type(command)


def install_entry_points(folder):
    """What pip would write for the page's pyproject.toml, without touching the environment under test."""
    groups = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"]
    (info := folder / "my_wear-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-wear\nVersion: 1.0\n")
    lines = (f"[{group}]\n{name} = {target}\n" for group, entries in groups.items() for name, target in entries.items())
    (info / "entry_points.txt").write_text("".join(lines))
