import csv
import json
import signal
import subprocess
import sys
from dataclasses import replace
from importlib import invalidate_caches

import pytest

from fedwear import Task, UserError, evaluate_life, provenance, run_benchmark, run_leaderboard
from fedwear.benchmark import attempt
from fedwear.leaderboard import run, scoring
from fedwear.leaderboard.overall import Overall
from fedwear.leaderboard.results import LeaderboardResults
from fedwear_common.task.task import Privacy

OPTIONS = {"partitions": ["even:2"], "folds": 2}


@pytest.fixture
def trainings(monkeypatch):
    """The tools of each federated run, as they happen."""
    seen, federate = [], attempt.federate

    def watched(task, sites, **options):
        seen.append({tool.name for site in sites for tool in site.tools})
        return federate(task, sites, **options)

    monkeypatch.setattr(attempt, "federate", watched)
    return seen


def test_errors_and_bytes_are_those_of_the_benchmark(finished, lab):
    (contest,) = finished[0].results.contests
    expected = run_benchmark(lab, partition="even:2", folds=2).results
    found = {each.method: each for row in (*contest.entrants, *contest.rivals) for each in row.wear}
    assert {name: (each.mae_um, each.mae_range_um) for name, each in found.items()} == {
        each.method: (each.mae_um, each.mae_range_um) for each in expected.scores
    }
    assert contest.entrants[0].error.method == "personalised"
    assert contest.best_rival.mae_um == min(each.mae_um for each in expected.scores if each.task is None)
    assert (contest.partition, contest.sites) == ("even:2,seed=0", expected.evaluation.sites)
    cost = contest.entrants[0].federation
    assert cost.bytes_from_sites == pytest.approx(expected.training[0].mean_bytes_from_sites, rel=0.01)
    assert cost.privacy == "one-owner, masked, no noise"  # the default policy refuses two sites


def test_the_counter_is_that_of_life_evaluate_and_no_model_has_met_the_tool_that_it_advises_on(
    lab, monkeypatch, trainings
):
    replayed, outcomes = [], scoring._outcomes

    def watched(policy, site, tested, task, given):
        names = {tool.name for tool in tested}
        assert not names & {tool.name for tool in site.tools}
        assert given is None or not names & trainings[-1]
        replayed.extend((policy, name) for name in names)
        return outcomes(policy, site, tested, task, given)

    monkeypatch.setattr(scoring, "_outcomes", watched)
    three = lab.with_tools(lab.tools[:3])
    (contest,) = run_leaderboard(three, partitions=["even:1"]).results.contests
    assert sorted(replayed) == [(policy, tool.name) for policy in ("board", "counter") for tool in three.tools]
    assert len(trainings) == 3  # wear and life share each fold's federation
    assert contest.counter == evaluate_life(three, budget_s=0).results.policies[2]


@pytest.mark.slow
def test_a_log_of_changes_is_scored_for_life_alone(lab):
    tools = [replace(t, cuts=tuple(replace(c, wear_um=None) for c in t.cuts), end_reason="worn") for t in lab.tools]
    (contest,) = run_leaderboard(lab.with_tools(tools), **OPTIONS).results.contests
    assert (contest.entrants[0].wear, contest.entrants[0].life.tools, contest.counter.tools) == ((), 6, 6)
    assert contest.notes[0].startswith("Wear is not scored")


def test_what_cannot_be_run_says_why_and_users_text_stays_text(finished):
    results, out = finished[0].results, finished[1]
    assert [(each.dataset, each.partition) for each in results.not_run] == [("=lab&co", "site"), ("broken", None)]
    assert LeaderboardResults.model_validate_json((out / "results.json").read_bytes()) == results
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "=lab&amp;co" in page
    assert "=lab&co" not in page
    assert "broken" in page.partition('id="not-run"')[2].partition("</section>")[0]

    entrant, *rivals, no_column, broken = csv.DictReader((out / "leaderboard.csv").read_text("utf-8").splitlines())
    own = results.contests[0].entrants[0]
    assert (entrant["format"], entrant["dataset"], entrant["rank"]) == ("1", "'=lab&co", "1")
    figures = [float(entrant[name]) for name in ("mae_um", "local_mae_um", "life_used", "readings_per_tool")]
    assert figures == pytest.approx([own.error.mae_um, own.wear[2].mae_um, own.life.life_used, own.life.readings])
    assert {row["entrant"] for row in rivals} == {"no-sensor", "off-the-shelf", "last-reading", "mean", "counter"}
    assert "no column 'site'" in no_column["problems"]
    assert "cuts.csv" in broken["problems"]


