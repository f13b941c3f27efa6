"""What a release stored opens whole. `write.py` made the archives with that release, and they never change."""

import json
import tarfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import fedwear
from fedwear.benchmark.results import BenchmarkResults
from fedwear.evaluation.scores import LifeResults
from fedwear.leaderboard.results import LeaderboardResults
from fedwear.papers.active_learning import ActiveLearningResults
from fedwear.papers.federated.results import FederatedPaperResults
from fedwear.papers.tool_life import ToolLifePaperResults
from fedwear.simulation.federation import InProcessGrid
from fedwear_client.federation.app import client_app
from fedwear_client.federation.ledger import Ledger
from fedwear_client.federation.state import open_state
from fedwear_client.node.folder import open_node
from fedwear_common.deployment.documents import JoinRequest
from fedwear_common.task.task import Signals
from fedwear_server.app import app_driving
from fedwear_server.hosting.folder import open_coordinator
from fedwear_server.hosting.schedule import schedule_of
from fedwear_server.runs import create_run, list_runs
from tests.client.service.harness import serve
from tests.lab import QUICK
from tests.released.write import PLANTS, run, unmeasured

RELEASES = ["0.1.0", "0.2.0"]
since_0_2 = pytest.mark.parametrize("release", RELEASES[1:])


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def stored(release, tmp_path):
    for archive in Path(__file__).with_name(release).iterdir():
        with tarfile.open(archive) as packed:
            packed.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected/figures.json").read_text())


def assert_holds(found, earlier, place=""):
    """Every value of `earlier` is in `found`, which may have further keys."""
    if isinstance(earlier, dict):
        for key, value in earlier.items():
            assert_holds(found[key], value, f"{place}/{key}")
    elif isinstance(earlier, list):
        for index, (own, value) in enumerate(zip(found, earlier, strict=True)):
            assert_holds(own, value, f"{place}/{index}")
    elif isinstance(earlier, float):
        assert found == pytest.approx(earlier, rel=1e-4), place
    else:
        assert found == earlier, place


@pytest.mark.parametrize("name", ["features", "noisy", "adapted", "sensor-cnn", "force-mlp", "image", "fusion"])
def test_a_wear_model_gives_the_estimates_that_it_gave(stored, expected, name):
    earlier = expected["estimates"][name]
    estimates = fedwear.predict(stored / "models" / name, stored / earlier["site"])
    assert_holds([(e.wear_um, e.low_um, e.high_um, e.status) for e in estimates], earlier["rows"])


def test_a_life_model_with_an_lstm_still_forecasts_what_it_did_within_a_tenth_of_a_life(stored, expected):
    model = fedwear.load_life_model(stored / "life")
    assert model.learned.lstm
    assert model.learned.ensemble.pipelines
    forecasts = fedwear.predict_life(model, unmeasured(stored / "logged/plant-1"))
    assert_holds(
        [asdict(each) for each in forecasts], [{"tool": e["tool"], "cut": e["cut"]} for e in expected["forecasts"]]
    )
    now, then = [each.minutes.value for each in forecasts], [each["minutes"]["value"] for each in expected["forecasts"]]
    assert np.abs(np.subtract(now, then)).mean() < 0.1 * max(then)


def test_a_life_model_that_is_saved_again_forecasts_the_same(stored):
    fedwear.load_life_model(stored / "life").save(stored / "again")
    site = unmeasured(stored / "logged/plant-1")
    assert fedwear.predict_life(stored / "again", site) == fedwear.predict_life(stored / "life", site)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("benchmark", BenchmarkResults),
        ("life", LifeResults),
        ("active-learning", ActiveLearningResults),
        ("federated", FederatedPaperResults),
        ("tool-life", ToolLifePaperResults),
    ],
)
def test_results_keep_every_figure(stored, name, kind):
    text = (stored / "results" / name / "results.json").read_text()
    assert_holds(kind.model_validate_json(text).model_dump(mode="json"), json.loads(text))


