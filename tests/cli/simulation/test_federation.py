import os
import subprocess
import sys

import numpy as np
import pytest

from fedwear.partition import partition
from fedwear.shop import Design, shop_in_memory
from fedwear.simulation import federate
from fedwear_common.data.folder.loading import load_site
from fedwear_common.errors import UserError
from fedwear_common.models.alone import train_alone
from fedwear_common.models.estimate import estimate
from fedwear_common.models.features import FeaturesLearner
from fedwear_common.task.task import Task
from tests.lab import assert_same_model

SHOP = shop_in_memory(Design(tools=3, sensors="features"))


def estimates_um(model, site):
    return [(each.wear_um, each.low_um, each.high_um) for each in estimate(model, site)]


@pytest.mark.parametrize(
    "sites",
    [[SHOP], [*partition(SHOP), SHOP.with_tools(())], [SHOP.with_tools([tool]) for tool in SHOP.tools]],
    ids=["one site", "an empty site", "a site for each tool"],
)
def test_however_tools_are_dealt_the_model_is_the_pooled_one(sites):
    outcome = federate(Task(), sites)
    assert outcome.exchanges <= 4
    pooled = train_alone(Task(), SHOP)
    assert outcome.model.task == pooled.task
    np.testing.assert_allclose(estimates_um(outcome.model, SHOP), estimates_um(pooled, SHOP), rtol=0, atol=0.01)


def test_on_real_data_the_masked_sum_gives_the_model_of_the_plain_one(data):
    nasa = load_site(data / "nasa")
    masked, plain = federate(Task(), partition(nasa)).model, train_alone(Task(), nasa)
    np.testing.assert_allclose(estimates_um(masked, nasa), estimates_um(plain, nasa), rtol=0, atol=0.01)


def test_fresh_keys_and_another_order_of_sites_give_the_same_bits():
    task = train_alone(Task(), SHOP).task
    assert_same_model(federate(task, partition(SHOP)).model, federate(task, partition(SHOP)[::-1]).model)


def test_nothing_to_learn_from_is_the_users_error():
    with pytest.raises(UserError, match="no reading to learn from"):
        federate(train_alone(Task(), SHOP).task, [SHOP.with_tools(())] * 2)


def test_an_error_at_a_site_reaches_the_one_owner(monkeypatch):
    monkeypatch.setattr(FeaturesLearner, "contribute", lambda self, request: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        federate(Task(), [SHOP])


@pytest.mark.parametrize("module", ["fedwear.simulation", "fedwear_client.federation.app", "fedwear_server.app"])
def test_flowers_telemetry_is_off_and_torch_stays_unloaded(module):
    script = f"""
import sys, {module}
from flwr.supercore import telemetry
assert telemetry.FLWR_TELEMETRY_ENABLED == "0" and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"FLWR_TELEMETRY_ENABLED": "1"}, check=True)