def test_a_second_run_reuses_every_cell_but_a_damaged_one(finished, datasets, out, trainings, monkeypatch):
    again = run_leaderboard(datasets, out=out, partitions=["even:2,seed=0", "site", "even:2"], folds=2)
    assert (again.results, again.computed, again.reused, trainings) == (finished[0].results, 0, 2, [])

    (cell,) = (path for path in (out / "cells").iterdir() if b'"features"' in path.read_bytes())
    cell.write_bytes(cell.read_bytes()[:500])
    monkeypatch.setattr(run, "score_entrant", lambda *_: list(again.results.contests[0].entrants))
    mended = run_leaderboard(datasets, out=out, **OPTIONS)
    assert (mended.computed, mended.reused) == (1, 1)
    assert json.loads(cell.read_bytes())[0]["name"] == "features"


CHANGES = {
    "data": lambda lab: {"datasets": lab.with_tools([*lab.tools[:-1], replace(lab.tools[-1], wear_limit_um=150)])},
    "task": lambda lab: {"tasks": [Task(name="features", privacy=Privacy(masked=False))]},
    "seed of the task": lambda lab: {"tasks": [Task(name="features", seed=1)]},
    "seed of the partition": lambda lab: {"partitions": ["even:2,seed=1"]},
    "policy": lambda lab: {"policy": "one-owner"},
    "readings": lambda lab: {"readings_every": 2},
    "seeds": lambda lab: {"seeds": 2},
    "folds": lambda lab: {"folds": 3},
    "life": lambda lab: {"life": False},
    "version": lambda lab: {},
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_cell_is_not_reused_once_anything_that_it_rests_on_differs(change, lab, out, monkeypatch):
    def started(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(run, "score_entrant", started)
    monkeypatch.setattr(run, "score_rivals", lambda *_: [])
    if change == "version":
        versions = provenance.versions
        monkeypatch.setattr(provenance, "versions", lambda names: versions(names) | {"fedwear": "9.0"})
    with pytest.raises(KeyboardInterrupt):
        run_leaderboard(**{"datasets": lab, "out": out} | OPTIONS | CHANGES[change](lab))


@pytest.mark.slow
def test_an_interrupted_cell_goes_on_from_its_last_fold(finished, lab, tmp_path, trainings):
    def interrupt(activity, done, total):
        if trainings and (activity, done) == ("Folds", 1):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_leaderboard(lab, out=tmp_path, progress=interrupt, **OPTIONS)
    resumed = run_leaderboard(lab, out=tmp_path, **OPTIONS)
    assert (len(trainings), resumed.computed, resumed.reused) == (2, 1, 1)
    own, expected = (each.results.contests[0].entrants[0] for each in (resumed, finished[0]))
    assert (own.wear, own.life) == (expected.wear, expected.life)
    assert all(path.suffix == ".json" for path in (tmp_path / "cells").iterdir())


KILLED_WHILE_WRITING = """
import os, sys
from fedwear.main import main
from fedwear_common import storage

def move_over(draft, path, move=storage.move_over):
    if path.match(os.environ["KILL_AT"]):
        draft.write_bytes(draft.read_bytes()[:100])
        os.kill(os.getpid(), 9)
    move(draft, path)

storage.move_over = move_over
main()
"""


@pytest.mark.slow
def test_the_command_resumes_after_kills_in_the_middle_of_a_write(finished, datasets, tmp_path, fedwear, monkeypatch):
    arguments = ["leaderboard", datasets, "--partition", "even:2", "--folds", "2", "--jobs", "1", "--out", tmp_path]
    for pattern in ("unfinished/*", "cells/*.json", "report.html", "leaderboard.csv"):
        monkeypatch.setenv("KILL_AT", pattern)
        killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, *arguments], check=False)
        assert killed.returncode == -signal.Signals["SIGKILL"]
    assert "Cells computed: 0. Reused: 2." in fedwear(*arguments).stdout
    resumed = LeaderboardResults.model_validate_json((tmp_path / "results.json").read_bytes())
    assert resumed.contests[0].entrants[0].wear == finished[0].results.contests[0].entrants[0].wear


