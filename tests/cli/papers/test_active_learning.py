import numpy as np
import pytest
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from fedwear.datasets.catalogue import import_dataset
from fedwear.papers import Effort, reproduce
from fedwear.papers.active_learning import ActiveLearningResults
from fedwear.papers.active_learning.companies import REPEATS, LabelledForces, company_a
from fedwear.papers.active_learning.protocols import FairProtocol
from fedwear_common.data.folder.loading import load_site
from fedwear_common.models.classes import classes_of, metrics
from fedwear_common.task.task import Training


@pytest.fixture(scope="module")
def turning(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("import") / "turning"
    import_dataset("turning", data / "native/turning", folder)
    return folder


def test_the_metrics_are_scikit_learns_macro_averages():
    true, predicted = np.random.default_rng(0).integers(3, size=(2, 50))
    found = metrics(true, predicted)
    assert found.accuracy == accuracy_score(true, predicted)
    expected = precision_recall_fscore_support(true, predicted, average="macro")[:3]
    assert (found.precision, found.recall, found.f1) == pytest.approx(expected)


def test_wear_at_a_threshold_belongs_to_the_higher_class():
    assert classes_of(np.array([0, 49, 50, 200]), (50, 200)).tolist() == [0, 0, 1, 2]


def test_company_a_has_three_classes_of_200_along_a_line():
    rows = LabelledForces.of(company_a())
    assert np.bincount(rows.classes).tolist() == [200, 200, 200]
    assert np.corrcoef(rows.forces.T)[0, 1] > 0.85


def test_the_turning_data_has_a_cut_for_each_run(turning):
    site = load_site(turning)
    assert [len(tool.cuts) for tool in site.tools] == [8] * 6
    first = next(tool for tool in site.tools if tool.name == "tool033").cuts[0]
    assert (first.wear_um, first.features) == (100, {"Fx": 105.6, "Fy": 117.5, "Fz": 51.42})


def test_no_tested_run_has_a_copy_in_the_pool(turning):
    protocol = FairProtocol(LabelledForces.of(load_site(turning), REPEATS), Training(rounds=1), seed=0)
    assert not set(map(tuple, protocol.pool.forces)) & set(map(tuple, protocol.test.forces))


def test_the_report_shows_both_protocols_and_the_leak(turning, tmp_path):
    reproduce("active-learning", turning, out=tmp_path, effort=Effort(seeds=1, epochs=1))
    results = ActiveLearningResults.model_validate_json((tmp_path / "results.json").read_bytes())
    rows = {(row.company, row.protocol, row.method): row for row in results.rows}
    assert rows["B", "paper", "nearest neighbour"].metrics.accuracy == 1
    assert rows["A", "paper", "active-transfer"].published.labels == 200
    assert rows["A", "fair", "active, within a budget"].labels <= 0.35 * 420
    assert rows["A", "fair", "random, as many"].labels == rows["A", "fair", "active"].labels
    assert "Simulated data" in (tmp_path / "report.html").read_text("utf-8")
    assert len(load_site(tmp_path / "company-a").tools) == 20
