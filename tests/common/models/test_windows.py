import shutil
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn.functional import conv1d

from fedwear_common.cache import cached
from fedwear_common.models.networks.sensor_cnn import SignalEncoder, StoredWindows


def test_the_folded_convolutions_equal_torchs_own():
    torch.manual_seed(0)
    encoder, window = SignalEncoder(channels=3), torch.randn(4, 3, 512) + 2
    first, *layers = encoder.convolutions
    kernel = first.weight.view(16, 8, 3, 2).permute(0, 2, 3, 1).reshape(16, 3, 16)
    expected = conv1d(window - window.mean(dim=2, keepdim=True), kernel, first.bias, stride=8, padding=8)
    for layer in layers:
        is_convolution = isinstance(layer, torch.nn.Conv1d)
        plain = is_convolution and partial(conv1d, weight=layer.weight, bias=layer.bias)
        expected = plain(expected, stride=layer.stride, padding=layer.padding) if plain else layer(expected)
    levels = [torch.log(window.std(dim=2) + 0.05), window.mean(dim=2).asinh()]
    found = encoder(window.transpose(1, 2).contiguous(), torch.ones(4, 3, 3))
    torch.testing.assert_close(found, torch.cat([expected.mean(dim=2), *levels], dim=1), atol=1e-4, rtol=1e-4)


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
    np.testing.assert_array_equal(stored.read(np.array([3, 1])), [samples[:, 600:900].T, samples[:, 200:500].T])