def test_the_service_shows_the_cuts_and_models_that_it_showed(stored, expected):
    earlier = expected["service"]
    with serve(stored / "logged/plant-1", stored / "states/plant-1") as service:
        assert_holds(service.get("/models"), earlier["/models"])
        cuts, tool = service.cuts("entered"), service.get("/tools/entered")
        assert service.get("/tools/before")["end_reason"] == "worn"
        change = service.get("/entries?tool=entered")["entries"][-1]
        assert "started" in change["text"].casefold()
        service.call("DELETE", f"/entries/{change['number']}")
        assert service.get("/tools/before")["end_reason"] is None
    assert_holds(cuts, [cut | {"estimate_um": {}} for cut in earlier["/tools/entered/cuts"]])
    for now, then in zip(cuts[:2], earlier["/tools/entered/cuts"], strict=False):  # the estimates before its reading
        assert then["estimate_um"]["low"] < now["estimate_um"]["value"] < then["estimate_um"]["high"]
    assert (tool["limit_um"], tool["reading_um"], tool["action"]) == (280, 60, "continue")


def test_a_site_keeps_its_enrolment_its_audit_log_and_its_spent_budget(stored):
    state, node = open_state(stored / "states/plant-1"), open_node(stored / "states/plant-1")
    coordinator = open_coordinator(stored / "coordinator")
    assert node.enrolment().invitation == coordinator.invitation()
    assert JoinRequest.load(node.request_file).member in coordinator.roster().members
    assert state.roster() == coordinator.roster()
    assert state.audit.verify() == len(list(state.audit.entries())) > 10
    assert Ledger(state.database).spent(1e-5) == pytest.approx(2.9937086294788138, rel=1e-9)


def test_a_federation_goes_on_with_its_frozen_snapshots(stored, release):
    coordinator = open_coordinator(stored / "coordinator")
    noisy, last = list_runs(coordinator.folder)
    task = fedwear.load_task(stored / "logged/task.toml")
    assert task.signals == Signals(detector="levels")
    trained_with = Signals(detector="paper") if release == "0.1.0" else task.signals
    assert noisy.model().task == task.model_copy(update={"signals": trained_with})
    assert (last.status().phase, last.plan().group.participants, last.checkpoint()[0]) == ("finished", PLANTS, 4)

    again = create_run(coordinator.folder, last.order.terms.task, coordinator.roster())
    sites = {name: client_app(stored / "states" / name, stored / "logged" / name) for name in PLANTS}
    InProcessGrid(sites).host(app_driving(lambda: list_runs(coordinator.folder), polling=QUICK))
    # plant-1's logbook holds a later reading, which a snapshot that was no longer frozen would add.
    assert again.model().card.readings == last.model().card.readings
    state = open_state(stored / "states/plant-1")
    sent = [entry for entry in state.audit.entries() if entry.run == again.id and entry.snapshot]
    # Without new tools, only the first run after an upgrade from 0.1 trains. Otherwise the last model is sent again.
    assert [entry.blurred for entry in sent] == ([True] * 4 if release == "0.1.0" else [])
    assert state.audit.verify() == len(list(state.audit.entries()))


@since_0_2
def test_a_leaderboard_keeps_every_figure(stored):
    text = (stored / "results/leaderboard/results.json").read_text()
    assert_holds(LeaderboardResults.model_validate_json(text).model_dump(mode="json"), json.loads(text))


@since_0_2
def test_a_connected_site_keeps_its_machine_its_slots_and_its_alarm(stored, expected):
    with serve(stored / "connected/site", stored / "connected/state") as service:
        assert len(service.get("/machines")) == 1
        assert_holds({path: service.get(path) for path in expected["connected"]}, expected["connected"])


@since_0_2
def test_backups_restore_the_runs_the_schedule_and_the_audit_log(stored):
    run(f"server restore {stored}/backups/coordinator.zip --state {stored}/restored-coordinator")
    run(f"site restore {stored}/backups/site.zip --state {stored}/restored-site")
    coordinator, state = open_coordinator(stored / "restored-coordinator"), open_state(stored / "restored-site")
    assert [each.status().phase for each in list_runs(coordinator.folder)] == ["finished"] * 2
    assert schedule_of(coordinator).cron == "0 2 1 * *"
    assert state.roster() == coordinator.roster()
    assert state.audit.verify() > 10
