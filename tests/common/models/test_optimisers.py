"""The federated strategies against their update rules, through the sites' doors and under masks, and their settings."""

import itertools
import logging

import numpy as np
import pytest
import torch
from flwr.app import Array, ArrayRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp import strategy as flower
from torch import nn

from fedwear.simulation.federation import InProcessGrid
from fedwear.task_choice import named_task
from fedwear_common.arrays import UPDATE, under
from fedwear_common.errors import UserError
from fedwear_common.history.history import training_histories
from fedwear_common.models import optimisers
from fedwear_common.models.architecture import context_width, contexts, zeroed
from fedwear_common.models.catalogue import network_trainer, trainer_for
from fedwear_common.models.networks.network_learner import WEIGHTS, MeasuredTool, NetworkLearner
from fedwear_common.models.optimisers import optimiser_for, with_every_setting
from fedwear_common.models.survey import Survey
from fedwear_common.protocol import wire
from fedwear_common.settings import Settings
from fedwear_common.task.files import load_task, task_toml
from fedwear_common.task.task import Privacy, Strategy, Task, Training
from tests.lab import Lab, assert_same_model

ROUNDS, EPOCHS, RATE = 4, 3, 0.05


class Row:
    def __init__(self, context):
        self.context = context

    def __len__(self):
        return 1

    def take(self, parts):
        return (self.context[parts],)


class Line:
    """A linear model of a cut's context, whose gradient can be written down."""

    spans_cuts = True

    def __init__(self, task):
        self.task = task

    def build(self):
        return zeroed(nn.Linear(context_width(self.task), 2, bias=False))

    def pretrained(self):
        return {}

    def bags(self, survey, history):
        return list(map(Row, contexts(self.task, survey, history)))


def line(task):
    return network_trainer(task, Line(task))


def solved(task):
    return trainer_for(task.model_copy(update={"model": "features", "strategy": Strategy()}))


def momentum(change, memory, strategy):
    step = {name: values + 0.5 * memory.get(name, 0) for name, values in change.items()}
    return step, step


