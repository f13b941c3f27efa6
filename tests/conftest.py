import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """Keeps the tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("FEDWEAR_CACHE", str(folder))
        yield folder


@pytest.fixture(scope="session")
def data():
    """The folder of real datasets."""
    if not os.environ.get("FEDWEAR_DATA"):
        pytest.skip("FEDWEAR_DATA does not name the real datasets")
    return Path(os.environ["FEDWEAR_DATA"]).resolve()


@pytest.fixture(scope="session")
def fedwear():
    """Runs the real command, and checks its exit code."""

    def run(*arguments, code=0, **options):
        command = [sys.executable, "-m", "fedwear", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
