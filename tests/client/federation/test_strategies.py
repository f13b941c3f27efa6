"""Each site's own strategy, inside a federation."""

import pytest

from fedwear_client.federation.site_model import site_model, update_site_model
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.model import load_model
from fedwear_common.task.task import Task, Training
from tests.lab import Lab, assert_same_model


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def test_a_site_weighs_as_much_as_the_readings_that_it_used(lab):
    lab.set_policy('learning.strategy = "active"\nlearning.share = 0.5', "a")
    assert lab.run().model().card.readings == 9 + 18 + 18


def test_a_later_choice_cannot_be_subtracted_from_an_earlier_one(lab):
    lab.set_policy('learning.strategy = "random"', "a")
    first = lab.run().model()
    lab.set_policy('learning.strategy = "random"\nlearning.seed = 1', "a")
    assert_same_model(lab.run().model(), first)


def test_a_site_refuses_to_select_under_noise_that_protects_single_cuts(lab):
    lab.set_policy('learning.strategy = "active"', "a")
    task = with_inputs(Task(model="force-mlp", training=Training(rounds=1)).with_noise(3), *lab.sites("a"))
    assert "refused (strategy)" in "\n".join(lab.run(task).status().lines())


def test_a_sites_correction_is_kept_beside_the_delivered_model(lab):
    run, state = lab.run(), lab.states["a"]
    own = update_site_model(state, run.id, *lab.sites("a"))
    assert site_model(state, run.id) == own
    assert load_model(own.folder).card.adapted_to == "a"
    assert_same_model(load_model(state.folder / "models" / run.id), run.model())
    assert_same_model(lab.run().model(), run.model())


def test_a_site_that_does_not_transfer_uses_the_model_as_it_came(lab):
    lab.set_policy('learning.strategy = "plain"', "a")
    run = lab.run()
    assert_same_model(load_model(update_site_model(lab.states["a"], run.id, *lab.sites("a")).folder), run.model())
