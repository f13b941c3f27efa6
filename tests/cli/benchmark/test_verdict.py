import pandas as pd
import pytest

from fedwear.benchmark.methods import METHODS
from fedwear.benchmark.results import BenchmarkResults, Dataset, Entrant, Scheme
from fedwear.benchmark.scores import compare_all, score
from fedwear.benchmark.verdict import verdict
from fedwear_common.task.task import Task


def headlines(errors_um, half_width_um=50):
    """The verdict where each method misses all cuts of each tool by the given amounts."""
    entrants = [Entrant(method=name, task=None if METHODS[name].baseline else "default") for name in errors_um]
    table = pd.DataFrame(
        {"method": each.method, "task": each.task, "tool": f"t{tool}", "cut": cut, "wear_um": 100 + error_um}
        for each in entrants
        for tool, error_um in enumerate(errors_um[each.method])
        for cut in range(30)
    ).assign(seed=0, measured_um=100.0, site="A", wear_type=None, status="ok")
    table = table.assign(low_um=table["wear_um"] - half_width_um, high_um=table["wear_um"] + half_width_um)
    sizes = {"name": "set", "tools": 8, "cuts": 240, "readings": 240, "sites": ()}
    results = BenchmarkResults(
        dataset=Dataset(**sizes, digest="", simulated=False, has_sensors=True, wear_limit_um=300),
        evaluation=Scheme(split="leave-one-tool-out", partition="site", readings_every=None, seeds=(0,)),
        tasks=(Task(),),
        versions={},
        scores=[score(table, entrant) for entrant in entrants],
        comparisons=compare_all(table, entrants),
        training=(),
        problems=(),
    )
    return [finding.headline for finding in verdict(results)]


FEDERATED = [10, 40, 25, 5, 30, 15, 45, 20]


@pytest.mark.parametrize(
    ("more_um", "headline"),
    [
        ([2, 3, 1, 2, 2, 3, 1, 2], "Working together helped."),
        ([-2, -3, -1, -2, -2, -3, -1, -2], "Working together did not help: the sites' own models were better."),
        ([90, -3, -1, -2, -2, 1, -1, -2], "These tools do not show that working together helped."),
        ([9, -9, 9, 9, -9, -9, 9, -9], "These tools do not show that working together helped."),
        ([0] * 8, "Working together made no difference."),
    ],
)
def test_a_difference_counts_only_if_it_holds_across_tools(more_um, headline):
    local = [error + more for error, more in zip(FEDERATED, more_um, strict=True)]
    assert headline in headlines({"federated": FEDERATED, "local": local})


def test_three_tools_prove_nothing_however_large_the_gain():
    found = headlines({"federated": [1, 2, 3], "local": [90, 95, 99]})
    assert "These tools do not show that working together helped." in found


def test_it_says_when_sensors_a_trivial_rule_or_the_intervals_let_the_model_down():
    better = [error - 4 for error in FEDERATED]
    assert headlines({"federated": FEDERATED, "no-sensor": better, "mean": better}, half_width_um=20)[1:] == [
        "The sensors did not help: tool age and cutting conditions alone were better.",
        "A trivial rule beat the model.",
        "The intervals were too narrow to rely on.",
    ]


def test_the_off_the_shelf_model_is_judged_apart_from_the_trivial_rules():
    lower, higher = ([factor * error_um for error_um in FEDERATED] for factor in (0.5, 3))
    assert headlines({"federated": FEDERATED, "off-the-shelf": lower, "mean": higher})[1:3] == [
        "An off-the-shelf model that had all sites' data did better.",
        "The model beat the trivial rules.",
    ]
