import subprocess
import sys


def test_estimating_loads_none_of_the_slow_libraries():
    script = "import sys, fedwear.api.life, fedwear.commands.summaries; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "flwr", "sklearn", "lightgbm", "scipy.signal", "scipy.stats"}.intersection(loaded)
