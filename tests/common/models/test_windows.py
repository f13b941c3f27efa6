import shutil
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn.functional import conv1d, huber_loss

from fedwear_common.cache import cached
from fedwear_common.models.networks import loop, sensor_inputs
from fedwear_common.models.networks.network_learner import backpropagation_of, local_optimiser
from fedwear_common.models.networks.sensor_cnn import SensorNetwork, StoredWindows, Windows
from fedwear_common.models.networks.sensor_gradient import SensorGradient
from fedwear_common.task.task import Strategy, Task, Training

CHANNELS, CONTEXT = 3, 2


def plain_outputs(network, raw, scaling, context):
    """The network as one would write it down, with torch's Conv1d on unfolded windows of (channels, samples)."""
    sound, per_deviation, per_rms = scaling.unbind(dim=1)
    window = raw[:, : raw.shape[1] // 8 * 8].transpose(1, 2)
    mean = window.mean(dim=2)
    scaled = (window - mean[..., None]) * per_deviation[..., None]
    first, *layers = network.signals.convolutions
    kernel = first.weight.reshape(16, 8, CHANNELS, 2).permute(0, 2, 3, 1).reshape(16, CHANNELS, 16)
    maps = conv1d(scaled, kernel, first.bias, stride=8, padding=8)
    for layer in layers:
        maps = torch.nn.Conv1d.forward(layer, maps) if isinstance(layer, torch.nn.Conv1d) else layer(maps)
    levels = [torch.log(scaled.std(dim=2) + 0.05) * sound, (mean * per_rms).asinh()]
    added = network.head(torch.cat([maps.mean(dim=2), *levels, context], dim=1)) * sound.amax(dim=1, keepdim=True)
    return torch.cat([network.curve(context) + added, network.curve(context)], dim=1)


def random_network():
    torch.manual_seed(0)
    network = SensorNetwork(CHANNELS, CONTEXT)
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return network


def random_cuts(size):
    """With their targets: two sound recordings, one with a dead channel, one shorter than a window, and none."""
    rng, cuts = np.random.default_rng(0), []
    for samples, faulty in ((3 * size, []), (2 * size, []), (2 * size, [1]), (size // 3, []), (0, [0, 1, 2])):
        recording = rng.normal([[2], [-30], [0]], [[1], [3], [0.1]], (CHANNELS, samples)).astype(np.float32)
        recording[faulty] = np.nan
        signals = StoredWindows(recording.copy, size=size, stride=size // 2) if samples else None
        scaling = np.array([[~np.isin(range(CHANNELS), faulty), [1, 0.3, 8], [0.5, 0.03, 9]]], np.float32)
        context = rng.normal(size=(1, CONTEXT)).astype(np.float32)
        cuts.append((Windows(signals, size, scaling, faulty, context), 2 * rng.normal()))
    return cuts


@pytest.mark.parametrize(("size", "parts", "examples"), [(2048, "all", 32), (512, 3, 4), (261, 2, 5), (256, 1, 1)])
def test_outputs_and_gradients_equal_those_of_the_plain_network(size, parts, examples):
    training = Training(windows_per_cut=parts, batch=examples, huber_delta=0.7)
    batch = next(loop.epoch(random_cuts(size)[:examples], training, np.random.default_rng(0)))
    taken = zip(*(example.bag.take(example.parts) for example in batch), strict=True)
    inputs = [torch.from_numpy(np.concatenate(rows)) for rows in taken]
    network = random_network()
    plain = deepcopy(network).double()
    expected = plain_outputs(plain, *(each.double() for each in inputs))
    means = expected.view(len(batch), -1, 2).mean(dim=1)
    targets = torch.tensor([[example.target] * 2 for example in batch], dtype=torch.float64)
    huber_loss(means, targets, delta=0.7).backward()

    SensorGradient(network, training)(batch)
    torch.testing.assert_close(network(*inputs), expected.float(), atol=1e-5, rtol=1e-4)
    for found, reference in zip(network.parameters(), plain.parameters(), strict=True):
        assert reference.grad.abs().max() > 1e-4
        torch.testing.assert_close(found.grad, reference.grad.float(), atol=2e-6, rtol=1e-3)


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU, autograd trains every network")
@pytest.mark.parametrize(("optimiser", "held_bytes"), [("adam", 10**8), ("adam", 0), ("sgd", 10**8)])
def test_a_round_ends_with_the_weights_that_autograd_and_torchs_optimiser_give(monkeypatch, optimiser, held_bytes):
    monkeypatch.setattr(sensor_inputs, "MOST_HELD_BYTES", held_bytes)
    training = Training(windows_per_cut="all", epochs=3, batch=5, optimiser=optimiser, learning_rate=0.01)
    task, cuts = Task(training=training, strategy=Strategy(proximal=2)), random_cuts(256)
    bags = [bag for bag, _ in cuts]
    assert sensor_inputs.is_worth_holding(bags, training) == bool(held_bytes)

    def trained(kind):
        network, rng = random_network(), np.random.default_rng(0)
        backpropagate = kind(network, training)
        stepper = local_optimiser(backpropagate, task)
        with backpropagate.round_over(bags):
            for batch in (batch for _ in range(training.epochs) for batch in loop.epoch(cuts, training, rng)):
                backpropagate(batch)
                stepper.step()
        return network.state_dict()

    found = trained(backpropagation_of)
    torch.testing.assert_close(found, trained(loop.Autograd), atol=5e-5, rtol=0)
    assert all((found[name] - start).abs().max() > 2e-4 for name, start in random_network().state_dict().items())


@pytest.mark.parametrize("cache", ["kept", "deleted", "unwritable"])
def test_stored_windows_are_slices_of_the_recording(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("FEDWEAR_CACHE", str(tmp_path / "cache"))
    if cache == "unwritable":
        (tmp_path / "cache").touch()
    samples = np.asfortranarray(np.arange(3000, dtype=np.float32).reshape(3, 1000))
    stored = StoredWindows(partial(cached, "key", lambda: samples, mapped=True), size=300, stride=200)
    if cache == "deleted":
        shutil.rmtree(tmp_path / "cache")
    assert len(stored) == 4
    stored.read_into(taken := np.empty((2, 300, 3), np.float32), np.array([3, 1]))
    np.testing.assert_array_equal(taken, [samples[:, 600:900].T, samples[:, 200:500].T])
