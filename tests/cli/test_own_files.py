"""A command replaces what it wrote earlier, and no other file."""

import tarfile
from pathlib import Path

import pytest

from fedwear import write_estimates, write_forecasts
from fedwear.benchmark.results import BenchmarkResults
from fedwear.evaluation.scores import LifeResults
from fedwear.papers.active_learning import ActiveLearningResults
from fedwear.papers.federated.results import FederatedPaperResults
from fedwear.papers.tool_life import ToolLifePaperResults
from fedwear_common.errors import UserError
from fedwear_common.web.page import make_room

# As release 0.1.0 wrote them.
ESTIMATES = "tool,cut,wear_um,low_um,high_um,status"
FORECASTS = (
    "tool,cut,remaining_min,low_min,high_min,status,remaining_cuts,low_cuts,high_cuts,wear_um,limit_um,finishes_plan"
)
KINDS = {
    "benchmark": BenchmarkResults,
    "life": LifeResults,
    "active-learning": ActiveLearningResults,
    "federated": FederatedPaperResults,
    "tool-life": ToolLifePaperResults,
}


@pytest.mark.parametrize(("write", "header"), [(write_estimates, ESTIMATES), (write_forecasts, FORECASTS)])
def test_an_earlier_table_is_replaced(tmp_path, write, header):
    (path := tmp_path / "out.csv").write_bytes(f"{header}\r\nT1,1\r\n".encode())
    write([], path)
    assert path.read_text().splitlines() == [header]


@pytest.mark.parametrize(
    ("write", "header"),
    [
        (write_estimates, "method,seed,tool,cut,measured_um,wear_um,low_um,high_um,task,site,wear_type,status"),
        (write_estimates, f"{ESTIMATES},my remarks"),
        (write_forecasts, "method,tool,cut,true_min,remaining_min,low_min,high_min,seed"),
    ],
)
def test_a_table_that_only_shares_some_columns_is_kept(tmp_path, write, header):
    (path := tmp_path / "predictions.csv").write_text(header)
    with pytest.raises(UserError, match="exists, and does not hold"):
        write([], path)
    assert path.read_text() == header


@pytest.mark.parametrize("name", KINDS)
def test_a_released_report_is_replaced_only_by_one_of_its_kind(tmp_path, name):
    with tarfile.open(Path(__file__).parents[1] / "released/0.1.0/results.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    make_room(tmp_path / "results" / name, KINDS[name])
    for other in KINDS.keys() - {name}:
        with pytest.raises(UserError, match="no earlier report"):
            make_room(tmp_path / "results" / other, KINDS[name])


@pytest.mark.parametrize("content", [b'{"comparisons": []}', b'["comparisons"]', b'"comparisons" \xff'])
def test_results_of_another_program_are_kept(tmp_path, content):
    (tmp_path / "results.json").write_bytes(content)
    with pytest.raises(UserError, match="no earlier report"):
        make_room(tmp_path, BenchmarkResults)
