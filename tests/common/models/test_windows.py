import shutil
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn.functional import conv1d

from fedwear_common.cache import cached
from fedwear_common.models.sensor_cnn import Network
from fedwear_common.models.stored_windows import StoredWindows


def test_the_convolutions_equal_torchs_own():
    torch.manual_seed(0)
    layers, window = Network(channels=3, context=1).convolutions, torch.randn(4, 3, 512)
    expected = window
    for layer in layers:
        is_convolution = isinstance(layer, torch.nn.Conv1d)
        plain = is_convolution and partial(conv1d, weight=layer.weight, bias=layer.bias)
        expected = plain(expected, stride=layer.stride, padding=layer.padding) if plain else layer(expected)
    torch.testing.assert_close(layers(window)[:, :, 0], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("cache", ["kept", "deleted", "unwritable"])
def test_stored_windows_are_slices_of_the_sound_channels(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("FEDWEAR_CACHE", str(tmp_path / "cache"))
    if cache == "unwritable":
        (tmp_path / "cache").touch()
    samples = np.arange(3000, dtype=np.float32).reshape(3, 1000)
    stored = StoredWindows(partial(cached, "key", samples.copy, mapped=True), [0, 2], size=300, stride=200)
    if cache == "deleted":
        shutil.rmtree(tmp_path / "cache")
    taken = np.zeros((2, 3, 300), np.float32)
    stored.read(np.array([3, 1]), out=taken)
    assert len(stored) == 4
    np.testing.assert_array_equal(taken, np.array([samples[:, 600:900], samples[:, 200:500]]) * [[1], [0], [1]])
