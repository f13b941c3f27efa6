import subprocess
import sys
from unittest.mock import Mock

import chardet

from fedwear_client.node.worker import load_early


def test_estimating_loads_none_of_the_slow_libraries():
    script = "import sys, fedwear.api.life, fedwear.commands.summaries; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "flwr", "sklearn", "lightgbm", "scipy.signal", "scipy.stats"}.intersection(loaded)


def test_a_star_import_gives_the_public_names_and_only_then_loads_them():
    script = "import sys, fedwear; print(*fedwear.__all__); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    public, loaded = (set(line.split()) for line in printed.splitlines())
    assert not {"numpy", "fedwear.api"} & loaded

    imported = {}
    exec("from fedwear import *", imported)
    assert imported.keys() - {"__builtins__"} == public >= {"train", "Task", "UserError"}


def test_a_site_runs_the_detector_of_encodings_before_a_run_has_to_wait_for_it(monkeypatch):
    monkeypatch.setattr(chardet, "detect", detect := Mock(wraps=chardet.detect))
    load_early()
    detect.assert_called_once()
