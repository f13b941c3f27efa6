"""The rules of evaluation, on data small enough to work out by hand."""

import pytest

from fedwear.benchmark.folds import make_folds
from fedwear.benchmark.run import run_benchmark
from fedwear.partition import partition
from fedwear_common.data.folds import as_shown
from fedwear_common.data.site import Cut, Site, Tool
from fedwear_common.errors import UserError


def tool(name, site, readings, split=None):
    cuts = tuple(Cut(number, wear_um=wear_um, wear_type="flank") for number, wear_um in enumerate(readings, start=1))
    return Tool(name, cuts, split=split, end_reason="worn", labels={"site": site} if site else {})


def dataset(*tools):
    return Site("set", 300, tools)


THREE = dataset(tool("a", "A", [10, None, 30, 60]), tool("b", "A", [20, 40]), tool("c", "B", [100, 200]))
FIXED = dataset(
    tool("a", "A", [10, 50, 90], "train"),
    tool("b", "B", [20, 60, 110], "train"),
    tool("v", None, [15, 40, 80], "validation"),
    tool("s", "A", [10, 60], "test"),
    tool("t", None, [30, 70], "test"),
)


def rows(benchmark, method):
    return benchmark.predictions[benchmark.predictions["method"] == method]


@pytest.mark.parametrize(
    ("every", "shown"),
    [(None, [None] * 6), (1, [0, None, 2, 3, None, 5]), (2, [0, None, None, 3, None, None])],
)
def test_every_nth_reading_is_revealed_counting_readings_not_cuts(every, shown):
    seen = as_shown(tool("a", "A", [0, None, 2, 3, None, 5]), every)
    assert [cut.wear_um for cut in seen.cuts] == shown
    assert seen.end_reason is None
    assert {cut.wear_type for cut in seen.cuts} == {"flank"}


@pytest.mark.parametrize(("data", "tested"), [(THREE, ["a", "b", "c"]), (FIXED, ["st"])])
def test_training_gets_every_tool_but_the_test_tools(data, tested):
    folds = make_folds(data, partition(data), None)
    assert ["".join(each.name for each in fold.test.tools) for fold in folds] == tested
    for fold, names in zip(folds, tested, strict=True):
        others = sorted({each.name for each in data.tools} - set(names))
        assert sorted(each.name for site in fold.sites for each in site.tools) == others
        assert sorted(each.name for each in fold.pooled.tools) == others
        assert all(home in fold.sites for home, _ in fold.homes())


def test_the_trivial_rules_use_other_tools_and_earlier_readings_only():
    benchmark = run_benchmark(THREE, methods=["mean"], readings_every=2)
    assert list(rows(benchmark, "mean")["wear_um"]) == [90, 90, 90, 80, 80, 32, 32]
    assert list(rows(benchmark, "last-reading")["wear_um"]) == [0, 10, 10, 0, 20, 0, 100]
    score = benchmark.results.score("last-reading")
    assert (score.cuts, score.tools) == (7, 3)
    assert score.mae_um == pytest.approx(320 / 7)
    assert score.by_site["A"].mae_um == pytest.approx(24)
    assert score.by_site["A"].std_um == pytest.approx(184**0.5)


def test_a_site_with_no_other_tool_is_scored_but_gives_federation_no_credit():
    benchmark = run_benchmark(THREE, methods=["federated", "local"])
    alone = rows(benchmark, "local").query("tool == 'c'")
    assert list(zip(alone["wear_um"], alone["status"], strict=True)) == [(150, "no-model")] * 2
    (comparison,) = (each for each in benchmark.results.comparisons if each.rival.method == "local")
    assert comparison.tools == 2
    assert "no other tool" in benchmark.results.notices[0]


def test_in_folds_a_sites_model_meets_its_own_tools_alone():
    wear_um = {"A": [10, 20, 30], "B": [200, 300, 400]}
    data = dataset(*(tool(f"{site}{number}", site, wear_um[site]) for site in "AB" for number in range(4)))

    benchmark = run_benchmark(data, methods=["local"], folds=2)

    evaluation, local = benchmark.results.evaluation, rows(benchmark, "local")
    assert evaluation.split == "folds"
    assert [{name[0] for name in fold} for fold in evaluation.folds] == [{"A", "B"}] * 2
    assert sorted(local["tool"]) == sorted(each.name for each in data.tools for _ in each.cuts)
    assert list(local["wear_um"] > 100) == list(local["site"] == "B")


def test_studies_in_folds_score_each_site_on_its_own_tools():
    wear_um = {"A": [10, 20, 30], "B": [200, 300, 400]}
    data = dataset(*(tool(f"{site}{number}", site, wear_um[site]) for site in "AB" for number in range(4)))

    results = run_benchmark(data, methods=["personalised"], policy="one-owner", folds=2, studies=["sites"]).results

    by_site = results.score("personalised").by_site
    on_the_other_um = {"A": by_site["B"].mae_um, "B": by_site["A"].mae_um}
    assert {each.site: each.with_um for each in results.studies.sites} == pytest.approx(on_the_other_um, abs=1e-3)


def test_a_fixed_split_takes_no_number_of_folds():
    with pytest.raises(UserError, match="Leave out --folds"):
        run_benchmark(FIXED, folds=2)


def test_under_a_fixed_split_each_sites_model_meets_every_test_tool():
    benchmark = run_benchmark(FIXED, methods=["local"])
    assert list(benchmark.predictions["method"].unique()) == [
        "local:A",
        "local:B",
        "off-the-shelf",
        "last-reading",
        "mean",
    ]
    assert list(rows(benchmark, "local:B")["tool"]) == ["s", "s", "t", "t"]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (dataset(tool("a", "A", [1]), tool("b", "A", [None])), {}, "needs two with readings"),
        (
            dataset(tool("a", "A", [1], "train"), tool("b", "A", [2], "train")),
            {},
            "no tool with readings has the split",
        ),
        (dataset(tool("a", "A", [1], "test")), {}, "every tool with readings has the split"),
        (THREE, {"methods": ["federation"]}, "no method 'federation'. Choose from federated"),
        (THREE, {"readings_every": 0}, "--readings-every"),
    ],
)
def test_what_cannot_be_benchmarked_is_refused_before_anything_is_written(data, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        run_benchmark(data, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_an_earlier_benchmark_is_replaced_but_no_other_file(tmp_path):
    for readings_every in (None, 1):
        run_benchmark(THREE, methods=["mean"], readings_every=readings_every, out=tmp_path / "own")
    assert '"readings_every": 1' in (tmp_path / "own/results.json").read_text(encoding="utf-8")

    (tmp_path / "predictions.csv").write_text("mine")
    with pytest.raises(UserError, match="no earlier report"):
        run_benchmark(THREE, methods=["mean"], out=tmp_path)
    assert (tmp_path / "predictions.csv").read_text() == "mine"
