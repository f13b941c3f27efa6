import shutil

import pytest

from fedwear import run_leaderboard
from fedwear_common.data.folder.loading import load_site
from tests.lab import write_site


@pytest.fixture(scope="session")
def datasets(tmp_path_factory):
    """One dataset that can be scored, under a name that reads as a formula and as markup, and one that cannot."""
    folder = tmp_path_factory.mktemp("datasets")
    write_site(folder / "=lab&co", tools=6)
    settings = folder / "=lab&co/site.toml"
    settings.write_text(settings.read_text().replace("= 300", "= 140"))
    write_site(folder / "broken")
    (folder / "broken/cuts.csv").write_text("tool,cut,wear_um\nT1,first,10\n")
    (folder / "notes").mkdir()
    return folder


@pytest.fixture(scope="session")
def lab(datasets):
    return load_site(datasets / "=lab&co")


@pytest.fixture(scope="session")
def finished(datasets, tmp_path_factory):
    """A leaderboard and its folder."""
    out = tmp_path_factory.mktemp("leaderboard")
    return run_leaderboard(datasets, out=out, partitions=["even:2", "site"], folds=2), out


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished[1], tmp_path / "out")