PLUG_IN = """
from fedwear_common.models.catalogue import features_trainer

def copy(task):
    return features_trainer(task)

def faulty(task):
    raise ZeroDivisionError("no trainer")
"""


@pytest.mark.slow
def test_a_plug_in_joins_and_is_run_again_once_it_is_edited_and_a_faulty_one_stops_nothing(
    lab, out, tmp_path, monkeypatch
):
    (tmp_path / "entrant.py").write_text(PLUG_IN)
    (info := tmp_path / "entrant-1.5.dist-info").mkdir()
    (info / "METADATA").write_text("Name: entrant\nVersion: 1.5\n")
    (info / "entry_points.txt").write_text("[fedwear.models]\ncopy = entrant:copy\nfaulty = entrant:faulty\n")
    monkeypatch.syspath_prepend(tmp_path)
    invalidate_caches()

    done = run_leaderboard(lab, models=["faulty", "copy", "features"], out=out, **OPTIONS)
    (contest,) = done.results.contests
    assert (done.computed, done.reused, done.results.versions["entrant"]) == (1, 2, "1.5")
    assert contest.placing("copy").method("centralized") == contest.placing("features").method("centralized")
    assert contest.placing("copy").life.tools == contest.counter.tools
    assert contest.entrants[-1].problems == ("ZeroDivisionError in entrant.py, line 8: no trainer",)
    assert done.results.unscored == ["faulty"]
    assert {row.name for row in Overall.of(done.results).rows} == {"copy", "features"}

    (tmp_path / "entrant.py").write_text(f"{PLUG_IN}# edited\n")
    monkeypatch.setattr(run, "score_entrant", lambda *_: [contest.placing("copy")])
    edited = run_leaderboard(lab, models=["copy", "features"], out=out, **OPTIONS)
    assert (edited.computed, edited.reused) == (1, 2)


def test_the_overall_ranking_weighs_datasets_equally_and_only_where_all_entrants_finished(finished):
    results = finished[0].results
    (contest,) = results.contests
    row, rival = contest.entrants[0], contest.best_rival

    def table(dataset, **factors):
        def scaled(name, factor):
            by_tool = {t: e.model_copy(update={"mae_um": e.mae_um * (factor or 0)}) for t, e in rival.by_tool.items()}
            wear = (rival.model_copy(update={"by_tool": by_tool}),) if factor else ()
            return row.model_copy(update={"name": name, "wear": wear})

        entrants = [scaled(name, factor) for name, factor in factors.items()]
        return contest.with_placings(entrants, contest.rivals).model_copy(update={"dataset": dataset})

    contests = (table("x", a=2, b=1), table("x", a=8, b=1), table("y", a=0.16, b=1), table("z", a=None, b=0.5))
    overall = Overall.of(results.model_copy(update={"contests": contests, "tasks": (Task(name="b"), Task(name="a"))}))
    found = [(each.name, each.error_ratio, each.better, each.worse) for each in overall.rows]
    assert found == [("a", pytest.approx(0.8), 1, 2), ("b", pytest.approx(1), 0, 0)]


@pytest.mark.parametrize(
    ("folder", "options", "cause"),
    [
        ("missing", {}, "no such folder"),
        ("notes", {}, "holds none"),
        ("broken", {}, "(?s)cuts.csv.*no entrant could be scored"),
        (".", {"partitions": ["sizes:3,beta=1"]}, "^--partition .* no setting 'beta'"),
        (".", {"models": ["nobody"]}, "no model named nobody"),
        (".", {"policy": "open"}, "policy"),
    ],
)
def test_a_mistake_is_refused_and_leaves_an_earlier_leaderboard(folder, options, cause, datasets, out):
    earlier = (out / "results.json").read_bytes()
    with pytest.raises(UserError, match=cause):
        run_leaderboard(datasets / folder, out=out, **options)
    assert (out / "results.json").read_bytes() == earlier


def test_a_users_file_is_not_replaced(datasets, tmp_path):
    (tmp_path / "results.json").write_text(json.dumps({"mine": 1}))
    with pytest.raises(UserError, match=r"results\.json"):
        run_leaderboard(datasets, out=tmp_path)
