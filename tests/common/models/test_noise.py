from dataclasses import replace

import numpy as np
import pytest
import torch
from opacus.accountants import RDPAccountant
from scipy import stats

from fedwear.shop import Design, shop_in_memory
from fedwear_common.errors import UserError
from fedwear_common.models.alone import train_alone
from fedwear_common.models.catalogue import trainer_for
from fedwear_common.models.estimate import estimate
from fedwear_common.models.inputs import with_inputs
from fedwear_common.models.networks.loop import device
from fedwear_common.models.networks.sensor_cnn import Windows
from fedwear_common.models.privacy import noise, private_network
from fedwear_common.models.privacy.private_features import GRAM_BOUND
from fedwear_common.models.privacy.private_network import GRADIENT_BOUND, fit_privately, private_optimiser
from fedwear_common.models.trainer import Release, Request
from fedwear_common.task.task import Task, Training

NETWORK = Task(model="sensor-cnn", training=Training(rounds=3, epochs=1))
NEVER_BY_CHANCE = 1e-9


def private(task, site, epsilon=3):
    return trainer_for(with_inputs(task.with_noise(epsilon), site))


def wild(tool):
    """As far from the public bounds as a tool can be."""
    cuts = tuple(replace(cut, wear_um=9000.0, cutting_time_min=1e4 * cut.number) for cut in tool.cuts)
    return replace(tool, cuts=cuts)


def gradient(trainer, units, multiplier):
    """The change that one step over all `units` makes at a learning rate of one."""
    torch.manual_seed(0)
    network = trainer.architecture.build().to(device())
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    before = torch.nn.utils.parameters_to_vector(network.parameters()).detach()
    release = Release(multiplier, sample_rate=1.0, steps=1)
    optimiser = private_optimiser(torch.optim.SGD(network.parameters(), lr=1), release)
    fit_privately(network, optimiser, units, trainer.task.training, release)
    return (before - torch.nn.utils.parameters_to_vector(network.parameters())).detach().cpu().numpy()


def test_a_site_without_tools_sends_the_full_normal_noise_and_never_the_same_twice(tabled):
    trainer = private(Task(), tabled)
    learner = trainer.learner(tabled.with_tools([]))
    values = np.concatenate([learner.contribute(Request("fit"))["gram"].ravel() for _ in range(300)])
    deviation = GRAM_BOUND * trainer.release("fit").noise_multiplier
    assert stats.kstest(values / deviation, "norm").pvalue > NEVER_BY_CHANCE
    assert len(set(values)) == len(values)


def test_gradient_noise_is_normal_and_ignores_torchs_seed(recorded):
    first, second = (gradient(private(NETWORK, recorded), [], multiplier=2) for _ in range(2))
    assert stats.kstest(first / (2 * GRADIENT_BOUND), "norm").pvalue > NEVER_BY_CHANCE
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1


@pytest.mark.parametrize(("step", "bound"), [("fit", GRAM_BOUND), ("scatter", noise.SCATTER_BOUND)])
def test_removing_a_tool_moves_the_statistics_by_at_most_their_bound(tabled, monkeypatch, step, bound):
    monkeypatch.setattr(noise, "standard_normal", np.zeros)
    trainer, tools = private(Task(), tabled), [wild(tabled.tools[0]), *tabled.tools[1:6]]
    request = Request(step, arrays={"coefficients": trainer.prior})

    def sent(tools):
        return np.concatenate(
            [a.ravel() for a in trainer.learner(tabled.with_tools(tools)).contribute(request).values()]
        )

    moves = [np.linalg.norm(sent(tools) - sent(tools[:i] + tools[i + 1 :])) for i in range(len(tools))]
    assert max(moves) == pytest.approx(bound)


def test_removing_a_tool_moves_the_gradient_by_at_most_its_bound_however_many_windows_it_has(recorded, monkeypatch):
    trainer = private(NETWORK, recorded)
    units = trainer.learner(recorded.with_tools([wild(recorded.tools[0]), recorded.tools[1]])).units
    # One window repeated takes chance out of which windows are drawn.
    monkeypatch.setattr(Windows, "__len__", lambda _: 1)
    units = [[unit[0]] * 4 for unit in units]
    move = gradient(trainer, units, multiplier=0) - gradient(trainer, units[1:], multiplier=0)
    assert np.linalg.norm(move) == pytest.approx(GRADIENT_BOUND, rel=1e-3)


def test_clipping_a_few_units_at_a_time_gives_the_same_sum(recorded, monkeypatch):
    trainer = private(NETWORK, recorded)
    monkeypatch.setattr(Windows, "__len__", lambda _: 1)
    units = [unit[:1] for unit in trainer.learner(recorded).units[:5]]
    together = gradient(trainer, units, multiplier=0)
    monkeypatch.setattr(private_network, "VALUES_AT_ONCE", 2 * together.size)
    np.testing.assert_allclose(gradient(trainer, units, multiplier=0), together, atol=1e-6)


@pytest.mark.parametrize(("context", "per_tool"), [("conditions", True), ("paper", True), ("none", False)])
def test_the_unit_is_the_tool_wherever_inputs_span_cuts(recorded, context, per_tool):
    units = private(Task(model="sensor-cnn", training=Training(context=context)), recorded).learner(recorded).units
    assert len(units) == sum(1 if per_tool else tool.readings for tool in recorded.tools)


@pytest.mark.parametrize("epsilon", [1, 8])
@pytest.mark.parametrize(("task", "steps"), [(Task(), ["fit", "scatter"]), (NETWORK, ["train"] * 3 + ["scatter"])])
def test_a_whole_run_spends_just_under_its_epsilon(recorded, task, steps, epsilon):
    trainer, accountant = private(task, recorded, epsilon), RDPAccountant()
    for release in map(trainer.release, steps):
        for _ in range(release.steps):
            accountant.step(noise_multiplier=release.noise_multiplier, sample_rate=release.sample_rate)
    assert len(steps) == trainer.most_exchanges
    assert 0.98 * epsilon < accountant.get_epsilon(1e-5) <= epsilon


def test_missing_bounds_are_named(tabled):
    with pytest.raises(UserError, match="public bounds for wear_um, age"):
        trainer_for(with_inputs(Task(), tabled).with_noise(3))


def test_with_many_tools_the_private_model_is_useful_and_its_intervals_hold():
    shop = shop_in_memory(Design(tools=200, sensors="none", half_worn_share=0))
    model, held = train_alone(Task().with_noise(8), shop.with_tools(shop.tools[::2])), shop.tools[1::10]
    hidden = shop.with_tools(replace(t, cuts=tuple(replace(c, wear_um=None) for c in t.cuts)) for t in held)
    readings = np.array([cut.wear_um for tool in held for cut in tool.cuts], dtype=float)
    found = np.array([(e.wear_um, e.low_um, e.high_um) for e in estimate(model, hidden)])[~np.isnan(readings)]
    readings = readings[~np.isnan(readings)]
    assert np.abs(found[:, 0] - readings).mean() < 0.9 * np.abs(readings - readings.mean()).mean()
    assert np.mean((found[:, 1] <= readings) & (readings <= found[:, 2])) > 0.82
    assert (model.card.tools, model.card.held_out_mae_um) == (None, None)
