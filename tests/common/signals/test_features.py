import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedwear_common.models.networks.sensor_cnn import windows
from fedwear_common.signals.features import feature_names, features

EDGES_HZ = (0, 100, 250, 500)


def named(signal):
    return dict(zip(feature_names(EDGES_HZ), features(signal, 1000, EDGES_HZ), strict=True))


def test_a_sine_has_the_features_that_mathematics_gives_it():
    found = named(4 + 3 * np.sin(2 * np.pi * 437 * np.arange(16_000) / 1000))
    assert found["deviation"] == pytest.approx(3 / np.sqrt(2), rel=1e-3)
    assert found["rms"] == pytest.approx(np.sqrt(16 + 4.5), rel=1e-3)
    assert found["peak-to-peak"] == pytest.approx(6, rel=1e-3)
    assert found["kurtosis"] == pytest.approx(1.5, rel=1e-3)
    assert found["250 to 500 Hz"] == pytest.approx(1, rel=1e-3)
    assert found["wavelet detail 1"] == pytest.approx(1, rel=1e-2)


@given(gain=st.floats(1e-6, 1e6), seed=st.integers(0, 99))
def test_gain_scales_the_amplitudes_and_leaves_the_shape(gain, seed):
    signal = np.random.default_rng(seed).normal(1, size=3000)
    ratio = features(gain * signal, 1000, EDGES_HZ) / features(signal, 1000, EDGES_HZ)
    np.testing.assert_allclose(ratio, [gain] * 3 + [1] * 8, rtol=1e-6)


def test_a_spike_does_not_move_the_features():
    signal = np.random.default_rng(0).normal(size=16_000)
    spiked = np.where(np.arange(16_000) == 5, 500, signal)
    assert named(spiked) == pytest.approx(named(signal), rel=0.03)


def test_windows_are_views_at_the_stride():
    samples = np.arange(2 * 9000).reshape(2, 9000)
    cut = windows(samples, size=2048, stride=1024)
    assert cut.shape == (7, 2, 2048)
    assert np.shares_memory(cut, samples)
    np.testing.assert_array_equal(cut[3], samples[:, 3072:5120])


def test_a_cut_shorter_than_a_window_gives_one_with_the_same_level():
    cut = windows(np.arange(512.0)[None], size=2048, stride=1024)
    assert cut.shape == (1, 1, 2048)
    assert cut.std() == pytest.approx(np.arange(512).std())