class Momentum(Settings):
    beta: float = 0.9

    def __call__(self, change, memory, strategy):
        step = {name: values + self.beta * memory.get(name, 0) for name, values in change.items()}
        return step, step


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """What pip would write for a package with these models and optimisers."""
    (info := tmp_path / "strategies-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: strategies\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        f"[fedwear.models]\nline = {__name__}:line\nsolved = {__name__}:solved\n"
        f"[fedwear.strategies]\nfunction = {__name__}:momentum\ndeclared = {__name__}:Momentum\nbare = {__name__}:Row\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    optimisers._warn_once.cache_clear()


@pytest.fixture
def lab(tmp_path):
    """Sites that differ in size and material, and are too small to hold a tool out."""
    lab = Lab(tmp_path, a={"tools": 2}, b={"tools": 1, "materials": ["iron"]}, c={"tools": 2, "materials": ["steel"]})
    for state in lab.states.values():
        state.adopt("one-owner")
    return lab


@pytest.fixture
def rounds(monkeypatch):
    """By each round's number, its request and what the sites contributed before they masked it."""
    seen, contribute = {}, NetworkLearner.contribute

    def watched(self, request):
        arrays = contribute(self, request)
        if request.step in ("train", "score"):
            seen.setdefault(request.round, (request, []))[1].append(arrays)
        return arrays

    monkeypatch.setattr(NetworkLearner, "contribute", watched)
    return seen


def task_of(lab, optimiser, *, local="sgd", batch=100, **strategy):
    training = Training(rounds=ROUNDS, epochs=EPOCHS, batch=batch, learning_rate=RATE, huber_delta=100, optimiser=local)
    changes = {"model": "line", "training": training, "strategy": Strategy(optimiser=optimiser, **strategy)}
    return lab.task.model_copy(update=changes)


def weights_in(request):
    return under(WEIGHTS, request.arrays)["weight"].astype(float)


def flowers_step(strategy, number, weights, contributions):
    replies = []
    for node, each in enumerate(contributions):
        cuts = each["cuts"].item()
        trained = ArrayRecord({"weight": Array(weights + each[f"{UPDATE}weight"] / cuts)})
        content = RecordDict({"arrays": trained, "metrics": MetricRecord({"num-examples": cuts})})
        replies.append(Message(content=content, metadata=Metadata(1, "", node, 1, "", "", 0.0, 1.0, "train")))
    strategy.current_arrays = {"weight": weights}
    if isinstance(strategy, flower.FedAvgM):
        strategy.current_arrays = ArrayRecord({"weight": Array(weights)})
    return strategy.aggregate_train(number + 1, replies)[0]["weight"].numpy()


def flowers_yogi():
    strategy = flower.FedYogi(eta=0.03, beta_1=0.8, beta_2=0.7, tau=0.02)
    strategy.v_t = {"weight": np.array(0.02**2)}  # where the paper starts; Flower would start from zero
    return strategy


@pytest.mark.parametrize(
    ("name", "given", "theirs"),
    [
        (
            "fedavgm",
            {"settings": {"momentum": 0.6, "step_size": 0.8}},
            lambda: flower.FedAvgM(server_momentum=0.6, server_learning_rate=0.8),
        ),
        ("fedyogi", {"learning_rate": 0.03, "settings": {"beta_1": 0.8, "beta_2": 0.7, "tau": 0.02}}, flowers_yogi),
        ("function", {}, lambda: flower.FedAvgM(server_momentum=0.5)),
        ("declared", {"settings": {"beta": 0.3}}, lambda: flower.FedAvgM(server_momentum=0.3)),
    ],
)
def test_every_masked_round_gives_what_flowers_own_strategy_gives(lab, rounds, caplog, name, given, theirs):
    caplog.set_level(logging.WARNING, "flwr")
    run, reference = lab.run(task_of(lab, name, **given)), theirs()
    assert {entry.masked for entry in lab.states["a"].audit.entries() if entry.run == run.id and entry.shapes} == {True}
    for number in range(ROUNDS):
        request, contributions = rounds[number]
        expected = flowers_step(reference, number, weights_in(request), contributions)
        assert np.abs(expected - weights_in(request)).max() > 1e-3
        np.testing.assert_allclose(weights_in(rounds[number + 1][0]), expected, atol=1e-6)


def test_fedadam_follows_its_paper_with_the_tasks_settings():
    strategy = Strategy(optimiser="fedadam", learning_rate=0.5, settings={"beta_1": 0.5, "beta_2": 0.75, "tau": 1})
    optimiser = optimiser_for(Task(strategy=strategy))
    first, memory = optimiser({"w": np.array(2.0)}, {}, strategy)
    second, _ = optimiser({"w": np.array(-4.0)}, memory, strategy)
    assert first["w"] == pytest.approx(0.5 * 1 / (1.75**0.5 + 1))
    assert second["w"] == pytest.approx(0.5 * -1.5 / ((0.75 * 1.75 + 4) ** 0.5 + 1))


def scaffold_by_its_paper(sites, local, step_size):
    """Algorithm 1 with option I and stored control variates. Each site is its rows and their targets."""

    def gradient(site, weights):
        rows, targets = site
        return (rows @ weights.T - targets[:, None]).T @ rows / (2 * len(rows))

    sizes = [len(rows) for rows, _ in sites]
    x = np.zeros((2, sites[0][0].shape[1]))
    c, own = np.zeros_like(x), [np.zeros_like(x) for _ in sites]
    for _ in range(ROUNDS):
        changes, control_changes = [], []
        for i, site in enumerate(sites):
            y = torch.tensor(x)
            optimiser = local([y], lr=RATE)
            for _ in range(EPOCHS):
                y.grad = torch.tensor(gradient(site, y.numpy()) - own[i] + c)
                optimiser.step()
            changes.append(y.numpy() - x)
            control_changes.append(gradient(site, x) - own[i])
            own[i] = gradient(site, x)
        x = x + step_size * np.average(changes, axis=0, weights=sizes)
        c = c + np.average(control_changes, axis=0, weights=sizes)
        yield x


@pytest.mark.parametrize(("local", "theirs"), [("sgd", torch.optim.SGD), ("adam", torch.optim.Adam)])
def test_scaffold_follows_its_papers_algorithm(lab, rounds, local, theirs):
    model = lab.run(task_of(lab, "scaffold", local=local, settings={"step_size": 0.8})).model()
    surveyed, sites = Survey.from_arrays(model.arrays), []
    for site in lab.sites("abc"):
        tools = [MeasuredTool.of(Line(model.task), surveyed, each) for each in training_histories(model.task, site)]
        rows = np.concatenate([bag.context for tool in tools for bag in tool.bags])
        sites.append((rows.astype(float), np.concatenate([tool.targets for tool in tools])))
    for number, expected in enumerate(scaffold_by_its_paper(sites, theirs, 0.8), start=1):
        np.testing.assert_allclose(weights_in(rounds[number][0]), expected, atol=2e-5)
    assert {name.split("/")[0] for name in model.arrays} == {"survey", "tracker", "weights"}


def test_scaffold_gives_the_same_model_if_every_site_restarts_and_is_asked_twice_in_each_round(lab):
    task, turns = task_of(lab, "scaffold", local="adam", batch=4), itertools.count()

    class Restarting(InProcessGrid):
        def pull_messages(self, message_ids):
            for message_id in message_ids:
                message = self._waiting[message_id]
                for _ in range(2):
                    self._nodes, self._waiting[message_id] = lab.grid()._nodes, message
                    [reply] = super().pull_messages([message_id])
                next(turns)
                yield reply

    undisturbed = lab.run(task).model()
    assert_same_model(lab.run(task, lab.grid(Restarting)).model(), undisturbed)
    assert next(turns) > 3 * ROUNDS


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda task: task.with_noise(3), "differential privacy does not cover"),
        (lambda task: task.model_copy(update={"privacy": Privacy(masked=False)}), "only in a masked sum"),
    ],
)
def test_coordinator_and_site_each_refuse_control_variates_with_noise_or_without_masks(lab, change, reason):
    task = change(task_of(lab, "scaffold"))
    with pytest.raises(UserError, match=reason):
        named_task(task)
    terms = wire.Terms(run="20300101-000000-00000000", roster=lab.roster.fingerprint(), task=task)
    reply = lab.ask("a", wire.RunInvitation(terms=terms)).reply
    assert (reply.rule, reason in reply.reason) == ("control-variates", True)


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ('optimiser = "fedavgm"\nsettings.momentun = 0.5', r"settings.momentun: fedavgm has no such.*mean 'momentum'"),
        ('optimiser = "fedavgm"\nsettings.momentum = 1', "settings.momentum: Input should be less than 1"),
        ('optimiser = "fedavgm"\nsettings.momentum = nan', "settings.momentum: it must be a finite number"),
        ('optimiser = "fedavgm"\nmomentum = 0.5', r"strategy.momentum: no such setting.*\[strategy.settings\]"),
        ('optimiser = "fedavgm"\nlearning_rate = 0.5', "does not read strategy.learning_rate"),
        ('optimiser = "declared"\nsettings.gamma = 1', "declared has no such setting.*are: beta"),
        ('optimiser = "function"\nsettings.beta = 1', "function takes no settings, but is given beta"),
        ('optimiser = "bare"', "Derive it from"),
        ('optimiser = "yogi"', "no optimiser named yogi.*fedyogi.*declared"),
    ],
)
def test_a_wrong_setting_is_refused_before_anything_runs(tmp_path, strategy, message):
    (tmp_path / "task.toml").write_text(f'model = "sensor-cnn"\n[strategy]\n{strategy}')
    with pytest.raises(UserError, match=message):
        named_task(tmp_path / "task.toml")


