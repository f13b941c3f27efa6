import numpy as np
import pytest
import pywt

from fedwear_common.signals.paper_detector import active_cut, active_interval


def recording(start, stop, *, length=20_000, seed=0):
    signal = np.random.default_rng(seed).normal(size=length)
    signal[start:stop] *= 100
    return signal


def test_the_interval_is_the_cut_plus_five_percent_on_each_side():
    found = active_interval(recording(5000, 15_000))
    assert (found.start, found.stop) == pytest.approx((4500, 15_500), abs=12)


def test_the_first_level_alone_gives_the_finest_detail_of_a_level_four_decomposition():
    signal = recording(5000, 15_000)
    np.testing.assert_array_equal(pywt.dwt(signal, "db4")[1], pywt.wavedec(signal, "db4", level=4)[-1])


def test_two_channels_give_their_intersection():
    samples = np.array([recording(4000, 14_000), recording(8000, 18_000, seed=1)])
    found = active_cut(samples, ["vibration", "acoustic"])
    assert (found.start, found.stop) == pytest.approx((7500, 14_500), abs=12)


def test_vibration_and_sound_are_watched_before_a_second_vibration_or_a_force():
    samples = np.array(
        [recording(9000, 11_000), recording(5000, 15_000), recording(9000, 11_000), recording(5000, 15_000)]
    )
    found = active_cut(samples, ["force", "vibration", "vibration", "acoustic"])
    assert found.stop - found.start == pytest.approx(11_000, abs=24)


@pytest.mark.parametrize(
    "samples",
    [
        pytest.param([recording(5000, 5600)], id="under 1000 active samples"),
        pytest.param([recording(0, 20_000)], id="no air cut"),
        pytest.param([recording(3000, 6000), recording(12_000, 18_000)], id="channels that do not overlap"),
    ],
)
def test_it_falls_back_to_the_whole_recording(samples):
    assert active_cut(np.array(samples), ["vibration"] * len(samples)) == slice(0, 20_000)
