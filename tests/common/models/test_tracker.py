import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fedwear_common.history.scale import Bins
from fedwear_common.models.tracking.tracker import HOLDS_BACK, NOISE, OFFSET, SLOPE, WALK, Curve, track


def tracked(readings, age):
    flat = np.full(len(age), 10.0)
    familiar = np.zeros(len(age), bool)
    return track(Curve(flat, flat), age, np.array(readings)[:, None], scatter=2, unfamiliar=familiar)[0]


@given(st.integers(0, 1000))
def test_without_surprises_it_is_the_gaussian_posterior(seed):
    rng = np.random.default_rng(seed)
    age = np.sort(rng.uniform(0.1, 3, size=6))
    readings, root, setting = 10 + rng.uniform(-0.1, 0.1, size=6), np.sqrt(age), seed % len(NOISE)
    kernel = OFFSET + SLOPE[setting] * np.outer(root, root) + WALK[setting] * np.minimum.outer(root, root)
    kernel += NOISE[setting] * np.eye(6)
    gain = np.linalg.solve(kernel[:5, :5], kernel[:5, 5])
    found = tracked(readings, age)
    np.testing.assert_allclose(found.mean[5, 0, setting], 10 + gain @ (readings[:5] - 10))
    np.testing.assert_allclose(found.deviation[5, 0, setting], 2 * np.sqrt(kernel[5, 5] - gain @ kernel[:5, 5]))


def test_a_setting_that_holds_back_passes_over_a_spike_and_follows_a_step():
    age, holding_back = np.linspace(1, 1.1, 7), (HOLDS_BACK > 0) & (NOISE < 1)
    spike = tracked([10, 10, 10, 20, 10, 10, 10], age)
    step = tracked([10, 10, 10, 20, 20, 20, 20], age)
    np.testing.assert_allclose(spike.mean[:, 0, holding_back], 10, atol=0.1)
    assert (spike.mean[4, 0, holding_back] + 2 * spike.deviation[4, 0, holding_back] > 19).all()
    np.testing.assert_allclose(step.mean[5:, 0, holding_back], 20, atol=0.2)


@given(st.lists(st.floats(1e-3, 1e3) | st.floats(-1e3, -1e-3), min_size=1, max_size=50), st.integers(0, 50))
def test_summed_histograms_give_the_range_and_median_within_a_bin(values, split):
    bins, values = Bins(-4, 4, per_decade=48, signed=True), np.array(values)
    counts = bins.count(values[:split]) + bins.count(values[split:])
    for share in (0, 0.5, 1):
        expected = np.quantile(values, share, method="inverted_cdf")
        np.testing.assert_allclose(bins.quantile(counts, share), expected, rtol=0.05)