@pytest.mark.parametrize("model", ["features", "solved"])
def test_a_model_that_takes_no_steps_refuses_a_strategy_or_warns_where_an_earlier_release_ran(lab, caplog, model):
    def train_with(preset):
        return trainer_for(lab.task.model_copy(update={"model": model, "strategy": load_task(preset).strategy}))

    for preset in ("fedavgm", "fedyogi", "scaffold"):
        with pytest.raises(UserError, match=f"{preset} has no effect on the model {model}"):
            train_with(preset)
    train_with("fedprox")
    train_with("fedadam")
    assert "strategy.proximal has no effect" in caplog.text
    assert "fedadam has no effect" in caplog.text


def test_a_drafted_task_shows_every_setting_and_a_stored_one_gains_no_keys(tmp_path):
    task = Task(name="drafted", model="sensor-cnn", strategy=Strategy(optimiser="fedavgm", settings={"momentum": 0.5}))
    (tmp_path / "drafted.toml").write_text(text := task_toml(with_every_setting(task)))
    assert load_task(tmp_path / "drafted.toml").strategy.settings == {"momentum": 0.5, "step_size": 1}
    assert 'optimiser = "adam"' in text
    assert len({task, Task.model_validate_json(task.model_dump_json())}) == 1
    stored = Task().model_dump()
    assert "settings" not in stored["strategy"]
    assert "optimiser" not in stored["training"]


def test_the_schema_of_a_written_task_describes_every_setting():
    described = Task.model_json_schema(mode="serialization")["$defs"]
    for kind in (Strategy, Training):
        assert described[kind.__name__]["properties"].keys() == kind.model_fields.keys()
