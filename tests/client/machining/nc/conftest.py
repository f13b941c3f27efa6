import pytest

from fedwear_client.machining.nc.program import read_program, summarise
from fedwear_client.machining.nc.setup import setup_from_options

START = "G21 G90 G17\nT1 M6\nS1000 M3\nG0 X0 Y0 Z0\nF100\n"


@pytest.fixture
def run(tmp_path):
    """Summarises blocks that follow five lines, which leave T1 at the origin with S1000 and F100."""

    def run(blocks, *, start=START, end="\nM30\n", **options):
        path = tmp_path / "part.nc"
        path.write_text(start + blocks + end)
        return summarise(read_program(path, setup_from_options(**options)))

    return run
