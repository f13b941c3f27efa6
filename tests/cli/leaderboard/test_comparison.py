import json
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from fedwear import Task, UserError, compare_results, load_results, run_benchmark
from fedwear.benchmark.results import Entrant
from fedwear.benchmark.scores import compare
from fedwear.comparison.report import print_comparison
from fedwear_common.task.task import Training

OPTIONS = {"partition": "even:2", "folds": 2, "methods": ["federated"]}


@pytest.fixture(scope="module")
def both(lab):
    """A benchmark of the default task and of one that is told no feature."""
    plain = run_benchmark(lab, **OPTIONS).results.tasks[0]
    blind = Task(name="blind", inputs=plain.inputs.model_copy(update={"features": ()}))
    return run_benchmark(lab, [Task(), blind], **OPTIONS)


def only(results, task, **scheme):
    scores = tuple(each for each in results.scores if each.task in (task, None))
    return results.model_copy(update={"scores": scores, "evaluation": results.evaluation.model_copy(update=scheme)})


def test_separate_runs_compare_as_two_tasks_of_one_run_do(both):
    comparison = compare_results(only(both.results, "blind"), only(both.results, "default", policy="one-owner"))
    (pair,) = comparison.pairs
    within = compare(both.predictions, *(Entrant(method="federated", task=task) for task in ("default", "blind")))
    found = pair.difference
    assert (pair.first, pair.second, pair.methods) == ("blind", "default", ("federated", "federated"))
    assert (found.first, found.second) == pytest.approx((within.rival_mae_um, within.mae_um))
    assert (found.range, found.tools_higher) == (pytest.approx(within.gain_range_um), within.tools_better)
    assert (found.range[0] > 0, pair.better) == (True, "second")
    assert comparison.other_settings == ("policy: default and one-owner",)


def test_two_tasks_of_one_name_are_told_apart_by_their_settings(both, capsys):
    results = only(both.results, "default")
    plain, blind = results.tasks
    changed = blind.model_copy(update={"name": "default", "seed": 7, "training": Training(rounds=5)})
    comparison = compare_results(results, results.model_copy(update={"tasks": (changed,)}))
    features, rounds = comparison.task_differences["default"]
    assert features.startswith(f'inputs.features: only the first has "{plain.inputs.features[0]}"')
    assert rounds == "training.rounds: 40 and 5"
    print_comparison(comparison)
    assert rounds in " ".join(capsys.readouterr().out.split())


def test_inputs_that_were_left_to_the_dataset_are_no_difference(both):
    results = only(both.results, "default")
    assert compare_results(results, results.model_copy(update={"tasks": (Task(),)})).task_differences == {}


def test_a_leaderboard_compares_with_a_benchmark_and_says_what_has_no_partner(finished, both):
    comparison = compare_results(finished[1], only(both.results, "default"))
    (pair,) = comparison.pairs
    assert (pair.difference.range, pair.better, pair.first) == ((0, 0), None, "features")
    assert comparison.unpaired == ("the first run's replay of the board: the other run has none.",)


def test_a_model_that_was_told_the_wear_type_is_labelled_in_a_comparison_and_in_the_table(finished):
    results = finished[0].results
    told = Task(name="features", model="sensor-cnn", training=Training(context="paper"))
    flattered = results.model_copy(update={"tasks": (told,)})
    (notice,) = compare_results(results, flattered).notices
    assert notice.startswith("Second run: Task features follows the paper")
    (in_table,) = replace(finished[0], results=flattered).table["notice"].dropna()
    assert in_table == notice.removeprefix("Second run: ")


def test_more_life_used_is_better_and_more_readings_are_worse(finished):
    results = finished[0].results
    (contest,) = results.contests
    (row,) = contest.entrants
    outcomes = tuple(
        each.model_copy(update={"life_used": each.life_used - 0.1, "readings": each.readings - 1})
        for each in row.life.outcomes
    )
    earlier = row.model_copy(update={"life": row.life.model_copy(update={"outcomes": outcomes})})
    other = results.model_copy(update={"contests": (contest.with_placings([earlier], contest.rivals),)})
    assert {pair.figure: pair.better for pair in compare_results(results, other).pairs} == {
        "error of wear, µm": None,
        "life used, %": "first",
        "changed late, %": None,
        "readings a tool": "second",
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"folds": (("a",), ("b",), ("c",))}, "the folds differ: the first run has 2 folds, and the second 3"),
        ({"readings_every": 2}, "--readings-every was none and 2"),
        ({"partition": "line", "sites": {"A": ("a",)}}, "the sites differ: even:2,seed=0 and line"),
    ],
)
def test_a_refusal_names_what_differs(both, options, cause):
    with pytest.raises(UserError, match=cause) as caught:
        compare_results(both.results, only(both.results, "default", **options))
    assert len(caught.value.problems) == 1


def test_other_data_and_other_members_of_folds_are_refused_even_across_partitions(both):
    results = both.results
    (a, b, c), (d, e, f) = results.evaluation.folds
    dealt_again = only(results, "default", partition="other", sites={"one": (a, b, c, d, e, f)})
    assert compare_results(results, dealt_again, across_partitions=True).pairs[0].partition.endswith("against other")
    with pytest.raises(UserError, match="the folds differ: they disagree on the tools"):
        compare_results(results, only(results, "default", folds=((a, b, d), (c, e, f))), across_partitions=True)
    edited = results.model_copy(update={"dataset": results.dataset.model_copy(update={"digest": "0" * 64})})
    with pytest.raises(UserError, match=r"the data differs: .* \(digest 00000000\)"):
        compare_results(results, edited, across_partitions=True)
    with pytest.raises(UserError, match="not both runs have local"):
        compare_results(results, results, method="local")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    with tarfile.open(Path(__file__).parents[2] / "released/0.1.0/results.tar.xz") as packed:
        packed.extractall(folder := tmp_path_factory.mktemp("released"), filter="data")
    return folder / "results"


def test_results_of_0_1_compare_with_those_that_list_their_folds_and_sites(released):
    old = load_results(released / "benchmark")
    tools = list(old.lead.by_tool)
    new = only(old, old.tasks[0].name, folds=tuple((tool,) for tool in tools), sites={"A": tuple(tools)})
    assert (old.format, old.evaluation.folds) == (1, ())
    assert compare_results(old, new).pairs[0].difference.first == pytest.approx(old.lead.mae_um)
    life = load_results(released / "life/results.json")
    assert compare_results(life, life).pairs[0].difference.first == pytest.approx(life.scores[0].mae)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such file"), (b"\xff{", "holds no results"), (b"[]", "holds no results"), ("newer", "newer fedwear")],
)
def test_a_file_that_holds_no_results_is_refused(content, cause, finished, tmp_path):
    if content == "newer":
        content = json.dumps(finished[0].results.model_dump(mode="json") | {"format": 99}).encode()
    if content:
        (tmp_path / "results.json").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        load_results(tmp_path)
