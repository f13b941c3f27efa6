"""Training, comparing, adopting and rolling back; and what a model makes of a tool."""

import pandas as pd
import pytest

from fedwear import load_model, predict_life, train_life
from fedwear_client.federation.status import site_status
from fedwear_common.data.folder.loading import load_site
from tests.client.service.harness import serve
from tests.lab import Lab
from tests.waiting import eventually


@pytest.fixture(scope="module")
def trained(service):
    assert service.train()["stage"] == "in use"
    return service


def follow(service, name, like, cuts, **changes):
    """Start a tool that does what another did, and return its state after some cuts."""
    setup = {"parameters": dict(like.cuts[0].parameters) | changes, "cut_min": like.cuts[0].cutting_time_min}
    facts = {key: getattr(like, key) for key in ("tool_type", "diameter_mm", "teeth") if getattr(like, key)}
    service.call("POST", "/tools", {"name": name, "machine": like.cuts[0].machine} | setup | facts)
    for number, table in enumerate(cuts, start=1):
        path = f"/tools/{name}/recordings?filename=a.csv&cut={number}&replace=true"
        service.call("POST", path, content=table.to_csv(index=False))
    return service.get(f"/tools/{name}")


@pytest.fixture(scope="module")
def known(shop):
    return next(tool for tool in load_site(shop.dataset).tools if tool.prior_time_min == 0)


@pytest.fixture
def first_cut(known):
    return pd.read_parquet(known.cuts[0].recording.path)


def test_a_model_is_compared_with_the_fixed_counter(trained):
    names = [each["name"] for each in trained.get("/models/1")["standings"]]
    assert names == ["Model 1", "Fixed counter at the mean life", "Cautious fixed counter"]


def test_a_fresh_tool_continues_and_a_lower_limit_shortens_its_life(trained, known, first_cut):
    fresh = follow(trained, "fresh", known, [first_cut])
    assert fresh["action"] == "continue"
    assert fresh["minutes_left"]["low"] < fresh["minutes_left"]["value"] < fresh["minutes_left"]["high"]
    lowered = trained.call("PATCH", "/tools/fresh", {"wear_limit_um": 200})
    assert lowered["minutes_left"]["value"] < fresh["minutes_left"]["value"]
    assert trained.call("POST", "/tools/fresh/job", {"cuts": 200})["finishes"] == "no"
    assert trained.call("POST", "/tools/fresh/job", {"cut_min": 0.01})["finishes"] == "yes"


def test_a_dead_sensor_says_measure_and_which_it_is(trained, known, first_cut):
    first_cut.iloc[:, 0] = 0.0
    state = follow(trained, "deaf", known, [first_cut])
    assert state["action"] == "measure"
    assert first_cut.columns[0] in state["reason"]
    eventually(lambda: [each["tool"] for each in trained.get("/suggestions")][:1] == ["deaf"])


def test_an_unfamiliar_condition_says_measure(trained, known, first_cut):
    name, value = next((name, value) for name, value in known.cuts[0].parameters.items() if isinstance(value, float))
    state = follow(trained, "strange", known, [first_cut], **{name: value / 3})
    assert state["action"] == "measure"
    assert "unlike any" in state["reason"]


def test_a_later_model_waits_to_be_adopted_and_can_be_rolled_back(trained, known, first_cut):
    first = trained.get("/models/1")
    before = follow(trained, "judge", known, [first_cut])["wear_um"]
    trained.enter(trained.get(f"/tools/{known.name}")["id"], known.cuts[1].number, 290)
    candidate = trained.train()
    assert candidate["stage"] == "candidate"
    assert candidate["standings"][1] == trained.get("/models/1")["standings"][0] | {"name": "Model 1, in use"}
    assert candidate["standings"][1]["wear_error_um"] != first["standings"][0]["wear_error_um"]
    assert not any(each["flattered"] for each in candidate["standings"])
    assert "model 1" in candidate["verdict"]

    trained.call("PUT", "/models/in-use", {"number": candidate["number"]})
    assert trained.get("/tools/judge")["wear_um"] != before
    assert trained.get("/models/1")["standings"][1]["name"] == "Model 2, in use"
    trained.call("PUT", "/models/in-use", {"number": 1})
    assert trained.get("/tools/judge")["wear_um"] == before
    assert trained.get("/models/2")["verdict"] == candidate["verdict"]


@pytest.mark.slow
def test_comparing_again_scores_every_model_on_a_corrected_reading(trained, known):
    def error_um():
        return trained.get("/models/1")["standings"][0]["wear_error_um"]

    def error_after_reading(wear_um):
        before_um = error_um()
        trained.enter(trained.get(f"/tools/{known.name}")["id"], known.cuts[1].number, wear_um)
        trained.call("POST", "/models/trial")
        eventually(lambda: error_um() != before_um)
        return error_um()

    mistyped_um = error_after_reading(280)
    assert error_after_reading(100) < mistyped_um


