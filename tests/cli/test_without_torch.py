"""Every way of asking for a network, where the extra is missing. tests/wheel_check.sh runs a real plain install."""

import subprocess
import sys

import pytest

from fedwear import api
from fedwear.shop import TINY, write_shop
from fedwear_common import extras
from fedwear_common.errors import UserError
from fedwear_common.protocol import wire
from fedwear_common.task.task import Task, Training
from tests.lab import RUN, Lab

REMEDY = "pip install '.[torch]'"
PLAIN_FEDWEAR = f"""
import sys
from importlib.machinery import PathFinder

class WithoutTheExtra(PathFinder):
    @classmethod
    def find_spec(cls, name, *arguments):
        return None if name in {extras.PACKAGES} else super().find_spec(name, *arguments)

sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutTheExtra
from fedwear.main import main
main()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds a shop, and a network that was trained on it."""
    folder = tmp_path_factory.mktemp("plain")
    task = Task(model="force-mlp", training=Training(rounds=1, epochs=1))
    api.train(write_shop(folder / "shop", TINY).dataset, task=task).save(folder / "network")
    return folder


def run_plain(command, folder):
    arguments = [sys.executable, "-c", PLAIN_FEDWEAR, *command.split()]
    return subprocess.run(arguments, cwd=folder, capture_output=True, text=True, check=False)


def uninstall_torch(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)


@pytest.mark.parametrize(
    ("command", "place"),
    [
        ("train shop --model sensor-cnn --out out", "model sensor-cnn"),
        ("benchmark nowhere --task paper-image --out out", "model image"),
        ("predict network nowhere --out out", "model force-mlp"),
        ("serve shop --from network --port 0", "model force-mlp"),
        ("train shop --strategy active --rule paper --out out", "rule paper"),
        ("saliency network nowhere --tool T1 --out out", "fedwear saliency"),
        ("reproduce federated --out out", "paper federated"),
        ("reproduce active-learning --out out", "paper active-learning"),
        ("download resnet18 --out out", "this command"),
    ],
)
def test_a_command_gives_one_message_before_it_does_any_work(folder, command, place):
    done = run_plain(command, folder)
    assert done.returncode == 2, done.stderr
    (message,) = (line for line in done.stderr.splitlines() if not line.startswith("["))  # progress, if it is slow
    assert message.startswith(f"{place}: it needs ")
    assert REMEDY in message
    assert not (folder / "out").exists()


def test_a_task_and_a_compose_file_for_a_network_can_still_be_written(folder):
    for command in ("task shop --model sensor-cnn --out cnn.toml", "compose shop --task cnn.toml --out containers"):
        done = run_plain(command, folder)
        assert done.returncode == 0, done.stderr
    assert "FEDWEAR_EXTRA=torch" in done.stdout


def test_a_coordinator_queues_no_network(tmp_path, monkeypatch):
    lab = Lab(tmp_path)
    uninstall_torch(monkeypatch)
    with pytest.raises(UserError, match="model force-mlp: it needs torch"):
        lab.queue(lab.task.model_copy(update={"model": "force-mlp"}))
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("model", "policy"), [("force-mlp", ""), ("features", 'learning = {strategy = "active", rule = "uncertainty"}')]
)
def test_a_site_refuses_the_invitation(tmp_path, monkeypatch, model, policy):
    lab = Lab(tmp_path)
    lab.set_policy(policy)
    uninstall_torch(monkeypatch)
    terms = lab.group(lab.task.model_copy(update={"model": model})).terms
    reply = lab.ask("a", wire.RunInvitation(terms=terms)).reply
    assert reply.rule == "install"
    assert REMEDY in reply.reason


def test_a_site_refuses_the_delivery_of_a_network(folder, tmp_path, monkeypatch):
    lab, (card, weights) = Lab(tmp_path), api.as_model(folder / "network").to_bytes()
    uninstall_torch(monkeypatch)
    reply = lab.ask("a", wire.ModelDelivery(run=RUN, card=card), weights).reply
    assert reply.rule == "install"
    assert REMEDY in reply.reason
    assert not (lab.states["a"].folder / "models" / RUN).exists()
