import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from fedwear.benchmark.attempt import WearModels
from fedwear.benchmark.plan import make_plan
from fedwear.benchmark.results import BenchmarkResults
from fedwear.benchmark.run import run_benchmark
from fedwear.shop import TINY, shop_in_memory, write_shop
from fedwear_common.data.digest import digest
from fedwear_common.data.folder.loading import load_site
from fedwear_common.progress import silent
from fedwear_common.task.task import Noise, Privacy, Task, Training

SHOP = shop_in_memory(replace(TINY, sites=2))
METHODS = ["federated", "personalised", "centralized", "local", "no-sensor", "off-the-shelf", "last-reading", "mean"]
ESTIMATE = ["wear_um", "low_um", "high_um"]


def changing_cuts(site, change):
    return site.with_tools(replace(tool, cuts=tuple(change(tool, cut) for cut in tool.cuts)) for tool in site.tools)


@pytest.fixture(scope="module")
def plain():
    return run_benchmark(SHOP)


def test_one_seed_gives_one_result_in_any_number_of_processes(plain):
    assert run_benchmark(SHOP, jobs=2).results == plain.results


def test_no_method_sees_the_test_tools_readings(plain):
    def falsify(tool, cut):
        return replace(cut, wear_um=cut.wear_um + 200) if tool.name == "P1-T01" and cut.wear_um else cut

    estimates = run_benchmark(changing_cuts(SHOP, falsify)).estimates
    unchanged = (estimates[ESTIMATE] == plain.estimates[ESTIMATE]).all(axis=1)
    assert unchanged[estimates["tool"] == "P1-T01"].all()
    assert not unchanged[estimates["tool"] == "P1-T02"].all()


def test_only_no_sensor_is_blind_to_the_sensors(plain):
    blank = changing_cuts(SHOP, lambda tool, cut: replace(cut, features=dict.fromkeys(cut.features, float(cut.number))))
    results = run_benchmark(blank, methods=["centralized", "no-sensor"]).results
    assert results.score("no-sensor") == plain.results.score("no-sensor")
    assert results.score("centralized") != plain.results.score("centralized")


def test_tasks_share_folds_and_seeds_and_baselines_appear_once():
    tasks = [Task(seed=5), Task(seed=9, privacy=Privacy(masked=False))]
    benchmark = run_benchmark(SHOP, tasks, methods=["federated"], seeds=2)
    rows = benchmark.predictions.fillna({"task": ""}).groupby(["method", "task", "seed"], sort=False).size()
    entrants = [("federated", "default"), ("federated", "default-2")]
    entrants += [("off-the-shelf", ""), ("last-reading", ""), ("mean", "")]
    readings = sum(tool.readings for tool in SHOP.tools)
    assert rows.to_dict() == {(*entrant, seed): readings for entrant in entrants for seed in (5, 6)}
    assert benchmark.results.verdict[-1].headline == "Task default-2 did the same as default."


def test_noise_is_drawn_for_each_seed_within_bounds_that_ignore_the_test_tools():
    tools = [replace(tool, split="test" if tool.name == "P1-T01" else "train") for tool in SHOP.tools]
    shop = SHOP.with_tools(tools)
    task = Task(privacy=Privacy(noise=Noise(epsilon=8)))
    benchmark = run_benchmark(shop, [task], methods=["federated", "centralized"], seeds=2)
    federated, centralized = (benchmark.results.score(method).by_seed for method in ("federated", "centralized"))
    assert federated[0] != federated[1]
    assert centralized[0] == centralized[1]

    wild = changing_cuts(
        shop, lambda tool, cut: replace(cut, cutting_time_min=1e4 * cut.number) if tool.split == "test" else cut
    )
    plans = (make_plan(each, [task], methods=[], column="site", readings_every=None, seeds=1) for each in (shop, wild))
    first, second = (WearModels(plan.folds[0], silent).federated(plan.tasks[0]).model.task for plan in plans)
    assert first.privacy.noise.bounds
    assert first == second


def test_the_papers_network_is_reported_with_its_rounds_and_what_it_was_told(tmp_path):
    shop = load_site(write_shop(tmp_path / "shop", TINY).dataset)
    splits = {"1": "train", "2": "validation", "3": "test"}
    shop = shop.with_tools(replace(tool, split=splits[tool.name[-1]]) for tool in shop.tools)
    task = Task(model="sensor-cnn", training=Training(rounds=3, epochs=1, context="paper"))
    results = run_benchmark(shop, [task], methods=["federated"], out=tmp_path / "out").results
    assert [len(run) for run in results.training[0].convergence_um] == [3]
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "Error on held-out tools" in report
    assert report.index("told the true wear type") < report.index("<h2>Verdict")


def test_the_command_writes_files_that_agree_with_each_other(fedwear, tmp_path):
    folder, out = write_shop(tmp_path / "shop", replace(TINY, sites=2, faults=1)).dataset, tmp_path / "out"
    assert "Simulated" in fedwear("benchmark", folder, "--out", out, "--readings-every", 2, "--jobs", 1).stdout
    dataset = load_site(folder)
    results = BenchmarkResults.model_validate_json((out / "results.json").read_bytes())
    assert json.loads((out / "results.json").read_bytes())["format"] == 2
    assert results.dataset.digest == digest(dataset)
    assert results.evaluation.readings_every == 2
    assert len(results.problems) == 1
    assert results.training[0].mean_bytes_from_sites > 0

    with (out / "predictions.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert ",".join(rows[0]).startswith("method,seed,tool,cut,measured_um,wear_um,low_um,high_um")
    readings = [(tool.name, cut.number, cut.wear_um) for tool, cut in dataset.cuts() if cut.wear_um is not None]
    assert [score.method for score in results.scores] == METHODS
    for score in results.scores:
        own = [row for row in rows if row["method"] == score.method]
        assert [(row["tool"], int(row["cut"]), float(row["measured_um"])) for row in own] == readings
        measured, wear, low, high = np.array([[row[name] for row in own] for name in ("measured_um", *ESTIMATE)], float)
        assert score.mae_um == pytest.approx(np.abs(wear - measured).mean())
        assert score.coverage == pytest.approx(((low <= measured) & (measured <= high)).mean())
        assert ((low <= wear) & (wear <= high)).all()


def test_a_site_folder_without_sites_is_a_mistake_not_a_crash(fedwear, tmp_path):
    site = write_shop(tmp_path / "shop", replace(TINY, sensors="none")).sites[0]
    assert "no column 'site'" in fedwear("benchmark", site, "--out", tmp_path / "out", code=2).stderr