def test_a_cancelled_training_has_not_failed(trained):
    number = trained.call("POST", "/models", {"budget_s": 600})["number"]
    assert trained.call("DELETE", f"/models/{number}/training")["is_cancelled"]
    page = trained.http.get("/models").text
    assert "Cancelled" in page
    assert "Failed" not in page


@pytest.mark.slow
def test_a_model_of_one_reading_is_not_put_into_use_and_the_guide_stays(tmp_path):
    (tmp_path / "site.toml").touch()
    (tmp_path / "cuts.csv").write_text("tool,cut,wear_um\nT1,1,60\n")
    with serve(tmp_path, tmp_path / "state") as service:
        model = service.train()
        assert (model["stage"], model["outcome"]) == ("candidate", "unknown")
        assert "First, follow three tools" in service.http.get("/").text
        service.call("PUT", "/models/in-use", {"number": 1})
        assert "rest on very few tools" in service.http.get("/").text


def test_entries_reach_the_federation_and_its_model_arrives_as_a_candidate(tmp_path):
    lab = Lab(tmp_path)
    with serve(lab.data["a"], lab.states["a"].folder) as service:
        service.call("POST", "/tools", {"name": "entered", "parameters": {"material": "steel"}})
        for cut, load in ((1, 1.2), (2, 1.3)):
            service.call("PUT", f"/tools/entered/cuts/{cut}", {"duration_min": 1, "features": {"load": load}})
        service.enter("entered", 2, 60)
        assert lab.run().model().card.readings == 3 * 18 + 1

        eventually(lambda: service.get("/models"))
        arrived = service.finished(1)
        assert (arrived["origin"], arrived["stage"]) == ("federated", "candidate")
        assert service.cuts("entered")[0]["estimate_um"] is None
        service.call("PUT", "/models/in-use", {"number": 1})
        # No tool here was ever measured at its limit, which is no reason to doubt a fresh one.
        service.call("PUT", "/tools/entered/cuts/3", {"duration_min": 2, "features": {"load": 1.4}})
        state = service.get("/tools/entered")
        assert state["action"] == "continue"
        assert 60 < state["wear_um"]["value"] < 120


@pytest.mark.slow
def test_a_delivered_model_goes_into_use_by_itself_only_where_that_was_chosen_and_it_wins(tmp_path):
    lab = Lab(tmp_path, a={"tools": 6})
    cuts = lab.data["a"] / "cuts.csv"
    right = pd.read_csv(cuts)
    right.assign(wear_um=right["wear_um"] / 3).to_csv(cuts, index=False)
    with serve(lab.data["a"], lab.states["a"].folder) as service:
        service.call("PUT", "/models/in-use", {"number": service.train()["number"]})
        right.to_csv(cuts, index=False)

        def delivered(number):
            lab.renew()
            lab.run()
            eventually(lambda: len(service.get("/models")) == number)
            model = service.finished(number)
            return model["stage"], model["outcome"]

        assert delivered(2) == ("candidate", "better")
        assert "Adopt better ones automatically" in service.http.get("/models").text
        service.call("PUT", "/models/adoption", {"is_automatic": True})
        assert service.get("/models/2")["stage"] == "in use"
        assert delivered(3) == ("candidate", "alike")
        service.call("PUT", "/models/in-use", {"number": 1})
        assert delivered(4)[0] == "in use"
        service.call("PUT", "/models/in-use", {"number": 1})
        service.call("PUT", "/models/adoption", {"is_automatic": True})
        assert service.get("/models/1")["stage"] == "in use"


@pytest.mark.parametrize("strategy", ["plain", "transfer", "random-transfer"])
def test_the_board_uses_the_model_that_the_status_names(tmp_path, strategy):
    lab = Lab(tmp_path, a={"tools": 4})
    lab.set_policy(f'learning.strategy = "{strategy}"\nlearning.share = 0.5', "a")
    lab.run()
    with serve(lab.data["a"], lab.states["a"].folder) as service:
        eventually(lambda: service.get("/models"))
        service.call("PUT", "/models/in-use", {"number": service.finished(1)["number"]})
        on_board = service.cuts("a0")[0]["estimate_um"]["value"]
    named = site_status(lab.states["a"].folder, lab.data["a"]).facts["Model to use"].partition(". ")[0]
    life = train_life(lab.data["a"], source=named, budget_s=0)
    assert on_board == pytest.approx(predict_life(life, lab.data["a"])[0].wear_um.value)
    assert (load_model(named).card.adapted_to is None) == (strategy == "plain")
