import shlex

import pandas as pd
import pytest

from fedwear.benchmark.results import BenchmarkResults
from fedwear.shop import Design
from fedwear.shop.history import plants


@pytest.mark.slow
def test_the_demo_learns_the_shop_and_its_suggestions_work(fedwear, tmp_path):
    folder = tmp_path / "fedwear-demo"
    folder.mkdir()
    (folder / ".fedwear-demo").touch()
    (folder / "notes.txt").write_text("mine")
    said = fedwear("demo", cwd=tmp_path).stdout
    assert "Simulated" in said
    assert "report.html" in said
    assert (folder / "notes.txt").read_text() == "mine"

    results = BenchmarkResults.model_validate_json((folder / "benchmark/results.json").read_bytes())
    assert results.score("federated").mae_um < 0.6 * results.score("mean").mae_um
    for plant in plants(Design()):
        assert len(pd.read_csv(folder / f"estimates/{plant.name}.csv")) == sum(len(life.passes) for life in plant.lives)

    suggestions = said.partition("Try next:")[2].strip().splitlines()
    assert suggestions
    for line in suggestions:
        fedwear(*shlex.split(line)[1:], cwd=tmp_path)


def test_the_demo_leaves_another_folder_alone(fedwear, tmp_path):
    (tmp_path / "cuts.csv").write_text("mine")
    assert "did not make it" in fedwear("demo", "--out", tmp_path, code=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["cuts.csv"]
